"""Calling an app's import and hooks in one context and one task, as a web server's lifespan does.

Context variables that the app sets there reach every entry, and `teardown()` can close a task group that `setup()` opened.
"""

from __future__ import annotations

import asyncio
import inspect
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any

from pixie.runner.execution.app_threads import AppThreads, CallOutcome
from pixie.scopes.scope import Scope, current

_Hook = tuple[Awaitable[object], asyncio.Future[CallOutcome]]


class Lifespan:
    def __init__(self, app_threads: AppThreads) -> None:
        self.context = Context()
        self._app_threads = app_threads
        self._loop = app_threads.loop
        self._hooks: asyncio.Queue[_Hook | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None

    def call(self, scope: Scope, function: Callable[[], Any]) -> Any:
        """Call this on the home thread. If the function gives a coroutine, that is awaited."""
        if self._loop is not self._app_threads.loop:  # the old one is closed, or blocked inside the context
            self._loop, self._hooks, self._task = self._app_threads.loop, asyncio.Queue(), None
            self.context = self.context.copy()
        context = self.context
        context.run(current.set, scope)
        try:
            with _stop_signals_kept():
                result = context.run(function)
                if not inspect.iscoroutine(result):
                    return result
                self._task = self._task or self._loop.create_task(_await_hooks(self._hooks), context=context)
                result, error = self._app_threads.run_loop(self._hand_over(result), Context())
        finally:
            context.run(current.set, None)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        with suppress(RuntimeError):  # the app has closed the loop
            self._loop.call_soon_threadsafe(self._hooks.put_nowait, None)

    async def _hand_over(self, awaitable: Awaitable[object]) -> CallOutcome:
        outcome: asyncio.Future[CallOutcome] = self._loop.create_future()
        self._hooks.put_nowait((awaitable, outcome))
        while not outcome.done():
            with suppress(asyncio.CancelledError):  # a teardown() may cancel every other task
                await asyncio.wait([outcome])
        return outcome.result()


async def _await_hooks(hooks: asyncio.Queue[_Hook | None]) -> None:
    while True:
        try:
            hook = await hooks.get()
        except asyncio.CancelledError:
            # A task group does this when its child fails, which teardown() will report.
            continue
        if hook is None:
            return
        awaitable, outcome = hook
        try:
            outcome.set_result((await awaitable, None))
        except GeneratorExit:
            raise
        except BaseException as error:
            outcome.set_result((None, error))


@contextmanager
def _stop_signals_kept() -> Iterator[None]:
    """An app's own handler, such as one that calls sys.exit(0), would end one entry and leave the run green."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                with suppress(ValueError):  # Off the main thread, the app could not have set it either.
                    signal.signal(number, handler)
