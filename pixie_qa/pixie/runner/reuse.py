"""Which stored work can be used again: the results that a resumed run keeps, and the outputs to score again."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from pixie import plain, redaction
from pixie.analysis.earlier_runs import is_untrusted
from pixie.errors import EvaluatorError, MechanicalError
from pixie.evaluators.loading import LoadedEvaluator
from pixie.model.events import WrapEvent, llm_calls_in
from pixie.model.results import TrialResult, Turn, TurnInfo
from pixie.model.rows import Row, Score, error_row
from pixie.runner.fingerprints import EntryHashes
from pixie.runner.jobs import Job
from pixie.runner.plan import DatasetPlan, Plan
from pixie.store.reader import StoredRun
from pixie.store.writer import RunWriter


class StaleOutputError(MechanicalError):
    """A stored output does not answer the entry as it is now."""


def prepare_to_resume(plan: Plan, earlier: StoredRun, writer: RunWriter) -> None:
    """Set aside the datasets whose results no longer count, and give the others the numbers that they had."""
    planned = {dataset.header.name for dataset in plan.datasets}
    for index, dataset in list(earlier.datasets.items()):
        # A dataset that is only broken today keeps its results for the next attempt.
        is_gone = dataset.name not in planned and not plan.errors
        if is_gone or is_untrusted(earlier, dataset.name):
            writer.set_aside(index)
            del earlier.datasets[index]
    free = (index for index in count() if index not in earlier.datasets)
    for dataset_plan in plan.datasets:
        known = earlier.index_of(dataset_plan.header.name)
        dataset_plan.index = next(free) if known is None else known


class StoredTrials:
    """One dataset's trials in the run that is resumed or rescored. Each is read when its entry comes up."""

    def __init__(
        self, earlier: StoredRun, dataset: DatasetPlan, hashes: EntryHashes, writer: RunWriter
    ) -> None:
        self._earlier, self._dataset, self._hashes, self._writer = earlier, dataset, hashes, writer
        self._stored_as = earlier.index_of(dataset.header.name)
        self._indexes = {} if self._stored_as is None else dict(earlier.trial_places(self._stored_as))
        self._taken = set(self._indexes.values())
        self._spare_indexes = count(max([dataset.count * earlier.info.settings.repeat, *self._taken]) + 1)
        if dataset.runs_app:
            wanted = {entry.id for entry in dataset.entries()}
            for key in [key for key in self._indexes if key[0] not in wanted]:
                writer.set_aside(dataset.index, self._indexes.pop(key))

    def what_is_left(self, job: Job, *, records_llm: bool) -> Job | TrialResult:
        """Return what still has to be done for this job, or its stored result if that stands."""
        index = self._indexes.pop((job.entry.id, job.trial), None)
        if index is None or self._stored_as is None:
            # The dataset's order may have changed, so that another entry has this job's place.
            return replace(job, index=next(self._spare_indexes)) if job.index in self._taken else job
        stored = self._earlier.trial(self._stored_as, index)
        if not self._dataset.runs_app:
            return self._rescoring(job, stored)
        job = replace(job, index=index)
        if (stored.info.input_hash, stored.info.scoring_hash) != (job.input_hash, job.scoring_hash):
            return job
        if not stored.status.endswith("error"):
            return stored
        stored.source = stored.turns
        evidence = stored.evidence
        # An error keeps live calls out of the recording, and only a new run of the app can put them in.
        has_unrecorded_calls = records_llm and not all(
            call.replayed and not call.reused for call in llm_calls_in(evidence.events)
        )
        only_evaluators_failed = evidence.outputs and all(row.evaluator for row in stored.rows)
        lost_a_secret = _lost_a_secret(evidence) or _first_redacted_turn(stored)
        if only_evaluators_failed and not has_unrecorded_calls and not lost_a_secret:
            job.stored, job.keeps_scores = stored, True
        return job

    def make_room_for(self, trial: TrialResult) -> None:
        """A resumed run stores a new result where the old one was."""
        if self._dataset.runs_app and trial.index in self._taken:
            self._writer.set_aside(trial.dataset, trial.index)

    def _rescoring(self, job: Job, stored: TrialResult) -> Job:
        entry, info = job.entry, stored.info
        stored.source = stored.turns
        errors: list[Row] = [row for row in stored.rows if row.evaluator is None]
        stale = None
        if info.input_hash != job.input_hash and not self._hashes.had_same_inputs(info, entry):
            stale = "the entry's inputs have changed since it ran"
        elif not errors and not stored.evidence.outputs:
            stale = "the app did not run for this entry"

        def asks_the_same(row: Row) -> bool:
            was = stored.checks_of(row)
            now = entry.turns[was.step] if isinstance(was, TurnInfo) else entry
            before, asked = [was.expectation, was.eval_metadata], [now.expectation, now.eval_metadata]
            return before == asked or before == redaction.redact(asked)

        if stale:
            stored.rows = [error_row(StaleOutputError(stale, "Run `pixie test`."))]
        else:
            scores = (row for row in stored.rows if isinstance(row, Score) and not row.judge)
            stored.rows = [*filter(asks_the_same, scores), *errors]
        job.stored = stored
        return job


