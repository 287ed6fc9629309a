"""Watching the event loop from the supervising thread, and showing where user code is stuck.

A sync call inside `async def` holds the loop and stalls every entry. That time must not count against the others.
"""

from __future__ import annotations

import asyncio
import sys
import traceback
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from types import FrameType

from pixie.clock import perf_counter
from pixie.runner.execution import app_threads
from pixie.scopes.scope import Scope, current
from pixie.usercode import tracebacks

TICK = 0.05
"""The seconds between the loop's heartbeats, while nothing holds it."""
_MAX_SAMPLES = 100_000
_RUNS_A_CALLBACK = asyncio.Handle._run.__code__


class Watchdog:
    """The loop beats and the supervising thread samples, so entries that do not stall pay nothing."""

    def __init__(self, timeout: float, concurrency: int) -> None:
        self.bookkeeping = 0
        """It is above 0 while the loop reads jobs or stores results, which a slow disk or a pager can draw out."""
        self._timeout = timeout
        # Without a bound, a background task that keeps stalling would let a hung entry run for ever.
        self._most_excused = 2 * timeout * concurrency
        self._samples: deque[tuple[float, float, int]] = deque(maxlen=_MAX_SAMPLES)
        """Each has its time, how long the loop was held, and the id of the scope that held it."""
        self._callback: asyncio.Handle | None = None
        self._beat = self._sampled = self._held_since = perf_counter()

    def beat(self) -> None:
        self._beat = self._held_since = perf_counter()

    def sample(self, thread_id: int | None) -> float:
        """Return the seconds for which one piece of user code has now held the loop."""
        now = perf_counter()
        since, self._sampled = max(self._sampled, self._beat + TICK), now
        if now < self._beat + 2 * TICK:
            return 0.0
        callback, scope = running_callback(thread_id)
        self._samples.append((now, now - since, id(scope)))
        if callback is not self._callback or self.bookkeeping:
            self._callback, self._held_since = callback, now
        return now - self._held_since

    def seconds_left(self, scope: Scope, started: float) -> float:
        """Return what is left of the timeout, not counting the time in which other scopes held the loop."""
        left = started + self._timeout + scope.held_seconds - perf_counter()
        if left > 0:
            return left
        excused = sum(
            held for at, held, holder in tuple(self._samples) if at > started and holder != id(scope)
        )
        return left + min(excused, self._most_excused)


def running_callback(thread_id: int | None) -> tuple[asyncio.Handle | None, Scope | None]:
    """Return the callback that the loop is in, and its scope. The app may be running a loop of its own inside it."""
    innermost = None
    for frame, _ in _frames(thread_id):
        if frame.f_code is _RUNS_A_CALLBACK:
            handle = frame.f_locals["self"]
            innermost = innermost or handle
            if scope := getattr(handle, "_context", {}).get(current):
                return innermost, scope
    return innermost, None


def stack_of_thread(thread_id: int | None) -> str:
    return tracebacks.format_frames(traceback.StackSummary.extract(_frames(thread_id))[::-1])


def stack_of_task(task: asyncio.Task[None]) -> str:
    frames = []
    awaited: object = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = getattr(awaited, "cr_await", None)
    return tracebacks.format_frames(traceback.StackSummary.extract(iter(frames)))


def _frames(thread_id: int | None) -> Iterator[tuple[FrameType, int]]:
    """Yield a thread's frames, from the innermost out to where pixie took the thread over."""
    frame = sys._current_frames().get(thread_id or 0)
    frames = traceback.walk_stack(frame) if frame else ()
    return takewhile(lambda place: place[0].f_code.co_filename != app_threads.__file__, frames)
