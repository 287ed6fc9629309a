"""Turning a finding into a test: stronger evaluators for an entry, or a new entry that states a fault."""

from __future__ import annotations

from dataclasses import replace

from pixie import files, plain, redaction
from pixie.audit.fault_runs import Attempted, DatasetFaults
from pixie.audit.fault_session import under_faults
from pixie.audit.faults import faults_of, with_fault
from pixie.audit.findings import FaultsAudit
from pixie.audit.outcomes import Undisturbed
from pixie.audit.run import Observer, audit_checks, auditing_of
from pixie.datasets.editing import Editor, locked
from pixie.errors import UsageError, did_you_mean
from pixie.llm.recordings.folder import DatasetRecordings
from pixie.llm.recordings.writer import RecordingWriter
from pixie.model.dataset import SPLICE, Entry
from pixie.plain import Json, JsonObject
from pixie.project import Project
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.options import RunOptions, Selection
from pixie.runner.plan import DatasetPlan, Plan, make_plan
from pixie.scopes.inputs import items_by_name

_CHECKS = ("expectation", "eval_metadata", "evaluators")


def add_finding(options: RunOptions, app_threads: AppThreads, finding: str, seed: int) -> str:
    """Find it again and add it. Return a sentence about the change."""
    plan = make_plan(options)
    if plan.project.variant:
        raise UsageError(
            "--add: that is the run of a variant", "Add findings from a run of the app as it is."
        )
    known = {
        f"{one.header.name}/{entry.id}": (one, entry) for one in plan.datasets for entry in one.entries()
    }
    name = max((name for name in known if f"{finding}/".startswith(f"{name}/")), key=len, default=None)
    if name is None:
        fix = did_you_mean(finding, known, "Copy it from the audit's report.")
        raise UsageError(
            f"--add: {finding!r} does not start with the DATASET/ENTRY of an entry in the run", fix
        )
    dataset, entry = known[name]
    options = replace(options, selection=Selection(only=frozenset({(dataset.header.name, entry.id)})))
    if finding == name:
        return _strengthen(plan.project, options, app_threads, dataset, entry, seed)
    return _add_fault(replace(plan, options=options), app_threads, dataset, finding[len(name) + 1 :])


def _strengthen(
    project: Project,
    options: RunOptions,
    app_threads: AppThreads,
    dataset: DatasetPlan,
    entry: Entry,
    seed: int,
) -> str:
    audit = audit_checks(options, app_threads, Observer(), seed=seed)
    additions: dict[int | None, list[JsonObject]] = {}
    for weakness in audit.weaknesses:
        # The turns of a simulated user differ in every run, and ExactMatch needs an expectation that someone chose.
        usable = [spec for spec in weakness.stronger if "with" in spec]
        if usable and not any(turn.simulate for turn in entry.turns[: weakness.subject.turn]):
            additions[weakness.subject.turn] = redaction.redact(usable)
    if not additions:
        reason = next(iter(audit.not_audited), "the audit has no evaluator to add to it")
        raise UsageError(
            f"--add: {entry.id!r} was left as it is: {reason}", "Write its checks in the dataset."
        )
    with locked(project):
        editor, position, row = _open(project, dataset, entry)
        changes: dict[tuple[str | int, ...], Json] = {}
        for turn, specs in additions.items():
            path: tuple[str | int, ...] = ("turns", turn - 1) if turn else ()
            written = (row["turns"][turn - 1] if turn else row).get("evaluators")
            inherited = [SPLICE] if entry.cases[turn or 0].evaluators else []
            changes["entries", position, *path, "evaluators"] = [*(written or inherited), *specs]
        if entry.turns and entry.evaluators and not row.get("evaluators") and "expectation" not in row:
            changes["entries", position, "evaluators"] = [SPLICE]  # It had them only while no turn had any.
        editor.set_values(changes)
    added = ", ".join(plain.dumps(spec) for specs in additions.values() for spec in specs)
    return f"Added to {entry.id} in {files.shown(editor.dataset.path)}: {added}"


