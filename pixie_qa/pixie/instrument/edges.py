"""What a wrap does inside a scope: inject, stub, or run the real thing and capture it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pixie.instrument import injection, signatures, streams
from pixie.instrument.capture import Capture, keep
from pixie.instrument.scope import enclosing, scope_for
from pixie.instrument.signatures import Returns
from pixie.instrument.snapshot import snapshot

if TYPE_CHECKING:
    from pixie.instrument.callables import Edge
    from pixie.instrument.scope import Event

_UNTYPED = Returns()
_STREAM_OF = {"generator": "stream", "async_generator": "async_stream"}


def pass_value(data: Any, edge: Edge) -> Any:
    purpose, name, _, declared = edge
    scope = scope_for(f"wrap(name={name!r})")
    if scope is None:
        return data
    event = _event(edge)
    stream = streams.kind_of(data)
    returns = _UNTYPED if declared is None else signatures.returns_of(declared)
    is_coroutine = inspect.iscoroutine(data)
    if purpose == "input" and scope.inputs is not None:
        if is_coroutine:
            data.close()  # the real call has not started, and never will
            return _later(lambda: injection.deliver(scope, name, injection.answer_for(scope, event), returns))
        if stream:
            returns = returns._replace(stream=stream)
        return injection.deliver(scope, name, injection.answer_for(scope, event), returns, data)
    if is_coroutine:
        return Capture(scope, event, returns).awaited(data)
    if stream or declared is not None:
        return Capture(scope, event, returns).result(data)
    keep(event, snapshot(data))
    scope.add(event)
    return data


def pass_call(target: Any, edge: Edge, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Returns what a callable of this `kind` returns: a result, an awaitable or a stream."""
    purpose, name = edge[:2]
    scope = scope_for(f"wrap(name={name!r})")
    if scope is None:
        return target(*args, **kwargs)
    event = _event(edge)
    returns = _returns(target, edge[3], kind)
    injected = purpose == "input" and scope.inputs is not None
    try:
        event["args"] = signatures.named_arguments(target, args, kwargs)
    except TypeError:
        if injected or name in scope.stubs:
            raise
        event["args"] = {}  # a decorator may accept what the signature under it does not
    if injected:
        answer = injection.answer_for(scope, event)
        if returns.awaited or answer.get("awaited"):
            return _later(lambda: injection.deliver(scope, name, answer, returns))
        return injection.deliver(scope, name, answer, returns)
    if name in scope.stubs:
        event.update(data=event["args"], stubbed=True)
        scope.add(event)
        nothing = streams.replayed([], None, returns.stream) if returns.stream else None
        return _later(lambda: nothing) if returns.awaited else nothing
    capture = Capture(scope, event, returns)
    with capture.running():
        result = target(*args, **kwargs)
    if not inspect.iscoroutine(result):
        return capture.result(result)
    if not returns.awaited:
        event["awaited"] = True
    return capture.awaited(result)


def _event(edge: Edge) -> Event:
    purpose, name, description, _ = edge
    event: Event = {"type": "wrap", "name": str(name), "purpose": purpose}
    if description is not None:
        event["description"] = str(description)
    if enclosing.get() == "input":
        event["nested"] = True  # a test answers for the enclosing input, so it never gets here
    return event


def _returns(target: Any, declared: Any, kind: str) -> Returns:
    annotated = signatures.returns(target)
    returns = annotated if declared is None else signatures.returns_of(declared)
    stream = _STREAM_OF.get(kind) or returns.stream or annotated.stream
    annotation = returns.annotation
    if stream and not returns.stream:
        annotation = signatures.item_type(annotation)
    return Returns(annotation, stream, kind == "coroutine" or annotated.awaited)


async def _later(produce: Callable[[], Any]) -> Any:
    return produce()
