"""Calling sync user code from the event loop, on other threads.

Waking a thread costs more than a quick call does. So while calls are quick, those that one pass of the loop asks
for go to a single thread, and the loop waits a moment for it. If that is not enough, each gets a thread of its own.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, TypeVar

from pixie.clock import perf_counter
from pixie.runner.execution.app_threads import AppThreads, CallOutcome, CallThread, outcome_of

T = TypeVar("T")
_Report = Callable[[CallOutcome], None]
_QUICK_SECONDS, _WAIT_SECONDS = 0.0005, 0.002


class _Batch:
    def __init__(self, calls: deque[tuple[Callable[[], Any], _Report]], *, is_awaited: bool) -> None:
        self.calls = calls
        self.is_awaited = is_awaited
        """Whether the loop is still waiting for the one thread to make all the calls."""
        self.busy = threading.Lock()


class SyncCalls:
    """`call` and `submit` are called on the loop. With `only_thread`, every call is made on that thread."""

    def __init__(self, app_threads: AppThreads, only_thread: CallThread | None = None) -> None:
        self._loop, self._idle, self._only_thread = app_threads.loop, app_threads.idle, only_thread
        self._asked: deque[tuple[Callable[[], Any], _Report]] = deque()
        self._finished: deque[tuple[_Report, CallOutcome]] = deque()
        self.was_quick = False

    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Call the function in the current context."""
        done: asyncio.Future[CallOutcome] = self._loop.create_future()
        self.submit(partial(self.timed, copy_context().run, function, *arguments), partial(_resolve, done))
        value, error = await done
        if error is not None:
            raise error
        return value  # type: ignore[no-any-return]

    def submit(self, call: Callable[[], Any], report: _Report) -> None:
        """Start a call, which runs the user's code through `timed`. `report` is then called on the loop."""
        if not self._asked:
            self._loop.call_soon(self._hand_over, context=Context())
        self._asked.append((call, report))

    def timed(self, function: Callable[..., T], *arguments: object) -> T:
        """Call the function on this thread. If it is quick, the loop waits for the next calls."""
        self.was_quick, started = False, perf_counter()
        try:
            return function(*arguments)
        finally:
            self.was_quick = perf_counter() - started < _QUICK_SECONDS

    def _hand_over(self) -> None:
        batch, self._asked = _Batch(self._asked, is_awaited=self.was_quick), deque()
        if batch.is_awaited:
            batch.busy.acquire()
            self._start_thread(batch)
            batch.busy.acquire(timeout=_WAIT_SECONDS)
            batch.is_awaited = False
            self._report_finished()
            if self._only_thread:
                return
        for _ in range(len(batch.calls)):
            self._start_thread(batch)

    def _start_thread(self, batch: _Batch) -> None:
        thread = self._only_thread or (self._idle.pop() if self._idle else CallThread.started())
        thread.submit(partial(self._make_calls, batch), partial(self._on_free, thread, batch))

    def _make_calls(self, batch: _Batch) -> None:
        while True:
            try:
                call, report = batch.calls.popleft()
            except IndexError:
                return
            self._finished.append((report, outcome_of(call)))
            if not batch.is_awaited:
                return

    def _on_free(self, thread: CallThread, batch: _Batch, _: CallOutcome) -> None:
        if thread is not self._only_thread:
            self._idle.append(thread)
        if batch.is_awaited:
            batch.busy.release()
        else:
            with suppress(RuntimeError):  # The run is over, and its loop is closed.
                self._loop.call_soon_threadsafe(self._report_finished)

    def _report_finished(self) -> None:
        while self._finished:
            report, outcome = self._finished.popleft()
            report(outcome)


def _resolve(future: asyncio.Future[CallOutcome], outcome: CallOutcome) -> None:
    if not future.done():
        future.set_result(outcome)
