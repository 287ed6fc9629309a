"""What only a dataset's entries taken together show: names that were never used, and a shared worker."""

from __future__ import annotations

import threading
from typing import Any

from pixie.datasets.models import DatasetFile
from pixie.errors import MechanicalError, WrapOutsideEntryError
from pixie.instrument.scope import Scope


class Leftovers:
    def __init__(self, header: DatasetFile) -> None:
        self._unread = {item["name"] for item in header.eval_input}
        self._stubs: set[str] = set()
        self._stubbed: set[str] = set()
        self._unread_by_entries: set[str] = set()
        self._workers: list[tuple[Any, str]] = []

    def note(self, scope: Scope, unread_of_its_own: list[str] | None = None) -> None:
        """Call with each scope that has ended."""
        if scope.stubs:
            self._stubs.update(scope.stubs)
            if scope.errors or scope.abandoned:  # it never got as far as it might have
                self._stubbed.update(scope.stubs)
            self._stubbed.update(event["name"] for event in scope.events if event.get("stubbed"))
        if unread_of_its_own:
            self._unread_by_entries.update(unread_of_its_own)
        if scope.inputs is not None:
            self._unread -= scope.inputs.read
            if scope.readers and not scope.abandoned:
                self._workers = [pair for pair in (*self._workers, *scope.readers) if _is_alive(pair[0])]

    @property
    def unread_inputs(self) -> set[str]:
        """Of the dataset's own."""
        return self._unread

    @property
    def unused_stubs(self) -> set[str]:
        return self._stubs - self._stubbed

    def shared_worker_error(self) -> MechanicalError | None:
        """A worker that one entry starts answers with that entry's inputs, whoever it is working for.

        Its mark is that it outlives the entries, and has read an input that another entry never got to.
        """
        for worker, name in self._workers:
            if name in self._unread_by_entries and _is_alive(worker):
                return WrapOutsideEntryError(
                    f"a worker that one entry started read {name!r} for others too, so they got the wrong value",
                    "Hand the worker pixie.bind(fn) in place of fn, or use --concurrency 1.",
                )
        return None


def _is_alive(worker: Any) -> bool:
    return worker.is_alive() if isinstance(worker, threading.Thread) else not worker.done()
