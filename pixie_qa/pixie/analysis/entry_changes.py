"""This module tells what happened to one entry between two runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pixie.analysis.baseline import Baseline, BaselineEntry, Key
from pixie.analysis.baseline_file import load_baseline
from pixie.model.results import OWN_MIN_SCORE, EntryResult, Status, TrialResult
from pixie.model.rows import Score
from pixie.model.usage import Usage
from pixie.store.output_hashes import output_hash
from pixie.store.reader import StoredRun

Kind = Literal["regressed", "improved", "lower", "higher", "unclear", "output_changed", "unchanged"]
RANKS: dict[Status, int] = {"app_error": 0, "failed": 1, "passed": 2}


@dataclass(frozen=True, slots=True)
class ScoreMove:
    """This is a score that differs between the runs. Each side is a mean over the entry's trials."""

    label: str
    base: float
    new: float


@dataclass(slots=True)
class EntryChange:
    dataset: str
    id: str
    base: BaselineEntry | None
    new: BaselineEntry | None
    change: float = 0.0
    """This is the mean change over the evaluators that have a score in both runs."""
    moves: list[ScoreMove] = field(default_factory=list)
    has_new_output: bool | None = None
    """This says whether what the app captured differs. It is None if either run's captures cannot be read."""


@dataclass(frozen=True, slots=True)
class TrialDetail:
    """This is what a stored run has of one trial, and a baseline file lacks."""

    scores: dict[str, tuple[float, bool]]
    """Each row's label leads to its score and to whether that passes."""
    output_hash: int | None
    usage: Usage | None
    """This covers the app's own calls."""
    seconds: float


@dataclass
class _WithDetails(Baseline):
    details: dict[Key, list[TrialDetail]] = field(default_factory=dict)


def load_to_compare(results_dir: Path, name: str | Path) -> Baseline:
    """Do what `load_baseline` does, and keep each trial's details too, so that outputs and single checks are compared."""
    details = {}

    def keep(run: StoredRun, entry: EntryResult) -> None:
        details[entry.dataset_name, entry.id] = [_detail(run, trial) for trial in entry.trials]

    return _WithDetails(**vars(load_baseline(results_dir, name, keep)), details=details)


def details_of(run: Baseline) -> dict[Key, list[TrialDetail]]:
    return run.details if isinstance(run, _WithDetails) and run.run else {}


def _detail(run: StoredRun, trial: TrialResult) -> TrialDetail:
    scores = {
        row.label: (row.score, trial.row_status(row) == "passed")
        for row in trial.rows
        if isinstance(row, Score)
    }
    seconds = trial.info.duration_ms / 1000
    return TrialDetail(scores, output_hash(run, trial), trial.info.usage.get("app"), seconds)


def classify(entry: EntryChange, base: list[TrialDetail] | None, new: list[TrialDetail] | None) -> Kind:
    """Fill in the entry's moves and whether its output changed, and say which list it belongs in."""
    then, now = entry.base, entry.new
    assert then and now
    if base and new:
        base, new = base[: len(new)], new[: len(base)]
        hashes = [[trial.output_hash for trial in side] for side in (base, new)]
        if None not in hashes[0] + hashes[1]:
            entry.has_new_output = set(hashes[0]) != set(hashes[1])
        before, after = _means(base), _means(new)
    else:
        before, after = _guessed(then), _guessed(now)
    shared = [label for label in after if label in before]
    entry.moves = [
        ScoreMove(label, before[label][0], after[label][0])
        for label in shared
        if abs(before[label][0] - after[label][0]) > 1e-12
    ]
    flips = {after[label][1] - before[label][1] for label in shared}
    return _kind(entry, then.status, now.status, newly_fails=-1 in flips, newly_passes=1 in flips)


def _means(trials: list[TrialDetail]) -> dict[str, tuple[float, bool]]:
    if len(trials) == 1:
        return trials[0].scores
    rows: dict[str, list[tuple[float, bool]]] = {}
    for trial in trials:
        for label, row in trial.scores.items():
            rows.setdefault(label, []).append(row)
    return {
        label: (sum(score for score, _ in found) / len(found), all(passes for _, passes in found))
        for label, found in rows.items()
    }


def _guessed(outcome: BaselineEntry) -> dict[str, tuple[float, bool]]:
    """A baseline file has no pass marks. In an entry that failed, its lowest score surely did, and any low one may have."""
    if outcome.status in ("passed", "pending"):
        return {name: (score, True) for name, score in outcome.scores.items()}
    lowest = min(outcome.scores.values(), default=1) if outcome.status == "failed" else 1
    return {
        name: (score, score == 1 or (score >= OWN_MIN_SCORE and score != lowest))
        for name, score in outcome.scores.items()
    }


def _kind(entry: EntryChange, then: Status, now: Status, *, newly_fails: bool, newly_passes: bool) -> Kind:
    move = 0
    if then in RANKS and now in RANKS:
        move = RANKS[now] - RANKS[then]
    elif "mechanical_error" not in (then, now):
        # What is pending has failed nothing so far, but only an app error is surely worse than it.
        move = (then == "app_error") - (now == "app_error")
    if move:
        return "improved" if move > 0 else "regressed"
    if newly_fails:
        return "regressed"
    if "mechanical_error" in (then, now):
        return "unclear"
    if newly_passes and now == "pending":
        return "improved"
    if any(score.new < score.base for score in entry.moves) or entry.change < 0:
        return "lower"
    if entry.moves or entry.change:
        return "higher"
    if "pending" in (then, now) and (then != now or entry.has_new_output is not False):
        return "unclear"
    return "output_changed" if entry.has_new_output else "unchanged"
