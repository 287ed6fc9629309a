"""Deciding what a run will do. Nothing is imported from the project here, and nothing is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from pixie import files
from pixie.datasets.discovery import find_datasets
from pixie.datasets.documents import without_collecting
from pixie.datasets.problems import problems_of
from pixie.datasets.reading import Dataset
from pixie.errors import MechanicalError, UsageError
from pixie.model.dataset import DatasetFile, Entry, EntryTurn, EvaluatorSpec, Simulate
from pixie.model.rows import ErrorRow, error_row
from pixie.model.run import Asked, RunInfo
from pixie.project import Project, load_project
from pixie.runner.options import RunOptions, Selection
from pixie.values.snapshot import snapshot

if TYPE_CHECKING:
    from pixie.analysis.baseline import Baseline
    from pixie.runner.variants import InputReplacer
    from pixie.store.reader import StoredRun

# These settings decide what a result means, so a resumed run keeps them even if a variable gave them.
_LASTING_SETTINGS = ("llm", "llm_ignore", "hermetic", "min_score", "min_pass_rate", "allow_pending")


@dataclass
class DatasetPlan:
    """What it takes to run the selected entries of one dataset."""

    header: DatasetFile
    path: str = ""
    """The dataset's file, from the project root."""
    specs: dict[EvaluatorSpec, None] = field(default_factory=dict)
    """The evaluators of the selected entries."""
    users: dict[Simulate, None] = field(default_factory=dict)
    """Their simulated users, one for each function or model."""
    count: int = 0
    index: int = 0
    """Its number in the results."""
    runs_app: bool = True
    """It is False when stored outputs are scored again."""
    prune: bool = False
    adds_inputs: bool = False
    """Whether a real input answers what the dataset lacks."""
    entries: Callable[[], Iterator[Entry]] = ().__iter__

    def add_turn(self, turn: EntryTurn) -> None:
        self.specs.update(dict.fromkeys(turn.evaluators))
        if turn.simulate is not None:
            self.users[turn.simulate.player] = None

    def __getstate__(self) -> dict[str, object]:
        """A worker is sent its entries as jobs, so they stay behind when the plan is pickled."""
        return {name: value for name, value in vars(self).items() if name != "entries"}


@dataclass
class Plan:
    project: Project
    options: RunOptions
    datasets: list[DatasetPlan] = field(default_factory=list)
    errors: list[ErrorRow] = field(default_factory=list)
    """The errors of datasets that cannot run."""
    notices: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    """The datasets that were asked for by name, from the project root."""
    found: list[Dataset] = field(default_factory=list)
    """Every dataset that was found, including those of which no entry is selected."""
    asked: Asked | None = None
    baseline: Baseline | None = None
    resumed: StoredRun | None = None
    """The run to finish, in its own folder."""
    rescored: StoredRun | None = None
    """The run whose outputs are scored in place of running the app."""

    @property
    def count(self) -> int:
        return sum(dataset.count for dataset in self.datasets)

    def name_run(self, info: RunInfo) -> None:
        """Give the run its label and its variant. One that is resumed or rescored keeps those that it had."""
        earlier = self.resumed or self.rescored
        info.label = self.options.label or (earlier.info.label if earlier else None)
        if variant := self.project.variant:
            info.variant, info.label = variant.name, info.label or variant.name
            info.variant_keys = variant.model_dump(exclude={"name"}, exclude_defaults=True)


@without_collecting()
def make_plan(options: RunOptions) -> Plan:
    """Check the options and every entry of the datasets that they name."""
    project = load_project(options.start, **options.flags)
    baseline = None
    if options.baseline is not None:
        from pixie.analysis.baseline_file import load_baseline

        baseline = load_baseline(project.results_dir, options.baseline)
    if options.resume is not None:
        plan = _plan_resume(project, options, options.resume)
    elif options.rescore is not None:
        plan = _plan_rescore(project, options, options.rescore)
    else:
        plan = _plan_new_run(_with_variant(project, options.variant), options, options.same_entries_as)
        if options.failures_first:
            from pixie.runner.ordering import put_failures_first

            put_failures_first(plan)
    plan.baseline = baseline or plan.baseline
    if options.label is not None:
        from pixie.model.variant import check_label

        check_label(options.label, "--label", project.variants)
    return plan


