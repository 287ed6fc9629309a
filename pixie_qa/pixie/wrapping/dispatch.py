"""Decides what a wrap does inside a scope: inject an input, stub a call, or run the real thing and capture it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from pixie.errors import MechanicalError
from pixie.model.events import Purpose, StreamKind, WrapEvent
from pixie.redaction import learn_by_name
from pixie.scopes import effects
from pixie.scopes.inputs import NOT_COMPARED
from pixie.scopes.scope import Scope, current, enclosing, runtime, scope_for
from pixie.values.snapshot import captured
from pixie.wrapping import injection, signatures, streams
from pixie.wrapping.capture import Capture
from pixie.wrapping.signatures import ReturnType

if TYPE_CHECKING:
    from pixie.wrapping.callables import WrapSpec

_UNTYPED = ReturnType()
_STREAM_OF: dict[str, StreamKind] = {"generator": "stream", "async_generator": "async_stream"}


def pass_value(data: Any, purpose: Purpose, name: str, description: str | None, declared: object) -> object:
    """Return what the app gets from a wrapped value."""
    scope = _scope(name)
    if scope is None:
        return data
    event = _event(purpose, name, description)
    stream = streams.kind_of(data)
    is_coroutine = type(data) is CoroutineType
    if purpose != "input" and not stream and not is_coroutine:
        event.data = captured(data)
        learn_by_name(event.name, event.data)
        scope.add(event)
        return data
    returns = _UNTYPED if declared is None else signatures.returns_of(declared)._replace(declared=True)
    if stream:
        returns = _streaming(returns, stream)
    try:
        answer = injection.answer_for(scope, event) if purpose == "input" and scope.mode == "test" else None
    except MechanicalError:
        if is_coroutine:
            data.close()
        raise
    if answer is None:
        capture = Capture(scope, event, returns)
        return capture.awaited(data) if is_coroutine else capture.result(data)
    if is_coroutine:
        data.close()  # The real call has not started, and never will.
        return _as_coroutine(partial(injection.deliver, scope, name, answer, returns))
    return injection.deliver(scope, name, answer, returns, data)


def pass_call(target: Any, spec: WrapSpec, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return what the app gets from a wrapped call: a result, an awaitable or a stream, depending on `kind`."""
    scope = _scope(name := spec["name"])
    if scope is None:
        return target(*args, **kwargs)
    event = _event(spec["purpose"], name, spec["description"])
    described = signatures.described(target)
    returns = described.returns
    if kind != "function" or returns.stream or spec["type"] is not None:
        returns = _returns(returns, spec["type"], kind)
    injected = spec["purpose"] == "input" and scope.mode == "test"
    is_stubbed = not injected and scope.is_stubbed(name)
    try:
        event.args = passed = described.named_arguments(target, args, kwargs)
    except TypeError:
        if injected or is_stubbed:
            raise
        event.args = passed = {}  # The real call will raise its own TypeError.
    if NOT_COMPARED in passed.values():
        event.args = {key: value for key, value in passed.items() if value != NOT_COMPARED}
        event.not_compared = [key for key in passed if key not in event.args]
    answer = injection.answer_for(scope, event) if injected else None
    if is_stubbed:
        answer = injection.stub_answer_for(scope, event)
    if answer is not None:
        if kind == "coroutine" or answer.get("awaited", returns.awaited):
            return _as_coroutine(partial(injection.deliver, scope, name, answer, returns))
        return injection.deliver(scope, name, answer, returns)
    if returns.awaited and kind != "coroutine":
        event.awaited = False  # A decorator may run the async function itself, and return its result.
    capture = Capture(scope, event, returns)
    with capture.running():
        result = target(*args, **kwargs)
    if type(result) is not CoroutineType:
        return capture.result(result)
    if kind != "coroutine":
        event.awaited = True
    return capture.awaited(result)


def _scope(name: str) -> Scope | None:
    scope = current.get()
    if scope is not None and not scope.ended:
        return scope
    if scope is None and runtime.on_unowned_work is None:  # This is production, between recordings.
        return runtime.fallback_scope
    return scope_for(f"wrap(name={name!r})")


def _event(purpose: Purpose, name: str, description: str | None) -> WrapEvent:
    event = WrapEvent(name=str(name), purpose=purpose, nested=enclosing.get() == "input")
    if description is not None:
        event.description = str(description)
    effects.note_enclosing_outputs(event)
    return event


def _returns(annotated: ReturnType, declared: object, kind: str) -> ReturnType:
    returns = annotated
    if declared is not None:
        returns = signatures.returns_of(declared)._replace(awaited=annotated.awaited, declared=True)
    if stream := _STREAM_OF.get(kind) or returns.stream or annotated.stream:
        returns = _streaming(returns, stream)
    return returns._replace(awaited=True) if kind == "coroutine" and not returns.awaited else returns


def _streaming(returns: ReturnType, stream: StreamKind) -> ReturnType:
    return returns._replace(annotation=signatures.item_type(returns), stream=stream)


async def _as_coroutine(produce: Callable[[], object]) -> object:
    return produce()
