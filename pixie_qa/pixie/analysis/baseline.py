"""A baseline is a run reduced to each entry's status and scores, which other runs are held against."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal, get_args

from pixie import redaction
from pixie.analysis.tallies import AffectedEntries
from pixie.model.results import EntryResult, Status, TrialResult, TurnInfo, worst
from pixie.model.rows import PendingGrade
from pixie.model.run import DatasetInfo, RunInfo
from pixie.model.usage import Usage

if TYPE_CHECKING:
    from pixie.store.reader import StoredRun

FAILING = ("failed", "app_error")
Key = tuple[str, str]
"""A key is a dataset's name and an entry's id."""
BaselineStatus = Literal["regressed", "new_failure", "gone", "known_failure", "fixed"]


@dataclass(slots=True)
class BaselineEntry:
    """This is what a baseline keeps of one entry."""

    status: Status
    scores: dict[str, float]
    """This is each evaluator's mean over the trials that it scored."""
    trials: dict[Status, int]
    """This counts how many trials ended in each way."""
    pending: tuple[str, ...] = ()
    """These evaluators' grades are still to be given."""
    parts: Sequence[BaselineEntry] = ()
    """An entry with several trials has a part for each."""
    failed_turns: tuple[int, ...] = ()
    """These items of a conversation's `turns` failed, counted from 1. The conversation as a whole is 0."""

    @classmethod
    def of(cls, entry: EntryResult) -> BaselineEntry:
        if len(entry.trials) > 1:
            return cls.joined([cls.of(EntryResult(entry.dataset_name, [trial])) for trial in entry.trials])
        (trial,) = entry.trials
        rows = () if entry.status == "passed" else trial.rows
        pending = tuple(row.evaluator for row in rows if isinstance(row, PendingGrade))
        return cls(
            entry.status, entry.scores(), {entry.status: 1}, pending, (), _failed_turns(trial) if rows else ()
        )

    @classmethod
    def joined(cls, parts: Sequence[BaselineEntry]) -> BaselineEntry:
        """Combine the parts of an entry's trials into one."""
        if len(parts) == 1:
            return parts[0]
        scores: dict[str, list[float]] = {}
        for part in parts:
            for name, score in part.scores.items():
                scores.setdefault(name, []).append(score)
        trials = Counter(part.status for part in parts)
        pending = tuple(dict.fromkeys(name for part in parts for name in part.pending))
        means = {name: sum(values) / len(values) for name, values in scores.items()}
        return cls(
            worst(trials),
            means,
            dict(trials),
            pending,
            parts,
            tuple(sorted({turn for part in parts for turn in part.failed_turns})),
        )

    def fails_in_another_turn(self, before: BaselineEntry) -> bool:
        """The turns after a crash never ran, so nothing is known of them."""
        new = set(self.failed_turns).difference(before.failed_turns) if before.failed_turns else ()
        return any(before.status == "failed" or 0 < turn < max(before.failed_turns) for turn in new)


def _failed_turns(trial: TrialResult) -> tuple[int, ...]:
    failing = (trial.checks_of(row) for row in trial.rows if trial.row_status(row) in FAILING)
    steps = {checks.step + 1 if isinstance(checks, TurnInfo) else 0 for checks in failing}
    return tuple(sorted(steps)) if trial.info.turns else ()


@dataclass
class Baseline:
    test_id: str
    entries: dict[Key, BaselineEntry]
    dataset_paths: dict[str, str | None] = field(default_factory=dict)
    """Each dataset's name leads to its path from the project root."""
    is_complete: bool = True
    run_errors: int = 0
    """This counts the mechanical errors that belong to no entry."""
    allow_pending: bool = False
    seconds: float | None = None
    """This is the time from the run's start to its end."""
    app_seconds: float | None = None
    """This is the time spent in `run()`, over all trials."""
    usage: dict[str, Usage] = field(default_factory=dict)
    llm: str | None = None
    """This is the `--llm` mode that the app ran under, where that is known."""
    run: StoredRun | None = None
    """This is None for a baseline that was read from a file."""

    @property
    def is_replayed(self) -> bool:
        """Tell whether no LLM call was live.

        An app with no calls may use a model unseen, unless it ran under `replay`.
        """
        calls = sum(usage.calls for usage in self.usage.values())
        replayed = sum(usage.replayed for usage in self.usage.values())
        return calls == replayed and (calls > 0 or self.llm == "replay")

    def key(self, entry: EntryResult) -> Key:
        """Return the entry's key. A baseline's names were redacted on disk, while a running entry's are not."""
        key = (entry.dataset_name, entry.id)
        return key if key in self.entries else (redaction.redact(key[0]), redaction.redact(key[1]))

    def status_of(self, entry: EntryResult) -> BaselineStatus | None:
        """Tell how the entry stands against the baseline. Return None if it is pending, broken or still passing."""
        before = self.entries.get(self.key(entry))
        failed_before = before is not None and before.status in FAILING
        if entry.status not in FAILING:
            return "fixed" if failed_before and entry.status == "passed" else None
        if before is None or not failed_before:
            return "regressed" if before is not None and before.status == "passed" else "new_failure"
        # With repeats, an entry that crashed in some of its trials may now crash in all of them.
        is_new_crash = entry.status == "app_error" and (
            before.status == "failed" or (before.scores and not entry.scores())
        )
        is_new_turn = entry.worst_trial.info.turns and BaselineEntry.of(entry).fails_in_another_turn(before)
        return "regressed" if is_new_crash or is_new_turn else "known_failure"

    def tolerates(self, entry: EntryResult) -> bool:
        return self.status_of(entry) == "known_failure"

    def check(self) -> BaselineCheck:
        """A summary asks for its check here, so that a run without a baseline need not import this module."""
        return BaselineCheck(self)


class BaselineCheck:
    """A check sorts a run's entries by how they stand against a baseline, as they finish."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self._affected: dict[BaselineStatus, AffectedEntries] = {
            status: AffectedEntries() for status in get_args(BaselineStatus)
        }
        self._unseen = dict.fromkeys(baseline.entries)

    def add(self, entry: EntryResult) -> BaselineStatus | None:
        self._unseen.pop(self.baseline.key(entry), None)
        if status := self.baseline.status_of(entry):
            self._affected[status].add(self._label(entry.dataset_name, entry.id))
        return status

    def gone(self, info: RunInfo, datasets: dict[int, DatasetInfo]) -> list[Key]:
        """Return the baseline's entries that a finished run should have had. A filter excuses them all."""
        if info.filtered or info.errors:
            return []
        if not (paths := info.paths):
            return list(self._unseen)
        expected = {dataset.name for dataset in datasets.values()} | {
            name
            for name, path in self.baseline.dataset_paths.items()
            if path and any(map(PurePosixPath(path).is_relative_to, paths))
        }
        return [key for key in self._unseen if key[0] in expected]

    def by_status(self, gone: list[Key]) -> dict[BaselineStatus, AffectedEntries]:
        affected = AffectedEntries()
        for key in gone:
            affected.add(self._label(*key))
        return self._affected | {"gone": affected}

    def _label(self, dataset: str, entry_id: str) -> str:
        return f"{dataset}/{entry_id}" if len(self.baseline.dataset_paths) > 1 else entry_id
