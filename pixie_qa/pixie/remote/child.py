"""The child's side: joining the scope that started this process, and running a pool's tasks for other scopes."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pixie.errors import MechanicalError
from pixie.remote import server
from pixie.remote.channel import Channel, RemoteError, Verb, close_inherited
from pixie.remote.handle import ScopeHandle, stream_id
from pixie.remote.processes import INTERRUPT, label_of
from pixie.remote.remote_scope import RemoteScope
from pixie.scopes.printing import ScopedStream
from pixie.scopes.scope import current, enclosing, runtime
from pixie.scopes.threads import inside

parent_scope: RemoteScope | None = None
"""The scope that this process was started in."""
_registration: Channel | None = None
"""The test counts this process as running for as long as this channel is open."""
_task_scope: RemoteScope | None = None
_registered_id = ""
"""The id of the scope that this worker last registered with."""


def join(text: str) -> None:
    """Make all work in this process part of the scope whose handle is `text`. Install the patches first."""
    global parent_scope, _registration
    handle = ScopeHandle.from_text(text)
    if _registration is not None:  # This replaces the handle that was in the process's environment.
        _registration.close()
    if handle.is_worker and handle.info.mode == "record":
        parent_scope = runtime.fallback_scope = None  # Most of its tasks will belong to no recording.
        current.set(None)
        return
    scope = parent_scope = RemoteScope(handle)
    # Only a worker's own start-up may use a scope that has ended, and not the threads that its tasks leave.
    runtime.fallback_scope = RemoteScope(handle._replace(is_worker=False)) if handle.is_worker else scope
    runtime.on_unowned_work = None
    runtime.fallback_scope.at_end = scope.at_end
    current.set(scope)
    enclosing.set(handle.purpose)
    # A stream that is shared with the test goes to the entry. One that the app redirected is the app's to read.
    for descriptor, name, shared in zip((1, 2), ("stdout", "stderr"), handle.info.streams, strict=True):
        if shared and shared == stream_id(descriptor) and not isinstance(getattr(sys, name), ScopedStream):
            setattr(sys, name, ScopedStream(getattr(sys, name)))
    atexit.unregister(flush)
    atexit.register(flush)
    if scope.mode == "test" and not handle.is_worker:
        with suppress(MechanicalError):  # A process that reaches no wrap can do without the test.
            _registration = scope.take_channel()
            if not scope.ask(Verb.REGISTER_PROCESS, os.getpid(), label_of(sys.orig_argv), on=_registration):
                os._exit(1)


def flush() -> None:
    """Send the test whatever it still lacks, as this process exits."""
    if parent_scope is not None:
        parent_scope.flush()


def after_fork(handle: ScopeHandle | None) -> None:
    """Drop what belongs to the parent, and join the scope that forked, if one did."""
    global _task_scope, _registered_id
    close_inherited()
    server.after_fork()
    _task_scope, _registered_id = None, ""
    if handle is None:
        return
    _release_imports()
    for copy in filter(None, (current.get(), runtime.fallback_scope)):
        copy.ended = True  # Work that still holds this copy now falls back on the remote scope.
    os.environ.update(handle.added_to())  # The process may go on to exec another Python.
    join(handle.to_text())


def _release_imports() -> None:
    """Undo the imports that other threads were in the middle of, since a fork does not copy those threads."""
    locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {})
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            del locks[name]
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


class _Interrupted(BaseException):
    """Stops a task whose entry was abandoned, past any `except Exception` of the app's."""


@dataclass(eq=False)
class PoolTask:
    """A function on its way to a pool's worker, with the scope that it was submitted in."""

    function: Callable[..., object]
    handle: ScopeHandle
    install_patches: Callable[[], None]
    """The worker may have been started before any scope, and then it has no patches yet."""

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        global _task_scope
        self.install_patches()
        scope = RemoteScope(self.handle)
        try:
            try:
                _task_scope = scope
                _register_worker(scope)
                with inside(scope, self.handle.purpose):
                    return self.function(*args, **kwargs)
            finally:
                _task_scope = None
                scope.flush()
        except _Interrupted:
            raise RemoteError("the task's entry timed out or was interrupted") from None


def _register_worker(scope: RemoteScope) -> None:
    """Let the test interrupt this task. Killing the worker would break the pool for other entries."""
    global _registered_id
    if scope.mode == "record" or _registered_id == scope.handle.scope_id:
        return
    if INTERRUPT and signal.getsignal(INTERRUPT) == signal.SIG_DFL:
        with suppress(ValueError):  # A subinterpreter cannot handle signals.
            signal.signal(INTERRUPT, _on_interrupt)
    _registered_id = scope.handle.scope_id
    if not scope.ask(Verb.REGISTER_WORKER, os.getpid()):
        _registered_id = ""
        raise _Interrupted


def _on_interrupt(*_: object) -> None:
    global _registered_id
    _registered_id = ""
    if _task_scope is not None and _task_scope.ask(Verb.IS_ABANDONED):
        raise _Interrupted
