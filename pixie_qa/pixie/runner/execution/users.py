"""The simulated user of a conversation, which is a model or a function of the project's."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from pixie import plain
from pixie.errors import MechanicalError
from pixie.model.dataset import Simulate
from pixie.model.results import UserStop
from pixie.plain import Json, JsonObject
from pixie.project import Project
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.execution.sync_calls import SyncCalls
from pixie.settings import Settings
from pixie.usercode import tracebacks
from pixie.usercode.references import resolve
from pixie.values.snapshot import snapshot
from pixie.wrapping.signatures import is_async

_FORM = (
    "A simulated user is a function of the messages so far. It returns the next input_data, or None to stop."
)


class SimulatedUserError(MechanicalError):
    """The simulated user could not say its next message."""


class Said(NamedTuple):
    input_data: Json
    stop: UserStop | None = None


User = Callable[[Simulate, list[JsonObject], AppThreads], Awaitable[Said]]


def load_user(user: Simulate, project: Project, settings: Settings) -> User | MechanicalError:
    try:
        if user.use is None:
            from pixie.evaluators.judges import simulated_user

            simulated_user.prepare(user, settings)
            return _ask_model
        function = resolve(user.use, project, SimulatedUserError)
    except MechanicalError as error:
        return user_failure(error)
    if not callable(function):
        return SimulatedUserError(f"{user.use} is not a function", _FORM)
    return partial(_ask_function, function)


def user_failure(error: BaseException) -> MechanicalError:
    if not isinstance(error, MechanicalError):
        message = f"the simulated user raised {tracebacks.headline(error)}"
        return SimulatedUserError(message, _FORM, detail=tracebacks.describe(error))
    # The error keeps its class, which may say that a recording is missing. It has a judge's words.
    said = error.message.replace("the judge ", "").replace("an evaluator calls", "it calls")
    error.message = f"the simulated user failed: {said}"
    return error


async def _ask_model(user: Simulate, messages: list[JsonObject], threads: AppThreads) -> Said:
    from pixie.evaluators.judges import simulated_user

    return Said(*await simulated_user.next_message(user, messages))


async def _ask_function(
    function: Callable[..., Any], user: Simulate, messages: list[JsonObject], threads: AppThreads
) -> Said:
    call = partial(function, plain.copy(messages))
    said = call() if is_async(function) else await SyncCalls(threads).call(call)
    if inspect.isawaitable(said):
        said = await said
    if said is None:
        return Said(None, "ended")
    if (taken := snapshot(said, exact=False)).problem:  # The app would be sent a placeholder.
        raise SimulatedUserError(f"it returned {type(said).__name__}, which is not data", _FORM)
    return Said(taken.value)
