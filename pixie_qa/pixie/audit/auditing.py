"""What both audits share: the entries of the audited run, and running jobs without storing anything."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pixie.audit.findings import Audit, Subject
from pixie.errors import MechanicalError
from pixie.model.dataset import Entry
from pixie.model.results import TrialResult
from pixie.model.rows import error_row
from pixie.project import Project
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.execution.scheduler import Scheduler
from pixie.runner.execution.session import AppSession
from pixie.runner.fingerprints import EntryHashes
from pixie.runner.jobs import Job
from pixie.runner.plan import DatasetPlan, Plan

DID_NOT_PASS = "it does not pass as it is"


@dataclass
class Auditing:
    """An audit in progress. The plan is that of a rescore, and its options select the entries."""

    plan: Plan
    app_threads: AppThreads
    audit: Audit
    on_progress: Callable[[str], None]

    def __post_init__(self) -> None:
        self.audit.errors += self.plan.errors

    @property
    def datasets(self) -> Iterator[DatasetPlan]:
        return (dataset for dataset in self.plan.datasets if not self.app_threads.interrupted_at)

    def project_with(self, **settings: object) -> Project:
        return replace(self.plan.project, overrides={**self.plan.project.overrides, **settings})

    def stored_entries(self, dataset: DatasetPlan) -> Iterator[tuple[Entry, TrialResult]]:
        """Yield each selected entry with a stored trial that still answers it. That is its worst one."""
        run, name, selection = self.plan.rescored, dataset.header.name, self.plan.options.selection
        assert run is not None
        entries = {entry.id: entry for entry in dataset.entries() if selection.takes(name, entry)}
        hashes = EntryHashes(dataset.header)
        for result in run.entries(run.index_of(name)):
            if (entry := entries.get(result.id)) is None:
                continue
            if hashes.had_same_inputs(result.info, entry):
                yield entry, result.worst_trial
            else:
                self.leave_out(name, entry, "its inputs have changed since the run, so run `pixie test`")

    def leave_out(self, dataset: str, entry: Entry, reason: str) -> None:
        self.audit.not_audited[reason].append(Subject(dataset, entry.id))

    def add_error(self, error: MechanicalError, dataset: str | None = None) -> None:
        if (row := error_row(error, dataset=dataset)) not in self.audit.errors:
            self.audit.errors.append(row)

    @contextmanager
    def started(self, session: AppSession) -> Iterator[None]:
        name = session.dataset.header.name
        session.start()
        try:
            yield
        finally:
            errors = [replace(row, dataset=name) for row in session.finish().errors]
            self.audit.errors += [row for row in errors if row not in self.audit.errors]
            if session.broken:
                self.add_error(session.broken, name)

    def run(self, session: AppSession, jobs: Iterable[Job], finished: Callable[[TrialResult], None]) -> None:
        """What the jobs would change in the recordings is dropped."""
        if not session.broken and not session.was_blocked:
            Scheduler(session, jobs, lambda result, _: finished(result)).run()
