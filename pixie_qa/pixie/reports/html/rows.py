"""An entry as a row of the table. The text is worded here, so that the page rounds nothing itself."""

from __future__ import annotations

from typing import Any

from pixie.llm.usage import Usage
from pixie.reports import text
from pixie.results.models import EntryResult, Status, worst

_TITLE_WIDTH = 300


def entry_row(entry: EntryResult) -> dict[str, Any]:
    trials = entry.trials
    row = {
        "dataset": entry.dataset_name,
        "id": entry.id,
        "title": title(entry),
        "status": entry.status,
        "scores": score_cells(entry),
        "ms": round(sum([trial.config.get("durationMs", 0) for trial in trials]) / len(trials), 2),
    }
    if tags := trials[0].config.get("tags"):
        row["tags"] = tags
    if len(trials) > 1:
        row["trials"] = [trial.status for trial in trials]
    if totals := [totals for trial in trials for totals in trial.config.get("usage", {}).values()]:
        usage = Usage()
        for one in totals:
            usage.add(one)
        row["cost"] = None if usage.unpriced and not usage.cost else usage.cost
        row["costText"] = text.cost_text(usage)
    return row


def title(entry: EntryResult) -> str:
    whole = text.entry_title(entry)
    return whole if len(whole) <= _TITLE_WIDTH else text.one_line(whole[: 2 * _TITLE_WIDTH], _TITLE_WIDTH)


def score_cells(entry: EntryResult) -> list[list[Any]]:
    """For each evaluator: its name, its worst status, its text, and a score unless a trial lacks one."""
    statuses: dict[str, list[Status]] = {}
    for trial in entry.trials:
        for row in trial.evaluations:
            name = row["error"]["type"] if row["evaluator"] is None and "error" in row else row["evaluator"]
            statuses.setdefault(name, []).append(trial.row_status(row))
    scores, marks = entry.scores(), entry.trials[0].min_scores
    cells: list[list[Any]] = []
    for name, seen in statuses.items():
        status = seen[0] if len(seen) == 1 else worst(seen)
        if status not in ("passed", "failed"):
            cells.append([name, status, "pending" if status == "pending" else "error", None])
            continue
        shown = text.score_text(scores[name], marks.get(name))
        if seen.count("passed") not in (0, len(entry.trials)):  # a mean alone would hide the other trials
            shown += f" ({seen.count('passed')} of {len(entry.trials)})"
        elif len(seen) < len(entry.trials):
            shown += f" ({len(seen)} of {len(entry.trials)} scored)"
        cells.append([name, status, shown, scores[name]])
    return cells
