"""What reports say about a whole run, gathered an entry at a time in bounded memory."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pixie.llm.usage import Usage
from pixie.results.models import STATUSES, EntryResult, Row, TrialResult

if TYPE_CHECKING:
    from pixie.results.stored import StoredRun

MAX_EXAMPLES = 20


@dataclass(slots=True)
class Tally:
    """One evaluator over one dataset. The unit is the entry."""

    entries: int = 0
    scored: int = 0
    passed: int = 0
    total: float = 0.0

    @property
    def mean(self) -> float | None:
        return self.total / self.scored if self.scored else None


@dataclass(slots=True)
class Hits:
    """How many entries something happened to, and the first of their ids."""

    count: int = 0
    ids: list[str] = field(default_factory=list)

    def add(self, entry_id: str) -> None:
        self.count += 1
        if len(self.ids) < MAX_EXAMPLES:
            self.ids.append(entry_id)


@dataclass(slots=True)
class ErrorGroup:
    """One cause of error in one dataset."""

    dataset: str | None
    row: Row
    printed: str = ""
    hits: Hits = field(default_factory=Hits)


class Summary:
    def __init__(self, meta: Row, datasets: dict[int, Row]) -> None:
        """`meta` and `datasets` are the run's meta.json and metadata.json files, which may still change."""
        self.meta = meta
        self.datasets = datasets
        self.counts = dict.fromkeys(STATUSES, 0)
        self.tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
        self.failures: list[EntryResult] = []
        """The first entries with a score below its mark."""
        self.failure_count = 0
        self.pending = Hits()
        self.failed_llm_calls = Hits()
        """Entries that were scored although one of the app's LLM calls failed."""
        self.unread_inputs: dict[tuple[str, str], Hits] = defaultdict(Hits)
        self.unwrapped: dict[tuple[str, str], Hits] = defaultdict(Hits)
        """Entries by the address they reached outside any wrap, and the line that did it."""
        self._errors: dict[tuple[Any, ...], ErrorGroup] = {}
        self._unlisted_errors = {"app": 0, "mechanical": 0}
        self._usage: dict[str, Usage] = defaultdict(Usage)

    @classmethod
    def of(cls, run: StoredRun) -> Summary:
        summary = cls(run.meta, run.datasets)
        for entry in run.entries():
            summary.add(entry)
        return summary

    @property
    def finished(self) -> int:
        return sum(self.counts.values())

    @property
    def planned(self) -> int:
        return int(self.meta["planned"])

    @property
    def usage(self) -> dict[str, Usage]:
        """LLM calls of the `app` and the `judge`, with those of import, setup and teardown."""
        totals: dict[str, Usage] = defaultdict(Usage)
        for metadata in self.datasets.values():
            for role, usage in metadata.get("usage", {}).items():
                totals[role].add(usage)
        for role, usage in self._usage.items():
            totals[role].add({name: getattr(usage, name) for name in Usage.__dataclass_fields__})
        return dict(totals)

    def errors(self, kind: str) -> tuple[list[ErrorGroup], int]:
        """The `app` or `mechanical` errors by cause, and how many more were too varied to keep."""
        of_run = [ErrorGroup(row.get("dataset"), row) for row in self.meta["errors"]]
        groups = [group for group in (*of_run, *self._errors.values()) if group.row["kind"] == kind]
        return groups, self._unlisted_errors[kind]

    def add(self, entry: EntryResult) -> None:
        self.counts[entry.status] += 1
        unpassed = set() if entry.status == "passed" else self._add_unpassed(entry)
        scores = entry.scores()
        for name in entry.trials[0].min_scores | scores:
            tally = self.tallies[entry.dataset_name, name]
            tally.entries += 1
            if name in scores:
                tally.scored += 1
                tally.passed += name not in unpassed
                tally.total += scores[name]
        self._add_notes(entry)

    def _add_unpassed(self, entry: EntryResult) -> set[str]:
        """Returns the evaluators that did not pass in every trial."""
        unpassed: set[str] = set()
        statuses: set[str] = set()
        causes: dict[tuple[Any, ...], tuple[TrialResult, Row]] = {}
        for trial in entry.trials:
            for row in trial.evaluations:
                statuses.add(status := trial.row_status(row))
                if status != "passed":
                    unpassed.update(trial.min_scores if row["evaluator"] is None else (row["evaluator"],))
                if status.endswith("error"):
                    error = row["error"]
                    cause = (
                        entry.dataset_name,
                        row["evaluator"],
                        error["type"],
                        error.get("cause", error["message"]),
                    )
                    causes.setdefault((status, *cause), (trial, row))
        for key, (trial, row) in causes.items():
            self._add_error(key, entry, trial, row)
        if "pending" in statuses:
            self.pending.add(entry.id)
        if "failed" in statuses:
            self.failure_count += 1
            if len(self.failures) < MAX_EXAMPLES:
                self.failures.append(entry)
        return unpassed

    def _add_error(self, key: tuple[Any, ...], entry: EntryResult, trial: TrialResult, row: Row) -> None:
        if key not in self._errors:
            kind = "app" if key[0] == "app_error" else "mechanical"
            if sum(known[0] == key[0] for known in self._errors) >= MAX_EXAMPLES:
                self._unlisted_errors[kind] += 1
                return
            self._errors[key] = ErrorGroup(entry.dataset_name, row | {"kind": kind}, trial.evidence.printed)
        self._errors[key].hits.add(entry.id)

    def _add_notes(self, entry: EntryResult) -> None:
        unread: set[str] = set()
        unwrapped: set[tuple[str, str]] = set()
        failed_calls = 0
        for trial in entry.trials:
            config = trial.config
            if "usage" in config:
                for role, usage in config["usage"].items():
                    self._usage[role].add(usage)
                failed_calls += config["usage"].get("app", {}).get("failed", 0)
            if "unreadInputs" in config:
                unread.update(config["unreadInputs"])
            if "unwrapped" in config:
                unwrapped.update((reach["address"], reach["where"]) for reach in config["unwrapped"])
        if failed_calls and not entry.status.endswith("error"):
            self.failed_llm_calls.add(entry.id)
        for name in unread:
            self.unread_inputs[entry.dataset_name, name].add(entry.id)
        for reach in unwrapped:
            self.unwrapped[reach].add(entry.id)
