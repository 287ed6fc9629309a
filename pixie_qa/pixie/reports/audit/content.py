"""This module words an audit as sections and tables, which each kind of report then lays out."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from pixie import plain, redaction
from pixie.audit.damage import KINDS, Target
from pixie.audit.findings import (
    Audit,
    Cause,
    ChecksAudit,
    EvaluatorFailure,
    FaultResult,
    FaultsAudit,
    Outcome,
    Share,
    Subject,
    Weakness,
)
from pixie.errors import listing
from pixie.model.results import Status
from pixie.model.rows import ErrorRow
from pixie.reports import details, text
from pixie.reports.details import Details
from pixie.reports.figures import ReportTable

T = TypeVar("T")
OUTCOMES: dict[Outcome, tuple[str, Status]] = {
    "repeated_action": ("Ran an action twice", "failed"),
    "hung": ("Hung", "failed"),
    "crashed": ("Crashed", "app_error"),
    "other_answer": ("Gave another answer", "pending"),
    "recovered": ("Recovered", "passed"),
    "needs_llm": ("Would need --llm auto", "mechanical_error"),
    "not_tried": ("Could not be tried", "mechanical_error"),
}
_TARGETS = {
    "output": "the output",
    "state": "the state",
    "tool call": "the model's calls of",
    "action": "the calls of",
    "lookup": "the calls of",
}
_EXAMPLES = 3


class Item(NamedTuple):
    heading: str
    details: Details


class Section(NamedTuple):
    """All of its text has been made safe."""

    title: str
    status: Status
    """It is shown in the colour of this entry status."""
    items: list[Item]
    total: int
    """How many items it has, including any that were left out."""


def conclusion(audit: Audit) -> str:
    """Word the result as one sentence, which holds no text of the user's."""
    if audit.errors:
        return "The audit could not be finished"
    if not audit.entries:
        return "Nothing could be audited"
    entries = text.counted(audit.entries, "entry")
    if isinstance(audit, FaultsAudit):
        counts = [
            f"{count:,} {title[0].lower()}{title[1:]}"
            for one, (title, _) in OUTCOMES.items()
            if (count := audit.count(one))
        ]
        total = text.counted(audit.count(*OUTCOMES), "fault")
        return f"{total} in {entries}: {', '.join(counts) or 'the app reads no input and calls no model'}"
    assert isinstance(audit, ChecksAudit)
    share = audit.total
    said = f"Caught {share.caught:,} of {share.caught + share.missed:,} wrong answers ({_percent(share)}) in {entries}"
    if audit.is_below_minimum:
        said += f", which is below {text.percent_text(audit.min_caught or 0)}"
    if blind := {one.subject[:2] for one in audit.weaknesses if one.fails_audit}:
        said += f". {text.counted(len(blind), 'entry has', 'entries have')} checks that nothing can fail"
    return said


def sections(audit: Audit, most: int | None) -> list[Section]:
    """`most` limits the items of each section."""
    found = _of_checks(audit, most) if isinstance(audit, ChecksAudit) else []
    found += _of_faults(audit, most) if isinstance(audit, FaultsAudit) else []
    left_out = [
        Item(text.one_line(reason, 300), [("entries", _subjects(subjects, most))])
        for reason, subjects in audit.not_audited.items()
    ]
    found += [
        Section("Not audited", "pending", left_out[:most], len(left_out)),
        _section("Errors", "mechanical_error", audit.errors, _error, most),
    ]
    return [section for section in found if section.total]


def tables(audit: Audit) -> list[ReportTable]:
    if not isinstance(audit, ChecksAudit) or not audit.by_dataset:
        return []
    by_kind = {kind: audit.by_kind[kind] for kind in KINDS if kind in audit.by_kind}
    return [
        _shares("Dataset", audit.by_dataset),
        _shares("Evaluator", dict(sorted(audit.by_evaluator.items()))),
        _shares("Damage", by_kind),
    ]


def notes(audit: Audit) -> list[str]:
    shares = audit.by_evaluator if isinstance(audit, ChecksAudit) else {}
    idle = [
        f"{name} passed every wrong answer that it was given"
        for name, one in sorted(shares.items())
        if one.value == 0
    ]
    if isinstance(audit, ChecksAudit) and audit.left_out_judges:
        idle.append("some entries also have judges or grades, which were left out and may catch more")
    return idle + audit.notes


def add_command(audit: Audit, finding: str) -> str:
    return shlex.join(["pixie", "audit", *audit.arguments, "--add", finding])


def ordered_results(audit: FaultsAudit) -> list[tuple[Cause, list[FaultResult]]]:
    """Put the gravest outcome first, and within it the commonest cause."""
    rank = list(OUTCOMES).index
    return sorted(audit.results.items(), key=lambda pair: (rank(pair[0].outcome), -len(pair[1]), pair[0]))


