"""What a wrapped callable's signature says: its arguments by name, and the type of its result."""

from __future__ import annotations

import inspect
import sys
import typing
from collections import abc
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pixie.instrument.snapshot import snapshot

_STREAMS = {
    abc.Iterator: "stream",
    abc.Generator: "stream",
    abc.AsyncIterator: "async_stream",
    abc.AsyncIterable: "async_stream",
    abc.AsyncGenerator: "async_stream",
}


class Returns(NamedTuple):
    """A result's type. For a stream it is the type of one item; `Any` says nothing."""

    annotation: Any = Any
    stream: str | None = None
    awaited: bool = False


class _Described(NamedTuple):
    signature: inspect.Signature | None
    returns: Returns


# By function, since `wrap(db.get, …)` meets a new bound method at every call.
_functions: WeakKeyDictionary[Any, _Described] = WeakKeyDictionary()
_methods: WeakKeyDictionary[Any, _Described] = WeakKeyDictionary()


def _described(target: Any) -> _Described:
    cache, key = (_methods, target.__func__) if inspect.ismethod(target) else (_functions, target)
    if not inspect.isfunction(key):
        return _describe(target)
    if key not in cache:
        cache[key] = _describe(target)
    return cache[key]


def _describe(target: Any) -> _Described:
    try:
        signature = inspect.signature(target)
    except (TypeError, ValueError):
        return _Described(None, Returns())
    if isinstance(target, type):
        return _Described(signature, Returns(target))
    returns = returns_of(resolved(signature.return_annotation, target))
    # A plain decorator hides that the function under it is async.
    awaited = returns.awaited or inspect.iscoroutinefunction(inspect.unwrap(target))
    return _Described(signature, returns._replace(awaited=awaited))


def resolved(annotation: Any, target: Any) -> Any:
    """One annotation of `target`, evaluated. `Any` if it is absent or names what only type checkers see."""
    if annotation is inspect.Signature.empty:
        return Any
    while isinstance(target, partial):
        target = target.func
    module = sys.modules.get(getattr(inspect.unwrap(target), "__module__", ""))
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    with suppress(Exception):
        return typing.get_type_hints(holder, localns=vars(module) if module else {}, include_extras=True)[
            "hint"
        ]
    return Any


def returns_of(annotation: Any) -> Returns:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (abc.Awaitable, abc.Coroutine):
        return returns_of(arguments[-1] if arguments else Any)._replace(awaited=True)
    if isinstance(origin, type) and origin in _STREAMS:
        return Returns(arguments[0] if arguments else Any, _STREAMS[origin])
    if origin is abc.Iterable:  # a list will do for one
        return Returns(abc.Collection[arguments[0]] if arguments else Any)  # type: ignore[valid-type]
    return Returns(annotation)


def returns(target: Any) -> Returns:
    return _described(target).returns


def named_arguments(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The call's arguments as plain JSON, without `self`, connections and others that are not data.

    A call that does not fit the signature raises the TypeError that the real call would.
    """
    signature = _described(target).signature
    if signature is None:
        named = {str(position): value for position, value in enumerate(args)} | kwargs
    else:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named = {}
        for name, value in bound.arguments.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                named.update(value)
            elif name not in ("self", "cls"):
                named[name] = value
    taken = {name: (value, snapshot(value)) for name, value in named.items()}
    return {
        name: shot.value
        for name, (value, shot) in taken.items()
        if shot.problem is None or isinstance(value, str | int | float | dict | list | tuple)
    }


def item_type(annotation: Any) -> Any:
    """For a stream typed as `list[Item]`, as `Iterable[Item]` or as just `Item`."""
    arguments = typing.get_args(annotation)
    return (
        arguments[0] if arguments and typing.get_origin(annotation) in (list, abc.Collection) else annotation
    )
