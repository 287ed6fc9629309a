"""A server's side of a request, whose header may name an entry."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import Context
from functools import partial

from pixie.clock import monotonic
from pixie.errors import MechanicalError, listing
from pixie.remote import child, header, server
from pixie.remote.channel import Channel, RemoteError, Verb, shared_token
from pixie.remote.handle import ScopeHandle, ScopeInfo
from pixie.remote.processes import ChildProcesses, abandoned_ids, by_id
from pixie.remote.remote_scope import RemoteScope
from pixie.scopes.jobs import GRACE
from pixie.scopes.origin import body_of, context_of, is_user_file, user_code
from pixie.scopes.scope import Scope, current, enclosing, runtime
from pixie.scopes.threads import started_threads, with_values

_REJECTIONS = {header.UNREACHABLE: "cannot reach the test", header.OVER: "the request's entry has ended"}

_lock = threading.Lock()
_open: dict[str, list[RemoteScope]] = {}
"""In a separately started server: the scopes of the requests of each entry that is still running, by its id."""
_fallback: RemoteScope | None = None

_OUTSIDE_TESTS = Scope("record")
"""The scope of a request that is no test's. It is never running, and never gives way to the fallback scope."""
_OUTSIDE_TESTS.ended = _OUTSIDE_TESTS.abandoned = True


class ServedRequest:
    """One request, from when the server receives it until the work that it started is done."""

    def __init__(
        self,
        answer: str | None,
        scope: Scope | None = None,
        may_outlive: bool = True,
        on_end: Callable[[], object] = lambda: None,
    ) -> None:
        self.answer = answer
        """The value for the response's header."""
        self.rejection = _REJECTIONS.get(answer or "")
        """Why the request must not run at all, if it is a test's and its wraps could not be answered."""
        self.scope, self._may_outlive, self._on_end = scope, may_outlive, on_end
        self._threads: list[threading.Thread] = []
        self._deadline: float | None = None

    def in_scope(self) -> AbstractContextManager[None]:
        """Make the work in this block part of the request's entry, and note the threads that it starts."""
        return with_values(
            {current: self.scope, enclosing: None, started_threads: self._threads} if self.scope else {}
        )

    def is_worth_waiting_for(self) -> bool:
        """Tell whether a job, a thread or a task that the request left running may yet finish."""
        if self.scope is None or self.answer != header.JOINED:
            return False
        if self.scope.is_remote and self.scope.has_jobs_to_wait_for():
            return True
        self._deadline = self._deadline or monotonic() + GRACE
        return monotonic() < self._deadline and bool(self._left_running())

    def end(self) -> None:
        if self.scope and not self._may_outlive and (names := self._left_running()):
            self.scope.fail(
                RemoteError(
                    f"the server left {listing(names)} running after its response, so captures may be missing",
                    "Run it as the framework's background task, which is waited for. "
                    "Start a long-lived worker as the server starts, or use --concurrency 1.",
                )
            )
        self._on_end()

    def _left_running(self) -> list[str]:
        """Name the user's functions that still run. Libraries keep pools of threads and tasks, which do not count."""
        codes = [user_code(body_of(thread)) for thread in self._threads if thread.is_alive()]
        if (asyncio := sys.modules.get("asyncio")) and asyncio._get_running_loop():
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                code = getattr(task.get_coro(), "cr_code", None)
                is_users = code is not None and is_user_file(code.co_filename)
                if is_users and context_of(task).get(started_threads) is self._threads:
                    codes.append(code)
        return [f"{code.co_name}()" for code in codes if code]


def begin(header_value: str | None) -> ServedRequest:
    """Join the entry that a request's header names, if this process holds a key that signed it."""
    token, own, parent = shared_token(), server.running, child.parent_scope
    keys = [own.key if own else "", parent.handle.key if parent else "", token]
    if (handle := header.read(header_value, keys) if header_value else None) is None:
        is_outside_tests = (
            current.get() is None
            and runtime.on_unowned_work is None
            and runtime.fallback_scope in (None, _fallback)
        )
        answer = header.REFUSED if header_value and token else None
        return ServedRequest(answer, _OUTSIDE_TESTS if token and is_outside_tests else None)
    if own and handle.key == own.key:
        return _begin_in_this_process(handle.scope_id)
    if parent and handle.key == parent.handle.key:
        handle = handle._replace(host=parent.handle.host)
    return _begin_remotely(handle)


def _begin_in_this_process(scope_id: str) -> ServedRequest:
    found = by_id.get(scope_id)
    if (found is None or found.scope.ended) and runtime.fallback_scope and scope_id not in abandoned_ids:
        found = ChildProcesses.of(runtime.fallback_scope)
    if found is None or found.scope.ended:
        return ServedRequest(header.OVER)
    found.was_served = True
    found.local_requests.add(request := object())
    return ServedRequest(
        header.JOINED, found.scope, found.may_outlive, partial(found.local_requests.discard, request)
    )


def _begin_remotely(handle: ScopeHandle) -> ServedRequest:
    scope = RemoteScope(handle)
    try:
        channel = scope.take_channel()
        running = scope.ask(Verb.BEGIN_REQUEST, on=channel)
    except MechanicalError:
        return ServedRequest(header.UNREACHABLE)
    if running is None:
        scope.idle_channels.append(channel)
        return ServedRequest(header.OVER)
    info = ScopeInfo.from_json(running[1])
    scope = RemoteScope(handle._replace(scope_id=running[0], info=info))
    if child.parent_scope is None:
        _track(scope)
    return ServedRequest(header.JOINED, scope, info.may_outlive, partial(_end_remotely, scope, channel))


def _end_remotely(scope: RemoteScope, channel: Channel) -> None:
    with suppress(MechanicalError):  # The test is gone.
        scope.flush()
        scope.ask(Verb.END_REQUEST, on=channel)
        scope.idle_channels.append(channel)


def _track(scope: RemoteScope) -> None:
    """Keep a fallback scope until the entry ends, since work outside any request, as in a queue, may be the entry's."""
    global _fallback
    with _lock:
        scopes = _open.setdefault(scope.handle.scope_id, [])
        scopes.append(scope)
        if len(scopes) > 1:
            return
        if scope.mode == "test" and runtime.fallback_scope in (None, _fallback):
            runtime.fallback_scope = _fallback = RemoteScope(scope.handle._replace(scope_id=""))
    Context().run(server.new_thread(partial(_await_end, scope)).start)


def _await_end(scope: RemoteScope) -> None:
    global _fallback
    with suppress(MechanicalError):
        scope.ask(Verb.AWAIT_END)
    with _lock:
        for ended in _open.pop(scope.handle.scope_id):
            ended.ended = True
        if not _open and runtime.fallback_scope is _fallback:
            runtime.fallback_scope = _fallback = None
