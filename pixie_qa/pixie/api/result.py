"""This module defines what `pixie.run` returns."""

from __future__ import annotations

import io
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pixie import plain, redaction
from pixie.analysis.gate import PASSED, MeanGate, exit_code, mean_gates
from pixie.errors import listing
from pixie.model import codec
from pixie.model.captures import scored_output
from pixie.model.results import EntryResult, Status
from pixie.model.rows import errors_in
from pixie.plain import JsonObject
from pixie.reports import figures, text
from pixie.reports.console import Console
from pixie.reports.terminal import print_report
from pixie.runner.run import FinishedRun
from pixie.store.reader import read_run


class RanEntry:
    """This is one entry of a run as it is stored, so without secrets.

    `dataset`, `id`, `description`, `input_data` and `expectation` are as in the dataset. With repeats, `scores`
    are means, and the other values are those of the trial that did worst.
    """

    def __init__(self, entry: EntryResult) -> None:
        self._trial = entry.worst_trial
        self.dataset: str = entry.dataset_name
        self.id: str = entry.id
        self.description: str | None = entry.description
        self.status: Status = entry.status
        """This is `passed`, `failed`, `pending`, `app_error` or `mechanical_error`."""
        self.scores: dict[str, float] = entry.scores()
        """This is each evaluator's mean over the trials. An evaluator that gave no score is absent."""
        self.evaluations: list[JsonObject] = list(map(codec.encode, self._trial.rows))
        """There is a row for each evaluator, with its score, its pending grade or its error."""
        self._trials = entry.trials

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def trials(self) -> list[RanEntry]:
        """This lists each trial, with the same attributes as an entry."""
        return [RanEntry(EntryResult(self.dataset, [trial])) for trial in self._trials]

    @property
    def errors(self) -> list[JsonObject]:
        """Each error has `type` and `message`, and where there is one, `fix` and `detail`."""
        return [codec.encode(row.error) for row in errors_in(self._trial.rows)]

    @property
    def expectation(self) -> plain.Json:
        return self._trial.info.expectation

    @property
    def input_data(self) -> plain.Json:
        """For a conversation, this is that of the first turn."""
        return self._trial.evidence.inputs[0].value

    @property
    def messages(self) -> list[JsonObject]:
        """These are the messages of a conversation, each with `role` and `content`. Other entries have none."""
        return self._trial.messages

    @property
    def trace(self) -> list[JsonObject]:
        """These are the wrap events and LLM calls in order, each as a JSON object."""
        return list(map(codec.encode, self._trial.evidence.events))

    def output(self, name: str | None = None) -> plain.Json:
        """Return the output or state with this name, and raise a KeyError if there is none.

        With no name, return what built-in evaluators score, or `pixie.UNSET` if nothing was captured.
        """
        captures = self._trial.evidence.outputs
        value = scored_output(captures, name)
        if value is plain.UNSET and name is not None:
            names = listing(dict.fromkeys(item.name for item in captures)) or "nothing"
            raise KeyError(f"{self.id} has no capture named {name!r}; it captured {names}")
        return value

    def __repr__(self) -> str:
        facts = [f"{name}={text.score_text(score)}" for name, score in self.scores.items()]
        facts += [error["type"] for error in self.errors]
        return f"<{text.one_line(' '.join([f'{self.dataset}/{self.id}', self.status, *facts]), 300)}>"


class RunResult:
    """A result is true if `pixie test` would have exited 0, and printing it shows that command's `report`.

    `test_id` and `results_dir` name the stored run, and `counts` has the number of entries with each status.
    """

    def __init__(self, finished: FinishedRun) -> None:
        summary = finished.summary
        self.test_id: str = summary.info.test_id
        self.results_dir: Path = finished.folder
        self.exit_code: int = exit_code(summary)
        """This is 0 if the run passed, 1 if it failed, 2 if its set-up is broken and 3 if grades are pending."""
        self.counts: dict[Status, int] = dict(summary.counts)
        self.errors: list[JsonObject] = redaction.redact(
            [codec.encode(row.error) | {"dataset": row.dataset} for row in summary.info.errors]
        )
        """These errors belong to no entry, such as that of a broken dataset or a teardown that raised."""
        self.min_means: list[MeanGate] = [
            replace(gate, dataset=redaction.redact(gate.dataset), evaluator=redaction.redact(gate.evaluator))
            for gate in mean_gates(summary)
        ]
        """This lists each `min_mean` of each dataset, with the mean and whether it was met."""
        self._shortfalls = figures.dataset_shortfalls(summary)
        print_report(Console(report := io.StringIO()), summary, finished.folder)
        self.report: str = report.getvalue().strip("\n")

    @property
    def passed(self) -> bool:
        return self.exit_code == PASSED

    @cached_property
    def entries(self) -> list[RanEntry]:
        """The entries are in the order of their datasets. They are read from `results_dir` on first use."""
        return [RanEntry(entry) for entry in read_run(self.results_dir).entries()]

    def entry(self, id: str, dataset: str | None = None) -> RanEntry:
        """Return the entry with this id. Raise a KeyError if none ran, or if several did and `dataset` is None."""
        found = [entry for entry in self._by_id.get(id, ()) if dataset in (None, entry.dataset)]
        if len(found) > 1:
            raise KeyError(f"{id!r} is in {listing(entry.dataset for entry in found)}: name the dataset")
        if not found:
            raise KeyError(f"no entry {id!r} ran; those that did: {listing(self._by_id)}")
        return found[0]

    def assert_passed(self) -> None:
        """Raise an AssertionError that holds the report, unless the run passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(f"{self!r}\n{self.report}")

    @cached_property
    def _by_id(self) -> dict[str, list[RanEntry]]:
        by_id: dict[str, list[RanEntry]] = {}
        for entry in self.entries:
            by_id.setdefault(entry.id, []).append(entry)
        return by_id

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.report

    def __repr__(self) -> str:
        parts = text.count_texts(self.counts)
        if self.errors:
            parts.append(f"{text.counted(len(self.errors), 'error')} outside entries")
        parts += self._shortfalls
        return f"<RunResult {self.test_id}: {', '.join(parts) or 'nothing ran'}; exit code {self.exit_code}>"