def _with_variant(project: Project, name: str | None, table: Mapping[str, object] | None = None) -> Project:
    if name is None:
        return project
    from pixie.model.variant import read_variant

    return replace(project, variant=read_variant(table or project.variants, name))


def _plan_new_run(project: Project, options: RunOptions, before: str | None = None) -> Plan:
    """`--last-failed` looks at the runs that are older than the one named `before`."""
    selection = options.selection
    lasting = {name: value for name, value in project.overrides.items() if name in _LASTING_SETTINGS}
    asked = Asked(
        keyword=selection.keyword,
        tags=list(selection.tags),
        limit=selection.limit,
        only=None if selection.only is None else sorted(map(list, selection.only)),
        last_failed=options.last_failed,
        same_entries_as=options.same_entries_as,
        flags=snapshot(
            {name: value for name, value in (lasting | options.given_flags).items() if name != "redact"}
        ).value,
    )
    if options.last_failed:
        from pixie.analysis.earlier_runs import passed_last_time

        passed = passed_last_time(project.results_dir, before)
        options = replace(options, selection=replace(selection, skip=passed))
    plan = _plan_datasets(project, options)
    plan.asked = None if options.amend_entry else asked  # `test --resume` would go on without the change
    return plan


def _plan_resume(project: Project, options: RunOptions, name: str) -> Plan:
    from pixie.analysis.baseline_file import saved_baseline
    from pixie.store.edits import refuse_changed_source
    from pixie.store.reader import find_run

    earlier = find_run(project.results_dir, name)
    if options.paths or options.selection.is_partial or options.last_failed:
        raise UsageError("--resume finishes the run as it was asked for", "Leave out the paths and filters.")
    if (asked := earlier.info.asked) is None:
        fix = f"Run it again: {earlier.info.command}"
        raise UsageError(f"the run {earlier.test_id} was not made by `pixie test`", fix)
    # The stored copy of a variant has lost its secrets, so this takes today's.
    project = _with_variant(_project_like(earlier, options, asked.flags), earlier.info.variant)
    if not options.force:
        refuse_changed_source(earlier, project)
    only = None if asked.only is None else frozenset((dataset, entry) for dataset, entry in asked.only)
    as_before = replace(
        options,
        paths=[project.root / path for path in earlier.info.paths],
        selection=Selection(asked.keyword, tuple(asked.tags), asked.limit, only),
        last_failed=asked.last_failed,
        same_entries_as=asked.same_entries_as,
        flags=asked.flags | options.given_flags,
    )
    plan = _plan_new_run(project, as_before, asked.same_entries_as or earlier.folder.name)
    plan.resumed, plan.baseline = earlier, saved_baseline(earlier)
    return plan


def _plan_rescore(project: Project, options: RunOptions, name: str) -> Plan:
    from pixie.store.reader import find_run

    earlier = find_run(project.results_dir, name)
    project = _project_like(earlier, options, {})
    if variant := earlier.info.variant:
        # The outputs answer the inputs that the variant had then. Its variables may have been stored redacted.
        today = project.variants.get(variant)
        keys = earlier.info.variant_keys | (
            {"env": today["env"]} if isinstance(today, dict) and "env" in today else {}
        )
        project = _with_variant(project, variant, {variant: keys})
    trials = Counter(
        (one.name, key[0]) for index, one in earlier.datasets.items() for key in earlier.trial_places(index)
    )
    stored = frozenset(key for key, count in trials.items() if count >= earlier.info.settings.repeat)
    if not earlier.info.ended_at or len(stored) < earlier.info.planned:
        fix = f"Finish it first: pixie test --resume {earlier.test_id}"
        raise UsageError(f"the run {earlier.test_id} did not finish", fix)
    if not stored:
        raise UsageError(f"nothing to run: the run {earlier.test_id} has no entries", "Run `pixie test`.")
    paths = [project.root / dataset.path for dataset in earlier.datasets.values()]
    plan = _plan_datasets(project, replace(options, paths=paths, selection=Selection(only=stored)))
    plan.rescored = earlier
    plan.errors += earlier.info.errors  # scoring again does not mend a teardown or a dataset that never ran
    plan.notices.append(f"the outputs, times and LLM calls of the app are those of the run {earlier.test_id}")
    if gone := len(stored) - plan.count:
        plan.notices.append(f"{gone:,} of its entries are no longer in their datasets, and were left out")
    return plan


