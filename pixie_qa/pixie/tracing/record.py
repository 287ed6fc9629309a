"""Defines `pixie.record`, which makes a trace of one real request inside the user's own running app."""

from __future__ import annotations

import hashlib
import logging
import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pixie.clock import monotonic
from pixie.plain import UNSET
from pixie.scopes.scope import Scope, current, enclosing, running_scope, runtime

if TYPE_CHECKING:
    from pixie.model.events import Event
    from pixie.model.rows import ErrorInfo
    from pixie.tracing.files import Trace

_random = random.SystemRandom()  # The app may have seeded the default generator.
_LONGEST_WAIT = 300.0
"""A trace waits this many seconds at most for bound jobs, once its block has ended."""
_warned: set[str] = set()
_lock = threading.Lock()


class _Recording(Scope):
    """The scope of a `record` block. Its class distinguishes it from the scope of a test."""

    releases_server = True


class record:
    """Record a block as one trace. Use it with `with` or `async with`, once for each request.

    It raises nothing of its own: a problem in recording is logged, once, to the logger `pixie`. Inside a test it does
    nothing.

    Args:
        path: The folder to write the trace in. Each trace gets a new file there.
        input_data: What a test will pass to the runnable.
        sample: The share of uses to record, from 0 to 1. A conversation is recorded whole or not at all.
        conversation: The id of the chat that this request belongs to. `pixie dataset add` makes one entry of a
            chat's requests. Only a hash of the id is stored.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        input_data: object = None,
        sample: float = 1.0,
        *,
        conversation: object = None,
    ) -> None:
        self._folder = path
        self._input_data = input_data
        self._sample = sample
        self._conversation = conversation
        self._scope: Scope | None = None
        self.path: Path | None = None
        """The trace's file, once the block and its bound jobs have ended and it has been written."""

    def __enter__(self) -> record:
        with _never_raising():
            if not 0 <= self._sample <= 1:
                raise ValueError(f"sample must be from 0 to 1, not {self._sample!r}")
            given = self._conversation
            self._chat = None if given is None or given == "" else conversation_key(given)
            # Every process of the app has to make the same choice for a conversation.
            draw = _random.random() if self._chat is None else int(self._chat[:8], 16) / 16**8
            if draw < self._sample and not _is_under_test():
                self._open()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if trace := self._close(error):
            self._write(trace)

    async def __aenter__(self) -> record:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not (trace := self._close(error)):
            return
        import asyncio

        writing = None
        # A task that is being cancelled or closed cannot wait.
        if error is None or isinstance(error, Exception):
            with suppress(RuntimeError):  # The event loop is not asyncio's, or is shutting down.
                writing = asyncio.get_running_loop().run_in_executor(None, self._write, trace)
        if writing is None:
            self._write(trace)
        else:
            await asyncio.shield(writing)

    def _open(self) -> None:
        from pixie.values.snapshot import snapshot

        _prepare()
        self._started = datetime.now(UTC)
        self._folder = Path(self._folder).absolute()
        # It is copied now, before the app changes it.
        self._input_data, _, problem = snapshot(self._input_data)
        if problem:
            _warn("input_data", f"its input_data cannot be given to a test: {problem}")
        self._outer, self._outer_purpose = running_scope(), enclosing.get()
        self._scope = _Recording("record")
        self._tokens = current.set(self._scope), enclosing.set(None)

    def _close(self, error: BaseException | None) -> Trace | None:
        """End the block. Return the trace to write now, or None if there is none or a thread will write it later."""
        scope, self._scope = self._scope, None
        if scope is None:
            return None
        with _never_raising():
            try:
                self._leave()
                if self._outer is None and scope.has_jobs_to_wait_for():
                    later = partial(self._write_later, scope, error)  # The request must not wait for them.
                    threading.Thread(target=later, name="pixie-record", daemon=False).start()
                    return None
            except Exception:
                _end_scope(scope)
                raise
            return self._trace(scope, error)
        return None

    def _trace(self, scope: Scope, error: BaseException | None) -> Trace:
        from pixie.tracing.files import Trace

        events = _end_scope(scope)
        if self._outer is not None:  # A recording around this one needs its events too.
            for event in events:
                self._outer.add(replace(event, nested=event.nested or self._outer_purpose == "input"))
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{os.urandom(4).hex()}.jsonl"
        return Trace(
            Path(self._folder, name),
            self._input_data,
            events,
            error=_failure(error),
            conversation=self._chat,
            started_at=self._started.isoformat(timespec="microseconds"),
        )

    def _write_later(self, scope: Scope, error: BaseException | None) -> None:
        deadline = monotonic() + _LONGEST_WAIT
        with _never_raising():
            app_thread = threading.main_thread()
            while scope.has_jobs_to_wait_for() and app_thread.is_alive() and monotonic() < deadline:
                time.sleep(0.02)
            self._write(self._trace(scope, error))

    def _leave(self) -> None:
        try:
            current.reset(self._tokens[0])
            enclosing.reset(self._tokens[1])
        except ValueError:
            raise ValueError(
                "the block ended in another context than it began in, so part of it was not seen. "
                "Servers run a plain generator that way; make it async"
            ) from None

    def _write(self, trace: Trace) -> None:
        with _never_raising():
            from pixie.redaction import redact_text
            from pixie.tracing.files import write_trace

            write_trace(trace)
            self.path = trace.path
            for name, problem in trace.unreplayable().items():
                _warn(f"input {name}", redact_text(problem.message))
            for event in trace.reached("output"):
                if event.stream and event.data is UNSET:
                    _warn(f"output {event.name}", f"its output {event.name!r} was not read inside the block")


def conversation_key(conversation: object) -> str:
    """Return what a trace holds in place of a chat's id, which may be a session's secret."""
    return hashlib.sha256(str(conversation).encode("utf-8", "replace")).hexdigest()[:32]


def _end_scope(scope: Scope) -> list[Event]:
    """End the scope, and take its events from it."""
    try:
        scope.end()
        return scope.finished_events()
    finally:
        scope.events = []  # A thread that the block started may hold the scope for ever.
        if "pixie.remote.server" in sys.modules:
            from pixie.remote.server import release

            release(scope)


def _is_under_test() -> bool:
    scope = running_scope() or current.get()
    if scope is None or isinstance(scope, _Recording):
        return runtime.on_unowned_work is not None
    return not scope.ended or scope.mode == "test"


@cache
def _prepare() -> None:
    """Set up redaction and the patches. This raises if the user's patterns are unreadable, so that nothing is written."""
    from pixie import redaction
    from pixie.patches import table
    from pixie.project import redact_patterns

    redaction.configure(redact_patterns())
    table.install()


def _failure(error: BaseException | None) -> ErrorInfo | None:
    from pixie.model.rows import ErrorInfo
    from pixie.values.snapshot import message_of

    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return None
    return ErrorInfo(type(error).__name__, message_of(error))


@contextmanager
def _never_raising() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only the end of the message identifies the cause, because each failed write names a new file.
        _warn(f"{type(error).__name__} {str(error).rpartition(': ')[2]}", str(error), "wrote no trace")


def _warn(cause: str, message: str, outcome: str = "made a trace that a test cannot use") -> None:
    with _lock:
        if cause in _warned or len(_warned) >= 100:
            return
        _warned.add(cause)
    logging.getLogger("pixie").warning("pixie.record %s: %s. This is said once.", outcome, message)
