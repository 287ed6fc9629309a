"""Captures the results, items and exceptions that pass through a wrap, without changing what the app sees."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from pixie.clock import perf_counter
from pixie.model.events import RecordedValue, StreamKind, WrapEvent
from pixie.redaction import learn_by_name
from pixie.scopes import effects
from pixie.scopes.scope import Scope, enclosing, open_outputs
from pixie.values import known_types
from pixie.values.exceptions import to_raises
from pixie.values.snapshot import Snapshot, attributes_of, container_shape, snapshot
from pixie.wrapping import streams
from pixie.wrapping.callables import delegating
from pixie.wrapping.proxy import ITSELF, proxy
from pixie.wrapping.replay_check import check_replayable
from pixie.wrapping.signatures import ReturnType

_ONE_ITEM = ("__next__", "send", "throw", "__anext__", "asend", "athrow", "fetchone")
_MANY_ITEMS = ("fetchmany", "fetchall")
_CURSOR_ATTRIBUTES = ("description", "rowcount", "lastrowid", "arraysize")


def _store(result: RecordedValue, taken: Snapshot, *, to_rebuild: bool) -> None:
    result.data = taken.value
    if to_rebuild:
        result.data_type, result.unreplayable = taken.shape, taken.problem or result.unreplayable


class Capture:
    """Follows one wrapped call or stream from its start to its result, its last item or its exception."""

    def __init__(self, scope: Scope, event: WrapEvent, returns: ReturnType) -> None:
        self.scope = scope
        self.event = event
        self.returns = returns
        self.is_input = event.purpose == "input"
        self.may_be_stubbed = scope.mode == "record" and not self.is_input and event.args is not None
        """Whether this is an output callable being recorded, whose result a later test may need for a stub."""
        if self.may_be_stubbed:
            effects.watch()
        self.items: list[Snapshot | str | bytes] | None = None
        self.attributes: dict[str, object] = {}
        self.is_changed = True
        """Whether anything has been captured since `finish` last ran."""
        self.started = perf_counter()
        scope.add(event)

    @contextmanager
    def running(self, *end_of_stream: type[Exception]) -> Iterator[None]:
        """Run the app's own code inside this block, so that it counts as inside the wrap and its exception is stored."""
        is_in_input = enclosing.get() == "input"
        if is_in_input and not self.is_input:
            self.event.nested = True  # An input is reading this stream, so a test will not.
        token = enclosing.set("input" if is_in_input else self.event.purpose)
        outer = open_outputs.get()
        if self.may_be_stubbed:
            open_outputs.set((*outer, self.event))
        try:
            yield
        except end_of_stream:
            self.add_items(())
            self.finish()
            raise
        except Exception as error:
            self.event.raises, self.is_changed = to_raises(error), True
            self.finish()
            raise
        finally:
            with suppress(ValueError):  # A coroutine that was dropped is closed in another context.
                enclosing.reset(token)
                if self.may_be_stubbed:
                    open_outputs.set(outer)

    def result(self, value: object) -> object:
        """Store a result, and return what the app should get in its place."""
        if kind := streams.kind_of(value):
            self.event.stream = kind
            self.scope.at_end.append(self.finish)
            return _watched(value, kind, self)
        _store(self.event, snapshot(value, exact=self.is_input), to_rebuild=self.is_input)
        learn_by_name(self.event.name, self.event.data)
        if self.may_be_stubbed and value is not None:
            self._store_for_stub(value)
        self.finish()
        return value

    def _store_for_stub(self, value: object) -> None:
        """Store the result in a form that can be rebuilt, unless the event's data is already enough for that."""
        _store(result := RecordedValue(), snapshot(value), to_rebuild=True)
        check_replayable(result, self.returns)
        if result.data_type or result.unreplayable or result.data != self.event.data:
            self.event.result = result

    async def awaited(self, awaitable: Awaitable[object]) -> object:
        with self.running():
            value = await awaitable
        return self.result(value)

    def add_items(self, items: Sequence[Any]) -> None:
        if self.items is None:
            self.items = []
        if items and not self.scope.ended:  # A stream can go on for ever after its recording has ended.
            self.items.extend(
                item if type(item) in (str, bytes) else self._snapshot_item(item) for item in items
            )
            self.is_changed = True

    def _snapshot_item(self, item: object) -> Snapshot | str:
        taken = snapshot(item, exact=self.is_input)
        is_text = not self.is_input and type(taken.value) is str and known_types.is_model(type(item))
        return taken.value if is_text else taken

    def note_attribute(self, stream: object, name: str, is_data: bool) -> None:
        """Note that the app read an attribute of the stream. Only attributes that are data can be replayed."""
        if not self.is_input or name.startswith("_"):
            return
        self.is_changed = True
        if is_data:
            self.attributes[name] = getattr(stream, name)
        else:
            kind = type(stream).__name__
            self.event.unreplayable = f"the app used .{name} of a {kind}, and only its items are kept"

    def finish(self) -> None:
        if self.scope.ended or not self.is_changed:
            return
        self.is_changed = False
        event = self.event
        if self.is_input:
            if event.stream:
                _store(event, self._replayable(self.items or []), to_rebuild=True)
            if not event.nested:
                check_replayable(event, self.returns, event.stream, event.raises)
        elif self.items is not None:  # An output that was never read has nothing to score.
            _store(event, _joined(self.items), to_rebuild=False)
        event.duration_ms = round((perf_counter() - self.started) * 1000, 2)
        self.scope.settle(event)

    def _replayable(self, items: list[Any]) -> Snapshot:
        taken = [item if type(item) is Snapshot else snapshot(item) for item in items]
        shapes = {str(index): item.shape for index, item in enumerate(taken) if item.shape is not None}
        shape = container_shape("list", shapes, len(taken), attributes=attributes_of(self.attributes))
        problem = next((item.problem for item in taken if item.problem), None)
        return Snapshot([item.value for item in taken], shape, problem)


