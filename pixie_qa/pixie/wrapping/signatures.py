"""Reads a wrapped callable's signature, to name the arguments of a call and to find the type of its result."""

from __future__ import annotations

import inspect
import sys
import typing
from collections import abc
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pixie.model.events import StreamKind
from pixie.plain import JsonObject
from pixie.scopes.inputs import NOT_COMPARED
from pixie.values import langchain
from pixie.wrapping.arguments import as_data
from pixie.wrapping.streams import kind_of_class


class ReturnType(NamedTuple):
    """The type of a callable's result or, for a stream, of one item. `Any` means that it is unknown."""

    annotation: Any = Any
    stream: StreamKind | None = None
    awaited: bool = False
    declared: bool = False
    """Whether the user gave it as `type=`, which overrides the recorded type."""


class Described:
    """What pixie reads from a wrapped callable, once."""

    def __init__(self, target: Any) -> None:
        self._signature: inspect.Signature | None = None
        with suppress(Exception):  # It has no signature, or its own __getattr__ raised.
            self._signature = signature_of(target)
        self.returns = ReturnType() if self._signature is None else _returns(target, self._signature)
        parameters = self._signature.parameters.values() if self._signature else ()
        self._defaults = {one.name: one.default for one in parameters if one.kind is not one.VAR_KEYWORD}
        self._positional = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        self._rest = next((one.name for one in parameters if one.kind is one.VAR_POSITIONAL), None)
        self._left_out = self._defaults.keys() & {"self", "cls"}
        self._fitting: set[tuple[int | str, ...]] = set()
        """The forms of call that fit the signature, each as a count of arguments and the keywords. Binding is slow."""

    def named_arguments(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> JsonObject:
        """Return the call's arguments by name as plain JSON, without `self`.

        A call that does not fit the signature raises the TypeError that the real call would.
        """
        if (len(args), *kwargs) in self._fitting or self._fits(target, args, kwargs):
            named = self._defaults.copy()
            named.update(zip(self._positional, args, strict=False))
            if self._rest is not None:
                named[self._rest] = list(filter(_is_data, args[len(self._positional) :]))
            named.update(kwargs)
            for name in self._left_out:
                del named[name]
        else:
            named = {str(position): value for position, value in enumerate(args)} | kwargs
        return dict(zip(named, map(as_data, named.values()), strict=True))

    def _fits(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if self._signature is None:
            return False
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError:
            if hasattr(target, "__wrapped__") and _accepts(target, args, kwargs):
                return False  # A decorator supplies some of them, such as a session.
            raise
        self._fitting.add((len(args), *kwargs))
        return True


# The caches are keyed by function, because `wrap(db.get, …)` gets a new bound method every time.
_functions: WeakKeyDictionary[Any, Described] = WeakKeyDictionary()
_methods: WeakKeyDictionary[Any, Described] = WeakKeyDictionary()


def signature_of(target: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    """Work like `inspect.signature`, which from Python 3.14 raises on annotations that it cannot resolve."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(target, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)
    return inspect.signature(target, follow_wrapped=follow_wrapped)


def is_async(function: object) -> bool:
    candidates = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one) for one in candidates)


def described(target: Any) -> Described:
    cache, key = (_methods, target.__func__) if type(target) is MethodType else (_functions, target)
    if type(key) is not FunctionType:
        return Described(target)
    return cache.get(key) or cache.setdefault(key, Described(target))


def _returns(target: Any, signature: inspect.Signature) -> ReturnType:
    if isinstance(target, type):
        return ReturnType(target)
    returns = returns_of(resolved(signature.return_annotation, target))
    # A plain decorator hides that the function under it is async.
    awaited = returns.awaited or any(map(inspect.iscoroutinefunction, (target, inspect.unwrap(target))))
    return returns._replace(awaited=awaited)


def resolved(annotation: object, target: Any) -> Any:
    """Evaluate one annotation of `target`. Return `Any` if it is absent or cannot be resolved at run time."""
    if annotation is inspect.Signature.empty:
        return Any
    while isinstance(target, partial):
        target = target.func
    module = sys.modules.get(getattr(inspect.unwrap(target), "__module__", ""))
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    names = vars(module) if module else {}
    with suppress(Exception):
        return typing.get_type_hints(holder, localns=names, include_extras=True)["hint"]
    return Any


def returns_of(annotation: object) -> ReturnType:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (abc.Awaitable, abc.Coroutine):
        return returns_of(arguments[-1] if arguments else Any)._replace(awaited=True)
    if not isinstance(origin, type):
        return ReturnType(annotation)
    stream: StreamKind | None = "async_stream" if origin is abc.AsyncIterable else kind_of_class(origin)
    return ReturnType(arguments[0] if arguments else Any, stream) if stream else ReturnType(annotation)


def _is_data(argument: object) -> bool:
    return not langchain.is_run_config(argument) and as_data(argument) != NOT_COMPARED


def _accepts(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    with suppress(TypeError, ValueError):
        return signature_of(target, follow_wrapped=False).bind(*args, **kwargs) is not None
    return False


def item_type(returns: ReturnType) -> Any:
    """Return the type of a stream's items, from `Iterator[Item]`, `list[Item]` or a declared `type=Item`."""
    annotation, arguments = returns.annotation, typing.get_args(returns.annotation)
    if returns.stream:
        return annotation
    if typing.get_origin(annotation) in (list, abc.Iterable):
        return arguments[0] if arguments else Any
    return annotation if returns.declared else Any
