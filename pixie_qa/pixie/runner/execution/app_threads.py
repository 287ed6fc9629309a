"""The threads and the event loop that user code runs on.

The home thread imports the app, runs its `setup()`, and then runs either the event loop or, at concurrency
1, its sync `run()`. Another thread supervises, so that a run ends even if user code never returns.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from pixie.clock import monotonic
from pixie.scopes.threads import PIXIES_DAEMON

T = TypeVar("T")
CallOutcome = tuple[Any, BaseException | None]
GRACE = 1.0
"""Seconds that user code gets to give a thread back, after its time is up or the run is interrupted."""
_POLL = 0.05


class Blocked(Exception):
    """User code is holding a thread that the run cannot go on without."""


def exit_if_forked(process: int, error: BaseException | None) -> None:
    """A child that the app forked ends where it would have left the app's code, and does not go on as pixie."""
    if os.getpid() != process:
        code = error.code if isinstance(error, SystemExit) else error
        os._exit(code if isinstance(code, int) else int(code is not None))


def outcome_of(call: Callable[[], Any]) -> CallOutcome:
    process = os.getpid()
    outcome: CallOutcome
    try:
        outcome = call(), None
    except BaseException as error:
        outcome = None, error
    exit_if_forked(process, outcome[1])
    return outcome


class CallThread:
    """One thread's queue of calls. Its thread is a daemon, so a call that hangs cannot hold up exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Callable[[CallOutcome], None]] | None] = (
            SimpleQueue()
        )
        self.thread_id: int | None = None
        self.busy_since: float | None = None

    @classmethod
    def started(cls) -> CallThread:
        thread = cls()
        # In an empty context, so that the thread does not inherit the scope of whoever needed it first.
        Context().run(threading.Thread(target=thread.serve, name="pixie", daemon=PIXIES_DAEMON).start)
        return thread

    def submit(self, call: Callable[[], Any], report: Callable[[CallOutcome], None]) -> None:
        self._calls.put((call, report))

    def serve(self) -> None:
        self.thread_id = threading.get_ident()
        while (job := self._calls.get()) is not None:
            self.busy_since = monotonic()
            outcome = outcome_of(job[0])
            self.busy_since = None
            job[1](outcome)

    def close(self) -> None:
        self._calls.put(None)


class AppThreads:
    def __init__(self, home: CallThread | None = None) -> None:
        self.owns_process = home is not None
        """A command lends its main thread. Under `pixie.run` and pytest, the process is someone else's."""
        self.interrupted_at: float | None = None
        self.on_poll: Callable[[], None] = lambda: None
        """Called on the supervising thread, many times a second."""
        self.idle: list[CallThread] = []
        """The threads that are free for a sync call."""
        self._start_home(home)

    def _start_home(self, home: CallThread | None) -> None:
        self.home = home or CallThread.started()
        self._new_loop()

    def replace_closed_loop(self) -> None:
        """An app may close the loop as it shuts down, and the next dataset needs one."""
        if self.loop.is_closed():
            self._new_loop()

    def _new_loop(self) -> None:
        self.loop = asyncio.new_event_loop()
        if isinstance(self.loop, asyncio.BaseEventLoop):  # whose timers would stop with a frozen clock
            self.loop.time = monotonic  # type: ignore[method-assign]
        # The default has a handful of threads, which would cap an app that uses asyncio.to_thread.
        self.loop.set_default_executor(ThreadPoolExecutor(10_000))

    def interrupt(self) -> None:
        self.interrupted_at = self.interrupted_at or monotonic()

    def supervise(
        self, call: Callable[[], T], is_blocked: Callable[[], bool], thread: CallThread | None = None
    ) -> T:
        """Wait for a call on the home thread, or on `thread`, until `is_blocked` says to give up."""
        outcomes: SimpleQueue[CallOutcome] = SimpleQueue()
        (thread or self.home).submit(call, outcomes.put)
        while True:
            try:
                value, error = outcomes.get(timeout=_POLL)
            except Empty:
                self.on_poll()
                if is_blocked():
                    raise Blocked from None
                continue
            if error is not None:
                raise error
            return value  # type: ignore[no-any-return]

    def run_loop(self, coroutine: Coroutine[Any, Any, T], context: Context) -> T:
        loop = self.loop
        task = loop.create_task(coroutine, context=context)
        task.add_done_callback(lambda _: loop.stop())
        asyncio.set_event_loop(loop)
        while not task.done():
            # sys.exit() in a task of the app's breaks out of the loop, and must end only that task.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        return task.result()

    def abandon(self) -> None:
        """Leave a blocked home thread and its loop behind, so that `teardown()` can still run."""
        self.home.close()
        self._start_home(None)

    def close(self) -> None:
        deadline = monotonic() + GRACE
        with suppress(Blocked):
            self.supervise(self._close_loop, lambda: monotonic() > deadline)
        for thread in (self.home, *self.idle):
            thread.close()

    def _close_loop(self) -> None:
        async def cancel_remaining_tasks() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.loop.shutdown_asyncgens()

        self.run_loop(cancel_remaining_tasks(), Context())
        asyncio.set_event_loop(None)
        self.loop.close()