def _joined(items: list[Any]) -> Snapshot:
    """Join neighbouring chunks of text, so that evaluators find a word that is split over two of them."""
    if any(type(item) is not Snapshot for item in items):
        # SDKs give None for a chunk without text.
        items = [item for item in items if type(item) is not Snapshot or item.value is not None]
    values: list[Any] = []
    for kind, run in groupby(items, type):
        if kind is Snapshot:
            values += [item.value for item in run]
        else:
            values.append(snapshot(kind().join(run)).value)
    return Snapshot(values[0] if len(values) == 1 and type(items[0]) is not Snapshot else values)


def _watched(stream: object, kind: StreamKind, capture: Capture) -> object:
    """Return a proxy of the stream that reports each item to `capture`, whichever method takes it."""
    is_async = kind == "async_stream"
    iterate, take = ("__aiter__", "__anext__") if is_async else ("__iter__", "__next__")
    names = [name for name in (*_ONE_ITEM, *_MANY_ITEMS) if hasattr(stream.__class__, name)]
    replaced: dict[str, object] = {name: _reporting(stream, name, capture, is_async) for name in names}
    replaced[iterate] = ITSELF
    if take not in replaced:  # Some cursors are iterable without being iterators.
        replaced[iterate] = lambda: _watched(getattr(stream, iterate)(), kind, capture)
    data_names = _CURSOR_ATTRIBUTES if "fetchall" in replaced else ()
    replaced["__getattr__"] = lambda name: (
        None if name in ("close", "aclose") else capture.note_attribute(stream, name, name in data_names)
    )
    wrapper = proxy(stream, replaced)
    # Frameworks recognise generators by their exact type, so a generator has to stay one.
    if type(stream) is GeneratorType:
        return _generator(wrapper)
    return delegating(lambda: wrapper)() if type(stream) is AsyncGeneratorType else wrapper


def _generator(stream: Any) -> Any:
    return (yield from stream)


def _reporting(stream: object, name: str, capture: Capture, is_async: bool) -> Callable[..., object]:
    """Return the stream's method of this name, changed to report the items that it gives."""
    method = getattr(stream, name)

    def report(result: Any) -> object:
        is_end = name == "fetchone" and result is None
        capture.add_items(result if name in _MANY_ITEMS else () if is_end else (result,))
        return result

    def call(*args: object, **kwargs: object) -> object:
        with capture.running(StopIteration):
            result = method(*args, **kwargs)
        return report(result)

    async def call_async(*args: object, **kwargs: object) -> object:
        with capture.running(StopAsyncIteration):
            result = await method(*args, **kwargs)
        return report(result)

    return call_async if is_async else call
