"""A whole run: each dataset in turn, with every result stored as it comes."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pixie
from pixie.errors import MechanicalError, StorageError
from pixie.log import log
from pixie.results.models import EntryResult, Row, TrialResult, error_row
from pixie.results.store import RunWriter, now
from pixie.results.summary import Summary
from pixie.runner.engine import Assignment, Engine, LocalEngine, RecordingChanges, testing
from pixie.runner.plan import Plan, PlannedDataset
from pixie.runner.stage import Stage
from pixie.runner.trial import Job, traffic_in


class Observer:
    """Told how a run is going. Its methods are called from several threads, one entry at a time."""

    def run_started(self, summary: Summary, folder: Path) -> None: ...

    def dataset_started(self, metadata: Row) -> None: ...

    def entry_finished(self, entry: EntryResult) -> None: ...

    def poll(self) -> None: ...


@dataclass
class Finished:
    summary: Summary
    folder: Path


class Run:
    def __init__(
        self, plan: Plan, stage: Stage, observer: Observer, *, command: str, stop_at_failure: bool = False
    ) -> None:
        self._plan = plan
        self._stage = stage
        self._observer = observer
        self._stop_at_failure = stop_at_failure
        self._settings = plan.project.settings()
        self._engine: Engine = LocalEngine(stage, plan.project)
        self._writer = RunWriter.create(plan.project.results_dir, self._describe(command))
        self._meta = self._writer.meta
        self._summary = Summary(self._meta, {})

    def execute(self) -> Finished:
        """Call on the supervising thread."""
        meta, stage = self._meta, self._stage
        log.configure(self._settings.log_level, self._settings.log_format, run=meta["testId"])
        log("info", "run started", entries=self._plan.count)
        self._observer.run_started(self._summary, self._writer.folder)
        stage.on_poll = self._observer.poll
        try:
            with testing(lambda error: self._add_error(error, None)):
                for index, planned in enumerate(self._plan.datasets):
                    if not meta["stopped"] and not stage.interrupted_at:
                        self._run_dataset(index, planned)
            self._writer.flush()
        except MechanicalError as error:
            self._add_error(error, None)
            meta["stopped"] = "error"
        if stage.interrupted_at:
            meta["stopped"] = "interrupted"
        meta.update(endedAt=now(), counts=self._summary.counts)
        try:
            self._writer.flush()
            self._writer.write_meta()
        except StorageError as error:
            self._add_error(error, None)
        log("info", "run finished", **self._summary.counts)
        return Finished(self._summary, self._writer.folder)

    def _describe(self, command: str) -> Row:
        plan = self._plan
        return {
            "command": command,
            "pixieVersion": pixie.__version__,
            "gitCommit": _git_commit(plan.project.root),
            "settings": self._settings.model_dump(mode="json", exclude={"redact"}),
            "planned": plan.count,
            "filtered": plan.selection.is_partial,
            "stopped": None,
            "errors": list(plan.errors),
            "notices": plan.notices,
        }

    def _run_dataset(self, index: int, planned: PlannedDataset) -> None:
        dataset, project = planned.dataset, self._plan.project
        settings = project.settings(dataset.header.setting_keys())
        metadata = self._summary.datasets[index] = {
            "dataset": dataset.name,
            "datasetPath": project.relative(dataset.path),
            "runnable": dataset.header.runnable,
            "planned": planned.count,
            "settings": settings.model_dump(include={"concurrency", "timeout", "min_score", "llm"}),
        }
        self._writer.write_dataset(index, metadata)
        self._observer.dataset_started(metadata)
        log("info", "dataset started", dataset=dataset.name)
        waiting: dict[str, list[TrialResult]] = {}

        def finished(trial: TrialResult, recordings: RecordingChanges) -> None:
            self._writer.write_trial(trial)
            trials = waiting.setdefault(trial.id, [])
            trials.append(trial)
            if len(trials) == self._settings.repeat:
                entry = EntryResult(dataset.name, sorted(waiting.pop(trial.id), key=lambda one: one.trial))
                self._summary.add(entry)
                self._observer.entry_finished(entry)
                if self._stop_at_failure and entry.status not in ("passed", "pending"):
                    self._meta["stopped"] = "first_failure"
                    self._engine.stop()

        outcome = self._engine.run_dataset(
            Assignment(index, dataset.header, list(planned.specs)), self._jobs(planned), finished
        )
        self._meta["errors"] += [row | {"dataset": dataset.name} for row in outcome.errors]
        if outcome.was_blocked:
            self._meta["stopped"] = "blocked"
        metadata.update(traffic_in(outcome.events))
        if outcome.unread_inputs:
            metadata["unreadInputs"] = sorted(outcome.unread_inputs)
        self._writer.write_dataset(index, metadata)

    def _jobs(self, planned: PlannedDataset) -> Iterator[Job]:
        repeat = self._settings.repeat
        for position, entry in enumerate(planned.entries()):
            for trial in range(repeat):
                yield Job(entry, position * repeat + trial, trial)

    def _add_error(self, error: MechanicalError, dataset: str | None) -> None:
        row = error_row(error, dataset=dataset)
        if row not in self._meta["errors"]:
            self._meta["errors"].append(row)


def _git_commit(root: Path) -> str | None:
    if any((folder / ".git").exists() for folder in (root, *root.parents)):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
            return (
                subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=5).stdout.strip()
                or None
            )
    return None
