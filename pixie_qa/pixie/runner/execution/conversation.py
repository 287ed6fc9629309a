"""A trial with several turns. They share one scope, so that what the app starts in one turn can serve the next."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pixie.clock import perf_counter
from pixie.errors import MechanicalError, NothingCapturedError, did_you_mean
from pixie.evaluators.evaluable import Evaluable, Place, evaluable_of
from pixie.model.captures import NamedData, captures_in
from pixie.model.dataset import Simulate
from pixie.model.events import Event, WrapEvent, llm_calls_in
from pixie.model.results import TrialInfo, TrialResult, Turn, TurnInfo, joined
from pixie.model.rows import ErrorRow, Row, error_row
from pixie.plain import UNSET, Json, JsonObject
from pixie.runner.execution.session import AppSession
from pixie.runner.execution.sync_calls import SyncCalls
from pixie.runner.execution.trial import Trial, empty_turn_error
from pixie.runner.execution.turn_inputs import TurnInputs
from pixie.runner.execution.users import Said, SimulatedUserError, user_failure
from pixie.runner.jobs import Job
from pixie.scopes.inputs import Inputs
from pixie.scopes.scope import Scope, current
from pixie.values.snapshot import captured


@dataclass(slots=True)
class _OpenTurn:
    """What is known of a turn while the scope is open, and its events may still change."""

    input_data: Json
    first_event: int
    user_calls: list[Event]
    """The simulated user made these to come up with `input_data`."""
    returned: Json = UNSET
    turn: Turn | None = None
    """The turn as it was when `run()` returned."""

    def with_events(self, events: list[Event]) -> Turn:
        """What `run()` returned is the reply unless a value was wrapped as one. A wrapped callable is an action."""
        if self.turn is None or self.turn.events != events:
            self.turn = turn = Turn([], captures_in(events), events)
            if self.returned is not UNSET and not _wrapped_values(turn):
                turn.outputs.append(NamedData("output", self.returned))
        return self.turn


class ConversationTrial(Trial):
    """The items of the entry's `turns` are called steps here, since a simulated one takes several turns."""

    def __init__(self, session: AppSession, job: Job) -> None:
        super().__init__(session, job)
        self._steps = job.entry.turns
        self._step_evaluators = [session.evaluators_of(step.evaluators) for step in self._steps]
        self.is_instant = self.is_instant and all(one.is_instant for one in self._step_evaluators)
        self.setup_errors = self._setup_errors()
        self.turns, self.to_score = [], []
        self._inputs = TurnInputs(job.entry, self.scope.inputs or Inputs({}))
        self._infos: list[TurnInfo] = []
        self._open_turns: list[_OpenTurn] = []
        self._messages: list[JsonObject] = []
        self.scope.messages = self._messages
        self._user_scope: Scope | None = None
        """It is set while the simulated user is speaking."""
        self._user_calls: list[Event] = []
        """Its calls since the last turn began."""
        self._has_user_failed = False

    async def call_app(
        self, calls: SyncCalls, is_late: Callable[[Trial], bool]
    ) -> tuple[object, ErrorRow | None]:
        self.scope.started = perf_counter()
        is_async = self._session.app is not None and self._session.app.is_async
        for position, step in enumerate(self._steps):
            if step.eval_input:
                self._inputs.begin(step.eval_input)
            input_data, user = step.input_data, step.simulate
            most = user.max_turns if user else 1
            for count in range(1, most + 1):
                if user:
                    must_speak = count == 1 and bool(step.evaluators or not self._infos)
                    input_data, stop = await self._ask_user(user, must_speak=must_speak)
                    if self._is_over():
                        return None, None
                    if stop:
                        self._infos[-1].user_stopped = stop
                        break
                is_last = position == len(self._steps) - 1 and count == most
                failure = await self._take_turn(position, input_data, calls, is_last_turn=is_last)
                if failure or self._is_over() or is_late(self):
                    return None, failure
                if is_async and not is_last:  # The loop runs between turns, as it would while a user types.
                    with suppress(asyncio.CancelledError):  # If it was ours, the scope is abandoned.
                        await asyncio.sleep(0)
                    if self._is_over():
                        return None, None
            else:
                self._infos[-1].user_stopped = "max_turns" if user else None
        return None, None

    def end(self, returned: object, failure: ErrorRow | None) -> None:
        if self._user_scope is not None:
            self._user_scope.abandoned = True
            if not self.scope.errors:
                message = f"the simulated user did not finish in {self._session.settings.timeout:g} s"
                self._fail_user(SimulatedUserError(message, "Speed it up, or raise --timeout."))
        if self._infos and not self._infos[-1].duration_ms:
            self._infos[-1].duration_ms = self._turn_ms()
        self.duration = sum(info.duration_ms for info in self._infos) / 1000
        self.scope.end()
        events = self.scope.finished_events()
        self.turns = self._finished_turns(events)
        self._inputs.store(self.turns, self._infos, [one.input_data for one in self._open_turns])
        failed_turn = len(self.turns) + self._has_user_failed or None
        errors = [replace(row, turn=failed_turn) for row in self._failures(failure)]
        self._errors = errors or self._unused_calls(events)
        self._choose_evaluators()

    def evaluables(self) -> dict[int | None, Evaluable]:
        entry, given = self.job.entry, dict[int | None, Evaluable]()
        for number, (turn, info) in enumerate(zip(self.turns, self._infos, strict=True), 1):
            inputs = partial(self._inputs.in_force, turn, number)
            one = evaluable_of(
                self._steps[info.step], turn, info.duration_ms / 1000, entry.description, inputs
            )
            one.place, given[number] = Place(self._messages, number), one
        if self.evaluators.members:
            whole = evaluable_of(entry, joined(self.turns), self.duration, entry.description)
            whole.place = Place(self._messages, turns=list(given.values()), goal=entry.goal)
            given[None] = whole
        return given

    def _setup_errors(self) -> list[Row]:
        found: list[Row] = []
        every = [self.evaluators, *self._step_evaluators]
        for case, evaluators in zip(self.job.entry.cases, every, strict=True):
            found += evaluators.errors
            for loaded in evaluators.members if case.expectation is UNSET else ():
                if lack := loaded.missing_expectation(case):
                    found.append(error_row(lack, loaded.name))
        for step in self._steps:
            if step.simulate and isinstance(
                user := self._session.users.get(step.simulate.player), MechanicalError
            ):
                found.append(error_row(user))
        return [row for place, row in enumerate(found) if found.index(row) == place]

    def _is_over(self) -> bool:
        return bool(self.scope.errors) or self.scope.abandoned

    async def _ask_user(self, user: Simulate, *, must_speak: bool) -> Said:
        """A failure is left on the app's scope, which ends the conversation."""
        session, ask = self._session, self._session.users[user.player]
        assert not isinstance(ask, MechanicalError)
        scope = self._user_scope = session.open_scope(self.job.entry, self.recording, "user", self.job.trial)
        scope.role, scope.started = "user", self.scope.started
        # A model waits its turn with the judges, and has their time limit.
        self._returned_at, self.turn_started = 0.0, perf_counter() if user.use else math.inf
        current.set(scope)
        said, failure = Said(None), None
        try:
            said = await ask(user, self._messages, session.app_threads)
        except BaseException as error:
            if self.scope.abandoned and isinstance(error, asyncio.CancelledError | GeneratorExit):
                scope.abandoned = True
                raise
            failure = error
        finally:
            scope.end()
        current.set(None)
        self.scope.printed += scope.printed
        self._user_calls += llm_calls_in(scope.finished_events())
        self._user_scope, self.turn_started = None, perf_counter()
        if failure := next(iter(scope.errors), failure):
            self._fail_user(user_failure(failure))
        elif said.stop and must_speak:
            problem = "the simulated user stopped before its first message, so there is nothing to score"
            self._fail_user(SimulatedUserError(problem, "Give it a goal that is still open at that point."))
        return said

    def _fail_user(self, error: MechanicalError) -> None:
        """The error belongs to the turn that never began."""
        self._has_user_failed = True
        self.scope.fail(error)

    async def _take_turn(
        self, step: int, input_data: Json, calls: SyncCalls, *, is_last_turn: bool
    ) -> ErrorRow | None:
        scope = self.scope
        opened = _OpenTurn(input_data, len(scope.events), self._user_calls)
        info = TurnInfo(step=step, simulated=self._steps[step].simulate is not None)
        self._open_turns.append(opened)
        self._infos.append(info)
        self._user_calls, self._returned_at, self.turn_started = [], 0.0, perf_counter()
        scope.held_seconds = 0.0
        returned, failure = await self._call_run(input_data, calls, is_last_turn=is_last_turn)
        if scope.abandoned:
            return None
        info.duration_ms = self._turn_ms()
        opened.returned = UNSET if returned is None else captured(returned)
        turn = opened.with_events(scope.finished_events(opened.first_event))
        info.reply = self._reply_names(turn)
        self._messages += turn.messages(input_data, info.reply)
        return failure or empty_turn_error(turn) or self._missing_reply(turn)

    def _turn_ms(self) -> float:
        return round(self._turn_seconds() * 1000, 3) or 0.001

    def _finished_turns(self, events: list[Event]) -> list[Turn]:
        turns: list[Turn] = []
        ends = [*(one.first_event for one in self._open_turns[1:]), len(events)]
        for number, (opened, end) in enumerate(zip(self._open_turns, ends, strict=False), 1):
            turn = opened.with_events(events[opened.first_event : end])
            turn.events[:0] = opened.user_calls
            if number == len(ends):
                turn.events += self._user_calls
            for item in (*turn.events, *turn.outputs):
                item.turn = number  # type: ignore[attr-defined]
            turns.append(turn)
        return turns

    def _reply_names(self, turn: Turn) -> list[str]:
        if named := self._session.dataset.header.reply:
            return [named]
        if wrapped := _wrapped_values(turn):
            return wrapped
        outputs = list(dict.fromkeys(item.name for item in turn.outputs if item.purpose == "output"))
        return ["output"] if "output" in outputs else outputs

    def _missing_reply(self, turn: Turn) -> ErrorRow | None:
        if (named := self._session.dataset.header.reply) is None:
            return None
        if named in (names := [item.name for item in turn.outputs]):
            return None
        fix = did_you_mean(named, names, 'Correct "reply" in the dataset.')
        return error_row(NothingCapturedError(f"the app captured no reply named {named!r}", fix))

    def _take_turns(self, stored: TrialResult) -> None:
        self.turns, self._infos = (stored.turns, stored.info.turns) if stored.info.turns else ([], [])
        # An error of the whole entry may be that it has other turns by now.
        if all(row.turn is not None for row in self._errors):
            said = [
                turn.inputs[0].value if info.simulated else self._steps[info.step].input_data
                for turn, info in zip(self.turns, self._infos, strict=True)
            ]
            self._inputs.store(self.turns, self._infos, said)
            self._messages += stored.messages
        self._choose_evaluators()

    def _choose_evaluators(self) -> None:
        """The turns before an error are scored. The conversation as a whole is scored only if it had none."""
        first_broken = min((row.turn or 1 for row in self._errors), default=len(self._infos) + 1)
        self.to_score = []
        for number, info in enumerate(self._infos[: first_broken - 1], 1):
            evaluators = self._step_evaluators[info.step]
            evaluators.describe_turn(self._steps[info.step], info)
            self.to_score += evaluators.for_turn(number)
        if not self._errors:
            self.to_score += self.evaluators.members

    def _describe(self) -> TrialInfo:
        if not self.turns:  # The app never ran. The entry's first message still says which entry it is.
            self.turns = [
                Turn([NamedData("input_data", self.job.entry.given[0], "input")], [], self._user_calls)
            ]
        info = self.evaluators.describe(self.job.entry)
        own, distinct = info.min_scores, dict.fromkeys([*self._step_evaluators, self.evaluators])
        info.min_scores = {one.name: one.min_score for some in distinct for one in some.members}
        # Where turns give one evaluator different marks, the highest comes last, and holds.
        means = (pair for some in distinct for pair in some.min_means.items())
        info.min_means = dict(sorted(means))
        info.turns = self._infos
        info.only_in_turns = [name for name in info.min_scores if name not in own]
        info.read_last_turn = [one.name for one in self.evaluators.members if one.declared.reads_last_turn]
        return info

    def _unread_inputs(self) -> list[str]:
        return self._inputs.unread() if self.scope.inputs else []


def _wrapped_values(turn: Turn) -> list[str]:
    names: dict[str, None] = {}
    for event in turn.events:
        if type(event) is not WrapEvent or event.args is not None or event.purpose != "output":
            continue
        if event.data is not UNSET and not event.nested:
            names[event.name] = None
    return list(names)
