"""One run of one entry: calling the app in a scope, and turning what it did into an Evaluable and a result."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
from collections.abc import Callable, Sequence
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING

from pixie.clock import perf_counter
from pixie.errors import EvaluatorError, ForgottenResponseError, MechanicalError, NothingCapturedError
from pixie.evaluators.evaluable import Evaluable, evaluable_of
from pixie.model.captures import NamedData, captures_in
from pixie.model.events import Event, are_all_wraps, llm_calls_in, wraps_in
from pixie.model.exchanges import FREE_OPERATIONS, RecordingChanges
from pixie.model.faults import INJECTED
from pixie.model.results import TrialInfo, TrialResult, Turn, joined
from pixie.model.rows import ErrorRow, Row, app_error_row, error_row, errors_in
from pixie.plain import Json
from pixie.runner.execution.app import App
from pixie.runner.execution.app_threads import exit_if_forked
from pixie.runner.execution.session import AppSession
from pixie.runner.execution.sync_calls import SyncCalls
from pixie.runner.jobs import Job
from pixie.runner.unused import required_names, unread_inputs_error
from pixie.scopes.inputs import given_inputs
from pixie.scopes.scope import current
from pixie.usercode.failures import failure_row
from pixie.values.snapshot import captured

if TYPE_CHECKING:
    from pixie.scopes.background import BackgroundWork

_POLL_SECONDS = 0.002


class Trial:
    """An entry with `input_data` has one turn. `ConversationTrial` is for an entry with `turns`."""

    broken_since = 0.0
    """When the scheduler first saw a mechanical error on its scope."""
    thread_id: int | None = None
    """The thread that is in the app's sync `run()`."""
    _returned_at = 0.0
    _errors: Sequence[ErrorRow] = ()
    _kept_rows: Sequence[Row] = ()

    def __init__(self, session: AppSession, job: Job) -> None:
        self.job = job
        self.evaluators = session.evaluators_of(job.entry.evaluators)
        self.setup_errors: Sequence[Row] = self.evaluators.errors
        """If there are any, running the app would spend money on what cannot be scored."""
        self.to_score = self.evaluators.members
        """The evaluators that still have to run."""
        self.is_instant = self.evaluators.is_instant
        self.recording = session.recording_of(job)
        self.scope = scope = session.open_scope(
            job.entry, None if job.stored else self.recording, "app", job.trial
        )
        scope.trial_key = (session.dataset.header.name, job.entry.id, job.trial)
        if job.entry.llm_fault is not None and job.stored is None:
            from pixie.llm.faults import FaultyCalls

            scope.recorded_calls = FaultyCalls(job.entry.llm_fault, scope.recorded_calls, self.recording)
        self.turn_started = scope.started
        self.turns = [Turn([], [], [])]
        self.duration = 0.0
        self._session = session

    async def call_app(
        self, calls: SyncCalls, is_late: Callable[[Trial], bool]
    ) -> tuple[object, ErrorRow | None]:
        """Return what `run()` returned, or the row for how it failed.

        A sync app is run by `calls`. `is_late` tells whether time has run out.
        """
        self.scope.started = self.turn_started = perf_counter()
        return await self._call_run(self.job.entry.input_data, calls)

    async def _call_run(
        self, input_data: Json, calls: SyncCalls, *, is_last_turn: bool = True
    ) -> tuple[object, ErrorRow | None]:
        app, scope, process = self._session.app, self.scope, os.getpid()
        assert app is not None
        current.set(scope)
        try:
            argument = app.argument(input_data)
            if app.is_async:
                returned = app.run(argument)
            else:
                returned = await calls.call(self._call_sync, app, argument)
            if type(returned) is CoroutineType or (returned is not None and inspect.isawaitable(returned)):
                returned = await returned
            if type(returned) is AsyncGeneratorType:
                returned = _as_one([item async for item in returned])
            if scope.processes is not None:
                await scope.processes.finished(is_last_turn=is_last_turn)
            failure = await self._background_failure(scope.background) if scope.background else None
        except BaseException as error:
            exit_if_forked(process, error)
            returned, failure = None, error
            if isinstance(error, SystemExit) and error.code in (0, None):
                failure = None
            elif scope.processes is not None:  # the app's exception says more than that its child outlived it
                scope.processes.kill_unfinished()
        current.set(None)
        if failure is None or scope.abandoned:
            return returned, None
        return returned, failure_row(failure, self._session.workspace)

    def end(self, returned: object, failure: ErrorRow | None) -> None:
        """Close the scope. Note the errors that ended the trial, and leave in `to_score` what can be scored."""
        scope, turn = self.scope, self.turns[0]
        self.duration = self._turn_seconds()
        scope.end()
        turn.events = scope.finished_events()
        turn.outputs = captures_in(turn.events)
        if returned is not None and self._is_the_reply(returned, turn):
            turn.outputs.append(NamedData("output", captured(returned)))
        self._errors = self._failures(failure) or self._unused_calls(turn.events)
        if not self._errors and (empty := empty_turn_error(turn)):
            self._errors = [empty]
        if self._errors:
            self.to_score = []

    def _is_the_reply(self, returned: object, turn: Turn) -> bool:
        """What `run()` returned counts if no output was wrapped. So does a text, if the only outputs are actions."""
        if not any(item.purpose == "output" for item in turn.outputs):
            return True
        outputs = (event for event in wraps_in(turn.events, "output") if not event.nested)
        # While recording, any call may turn out to need a stub.
        may_be_stubbed = self.scope.mode == "record"
        are_actions = (
            one.args is not None and (may_be_stubbed or one.stubbed or one.data is None) for one in outputs
        )
        return isinstance(returned, str) and returned != "" and all(are_actions)

    @property
    def clock_started(self) -> float:
        """When the time limit began to run. It stands still while the trial waits for work that the app left."""
        return self.turn_started + (perf_counter() - self._returned_at if self._returned_at else 0)

    def _turn_seconds(self) -> float:
        return max((self._returned_at or perf_counter()) - self.turn_started - self.scope.held_seconds, 0.0)

    @property
    def must_be_recorded_afresh(self) -> bool:
        return any(isinstance(error, ForgottenResponseError) for error in self.scope.errors)

    def restore(self, stored: TrialResult) -> None:
        """Do what `call_app` and `end` do, for an app that ran earlier."""
        from pixie.runner.reuse import rows_that_stand

        self._errors = [row for row in errors_in(stored.rows) if row.evaluator is None]
        self._take_turns(stored)
        self._kept_rows = rows_that_stand(self.job, stored, self.to_score)
        kept = {(row.evaluator, row.turn) for row in self._kept_rows}
        self.to_score = [loaded for loaded in self.to_score if (loaded.name, loaded.turn) not in kept]
        for turn in self.turns:
            turn.events = [
                event
                for event in turn.events
                if (judge := getattr(event, "evaluator", None)) is None or (judge, event.turn) in kept
            ]
        self.duration = stored.info.duration_ms / 1000
        self.scope.printed = [stored.turns[-1].printed]
        self.scope.end()

    def _take_turns(self, stored: TrialResult) -> None:
        evidence = stored.evidence
        self.turns = [Turn(outputs=evidence.outputs, events=evidence.events)]
        if self._errors:
            self.to_score = []

    def evaluables(self) -> dict[int | None, Evaluable]:
        """Return what to give each of `to_score`, by its `turn`."""
        entry, turn = self.job.entry, self.turns[0]
        turn.inputs = given_inputs(entry.input_data, self.scope.input_items, turn.events)
        return {None: evaluable_of(entry, turn, self.duration, entry.description)}

    def unscored_rows(self, cause: str, fix: str) -> Sequence[Row]:
        error = EvaluatorError(f"the output was not scored: {cause}", fix)
        return [error_row(error, loaded.name, turn=loaded.turn) for loaded in self.to_score]

    def result(self, rows: Sequence[Row]) -> TrialResult:
        job, info = self.job, self._describe()
        self.turns[-1].printed = "".join(self.scope.printed)
        whole = joined(self.turns)
        info.trial, info.input_hash, info.scoring_hash = job.trial, job.input_hash, job.scoring_hash
        info.duration_ms = round(self.duration * 1000, 2)
        info.state_rows = [index for index, item in enumerate(whole.outputs) if item.purpose == "state"]
        if not are_all_wraps(whole.events):
            info.note_traffic(whole.events)
        rows = [*rows, *self._errors]
        if self._kept_rows:
            order = {key: place for place, key in enumerate(info.expected_rows())}
            rows = [*self._kept_rows, *rows]
            rows.sort(key=lambda row: order.get((row.evaluator or "", row.turn), len(order)))
        if job.stored is not None:
            info.unread_inputs = job.stored.info.unread_inputs
        elif (unread := self._unread_inputs()) and whole.outputs and all(row.evaluator for row in rows):
            info.unread_inputs = unread
        result = TrialResult(self._session.dataset.index, job.index, info, rows, self.turns)
        if info.unread_inputs and result.status in ("passed", "pending"):
            result.rows = [error_row(unread_inputs_error(info.unread_inputs))]
        return result

    def _describe(self) -> TrialInfo:
        entry, turn = self.job.entry, self.turns[0]
        turn.inputs = turn.inputs or given_inputs(entry.input_data, self.scope.input_items, turn.events)
        return self.evaluators.describe(entry)

    def _unread_inputs(self) -> list[str]:
        inputs = self.scope.inputs
        if inputs is None or len(inputs.read) >= len(inputs.items):
            return []
        return [name for name in required_names(self.job.entry.eval_input) if name not in inputs.read]

    def recording_changes(self, result: TrialResult) -> RecordingChanges:
        if self.recording is None:
            return {}
        if result.status.endswith("error"):
            result.info.to_record = self.recording.forecast()
            return {}
        asked_to_prune, app_ran = self._session.dataset.prune, self.job.stored is None
        prune = asked_to_prune and app_ran and result.status != "failed"
        if app_ran and prune == asked_to_prune and self.job.entry.llm_fault is None:
            result.info.unused_calls = self.recording.unused_count("app")
        return self.recording.changes(prune=prune)

    def _call_sync(self, app: App, argument: object) -> object:
        self.thread_id = threading.get_ident()
        returned = app.run(argument)
        return _as_one(list(returned)) if type(returned) is GeneratorType else returned

    async def _background_failure(self, work: BackgroundWork) -> BaseException | None:
        self._returned_at = perf_counter()  # the wait is not the app's time
        while work.is_worth_waiting_for():
            await asyncio.sleep(_POLL_SECONDS)
        return next(iter(work.take_failures()), None)

    def _failures(self, failure: ErrorRow | None) -> list[ErrorRow]:
        """The scope's errors come first, since they are the likely cause of the app's exception."""
        if errors := self.scope.errors:
            distinct = {(type(error), error.cause or error.message): error for error in reversed(errors)}
            return [error_row(error) for error in reversed(distinct.values())]
        return [] if failure is None else [failure]

    def _unused_calls(self, events: list[Event]) -> list[ErrorRow]:
        if self.job.entry.llm_fault is not None:  # The app may give up, and leave its recorded calls unused.
            unused = self.scope.recorded_calls.unused_error()
            return [] if unused is None else [error_row(unused)]
        if (recording := self.recording) is None:
            return []
        # A live run asks only that a model is still called.
        if recording.mode == "live" and llm_calls_in(events):
            self.recording = None
            return []
        try:
            error = None if self._session.dataset.prune else recording.calls_of("app").unused_error()
        except MechanicalError as unreadable:
            return [error_row(unreadable)]
        return [] if error is None else [error_row(error)]


def empty_turn_error(turn: Turn) -> ErrorRow | None:
    """Return the error for a turn in which the app raised nothing, yet left nothing worth scoring."""
    if turn.outputs and are_all_wraps(turn.events):
        return None
    calls = [
        call for call in llm_calls_in(turn.events) if not call.nested and INJECTED not in (call.error or "")
    ]
    errors = [call.error for call in calls if call.error or call.operation not in FREE_OPERATIONS]
    if errors and all(errors):
        return app_error_row("LLMCallsFailed", f"none of the app's LLM calls succeeded: {errors[-1]}")
    if not turn.outputs:
        fix = 'Mark the answer with pixie.wrap(answer, purpose="output", name="answer"), or return it from run().'
        return error_row(NothingCapturedError("the app ran, but nothing was captured", fix))
    return None


def _as_one(items: list[object]) -> object:
    """Chunks of text from a generator become one text."""
    texts = [item for item in items if isinstance(item, str)]
    return ("".join(texts) if len(texts) == len(items) else items) if items else None
