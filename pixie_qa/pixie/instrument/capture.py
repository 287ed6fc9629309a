"""Keeping what passes through a wrap, without changing what the app sees."""

from __future__ import annotations

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any

from pixie.instrument import streams
from pixie.instrument.exceptions import to_raises
from pixie.instrument.scope import enclosing
from pixie.instrument.signatures import Returns
from pixie.instrument.snapshot import Snapshot, container_shape, snapshot
from pixie.instrument.validation import type_name, validate

if TYPE_CHECKING:
    from pixie.instrument.scope import Event, Scope


def keep(event: Event, taken: Snapshot) -> None:
    event["data"] = taken.value
    if event["purpose"] == "input":  # only inputs are ever rebuilt
        if taken.shape is not None:
            event["data_type"] = taken.shape
        if taken.problem is not None:
            event["unreplayable"] = taken.problem


class Capture:
    """One wrapped call or stream, from its start to its result, its last item or its exception."""

    def __init__(self, scope: Scope, event: Event, returns: Returns) -> None:
        self.scope = scope
        self.event = event
        self.returns = returns
        self.items: list[Snapshot | str | bytes] | None = None
        self.started = perf_counter()
        scope.add(event)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the app's own code: what it does counts as inside this wrap, and what it raises is kept."""
        token = enclosing.set("input" if enclosing.get() == "input" else self.event["purpose"])
        try:
            yield
        except (StopIteration, StopAsyncIteration):
            self.add_items(())
            self.finish()
            raise
        except Exception as error:
            self.event["raises"] = to_raises(error)
            self.finish()
            raise
        finally:
            enclosing.reset(token)

    def result(self, value: Any) -> Any:
        """Keep a result, and return what the app should get in its place."""
        if kind := streams.kind_of(value):
            self.event["stream"] = kind
            self.scope.at_end.append(self.finish)
            return streams.watched(value, kind, self)
        keep(self.event, snapshot(value))
        self._check_fit(value)
        self.finish()
        return value

    async def awaited(self, awaitable: Awaitable[Any]) -> Any:
        with self.running():
            value = await awaitable
        return self.result(value)

    def add_items(self, items: Any) -> None:
        if self.items is None:
            self.items = []
        self.items.extend(item if type(item) in (str, bytes) else snapshot(item) for item in items)

    def finish(self) -> None:
        if self.scope.ended:
            return
        if self.items is not None:
            keep(self.event, self._streamed(self.items))
        elif "stream" in self.event and self.event["purpose"] == "input":
            self.event["data"] = []  # never read; an output like that has nothing to score
        self.event["duration_ms"] = round((perf_counter() - self.started) * 1000, 2)
        self.scope.settle(self.event)

    def _streamed(self, items: list[Any]) -> Snapshot:
        kinds = set(map(type, items))
        if self.event["purpose"] != "input" and kinds in ({str}, {bytes}):
            return snapshot(items[0][:0].join(items))
        taken = [item if type(item) is Snapshot else snapshot(item) for item in items]
        shapes = {str(index): item.shape for index, item in enumerate(taken) if item.shape is not None}
        problem = next((item.problem for item in taken if item.problem), None)
        return Snapshot([item.value for item in taken], container_shape("list", shapes, len(taken)), problem)

    def _check_fit(self, value: Any) -> None:
        """A replay validates into the annotation, so a result that contradicts it is reported now."""
        annotation = self.returns.annotation
        if self.event["purpose"] == "input" and not self.returns.stream and "unreplayable" not in self.event:
            try:
                validate(value, annotation)
            except Exception as error:
                self.event["unreplayable"] = f"it does not fit its type, {type_name(annotation)}: {error}"