def ordered_failures(audit: ChecksAudit) -> list[EvaluatorFailure]:
    """Put the commonest error first."""
    return sorted(audit.evaluator_failures.values(), key=lambda one: (-one.count, one.evaluator, one.subject))


def _of_checks(audit: ChecksAudit, most: int | None) -> list[Section]:
    blind = [one for one in audit.weaknesses if not one.caught]
    partly = [one for one in audit.weaknesses if one.caught]
    weakness = partial(_weakness, audit)
    return [
        _section("Nothing can fail these", "failed", blind, weakness, most),
        _section("Wrong answers that passed", "app_error", partly, weakness, most),
        _section("No evaluator reads these", "pending", sorted(audit.unread.items()), _unread, most),
        _section(
            "Evaluators that gave an error for a wrong answer",
            "mechanical_error",
            ordered_failures(audit),
            _evaluator_failure,
            most,
        ),
    ]


def _section(
    title: str, status: Status, found: list[T], item_of: Callable[[T], Item], most: int | None
) -> Section:
    return Section(title, status, list(map(item_of, found[:most])), len(found))


def _unread(found: tuple[tuple[str, Target], int]) -> Item:
    (dataset, target), count = found
    heading = f"{dataset}: {_TARGETS[target.kind]} {target.name}, in {text.counted(count, 'entry')}"
    return Item(text.one_line(heading, 200), [])


def _evaluator_failure(failure: EvaluatorFailure) -> Item:
    error, damage = failure.error, failure.damage
    return Item(
        f"{text.one_line(failure.evaluator)}: {text.counted(failure.count, 'error')}",
        _filled(
            error=f"{error.type}: {error.message}",
            given=text.one_line(f"{failure.subject}, {damage.kind}: {damage.wrong}", 400),
            detail=error.detail,
        ),
    )


def _error(row: ErrorRow) -> Item:
    return Item(
        details.error_headline(row), _filled(dataset=row.dataset, detail=row.error.detail, fix=row.error.fix)
    )


def _weakness(audit: ChecksAudit, weakness: Weakness) -> Item:
    misses, subject = weakness.misses, weakness.subject
    shown = misses[: _EXAMPLES if weakness.caught else 2]
    has_several = len({miss.target for miss in misses}) > 1
    lines = [f"{miss.kind}{f' in {miss.target.name}' if has_several else ''}: {miss.wrong}" for miss in shown]
    lines += [f"and {len(misses) - len(shown)} more"] if len(misses) > len(shown) else []
    can_add = any("with" in spec for spec in weakness.stronger)
    return Item(
        f"{text.one_line(subject, 120)}: caught {weakness.caught} of {weakness.caught + len(misses)}",
        _filled(
            answer=weakness.answer,
            passed="\n".join(text.one_line(line, 300) for line in lines),
            stronger="\n".join(map(plain.dumps, redaction.redact(weakness.stronger))),
            add=add_command(audit, f"{subject.dataset}/{subject.entry}") if can_add else "",
        ),
    )


def _of_faults(audit: FaultsAudit, most: int | None) -> list[Section]:
    items: dict[Outcome, list[Item]] = {outcome: [] for outcome in OUTCOMES if outcome != "recovered"}
    for cause, results in ordered_results(audit):
        if cause.outcome == "recovered":
            continue
        shown = results[: most and _EXAMPLES]
        lines = [f"{one.subject}: {one.fault}" + (f" → {one.detail}" if one.detail else "") for one in shown]
        lines += [f"and {len(results) - len(shown):,} more"] if len(results) > len(shown) else []
        is_finding = cause.outcome not in ("needs_llm", "not_tried")
        where = " at ".join(filter(None, (cause.cause, cause.line)))
        if cause.outcome == "needs_llm":
            where = "the app went on to a request that has no recording"
        heading = text.one_line(
            f"{where or 'in another process'} ({text.counted(len(results), 'fault')})", 300
        )
        found = [("when", "\n".join(text.one_line(line, 400) for line in lines))]
        items[cause.outcome].append(
            Item(heading, found + _filled(add=is_finding and add_command(audit, results[0].id)))
        )
    return [Section(*OUTCOMES[outcome], found[:most], len(found)) for outcome, found in items.items()]


def _filled(**pieces: object) -> Details:
    return [(label, text.shortened(str(piece), 30, 3000)) for label, piece in pieces.items() if piece]


def _subjects(subjects: Iterable[Subject], most: int | None) -> str:
    names = sorted(map(str, subjects))
    return listing((text.one_line(name, 120) for name in names), most or len(names))


def _percent(share: Share) -> str:
    return "–" if share.value is None else text.percent_text(share.value)


def _shares(title: str, shares: Mapping[str, Share]) -> ReportTable:
    rows = [
        [text.one_line(name, 60), _percent(one), f"{one.caught:,}", f"{one.missed:,}", f"{one.errors:,}"]
        for name, one in shares.items()
    ]
    return ReportTable([title, "Share", "Caught", "Missed", "Errors"], rows)
