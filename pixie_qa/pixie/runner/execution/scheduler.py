"""Running a dataset's jobs, several at a time, each within its time limit."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from functools import cache, partial

from pixie.clock import monotonic, perf_counter
from pixie.errors import EvaluatorError, MechanicalError
from pixie.log import log
from pixie.model.rows import ErrorRow, Row, app_error_row, error_row
from pixie.runner.execution import watchdog
from pixie.runner.execution.app_threads import GRACE, Blocked, CallThread
from pixie.runner.execution.scoring import Scoring
from pixie.runner.execution.session import AppSession
from pixie.runner.execution.sync_calls import SyncCalls
from pixie.runner.execution.trial import Trial
from pixie.runner.jobs import NOT_YET, Job, OnFinished
from pixie.scopes.scope import runtime

MAX_UNSCORED = 1000
"""The app gets at most this many entries ahead of slow evaluators, which bounds memory."""
STRANDED_SECONDS = 5.0
"""This is the time limit once a queue worker has been refused an input, since entries may be waiting for it."""
BROKEN_SECONDS = 2.0
"""An entry may go on for this long after a mechanical error."""
_NARROW, _WORTH_OVERLAPPING_SECONDS = 4, 0.01
_Work = Callable[[Trial], Awaitable[Sequence[Row] | None]]


def new_trial(session: AppSession, job: Job) -> Trial:
    return (_conversation_trial() if job.entry.turns else Trial)(session, job)


@cache
def _conversation_trial() -> type[Trial]:
    from pixie.runner.execution.conversation import ConversationTrial

    return ConversationTrial


class Scheduler:
    """`run` is called on the supervising thread. Everything else, and `finished`, runs on the event loop."""

    def __init__(self, session: AppSession, jobs: Iterable[Job], finished: OnFinished) -> None:
        self._session = session
        self._app_threads = session.app_threads
        self._loop = session.app_threads.loop
        self._jobs = iter(jobs)
        self._finished = finished
        self._concurrency = session.settings.concurrency
        self._timeout = session.settings.timeout
        is_single_threaded = self._concurrency == 1 and session.app is not None and not session.app.is_async
        self._only_thread = self._app_threads.home if is_single_threaded else None
        """At concurrency 1 a sync app runs on the thread that imported it, and the loop on another."""
        self._app_calls = SyncCalls(self._app_threads, self._only_thread)
        self._running: dict[Trial, asyncio.Task[None]] = {}
        self._unscored: dict[Trial, asyncio.Task[None]] = {}
        self._watchdog = watchdog.Watchdog(self._timeout, self._concurrency)
        self._scoring = Scoring(session, self._watchdog)
        self._unowned_work: MechanicalError | None = None
        self._has_no_more_jobs = False
        self._done: asyncio.Future[None] = self._loop.create_future()

    def run(self) -> None:
        """Return when every job has finished, the run is interrupted, or user code has blocked it."""
        threads = self._app_threads
        loop_thread = CallThread.started() if self._only_thread else threads.home
        outer, runtime.on_unowned_work = runtime.on_unowned_work, self._on_unowned_work
        try:
            is_blocked = partial(self._loop_is_blocked, loop_thread)
            threads.supervise(lambda: threads.run_loop(self._main(), Context()), is_blocked, loop_thread)
        except Blocked:
            self._give_up(loop_thread)
        finally:
            runtime.on_unowned_work, runtime.fallback_scope = outer, None
            if self._only_thread:
                loop_thread.close()
        if self._session.was_blocked or (self._only_thread and self._only_thread.busy_since):
            threads.abandon()

    def stop(self) -> None:
        """Start no more entries. Those under way finish."""
        self._has_no_more_jobs = True

    def wake(self) -> None:
        """Say, from any thread, that the iterator which yielded NOT_YET may have a job now."""
        self._loop.call_soon_threadsafe(self._start_trials)

    async def _main(self) -> None:
        try:
            while (
                not self._done.done()
                and not self._app_threads.interrupted_at
                and not self._session.was_blocked
            ):
                self._watchdog.beat()
                self._end_overdue_trials()
                self._scoring.queues.end_overdue()
                self._start_trials()
                with suppress(asyncio.CancelledError):  # an app may cancel every task as it shuts down
                    await asyncio.wait([self._done], timeout=watchdog.TICK)
            if self._done.done():
                self._done.result()
        finally:
            self._drop_unfinished(cancel=True)

    def _start_trials(self) -> None:
        thread = self._only_thread
        while (
            len(self._running) < self._concurrency
            and len(self._unscored) < MAX_UNSCORED
            and not self._has_no_more_jobs
        ):
            if thread and thread.busy_since:  # it is still with an entry that timed out
                if monotonic() > thread.busy_since + self._timeout + GRACE:
                    self._session.was_blocked = not self._unscored
                return
            self._watchdog.bookkeeping += 1
            job = next(self._jobs, None)
            self._watchdog.bookkeeping -= 1
            if job is NOT_YET:
                return
            if job is None:
                self._has_no_more_jobs = True
                break
            self._start(job)
        if self._has_no_more_jobs and not self._running and not self._unscored and not self._done.done():
            self._done.set_result(None)

    def _start(self, job: Job) -> None:
        trial = new_trial(self._session, job)
        self._running[trial] = self._task_for(trial, self._run_trial)

    def _task_for(self, trial: Trial, work: _Work) -> asyncio.Task[None]:
        return self._loop.create_task(
            self._guarded(trial, work), context=self._session.lifespan.context.copy()
        )

    async def _guarded(self, trial: Trial, work: _Work) -> None:
        try:
            try:
                rows = await work(trial)
            except asyncio.CancelledError:
                if self._unscored.pop(trial, None) is None:
                    raise
                rows = trial.unscored_rows("the app cancelled its task", "Cancel only the app's own tasks.")
            if rows is not None:
                self._report(trial, rows)
                self._start_trials()
        # Only pixie's own errors, such as a full disk, get here. The app's are caught in Trial.call_app.
        except Exception as error:
            if not self._done.done():
                self._done.set_exception(error)

    async def _run_trial(self, trial: Trial) -> Sequence[Row] | None:
        """Return None if the trial starts again, or was ended and reported from outside meanwhile."""
        scope, broken = trial.scope, self._session.broken
        if broken or trial.setup_errors:
            del self._running[trial]
            return [error_row(broken)] if broken else trial.setup_errors
        if trial.job.stored is not None:
            trial.restore(trial.job.stored)
        else:
            if self._concurrency == 1:
                runtime.fallback_scope = scope
            returned, failure = await trial.call_app(self._app_calls, self._is_late)
            if scope.abandoned:
                return None
            trial.end(returned, self._timed_out() if self._is_late(trial) else failure)
            runtime.fallback_scope = None
        task = self._running.pop(trial)
        if trial.must_be_recorded_afresh:
            self._start(replace(trial.job, records_afresh=True))
            return None
        if not trial.to_score:
            return ()
        # In a wide run many entries end together, and their successors should not wait while those are stored.
        others_wait = len(self._running) > _NARROW and trial.duration > _WORTH_OVERLAPPING_SECONDS
        if trial.is_instant and not others_wait:
            given = trial.evaluables()
            return [loaded.score_now(given[loaded.turn]) for loaded in trial.to_score]
        self._unscored[trial] = task
        self._start_trials()
        return await self._score(trial)

    async def _score(self, trial: Trial) -> Sequence[Row] | None:
        rows = await self._scoring.score(trial)
        return None if self._unscored.pop(trial, None) is None else rows

    def _report(self, trial: Trial, rows: Sequence[Row]) -> None:
        result = trial.result(rows)
        self._session.note_finished(trial.scope, result)
        log(
            "debug",
            "entry finished",
            dataset=self._session.dataset.header.name,
            entry=result.id,
            trial=trial.job.trial,
        )
        self._watchdog.bookkeeping += 1
        self._finished(result, trial.recording_changes(result))
        self._watchdog.bookkeeping -= 1

    def _end_overdue_trials(self) -> None:
        for trial in [trial for trial in self._running if self._is_overdue(trial)]:
            task = self._running.pop(trial)
            if self._unowned_work:
                trial.scope.fail(self._unowned_work)
            waiting_at = watchdog.stack_of_task(task) or watchdog.stack_of_thread(trial.thread_id)
            trial.scope.abandoned = True
            runtime.fallback_scope = None
            task.cancel()  # it is not waited for, since the app may ignore this
            trial.end(None, self._timed_out(waiting_at))
            if trial.to_score:  # The earlier turns of a conversation are still scored.
                self._unscored[trial] = self._task_for(trial, self._score)
            else:
                self._report(trial, ())

    def _is_overdue(self, trial: Trial) -> bool:
        now, scope = perf_counter(), trial.scope
        if scope.errors:  # its outcome is settled, so the app's retries are not waited out
            trial.broken_since = trial.broken_since or now
            if now - trial.broken_since > BROKEN_SECONDS:
                return True
        if self._unowned_work and now - trial.turn_started > STRANDED_SECONDS:
            return True
        return self._is_late(trial)

    def _is_late(self, trial: Trial) -> bool:
        return self._watchdog.seconds_left(trial.scope, trial.clock_started) < 0

    def _timed_out(self, detail: str = "", how: str = "") -> ErrorRow:
        return app_error_row("TimeoutError", f"timed out after {self._timeout:g} s{how}", detail)

    def _on_unowned_work(self, error: MechanicalError) -> None:
        """It is unknown which entry the work was for, so none of those that are running can be trusted."""
        self._unowned_work = error
        running, of_dataset = list(self._running), self._session.errors
        for trial in running:
            trial.scope.fail(error)
        if not running and not any(known.message == error.message for known in of_dataset):
            of_dataset.append(error)

    def _loop_is_blocked(self, loop_thread: CallThread) -> bool:
        held = self._watchdog.sample(loop_thread.thread_id)
        interrupted_at = self._app_threads.interrupted_at
        return held > self._timeout + GRACE or bool(interrupted_at and monotonic() > interrupted_at + GRACE)

    def _give_up(self, loop_thread: CallThread) -> None:
        """This runs on the supervising thread, since the loop's own is lost."""
        self._session.was_blocked = True
        _, scope = watchdog.running_callback(loop_thread.thread_id)
        stack = watchdog.stack_of_thread(loop_thread.thread_id)
        blocking = next((trial for trial in list(self._running) if trial.scope is scope), None)
        self._drop_unfinished(cancel=False)
        if self._app_threads.interrupted_at:
            return
        if blocking is not None:
            blocking.end(None, self._timed_out(stack, ", blocking the event loop"))
            self._report(blocking, ())
        else:
            message = f"an evaluator or a background task blocked the event loop for {self._timeout:g} s"
            fix = "Move the blocking call out of `async def`, or into asyncio.to_thread."
            self._session.errors.append(EvaluatorError(message, fix, detail=stack))

    def _drop_unfinished(self, *, cancel: bool) -> None:
        self._has_no_more_jobs = True
        for tasks in (self._running, self._unscored):
            while tasks:
                trial, task = tasks.popitem()
                trial.scope.abandoned = True
                trial.scope.end()
                if cancel:
                    task.cancel()
                if tasks is self._unscored and self._app_threads.interrupted_at:  # the app's part is paid for
                    fix = "`pixie test --resume latest` scores the stored output."
                    self._report(trial, trial.unscored_rows("the run was interrupted", fix))