def _project_like(earlier: StoredRun, options: RunOptions, flags: Mapping[str, object]) -> Project:
    """Load the project with these flags under today's, and with as many trials as the earlier run has."""
    repeat = earlier.info.settings.repeat
    if options.flags.get("repeat") not in (None, repeat):
        raise UsageError(
            f"the run {earlier.test_id} has {repeat} trials of each entry", "Leave out --repeat."
        )
    return load_project(options.start, **{**flags, **options.given_flags, "repeat": repeat})


def _plan_datasets(project: Project, options: RunOptions) -> Plan:
    found = find_datasets(project, options.paths)
    plan = Plan(project, options, found=found.datasets)
    if options.paths:
        named = [*(dataset.path for dataset in found.datasets), *(path for path, _ in found.problems)]
        named += [Path(path).resolve() for path in options.paths if Path(path).is_dir()]
        plan.paths = list(dict.fromkeys(map(project.relative, named)))
    plan.errors = [error_row(problem, dataset=path.stem) for path, problem in found.problems]
    plan.notices = [
        f'{files.shown(path)} did not run: no dataset has it as its "entries"' for path in found.unused
    ]
    replacer = None
    if project.variant and project.variant.eval_input:
        from pixie.runner.variants import InputReplacer

        replacer = InputReplacer(project.variant, project.root)
    for dataset in found.datasets:
        try:
            planned = _plan_dataset(project, dataset, options, replacer)
        except MechanicalError as error:
            plan.errors += [error_row(problem, dataset=dataset.name) for problem in problems_of(error)]
            continue
        if planned.count:
            planned.index = len(plan.datasets)
            plan.datasets.append(planned)
    if not plan.datasets and not plan.errors:
        raise _nothing_to_run(plan)
    if replacer and not plan.errors:
        replacer.refuse_unused()
    return plan


def _plan_dataset(
    project: Project, dataset: Dataset, options: RunOptions, replacer: InputReplacer | None
) -> DatasetPlan:
    selection = options.selection

    def selected() -> Iterator[Entry]:
        entries = dataset.entries(partial(selection.takes, dataset.name), selection.limit)
        entries = map(replacer, entries) if replacer else entries
        return map(options.amend_entry, entries) if options.amend_entry else entries

    def are_small(_: object = None) -> bool:
        return dataset.rows is not None and not (dataset.named_files and dataset.named_files.paths)

    # Entries that are in another file, or that name files, are read again as they run, which keeps memory flat.
    held = list(takewhile(are_small, selected())) if are_small() else []
    entries = held.__iter__ if are_small() else selected
    planned = DatasetPlan(
        replacer(dataset.header) if replacer else dataset.header,
        project.relative(dataset.path),
        runs_app=not options.rescore,
        prune=options.prune,
        adds_inputs=options.adds_inputs,
        entries=entries,
    )
    previous = previous_of_turn = None
    for entry in entries():
        planned.count += 1
        # Hashing evaluators is slow, and most entries and turns share the dataset's.
        if entry.evaluators is not previous:
            planned.specs.update(dict.fromkeys(previous := entry.evaluators))
        for turn in entry.turns:
            if turn.evaluators is not previous_of_turn or turn.simulate:
                planned.add_turn(turn)
                previous_of_turn = turn.evaluators
    if not planned.count and not selection.is_partial:
        raise UsageError(
            f"nothing to run: {files.shown(dataset.path)} has no entries", "Add one, or delete it."
        )
    return planned


def _nothing_to_run(plan: Plan) -> UsageError:
    if plan.options.selection.skip:
        return UsageError("nothing to run: every selected entry passed last time", "Leave out --last-failed.")
    if plan.found:
        return UsageError("nothing to run: the filters select no entry", "Check -k, --tag and --limit.")
    where = ", ".join(map(files.shown, plan.options.paths or [plan.project.dataset_dir]))
    return UsageError(f"nothing to run: no dataset in {where}", "Add one, or run `pixie init` for a sample.")