def _add_fault(plan: Plan, app_threads: AppThreads, dataset: DatasetPlan, name: str) -> str:
    audit = FaultsAudit(test_id="")
    with auditing_of(plan, app_threads, audit, Observer()) as auditing, under_faults(plan.project):
        runs = DatasetFaults(auditing, audit, dataset)
        with runs.undisturbed() as entries:
            if not entries:
                problem = f"--add: the entry cannot be audited: {next(iter(audit.not_audited))}"
                raise runs.broken or UsageError(problem, "Mend that first.")
            base, audit.entries = entries[0], 1
            faults = {
                one.name: one
                for some in faults_of(base.trial)
                for once in some
                for one in (once, once.lasting())
            }
            if name not in faults:
                fix = did_you_mean(name, faults, "Copy it from the report of `pixie audit --faults`.")
                raise UsageError(f"--add: the entry {base.entry.id!r} has no fault {name!r}", fix)
            (found,) = runs.attempt([(base, faults[name])])
            if found.cause.outcome == "not_tried":  # The new entry could pass without ever meeting its fault.
                problem = f"--add: the fault could not be tried, so nothing was added: {found.cause.cause}"
                raise UsageError(problem, found.detail or "Mend that first.")
    new_id = f"{base.entry.id}-{name}"
    with locked(plan.project):
        editor, _, row = _open(plan.project, dataset, base.entry)
        if any(other.id == new_id for other in editor.dataset.entries()):
            raise UsageError(
                f"--add: {files.shown(editor.dataset.path)} has {new_id!r} already", "Run `pixie test`."
            )
        editor.append([_row_for(row, dataset, base, found) | {"id": new_id}])
        _copy_recording(plan.project, dataset, base, new_id)
    advice = (
        ""
        if found.cause.outcome == "recovered"
        else " It checks only that the app answers and repeats no action, so add what it should say."
    )
    return f"Added {new_id} to {files.shown(editor.dataset.path)}.{advice}"


def _open(project: Project, dataset: DatasetPlan, entry: Entry) -> tuple[Editor, int, JsonObject]:
    editor = Editor(project, project.root / dataset.path)
    for position, (row, found) in enumerate(editor.dataset.written_entries()):
        if found == entry:
            return editor, position, row
    raise UsageError(f"--add: the entry {entry.id!r} was changed meanwhile", "Try again.")


def _row_for(written: JsonObject, dataset: DatasetPlan, base: Undisturbed, found: Attempted) -> JsonObject:
    """An app that recovers is held to the entry's checks. Any other may be mended by having it say that it failed."""
    fault, cause, limits = found.fault, found.cause, dict(found.call_limits)
    entry = with_fault(base.entry, dataset.header, base.trial, fault, gives_way=False)
    row: JsonObject = plain.copy(written)
    for case, before, holder in zip(entry.cases, base.entry.cases, [row, *row.get("turns", ())], strict=True):
        broken = [item for item in case.eval_input if item not in before.eval_input]
        if items := items_by_name([*holder.get("eval_input", ()), *broken]):
            # The app may give up before it reads them all.
            holder["eval_input"] = [{**item, "optional": True} for item in items.values()]
        if cause.outcome != "recovered":
            for key in _CHECKS:
                holder.pop(key, None)
    if cause.outcome != "recovered":
        row["evaluators"] = [{"use": "Regex", "with": {"pattern": r"\S"}}]
        row["evaluators"] += [{"use": "CallLimit", "with": {"calls": limits}}] if limits else []
        # An action that only the fault leads to must not run for real either.
        answers, stubbed = items_by_name(base.stubs), items_by_name([*dataset.header.stub, *base.entry.stub])
        unstubbed = (answers.get(name, {"name": name}) for name in limits if name not in stubbed)
        if stubs := [{**stub, "optional": True} for stub in unstubbed]:
            row["stub"] = [*row.get("stub", ()), *stubs]
    if entry.llm_fault is not None:
        row["llm_fault"] = entry.llm_fault.model_dump()
    return row | {"description": f"{base.entry.description or base.entry.id}, when {fault}"}


def _copy_recording(project: Project, dataset: DatasetPlan, base: Undisturbed, new_id: str) -> None:
    settings = project.settings(dataset.header.setting_keys()).model_copy(update={"llm": "record"})
    recording = DatasetRecordings(
        project.recordings_dir, dataset.header.name, dataset.path, settings
    ).of_entry(new_id, 0)
    assert recording is not None
    for owner, exchanges in base.recorded.items():
        for exchange in exchanges:
            recording.calls_of(owner).keep(exchange["request"], exchange["reply"])
    writer = RecordingWriter(project.recordings_dir)
    writer.save(recording.changes(prune=True))
    writer.tidy()
