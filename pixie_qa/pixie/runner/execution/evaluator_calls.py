"""Calling the evaluators that are not instant, each within its time limit.

Starting a task or waking a thread costs more than most of users' evaluators. So these wait in a queue, from which
a few tasks and threads take one after another.
"""

from __future__ import annotations

import asyncio
import inspect
import os
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from time import sleep

from pixie.clock import perf_counter
from pixie.errors import EvaluatorError
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.loading import LoadedEvaluator
from pixie.model.rows import Row
from pixie.runner.execution.app_threads import exit_if_forked
from pixie.runner.execution.session import AppSession
from pixie.runner.execution.sync_calls import SyncCalls
from pixie.runner.execution.watchdog import Watchdog
from pixie.scopes.scope import Scope, current

_LONG_QUEUE = 100
_YIELD_SECONDS = 0.005
"""A task lets the loop run after this long, so that many quick evaluators do not look like one that blocks."""


@dataclass(slots=True)
class Pending:
    """The calls that one trial is waiting for."""

    done: asyncio.Future[None]
    count: int = 0


@dataclass(slots=True, eq=False)
class Call:
    """One evaluator's work on one entry or turn."""

    loaded: LoadedEvaluator
    evaluable: Evaluable
    scope: Scope
    pending: Pending
    row: Row | None = None
    started: float = 0.0
    task: asyncio.Task[object] | None = None
    """The task that is in it now."""
    unawaited: tuple[Awaitable[object], Evaluable] | None = None
    """What a sync evaluator returned in place of a score, with the Evaluable that it was given."""

    def finish(self, row: Row) -> None:
        """Only the first row counts. Call this on the loop."""
        if self.row is None:
            self.row, self.task = row, None
            self.scope.end()
            self.pending.count -= 1
            if not self.pending.count and not self.pending.done.done():
                self.pending.done.set_result(None)

    def abandon(self, error: EvaluatorError | None = None) -> None:
        """The evaluator is not waited for, since it may ignore being cancelled."""
        if self.row is None:
            self.scope.abandoned = True
            if self.task is not None:
                self.task.cancel()
            self.finish(self.loaded.failure(error or EvaluatorError(f"{self.loaded.name} was cancelled")))


@dataclass(slots=True, eq=False)
class _Worker:
    """A task or a thread that takes calls from a queue. One whose call timed out has lost its place among them."""

    call: Call | None = None


class _Queue:
    def __init__(self, start_worker: Callable[[_Worker], object]) -> None:
        self.waiting: deque[Call] = deque()
        self.workers: set[_Worker] = set()
        self.start_worker = start_worker

    def take(self, worker: _Worker) -> Call | None:
        """Return the worker's next call, or None if it should end. Any thread may call this."""
        worker.call = None
        while worker in self.workers:
            try:
                call = self.waiting.popleft()
            except IndexError:
                break
            if call.row is None:
                call.started, worker.call = perf_counter(), call
                return call
        return None


