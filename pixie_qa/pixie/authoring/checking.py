"""Finds all that would break a run, without running an entry or calling `setup()`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pixie import files, plain
from pixie.datasets.discovery import find_datasets
from pixie.datasets.problems import problems_of
from pixie.datasets.reading import Dataset
from pixie.errors import MechanicalError, UsageError, listing
from pixie.model.dataset import Entry
from pixie.patches.during_test import under_test
from pixie.project import Project
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.execution.session import AppSession
from pixie.runner.plan import DatasetPlan


@dataclass
class Findings:
    counts: dict[str, int] = field(default_factory=dict)
    """The number of entries in each dataset that has no problem."""
    problems: list[MechanicalError] = field(default_factory=list)
    unused: list[Path] = field(default_factory=list)


def check_datasets(project: Project, paths: Sequence[str | Path], app_threads: AppThreads) -> Findings:
    """Return the problems of the datasets in `paths`. Call this on the supervising thread."""
    found = find_datasets(project, paths)
    if not found.datasets and not found.problems:
        raise UsageError("there is no dataset to check", "Add one, or run `pixie init` for a sample.")
    findings = Findings(problems=[problem for _, problem in found.problems], unused=found.unused)
    with under_test(findings.problems.append):
        for dataset in found.datasets:
            if not app_threads.interrupted_at:
                _check(project, dataset, app_threads, findings)
    return findings


def _check(project: Project, dataset: Dataset, app_threads: AppThreads, findings: Findings) -> None:
    place, problems = files.shown(dataset.path), []
    plan = DatasetPlan(
        dataset.header, project.relative(dataset.path), dict.fromkeys(dataset.header.evaluators)
    )
    specs = plan.specs
    count = 0
    try:
        for entry in dataset.entries():
            count += 1
            if entry.evaluators is not dataset.header.evaluators:
                specs.update(dict.fromkeys(entry.evaluators))
            for turn in entry.turns:
                plan.add_turn(turn)
        if not count:
            raise UsageError(f"{place} has no entries", "Add one, or delete it.")
    except MechanicalError as error:
        problems += problems_of(error)
    session = AppSession(app_threads, project, plan)
    session.load(specs)
    of_dataset = [session.broken] if session.broken else []
    if session.app is None:
        session.load(specs, app=False)
    of_dataset += [loaded.error for loaded in session.evaluators_of(tuple(specs)).members if loaded.error]
    of_dataset += [user for user in session.users.values() if isinstance(user, MechanicalError)]
    problems += [_placed(error, place) for error in of_dataset]
    by_cause: dict[str, tuple[MechanicalError, list[str]]] = {}
    with suppress(MechanicalError):  # The first reading reported it.
        for entry in dataset.entries():
            for problem in _entry_problems(session, entry):
                by_cause.setdefault(problem.cause or problem.message, (problem, []))[1].append(entry.id)
    for problem, ids in by_cause.values():
        problems.append(_placed(problem, f"{place}, {'entries' if ids[1:] else 'entry'} {listing(ids)}"))
    findings.problems += problems
    if not problems:
        findings.counts[dataset.name] = count


def _entry_problems(session: AppSession, entry: Entry) -> Iterator[MechanicalError]:
    for case in entry.cases:
        if session.app is not None and case.input_data is not plain.UNSET:
            try:
                session.app.argument(case.input_data)
            except MechanicalError as error:
                yield error
        for loaded in session.evaluators_of(case.evaluators).members:
            if missing := loaded.missing_expectation(case):
                yield missing


def _placed(error: MechanicalError, place: str) -> MechanicalError:
    error.message = f"{place}: {error.message}"
    return error
