"""This module gives an audit as one JSON document."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict

from pixie import redaction
from pixie.audit.findings import Audit, ChecksAudit, FaultsAudit, Miss, Share, Weakness
from pixie.model import codec
from pixie.plain import JsonObject
from pixie.reports.audit import content


def audit_document(audit: Audit) -> JsonObject:
    document: JsonObject = {
        "test_id": audit.test_id,
        "exit_code": audit.exit_code,
        "conclusion": content.conclusion(audit),
        "entries": audit.entries,
        **(_of_checks(audit) if isinstance(audit, ChecksAudit) else {}),
        **(_of_faults(audit) if isinstance(audit, FaultsAudit) else {}),
        "not_audited": [
            {**subject._asdict(), "reason": reason}
            for reason, subjects in audit.not_audited.items()
            for subject in subjects
        ],
        "errors": list(map(codec.encode, audit.errors)),
        "notes": content.notes(audit),
    }
    clean: JsonObject = redaction.redact(document)
    return clean


def _of_checks(audit: ChecksAudit) -> JsonObject:
    return {
        **_share(audit.total),
        "errors_in_scoring": audit.total.errors,
        "evaluator_errors": [
            {
                "evaluator": one.evaluator,
                "count": one.count,
                "error": codec.encode(one.error),
                "example": one.subject._asdict() | _miss(one.damage),
            }
            for one in content.ordered_failures(audit)
        ],
        "seed": audit.seed,
        "caught_nothing": [_weakness(one) for one in audit.weaknesses if not one.caught],
        "caught_some": [_weakness(one) for one in audit.weaknesses if one.caught],
        "unread": [
            {"dataset": dataset, **target._asdict(), "entries": count}
            for (dataset, target), count in sorted(audit.unread.items())
        ],
        "datasets": _shares(audit.by_dataset),
        "evaluators": _shares(audit.by_evaluator),
        "damage": _shares(audit.by_kind),
    }


def _share(share: Share) -> JsonObject:
    return {"share": share.value, "caught": share.caught, "missed": share.missed}


def _shares(shares: Mapping[str, Share]) -> list[JsonObject]:
    return [{"name": name, "share": one.value, **asdict(one)} for name, one in sorted(shares.items())]


def _weakness(weakness: Weakness) -> JsonObject:
    subject = weakness.subject
    return {
        "id": f"{subject.dataset}/{subject.entry}",
        **subject._asdict(),
        "caught": weakness.caught,
        "answer": weakness.answer,
        "passed": list(map(_miss, weakness.misses)),
        "stronger": weakness.stronger,
    }


def _miss(miss: Miss) -> JsonObject:
    return {"damage": miss.kind, "in": miss.target.name, "wrong": miss.wrong}


def _of_faults(audit: FaultsAudit) -> JsonObject:
    return {
        "counts": {outcome: audit.count(outcome) for outcome in content.OUTCOMES},
        "groups": [
            {
                **cause._asdict(),
                "faults": [
                    {"id": one.id, **one.subject._asdict(), "fault": one.fault, "detail": one.detail}
                    for one in results
                ],
            }
            for cause, results in content.ordered_results(audit)
        ],
    }
