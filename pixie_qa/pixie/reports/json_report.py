"""The `--json` document."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from pixie.errors import MechanicalError
from pixie.instrument import redaction
from pixie.reports.notes import notes
from pixie.results.gate import BROKEN, exit_code
from pixie.results.models import STATUSES, EntryResult, error_row
from pixie.results.stored import StoredRun
from pixie.results.summary import Summary


def run_document(run: StoredRun, summary: Summary) -> dict[str, Any]:
    return {
        "test_id": run.test_id,
        "results_dir": str(run.folder),
        "exit_code": exit_code(summary),
        "counts": summary.counts,
        "not_run": summary.planned - summary.finished,
        "errors": redaction.redact(summary.meta["errors"]),
        "notes": redaction.redact(notes(summary)),
        "usage": {role: asdict(usage) for role, usage in summary.usage.items()},
        "datasets": [
            {"name": metadata["dataset"], "entries": [_entry(entry) for entry in run.entries(index)]}
            for index, metadata in run.datasets.items()
        ],
    }


def error_document(errors: list[MechanicalError]) -> dict[str, Any]:
    """For a run that could not start."""
    return {
        "test_id": None,
        "results_dir": None,
        "exit_code": BROKEN,
        "counts": dict.fromkeys(STATUSES, 0),
        "errors": redaction.redact([error_row(error) for error in errors]),
        "datasets": [],
    }


def _entry(entry: EntryResult) -> dict[str, Any]:
    shown = entry.worst_trial
    return {
        "index": shown.index,
        "id": entry.id,
        "description": entry.description,
        "status": entry.status,
        "evaluations": shown.evaluations,
    }
