"""Makes a stored run's outputs the new expectations, where that is safe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pixie import files, media, plain, redaction
from pixie.authoring.entry_results import EntryWithResult, with_results
from pixie.authoring.expectations import why_unfit
from pixie.datasets.editing import Editor, locked
from pixie.datasets.json_edits import KeyPath
from pixie.datasets.named_files import as_written
from pixie.errors import MechanicalError, UsageError, did_you_mean
from pixie.model.results import TrialResult, TurnInfo
from pixie.model.rows import ErrorRow, Row, label_of
from pixie.project import Project
from pixie.store.reader import StoredRun


@dataclass(slots=True)
class Change:
    dataset: str
    id: str
    old: plain.Json = plain.UNSET
    new: plain.Json = plain.UNSET
    refusal: str = ""
    """Why the output is not accepted. It is empty if the output is accepted."""


def accept(project: Project, run: StoredRun, ids: Sequence[str], *, write: bool) -> Iterator[Change]:
    """Accept the outputs of the entries with these ids or, with no ids, of those that did not pass."""
    if run.info.pixie_version == "0.1.0":
        raise UsageError(
            f"run {run.test_id} is from pixie 0.1.0, which did not note how evaluators read an expectation",
            f"Run `pixie rescore {run.test_id}`, and accept from that run.",
        )
    wanted: dict[int, list[str]] = {}
    known: list[str] = []
    for index in run.datasets:
        for result in run.entries(index):
            known.append(result.id)
            if result.id in ids if ids else result.status not in ("passed", "pending"):
                wanted.setdefault(index, []).append(result.id)
    for unknown in (name for name in ids if name not in known):
        raise UsageError(f"run {run.test_id} has no entry {unknown!r}", did_you_mean(unknown, known))
    for index, chosen in wanted.items():
        try:
            with locked(project):
                changes = _accept_dataset(project, run, index, chosen, write=write)
        except MechanicalError as error:
            reason = f"{error.message}. {error.fix}"
            changes = [Change(run.datasets[index].name, ", ".join(chosen[:8]), refusal=reason)]
        yield from changes


def _accept_dataset(
    project: Project, run: StoredRun, index: int, chosen: list[str], *, write: bool
) -> list[Change]:
    editor = Editor(project, project.root / run.datasets[index].path)
    dataset = editor.dataset
    gone = f"it is no longer in {files.shown(dataset.path)}"
    changes = {name: [Change(dataset.name, name, refusal=gone)] for name in chosen}
    values: dict[KeyPath, plain.Json] = {}
    for position, item in enumerate(with_results(project, dataset, run, index)):
        if item.entry.id not in changes:
            continue
        found = changes[item.entry.id] = []
        for step in _steps_to_accept(item):
            case = item.entry if step is None else item.entry.turns[step]
            label = label_of(item.entry.id, _turn_number(item, step))
            change = Change(dataset.name, label, case.expectation, *_output_to_expect(item, step))
            if not change.refusal and plain.same(change.old, change.new):
                continue
            if not change.refusal and item.status is None:
                change.refusal = "its expectation has been edited since that run, and the edit would be lost"
            if not change.refusal:
                within = () if step is None else ("turns", step)
                values["entries", position, *within, "expectation"] = as_written(change.new)
            found.append(change)
    if values and write:
        editor.set_values(values)
    return [change for found in changes.values() for change in found]


def _steps_to_accept(item: EntryWithResult) -> list[int | None]:
    """Return positions among the entry's `turns`, with None for the entry itself.

    Of a conversation that failed, only the parts that failed are accepted.
    """
    entry, result = item.entry, item.result
    if not entry.turns or result is None or result.status.endswith("error"):
        return [None]
    rows = [(trial, row) for trial in result.trials for row in trial.rows]
    failed = [(trial, row) for trial, row in rows if trial.row_status(row) == "failed"]
    steps = dict.fromkeys(_step_of(trial, row) for trial, row in failed or rows)
    return [
        step
        for step in steps
        if failed or (entry if step is None else entry.turns[step]).expectation is not plain.UNSET
    ]


def _turn_number(item: EntryWithResult, step: int | None) -> int | None:
    """Number a step as the reports do, which count each message of a simulated user before it."""
    turns = item.result.worst_trial.info.turns if item.result else []
    return next((number for number, turn in enumerate(turns, 1) if turn.step == step), None)


def _step_of(trial: TrialResult, row: Row) -> int | None:
    checks = trial.checks_of(row)
    return checks.step if isinstance(checks, TurnInfo) else None


def _output_to_expect(item: EntryWithResult, step: int | None) -> tuple[plain.Json, str]:
    """Return the output, and the reason not to accept it, which is empty if there is none."""
    if item.result is None:
        return plain.UNSET, "its inputs have changed since that run"
    entry, trials = item.entry, item.result.trials
    for row in (row for trial in trials for row in trial.rows if isinstance(row, ErrorRow)):
        # An evaluator's error prevents accepting, unless the missing expectation may have caused it.
        if row.evaluator is None or entry.turns or entry.expectation is not plain.UNSET:
            return plain.UNSET, f"it ended in {label_of(row.error.type, row.turn)}: {row.error.message}"
    if entry.turns and (entry if step is None else entry.turns[step]).expectation is plain.UNSET:
        return plain.UNSET, "what failed has no expectation"
    if step is not None and entry.turns[step].simulate:
        return plain.UNSET, "a simulated user says something else each time, so freeze the conversation first"
    rows = [(trial, row) for trial in trials for row in trial.rows if _step_of(trial, row) == step]
    outputs = _scored_outputs(rows)
    if not outputs:
        return plain.UNSET, "it has no output"
    output, refusal = outputs[0], ""
    roles = rows[0][0].checks_of(rows[0][1]).expectation_roles
    if not all(plain.same(output, other) for other in outputs):
        refusal = "its trials or its evaluators saw different outputs"
    elif named := media.named_files_in((entry if step is None else entry.turns[step]).expectation):
        refusal = f"its expectation is kept in the file {named[0].name}, which pixie does not change"
    elif redaction.REDACTED in plain.dumps(output):
        refusal = "a secret was redacted from its stored output"
    elif reason := why_unfit(output, roles):
        refusal = f"{reason}, and the output is {plain.brief(output, 40)}"
    return output, refusal


def _scored_outputs(rows: list[tuple[TrialResult, Row]]) -> list[plain.Json]:
    """Return the outputs that the failing evaluators were given or, if none failed, that all of them were given."""
    unpassed = {row.evaluator for trial, row in rows if trial.row_status(row) not in ("passed", "pending")}
    outputs = (
        trial.actual(row.evaluator, row.turn)
        for trial, row in rows
        if row.evaluator in unpassed or not unpassed
    )
    return [output for output in outputs if output is not plain.UNSET]
