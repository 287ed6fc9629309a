"""Tasks, threads and futures that the app starts during a test. One that fails unnoticed fails the app."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import wraps
from types import CodeType
from typing import Any

from pixie.clock import monotonic
from pixie.errors import MechanicalError
from pixie.scopes.origin import body_of, is_user_file, user_code
from pixie.scopes.scope import current
from pixie.scopes.threads import is_meant_as_daemon

GRACE = 1.0
"""Seconds that an entry waits for the tasks, threads and futures that it left running."""
_DAEMON_GRACE = 0.1
"""It waits only this long for a daemon thread, which is often idle for good."""
_long_lived: set[object] = set()
"""The code of tasks and threads that have outlasted the grace once, such as a heartbeat. They are not waited for again."""


class BackgroundWork:
    """What one scope has started and has not seen succeed."""

    def __init__(self) -> None:
        self._futures: dict[Any, CodeType | None] = {}
        """The tasks and futures in the order that they were started. A pool's has its code, if that is the user's."""
        self._threads: dict[threading.Thread, CodeType] = {}
        """The user's threads, each with its code. A library's own threads are often idle for good."""
        self._thread_errors: list[BaseException] = []
        self._waiting_since: float | None = None
        self._on_failure: Callable[[BackgroundWork], object] = lambda _: None

    def add(self, future: Any, code: CodeType | None = None) -> None:
        self._futures[future] = code
        future.add_done_callback(self._on_done)

    def add_pool_future(self, future: Any, function: object, caller: CodeType) -> None:
        """Watch a pool's future, which unlike a task does not remember whether anyone asked how it ended."""

        def noticing(ask: Callable[..., Any]) -> Callable[..., Any]:
            def asked(timeout: float | None = None) -> Any:
                try:
                    return ask(timeout)
                finally:
                    if future.done():
                        self._futures.pop(future, None)

            return asked

        future.result, future.exception = noticing(future.result), noticing(future.exception)
        self.add(future, _own_code(function, caller))

    def add_thread(self, thread: threading.Thread, caller: CodeType) -> None:
        """Watch a thread that `caller` is about to start."""
        if code := _own_code(body_of(thread), caller):
            self._threads[thread] = code

    def forget_thread(self, thread: threading.Thread) -> None:
        self._threads.pop(thread, None)

    def is_watching(self, thread: threading.Thread | None) -> bool:
        return thread in self._threads

    def has_open_futures(self) -> bool:
        return not all(future.done() for future in list(self._futures))

    def running_functions(self, *, with_daemons: bool = True) -> list[str]:
        """Name the user's functions that are queued in a pool, or are running in a thread."""
        codes = [code for future, code in self._futures.copy().items() if code and not future.done()]
        return [code.co_name for code in (*codes, *self._thread_codes(with_daemons))]

    def _thread_codes(self, with_daemons: bool = True) -> list[CodeType]:
        alive = {thread: code for thread, code in self._threads.copy().items() if thread.is_alive()}
        return [code for thread, code in alive.items() if with_daemons or not is_meant_as_daemon(thread)]

    def add_thread_error(self, error: BaseException) -> None:
        self._thread_errors.append(error)
        self._on_failure(self)

    def report_to(self, on_failure: Callable[[BackgroundWork], object]) -> None:
        """From now on, call back whenever there may be failures to take."""
        self._on_failure = on_failure
        if self._thread_errors or any(map(_exception_of, list(self._futures))):
            on_failure(self)

    def is_worth_waiting_for(self) -> bool:
        self._waiting_since = self._waiting_since or monotonic()
        waited = monotonic() - self._waiting_since
        running = {_code_of(future) for future in list(self._futures) if not _is_over(future)}
        running.update(self._thread_codes(with_daemons=False))
        if waited > _DAEMON_GRACE:
            _long_lived.update(set(self._thread_codes()) - running)
        running.update(self._thread_codes())
        running = {code for code in running - _long_lived if code is None or is_user_file(code.co_filename)}
        if waited < GRACE:
            return bool(running)
        _long_lived.update(running - {None})
        return False

    def take_failures(self) -> list[BaseException]:
        """Return the exceptions that passed through the user's code, and that nothing has awaited or asked for."""
        import traceback

        errors, self._thread_errors = self._thread_errors, []
        self._waiting_since = None  # The next turn of a conversation gets the grace again.
        for future in [future for future in list(self._futures) if future.done()]:
            self._futures.pop(future, None)
            # asyncio clears this flag when the exception is retrieved.
            if _exception_of(future) is not None and getattr(future, "_log_traceback", True):
                errors.append(future.exception())
        return [
            error
            for error in errors
            if not isinstance(error, MechanicalError)  # Its scope has that one already.
            and not (isinstance(error, SystemExit) and error.code in (0, None))
            and any(
                is_user_file(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__)
            )
        ]

    def _on_done(self, future: Any) -> None:
        if _exception_of(future) is None:
            self._futures.pop(future, None)
        else:
            self._on_failure(self)


def _own_code(function: object, caller: CodeType) -> CodeType | None:
    """Work is the user's if they wrote its function, or started it themselves, as with `target=requests.post`."""
    return user_code(function) or (caller if is_user_file(caller.co_filename) else None)


def _exception_of(future: Any) -> BaseException | None:
    """Return a future's exception without marking it as retrieved, as `exception()` would."""
    return getattr(future, "_exception", None)


def _is_over(future: Any) -> bool:
    return bool(future.done() or (hasattr(future, "get_loop") and not future.get_loop().is_running()))


def _code_of(future: Any) -> CodeType | None:
    """Return the code that a task runs, or None for a pool's future. A compiled coroutine counts as pixie's."""
    if not hasattr(future, "get_coro"):
        return None
    return getattr(future.get_coro(), "cr_code", _code_of.__code__)


def background_work() -> BackgroundWork | None:
    """Return the record of the caller's scope, if the caller is the app in a run."""
    if (scope := current.get()) is None or scope.settings is None or scope.role != "app":
        return None
    work: BackgroundWork = scope.background or vars(scope).setdefault("background", BackgroundWork())
    return work


def watched_run(thread: threading.Thread, caller: CodeType) -> Callable[[], Any]:
    """Return the `run` of a thread that `caller` starts, made to report to the caller's scope."""
    run = thread.run
    if (work := background_work()) is None:
        return run
    work.add_thread(thread, caller)

    @wraps(run)
    def watched() -> None:
        try:
            run()
        except BaseException as error:
            work.add_thread_error(error)
            # Python would report it once the thread had left the entry, and so not among what the entry printed.
            error.with_traceback(frames := error.__traceback__ and error.__traceback__.tb_next)
            threading.excepthook(threading.ExceptHookArgs((type(error), error, frames, thread)))
        finally:
            work.forget_thread(thread)

    return watched
