"""A dataset's entries, each beside what a stored run made of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pixie import plain
from pixie.datasets.models import Entry
from pixie.datasets.reading import Dataset
from pixie.errors import MechanicalError
from pixie.instrument import redaction
from pixie.project import Project
from pixie.results.models import EntryResult, Row, Status
from pixie.results.stored import StoredRun, read_run, run_folders


@dataclass(slots=True)
class Case:
    written: Row
    entry: Entry
    result: EntryResult | None
    """None if the run did not have the entry, or gave it other inputs."""

    @property
    def status(self) -> Status | None:
        """None also if the expectation has changed since: the verdict was on another one."""
        if self.result and _is_stored_as(self.entry.expectation, self.result.trials[0].expectation):
            return self.result.status
        return None

    @property
    def actual(self) -> Any:
        if self.result is None:
            return None
        trial = self.result.worst_trial
        output = trial.actual(next(iter(trial.min_scores), None))
        return None if output is plain.UNSET else output

    def summary(self) -> Row:
        entry = self.entry
        return {
            "id": entry.id,
            "task": entry.input_data,
            "expected": None if entry.expectation is plain.UNSET else entry.expectation,
            "rubric": (entry.eval_metadata or {}).get("rubric") or None,
            "actual": self.actual,
            "status": self.status,
        }


def latest_cases(project: Project, dataset: Dataset) -> Iterator[Case]:
    """With the results of the latest run that had this dataset."""
    for folder in reversed(run_folders(project.results_dir)):
        with suppress(MechanicalError):  # an unreadable run says nothing about this dataset
            run = read_run(folder)
            for index, metadata in run.datasets.items():
                if metadata["datasetPath"] == project.relative(dataset.path):
                    return cases_in(dataset, run, index)
    return (Case(written, entry, None) for written, entry in dataset.written_entries())


def cases_in(dataset: Dataset, run: StoredRun, index: int) -> Iterator[Case]:
    results = {result.id: result for result in run.entries(index)}
    for written, entry in dataset.written_entries():
        result = results.pop(entry.id, None)
        yield Case(written, entry, result if result and _had_inputs(result, entry, dataset) else None)


def _had_inputs(result: EntryResult, entry: Entry, dataset: Dataset) -> bool:
    """Whether each value that the run was given is one that the entry still gives."""
    items: dict[str, Any] = {item["name"]: item for item in (*dataset.header.eval_input, *entry.eval_input)}
    given, *injected = result.trials[0].evidence.inputs or [{"value": plain.UNSET}]
    for row in injected:
        item = items.get(row["name"], {})
        answers = (answer["value"] for answer in item.get("calls", [item]) if "value" in answer)
        if not any(_is_stored_as(answer, row["value"]) for answer in answers):
            return False
    return _is_stored_as(entry.input_data, given["value"])


def _is_stored_as(value: Any, stored: Any) -> bool:
    return plain.same(value, stored) or plain.same(redaction.redact(value), stored)
