"""Generators, cursors and other iterators: watching their items pass, and playing them back."""

from __future__ import annotations

import io
from collections import abc, deque
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any, Self

from pixie.instrument.callables import delegating
from pixie.instrument.proxy import proxy

if TYPE_CHECKING:
    from pixie.instrument.capture import Capture

_ONE_ITEM = ("__next__", "send", "throw", "__anext__", "asend", "athrow", "fetchone")
_MANY_ITEMS = ("fetchmany", "fetchall")
_COMMON_VALUES = frozenset((str, dict, list, int, float, bool, type(None)))


def kind_of(value: Any) -> str | None:
    """What sort of stream a value is, or None if looking at it does not use it up."""
    if type(value) in _COMMON_VALUES or isinstance(value, io.IOBase):
        return None
    if isinstance(value, abc.Iterator):
        return "cursor" if hasattr(value, "fetchall") else "stream"
    return "async_stream" if isinstance(value, abc.AsyncIterator) else None


def watched(stream: Any, kind: str, capture: Capture) -> Any:
    """`stream` with every way of taking items from it reporting them to `capture`."""
    watch = _watch_async if kind == "async_stream" else _watch
    names = [name for name in (*_ONE_ITEM, *_MANY_ITEMS) if hasattr(stream, name)]
    replaced = {name: watch(getattr(stream, name), name, capture) for name in names}
    replaced["__aiter__" if kind == "async_stream" else "__iter__"] = lambda: stand_in
    stand_in: Any = proxy(stream, replaced)
    # Frameworks tell generators by their exact type, so a generator stays one.
    if type(stream) is GeneratorType:
        return _generator(stand_in)
    return delegating(lambda: stand_in)() if type(stream) is AsyncGeneratorType else stand_in


def _generator(stream: Any) -> Any:
    return (yield from stream)


def _items(result: Any, method: str) -> Any:
    if method in _MANY_ITEMS:
        return result
    return () if method == "fetchone" and result is None else (result,)


def _watch(take: Callable[..., Any], method: str, capture: Capture) -> Any:
    def taking(*args: Any, **kwargs: Any) -> Any:
        with capture.running():
            result = take(*args, **kwargs)
        capture.add_items(_items(result, method))
        return result

    return taking


def _watch_async(take: Callable[..., Any], method: str, capture: Capture) -> Any:
    async def taking(*args: Any, **kwargs: Any) -> Any:
        with capture.running():
            result = await take(*args, **kwargs)
        capture.add_items(_items(result, method))
        return result

    return taking


def replayed(items: list[Any], then_raise: BaseException | None, kind: str) -> Any:
    stream = _Replayed(items, then_raise)
    return _ReplayedAsync(stream) if kind == "async_stream" else stream


class _Replayed:
    """Stands in for a generator, an SDK's stream or a database cursor."""

    arraysize = 1

    def __init__(self, items: list[Any], then_raise: BaseException | None) -> None:
        self._items = deque(items)
        self._then_raise = then_raise

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._items:
            return self._items.popleft()
        error, self._then_raise = self._then_raise, None
        raise error or StopIteration

    def send(self, _: Any) -> Any:
        return next(self)

    def fetchone(self) -> Any:
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return [item for _, item in zip(range(size or self.arraysize), self, strict=False)]

    def fetchall(self) -> list[Any]:
        return list(self)

    def close(self, *_: Any) -> None:
        self._items.clear()
        self._then_raise = None

    __enter__, __exit__ = __iter__, close


class _ReplayedAsync:
    def __init__(self, stream: _Replayed) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    async def asend(self, _: Any = None) -> Any:
        for item in self._stream:
            return item
        raise StopAsyncIteration

    async def athrow(self, error: BaseException) -> Any:
        raise error

    async def aclose(self, *_: Any) -> None:
        self._stream.close()

    async def __aenter__(self) -> Self:
        return self

    __anext__, __aexit__, close = asend, aclose, aclose