class CallQueues:
    """Up to `concurrency` sync evaluators run at a time, and as many async ones. Judges have a cap of their own."""

    def __init__(self, session: AppSession, watchdog: Watchdog) -> None:
        self._session, self._watchdog = session, watchdog
        self._loop = session.app_threads.loop
        self._async, self._sync = _Queue(self._start_task), _Queue(self._start_thread)
        self._threads = SyncCalls(session.app_threads)
        self._from_threads: deque[tuple[Call, Row | None]] = deque()
        self._quick: set[str] = set()
        """The sync evaluators whose last call was quick."""
        self._is_told_of_threads = False
        self._tasks: set[asyncio.Task[None]] = set()
        """The loop itself holds only weak references to them."""

    def start(self, calls: list[Call]) -> None:
        for call in calls:
            if call.loaded.declared.execution == "self_limited":  # A judge may wait long for its turn.
                self._new_task(self._await(call))
            else:
                (self._async if call.loaded.is_async else self._sync).waiting.append(call)
        self._add_workers()
        if len(self._sync.waiting) > _LONG_QUEUE:
            sleep(0.0001)  # A busy loop takes the GIL back before a waiting thread wakes, for seconds on end.

    def end_overdue(self) -> None:
        for queue in (self._async, self._sync):
            for worker in list(queue.workers):
                if (call := worker.call) and self._watchdog.seconds_left(call.scope, call.started) < 0:
                    queue.workers.discard(worker)
                    message = f"{call.loaded.name} did not finish in {self._session.settings.timeout:g} s"
                    call.abandon(EvaluatorError(message, "Speed it up, or raise --timeout."))
        self._take_from_threads()

    def _add_workers(self) -> None:
        """One is added at a time. If the first is slow to come back for more, it adds the next."""
        for queue in (self._async, self._sync):
            has_room = queue.waiting and len(queue.workers) < self._session.settings.concurrency
            if has_room and all(worker.call for worker in queue.workers):
                queue.workers.add(worker := _Worker())
                queue.start_worker(worker)

    def _retire(self, queue: _Queue, worker: _Worker) -> None:
        queue.workers.discard(worker)
        self._take_from_threads()

    def _new_task(self, work: Awaitable[None]) -> asyncio.Task[None]:
        task: asyncio.Task[None] = self._loop.create_task(work, context=self._session.lifespan.context.copy())  # type: ignore[arg-type]
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _start_task(self, worker: _Worker) -> None:
        self._new_task(self._await_calls(worker)).add_done_callback(
            lambda _: self._retire(self._async, worker)
        )

    async def _await_calls(self, worker: _Worker) -> None:
        task, untouched, began = asyncio.current_task(), copy_context(), perf_counter()
        assert task is not None
        self._loop.call_soon(self._add_workers)
        while call := self._async.take(worker):
            await self._await(call)
            # The next evaluator must not get a context variable or a cancellation that was meant for this one.
            if task.cancelling() or copy_context() != untouched or perf_counter() - began > _YIELD_SECONDS:
                return

    async def _await(self, call: Call) -> None:
        if call.row is not None:
            return
        loaded, token, call.task = call.loaded, current.set(call.scope), asyncio.current_task()
        try:
            view = call.unawaited[1] if call.unawaited else loaded.view(call.evaluable)
            returned = call.unawaited[0] if call.unawaited else loaded.call(view)
            while _is_awaitable(returned):
                returned = await returned  # type: ignore[misc]
            row: Row = loaded.score_of(returned, view)
        except GeneratorExit:
            raise
        except BaseException as error:  # pytest.fail() and sys.exit() are not Exceptions.
            row = loaded.failure(error)
        current.reset(token)
        call.finish(row)

    def _start_thread(self, worker: _Worker) -> None:
        self._threads.submit(lambda: self._make_calls(worker), lambda _: self._retire(self._sync, worker))

    def _make_calls(self, worker: _Worker) -> None:
        """Telling the loop gives it the GIL, so that waits until this ends or an evaluator may take long."""
        while call := self._sync.take(worker):
            if (name := call.loaded.name) not in self._quick:
                self._tell_loop()
            context = self._session.lifespan.context.copy()
            self._from_threads.append((call, self._threads.timed(context.run, _call_sync, call)))
            (self._quick.add if self._threads.was_quick else self._quick.discard)(name)

    def _tell_loop(self) -> None:
        if not self._is_told_of_threads:
            self._is_told_of_threads = True
            with suppress(RuntimeError):  # The run is over, and its loop is closed.
                self._loop.call_soon_threadsafe(self._take_from_threads)

    def _take_from_threads(self) -> None:
        self._is_told_of_threads = False
        while self._from_threads:
            call, row = self._from_threads.popleft()
            if row is None:
                self._async.waiting.append(call)
            else:
                call.finish(row)
        self._add_workers()


def _call_sync(call: Call) -> Row | None:
    """Return None if what the evaluator returned has still to be awaited."""
    loaded, process = call.loaded, os.getpid()
    current.set(call.scope)
    try:
        returned = loaded.call(view := loaded.view(call.evaluable))
        if not _is_awaitable(returned):
            return loaded.score_of(returned, view)
        call.unawaited = returned, view  # type: ignore[assignment]
        return None
    except BaseException as error:
        exit_if_forked(process, error)
        return loaded.failure(error)


def _is_awaitable(returned: object) -> bool:
    return not isinstance(returned, Evaluation | float | bool) and inspect.isawaitable(returned)
