"""Inputs and stubs that the app never used. A test that passes without them has not tested what it says."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable

from pixie.errors import MechanicalError, WrapOutsideEntryError, did_you_mean, listing
from pixie.model.dataset import DatasetFile, Entry
from pixie.model.events import Event, wraps_in
from pixie.model.results import TrialResult
from pixie.model.rows import errors_in
from pixie.scopes.inputs import Item, items_by_name
from pixie.scopes.scope import Scope

Worker = threading.Thread | asyncio.Task[object]
_OPTIONAL = 'If the app may do without it, add "optional": true to the item.'


class UnusedItemError(MechanicalError):
    """An `eval_input` item was never read, or a `stub` stood in for no call."""


def required_names(listed: Iterable[str | Item]) -> list[str]:
    return [name for name, item in items_by_name(listed).items() if not item.get("optional")]


def unread_inputs_error(names: list[str]) -> UnusedItemError:
    return UnusedItemError(
        f"the entry would pass, but the app never read its eval_input {listing(map(repr, names))}",
        f"Check that a wrap has this name, and that no cache answers in its place. {_OPTIONAL}",
    )


class UnusedItems:
    """A dataset's own inputs, and all of its stubs, for as long as nothing has used them."""

    def __init__(self, header: DatasetFile, *, failures_may_pass: bool) -> None:
        """With `failures_may_pass` an app error excuses nothing, since the run could then be green."""
        self._excusing = ("mechanical",) if failures_may_pass else ("mechanical", "app")
        self._inputs = set(required_names(header.eval_input))
        self._stubs = set(required_names(header.stub))
        self._stubbed: set[str] = set()
        self._called: set[str] = set()
        self._has_an_error = False

    def note_entry(self, entry: Entry) -> None:
        if entry.stub:
            self._stubs.update(name for name in required_names(entry.stub) if name not in self._stubbed)

    def note_trial(self, trial: TrialResult) -> None:
        if self._inputs or self._stubs:
            # An entry that ended in an error did not get as far as it might have.
            self._has_an_error |= any(row.kind in self._excusing for row in errors_in(trial.rows))
            self.note_events(trial.evidence.events)

    def note_events(self, events: list[Event]) -> None:
        for event in wraps_in(events):
            if event.stubbed:
                self._stubs.discard(event.name)
                self._stubbed.add(event.name)
            elif event.purpose == "input":
                self._inputs.discard(event.name)
            elif event.args is not None:
                self._called.add(event.name)

    def errors(self) -> list[MechanicalError]:
        if self._has_an_error:
            return []
        unread = (
            UnusedItemError(
                f"the app never read the dataset's eval_input {name!r}",
                f"Check that a wrap has this name. {_OPTIONAL}",
            )
            for name in sorted(self._inputs)
        )
        unused = (
            UnusedItemError(
                f"the stub {name!r} stood in for no call",
                did_you_mean(name, self._called, "Check that the app still calls a wrap of this name.")
                + f' If it is only a safeguard, write {{"name": "{name}", "optional": true}}.',
            )
            for name in sorted(self._stubs)
        )
        return [*unread, *unused]


class SharedWorkers:
    """Finds a worker that one entry started and that others use. It answers them with the first entry's inputs."""

    def __init__(self) -> None:
        self._unread: set[str] = set()
        self._readers: list[tuple[Worker, str]] = []

    def note(self, scope: Scope, unread_inputs: Iterable[str] = ()) -> None:
        """Call this with each scope that has ended."""
        self._unread.update(unread_inputs)
        if scope.readers and not scope.abandoned:
            self._readers = [pair for pair in (*self._readers, *scope.readers) if _is_alive(pair[0])]

    def error(self) -> MechanicalError | None:
        """Such a worker outlives the entries, and has read an input that another entry never got to."""
        for worker, name in self._readers:
            if name in self._unread and _is_alive(worker):
                return WrapOutsideEntryError(
                    f"a worker that one entry started read {name!r} for others too, so they got the wrong value",
                    "Hand the worker pixie.bind(fn) in place of fn, or use --concurrency 1.",
                )
        return None


def _is_alive(worker: Worker) -> bool:
    return worker.is_alive() if isinstance(worker, threading.Thread) else not worker.done()
