"""This module lists and records the grades that people and agents give to a stored run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from pixie import files, locks
from pixie.errors import UsageError, did_you_mean, listing
from pixie.model import codec
from pixie.model.results import TrialResult
from pixie.model.rows import JudgeScore, Row, Score, decode_row, label_of
from pixie.model.run import now
from pixie.plain import UNSET, Json, Unset
from pixie.store import entry_writing, layout
from pixie.store.reader import StoredRun


@dataclass(frozen=True)
class Target:
    """A target selects rows to list or grade. A field that is None matches every row."""

    dataset: str | None = None
    entry: str | None = None
    evaluator: str | None = None
    trial: int | None = None
    """Trials count from 1 here, as they do in reports."""
    turn: int | None = None
    """A grade without a turn is for the entry as a whole."""


def gradable(run: StoredRun, target: Target, *, judged: bool = False) -> Iterator[tuple[TrialResult, Row]]:
    """Yield the pending rows, or with `judged` the scored rows that have not been graded yet."""
    evaluators: dict[str, float] = {}
    for trial in _trials(run, target):
        evaluators |= trial.info.min_scores
        for row in trial.rows:
            is_wanted = _is_judged(trial, row) if judged else trial.row_status(row) == "pending"
            if is_wanted and target.evaluator in (None, row.evaluator) and target.turn in (None, row.turn):
                yield trial, row
    _check_known("evaluator", target.evaluator, list(evaluators))


def record_grade(
    run: StoredRun, target: Target, score: float, reasoning: str, replaces: str | Unset | None = UNSET
) -> tuple[TrialResult, Score]:
    """Store a grade, and return the trial as it then stands with its new row.

    If `replaces` is given, it is the `graded_at` that the grader saw, and any other grade is kept.
    """
    assert target.evaluator is not None
    if not 0 <= score <= 1:
        raise UsageError(
            f"--score: {score:g} is not a number from 0 to 1", "Give 0 for worst and 1 for best."
        )
    trial = _only_trial(run, target)
    _check_known("evaluator", target.evaluator, list(trial.info.min_scores))
    turns = [turn for name, turn in trial.info.expected_rows() if name == target.evaluator]
    if target.turn not in turns:
        flags = listing("no --turn" if turn is None else f"--turn {turn}" for turn in turns)
        raise UsageError(
            f"{trial.id} has no row for {label_of(target.evaluator, target.turn)}", f"Give {flags}."
        )
    moment = now().isoformat(timespec="milliseconds")
    grade = Score(target.evaluator, score, reasoning, graded_at=moment, turn=target.turn)
    with locks.locked(run.folder / layout.GRADES_LOCK, run.folder):  # One grade must not overwrite another.
        for row in run.trial(trial.dataset, trial.index).rows if replaces is not UNSET else ():
            if isinstance(row, Score) and row.label == grade.label and row.graded_at != replaces:
                raise UsageError(
                    "this has been graded elsewhere since you opened it, and that grade would be lost",
                    "Reload the page. You can then change that grade on the entry.",
                )
        path = run.folder / run.place_of(trial) / layout.EVALUATIONS
        lines = _with_grade(trial, [line for _, line in files.read_jsonl(path)], grade)
        locks.rewrite(path, entry_writing.to_jsonl(lines))
    return run.trial(trial.dataset, trial.index), grade


def _with_grade(trial: TrialResult, lines: list[Json], grade: Score) -> list[Json]:
    """The grade takes the place of its evaluator's lines, and keeps what they said. Other lines stay as they are."""
    objects = [line for line in lines if isinstance(line, dict) and line.get("turn") == grade.turn]
    if any(
        line.get("status") == "error" and line.get("evaluator") in (None, grade.evaluator) for line in objects
    ):
        raise UsageError(
            f"{trial.id} ended in an error, and a grade cannot stand in for one",
            "Fix its cause, then use `pixie test --resume` or `pixie rescore`.",
        )
    own = [line for line in objects if line.get("evaluator") == grade.evaluator]
    for line in own:
        with suppress(codec.DecodeError):  # A row that an editor broke is replaced.
            row = decode_row(line)
            grade.criteria = grade.criteria or getattr(row, "criteria", None)
            grade.judge = grade.judge or getattr(row, "judge", None)
            grade.compared = getattr(row, "compared", grade.compared)
            if line is own[0] and isinstance(row, Score) and _is_judged(trial, row):
                grade.judge = JudgeScore(score=row.score, reasoning=row.reasoning, details=row.details)
    others = [line for line in lines if line not in own]
    place = lines.index(own[0]) if own else len(lines)
    return [*others[:place], codec.encode(grade), *others[place:]]


def _is_judged(trial: TrialResult, row: Row) -> bool:
    """Tell whether the row is an evaluator's own score, as opposed to a grade."""
    if not isinstance(row, Score) or row.evaluator in trial.checks_of(row).graded_later:
        return False
    return not (row.graded_at or row.judge or row.criteria)


def _trials(run: StoredRun, target: Target) -> Iterator[TrialResult]:
    repeat = run.info.settings.repeat
    if target.trial is not None and not 1 <= target.trial <= repeat:
        raise UsageError(f"--trial: there is no trial {target.trial}", f"This run has trials 1 to {repeat}.")
    _check_known("dataset", target.dataset, [dataset_info.name for dataset_info in run.datasets.values()])
    ids = []
    for index, dataset_info in run.datasets.items():
        for trial in run.trials(index) if target.dataset in (None, dataset_info.name) else ():
            ids.append(trial.id)
            if target.entry in (None, trial.id) and target.trial in (None, trial.info.trial + 1):
                yield trial
    _check_known("entry", target.entry, ids)


def _only_trial(run: StoredRun, target: Target) -> TrialResult:
    found = list(_trials(run, target))
    datasets = {run.datasets[trial.dataset].name: None for trial in found}
    if len(datasets) > 1:
        raise UsageError(
            f"several datasets have the entry {target.entry!r}", f"Add --dataset: {listing(datasets)}."
        )
    if len(found) > 1:
        raise UsageError(
            f"the entry {target.entry!r} has {len(found)} trials, each with its own output",
            f"Add --trial, from 1 to {len(found)}.",
        )
    if not found:
        raise UsageError(f"trial {target.trial} of {target.entry!r} has not run", "Finish the run first.")
    return found[0]


def _check_known(kind: str, name: str | None, known: list[str]) -> None:
    if name is not None and name not in known:
        raise UsageError(f"--{kind}: no {kind} here is named {name!r}", did_you_mean(name, known[:2000]))
