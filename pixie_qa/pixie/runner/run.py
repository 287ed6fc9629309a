"""A whole run: each dataset in turn, with every result stored as it comes."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pixie
from pixie.analysis.summary import Summary
from pixie.errors import MechanicalError, UsageError
from pixie.llm.cap import Cap, enforcing
from pixie.log import log
from pixie.model.results import EntryResult
from pixie.model.rows import error_row
from pixie.model.run import DatasetInfo, RunInfo, now
from pixie.patches.during_test import under_test
from pixie.runner.dataset_run import DatasetRun
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.executor import Executor, LocalExecutor
from pixie.runner.plan import Plan
from pixie.scopes import network, threads
from pixie.store import sources
from pixie.store.writer import RunWriter, new_test_id

_RESUME = "Go on with pixie test --resume latest, which may spend as much again, or raise the cap."
_RESCORE_AGAIN = (
    "Raise the cap and rescore again. With --llm auto, the calls that were made are not paid for twice."
)


class Observer:
    """It is told how a run is going. Its methods are called from several threads, one entry at a time."""

    def run_started(self, summary: Summary, folder: Path) -> None: ...

    def dataset_started(self, dataset: DatasetInfo) -> None: ...

    def entry_finished(self, entry: EntryResult) -> None: ...

    def poll(self) -> None:
        """This is called many times a second, also while no entry finishes."""


@dataclass
class FinishedRun:
    summary: Summary
    folder: Path


def run_plan(plan: Plan, app_threads: AppThreads, observer: Observer) -> FinishedRun:
    """Call this on the supervising thread."""
    plan.name_run(info := _describe(plan))
    folder = plan.resumed.folder if plan.resumed else plan.project.results_dir / info.test_id
    with closing(RunWriter(folder)) as writer:
        return _Run(plan, info, writer, app_threads, observer).execute()


class _Run:
    def __init__(
        self, plan: Plan, info: RunInfo, writer: RunWriter, app_threads: AppThreads, observer: Observer
    ) -> None:
        self._plan = plan
        self._info = info
        self._writer = writer
        self._app_threads = app_threads
        self._observer = observer
        self._summary = Summary(info, {}, plan.baseline)
        self._failures = 0
        self._cap = Cap.of(info.settings, _RESCORE_AGAIN if plan.rescored else _RESUME)
        if self._cap is not None:
            self._cap.calls, self._cap.cost = plan.options.spent

    def execute(self) -> FinishedRun:
        plan, info, writer = self._plan, self._info, self._writer
        with closing(sources.SourceTracker(plan.project, writer.folder)) as source_watch:
            if plan.resumed is not None:
                from pixie.runner.reuse import prepare_to_resume

                # This comes before meta.json is written again, since only that shows which datasets are untrusted.
                prepare_to_resume(plan, plan.resumed, writer)
            if plan.baseline is not None:
                from pixie.analysis.baseline_file import save_baseline

                save_baseline(plan.baseline, writer)
            writer.write_info(info)
            log.configure(info.settings.log_level, info.settings.log_format, run=info.test_id)
            log("info", "run started", entries=plan.count)
            self._observer.run_started(self._summary, writer.folder)
            self._app_threads.on_poll = self._observer.poll
            self._attempt(self._run_datasets)
            self._note_cap()
            self._attempt(writer.flush)
            if self._app_threads.interrupted_at:
                info.stopped = "interrupted"
            counts = self._summary.counts
            if info.stopped or info.errors or counts["app_error"] or counts["mechanical_error"]:
                source_watch.noting.join(10)  # this run may be resumed, which needs the whole list of sources
            info.ended_at, info.counts = now(), counts
            self._attempt(lambda: writer.write_info(info))
        log("info", "run finished", **counts)
        return FinishedRun(self._summary, writer.folder)

    def _run_datasets(self) -> None:
        plan, info = self._plan, self._info
        self._executor = _executor_for(plan, self._app_threads, self._cap)
        with under_test(self._add_error), enforcing(self._cap), closing(self._executor):
            for dataset in plan.datasets:
                if info.stopped or self._app_threads.interrupted_at:
                    return
                name = dataset.header.name
                part = DatasetRun(plan, dataset, self._writer, self._entry_finished, self._is_at_cap)
                self._summary.datasets[dataset.index] = part.info
                self._observer.dataset_started(part.info)
                log("info", "dataset started", dataset=name)
                try:
                    outcome = part.run(self._executor)
                except (
                    UsageError
                ) as error:  # one of this dataset's settings is wrong, so the others can still run
                    self._add_error(error, name)
                    continue
                info.errors += [replace(row, dataset=name) for row in outcome.errors]
                info.notices += part.notices()
                if outcome.was_blocked:
                    info.stopped = "blocked"
                if self._is_at_cap():
                    info.stopped = "cap"
        if plan.project.variant and self._summary.finished > self._summary.counts["mechanical_error"]:
            from pixie.runner.variants import model_errors

            info.errors += map(error_row, model_errors(plan.project.variant, info))
        if plan.options.prune and not info.stopped and not self._app_threads.interrupted_at:
            info.notices.append(_prune(plan))

    def _is_at_cap(self) -> bool:
        """A rescore cannot be resumed, so it goes on, and keeps every output for the next one."""
        return self._cap is not None and self._cap.error is not None and self._plan.rescored is None

    def _note_cap(self) -> None:
        if (cap := self._cap) is None:
            return
        if cap.calls:
            self._info.notices.append(cap.spent())
        shown = {group.row.error.type for group in self._summary.errors("mechanical")[0]}
        if cap.error is not None and type(cap.error).__name__ not in shown:
            self._add_error(cap.error)

    def _entry_finished(self, entry: EntryResult) -> None:
        self._summary.add(entry)
        self._info.note_models(entry)
        self._observer.entry_finished(entry)
        most, baseline = self._plan.options.stop_at_failure, self._plan.baseline
        if (
            most
            and entry.status not in ("passed", "pending")
            and not (baseline and baseline.tolerates(entry))
        ):
            self._failures += 1
            if self._failures >= most:
                self._info.stopped = "first_failure"
                self._executor.stop()

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except MechanicalError as error:
            self._add_error(error)
            self._info.stopped = "error"

    def _add_error(self, error: MechanicalError, dataset: str | None = None) -> None:
        if (row := error_row(error, dataset=dataset)) not in self._info.errors:
            self._info.errors.append(row)


def _describe(plan: Plan) -> RunInfo:
    info = RunInfo(
        test_id=new_test_id(),
        started_at=now(),
        ended_at=None,
        command=plan.options.command,
        pixie_version=pixie.__version__,
        git_commit=_git_commit(plan.project.root),
        settings=plan.project.settings(),
        asked=plan.asked,
        paths=plan.paths,
        filtered=plan.options.selection.is_partial,
        planned=plan.count,
        errors=list(plan.errors),
        notices=plan.notices,
    )
    if plan.rescored is not None:
        was = plan.rescored.info
        return replace(
            info, git_commit=was.git_commit, paths=was.paths, filtered=was.filtered, rescored_from=was.test_id
        )
    if plan.resumed is not None:
        was = plan.resumed.info
        return replace(
            info, test_id=was.test_id, started_at=was.started_at, command=was.command, resumed_at=now()
        )
    return info


def _executor_for(plan: Plan, app_threads: AppThreads, cap: Cap | None) -> Executor:
    settings = plan.project.settings()
    if plan.rescored is None and (settings.workers or settings.scheduler):
        from pixie.runner.cluster import ClusterExecutor

        return ClusterExecutor(app_threads, plan.project, cap)
    return LocalExecutor(app_threads, plan.project)


def _prune(plan: Plan) -> str:
    """Delete the recordings of entries and datasets that are gone, and return a notice that says so."""
    from pixie.llm.recordings.writer import prune

    if plan.errors:  # the entries of a broken dataset are unknown
        return "nothing was pruned, because a dataset could not be read"
    ids = {dataset.name: [entry.id for entry in dataset.entries()] for dataset in plan.found}
    return f"unused recordings pruned: {prune(plan.project, ids, are_all_datasets=not plan.paths):,}"


def _git_commit(root: Path) -> str | None:
    if any((folder / ".git").exists() for folder in (root, *root.parents)):
        with suppress(OSError, subprocess.SubprocessError), threads.inside(None, network.OWN):
            command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
            printed = subprocess.run(command, cwd=root, capture_output=True, timeout=5).stdout
            return printed.decode(errors="replace").strip() or None
    return None