def rows_that_stand(job: Job, stored: TrialResult, evaluators: list[LoadedEvaluator]) -> list[Row]:
    """Return the rows for which no evaluator has to run: earlier scores, and refusals to score a redacted output."""
    earlier = {(row.evaluator, row.turn): row for row in stored.rows if isinstance(row, Score)}
    rows: list[Row] = []
    redacted_turn = _first_redacted_turn(stored)
    for loaded in evaluators:
        score = earlier.get((loaded.name, loaded.turn))
        if score and (job.keeps_scores or _is_a_grade_of(loaded, score)):
            rows.append(score)
        elif _would_see_a_redaction(loaded, stored.evidence_of(None, loaded.turn), redacted_turn):
            message = (
                f"{loaded.name} cannot score this output again: a secret was redacted when it was stored"
            )
            error = EvaluatorError(message, "Run `pixie test`, which scores the real output.")
            rows.append(error_row(error, loaded.name, turn=loaded.turn))
    return rows


def _is_a_grade_of(loaded: LoadedEvaluator, score: Score) -> bool:
    """A grade is a person's work, so it stands for as long as its criteria do."""
    criteria = loaded.declared.grading_criteria
    return criteria is not None and score.criteria in (None, criteria)


def _would_see_a_redaction(loaded: LoadedEvaluator, evidence: Turn, redacted_turn: int | None) -> bool:
    if loaded.is_graded_later:
        return False
    if loaded.declared.reads_trace:
        is_in_messages = redacted_turn is not None and redacted_turn <= (loaded.turn or redacted_turn)
        return is_in_messages or _lost_a_secret(evidence)
    scored = (
        item
        for item in evidence.outputs
        if (item.name == loaded.output if loaded.output else item.purpose == "output")
    )
    return any(item.redacted for item in scored)


def _first_redacted_turn(stored: TrialResult) -> int | None:
    """Find where a conversation's messages first lost a secret. Every later turn can read them too."""
    for number, (info, turn) in enumerate(zip(stored.info.turns, stored.turns, strict=False), 1):
        was_said = info.simulated and redaction.REDACTED in plain.dumps(turn.inputs[0].value)
        if was_said or any(item.redacted and item.name in info.reply for item in turn.outputs):
            return number
    return None


def _lost_a_secret(evidence: Turn) -> bool:
    """Tell whether anything that the app produced was redacted. Injected values come from the dataset again."""
    for event in evidence.events:
        is_injected = isinstance(event, WrapEvent) and event.purpose == "input" and not event.args
        if event.redacted and not is_injected and not getattr(event, "evaluator", None):
            return True
    return any(item.redacted for item in evidence.outputs)
