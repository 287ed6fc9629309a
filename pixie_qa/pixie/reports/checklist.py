"""This module prints the output of `pixie dataset run`: a line for each case, then the score."""

from __future__ import annotations

from collections.abc import Iterable

from pixie.analysis.summary import Summary
from pixie.model.results import EntryResult, Status
from pixie.model.rows import ErrorRow, errors_in, label_of
from pixie.model.run import DatasetInfo
from pixie.reports import figures, text
from pixie.reports.console import Console
from pixie.runner.run import Observer

_METHODS = {"Contains": "substring", "Rubric": "rubric"}


class Checklist(Observer):
    """A checklist prints cases in the dataset's order, whichever finishes first."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._waiting: dict[int, str] = {}
        self._next = 0

    def dataset_started(self, dataset: DatasetInfo) -> None:
        self.flush()

    def entry_finished(self, entry: EntryResult) -> None:
        first = entry.trials[0]
        self._waiting[first.index // len(entry.trials)] = self._lines(entry)
        while self._next in self._waiting:
            self._console.line(self._waiting.pop(self._next))
            self._next += 1

    def flush(self) -> None:
        """Print the cases that were waiting for one that never finished."""
        for position in sorted(self._waiting):
            self._console.line(self._waiting.pop(position))
        self._next = 0

    def _lines(self, entry: EntryResult) -> str:
        console, trial = self._console, entry.worst_trial
        task = text.task_text(trial.evidence.inputs[0].value, max(20, console.width - 5))
        reasons = map(_reason, errors_in(trial.rows))
        return "\n".join([f"  {console.mark(entry.status)} {task}", *(f"      {line}" for line in reasons)])


def score_line(summary: Summary) -> str:
    counts = summary.counts
    others: Iterable[Status] = ("pending", "app_error", "mechanical_error")
    methods = dict.fromkeys(_METHODS.get(name, name) for _, name in summary.tallies)
    parts = [f"score: {counts['passed']}/{summary.planned} passed"]
    parts[0] += f" ({text.one_line(' + '.join(methods))})" if methods else ""
    parts += text.count_texts({status: counts[status] for status in others})
    if summary.finished < summary.planned:
        parts.append(f"{summary.planned - summary.finished:,} not run")
    return ", ".join(parts + figures.dataset_shortfalls(summary))


def _reason(row: ErrorRow) -> str:
    return text.one_line(f"{label_of(row.error.type, row.turn)}: {row.error.message}", 300)
