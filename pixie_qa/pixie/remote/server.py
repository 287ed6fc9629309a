"""The test's end of the channel. It starts to listen when an entry or a recording first involves another process."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial

from pixie.errors import UsageError
from pixie.llm import cap
from pixie.remote.channel import Channel, RemoteError, accept, shared_token
from pixie.remote.handle import ScopeHandle, ScopeInfo, stream_id
from pixie.remote.handlers import Handler, info_of
from pixie.remote.processes import ChildProcesses
from pixie.scopes import network
from pixie.scopes.printing import ScopedStream
from pixie.scopes.scope import Scope, runtime

LOOPBACK = "127.0.0.1"


class ScopeServer:
    """Serves this process's scopes to the `RemoteScope`s of other processes."""

    def __init__(self) -> None:
        self.key = os.urandom(32).hex()
        """Proves that a process descends from this one. Children inherit it, and it is never sent."""
        self.public_host, self._asked_port = _public_address()
        self.listener: _Listener | None = None
        self.users: set[Scope | None] = set()
        """The recordings that need the listener. None stands for tests, which keep it until the process ends."""

    def handle(self, scope: Scope | None) -> ScopeHandle:
        if self.listener is None:
            address = LOOPBACK if network.is_loopback(self.public_host) else "", self._asked_port
            self.listener = _Listener(socket.create_server(address, backlog=1024), self._serve)
        info = info_of(scope) if scope else ScopeInfo(is_capped=cap.active is not None)
        info = info._replace(one_at_a_time=bool(runtime.fallback_scope))
        if isinstance(sys.stdout, ScopedStream):
            info = info._replace(streams=(stream_id(1), stream_id(2)))
        scope_id = ChildProcesses.of(scope).id if scope else ""
        return ScopeHandle(LOOPBACK, self.listener.port, self.key, scope_id, info)

    def _serve(self, sock: socket.socket) -> None:
        with suppress(OSError, ValueError):
            Handler(accept(sock, [self.key, shared_token()])).serve()


class _Listener:
    """Serves each connection on a thread of its own, until it is closed."""

    def __init__(self, sock: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        self.port: int = sock.getsockname()[1]
        self._channel = Channel(sock)  # It carries no messages, but a forked process closes every channel.
        self._serve = serve
        self._serving: dict[socket.socket, threading.Thread] = {}
        self._accepting = new_thread(self._accept)
        Context().run(self._accepting.start)

    def close(self) -> None:
        _shut_down(self._channel.socket)
        self._channel.close()
        self._accepting.join(1)
        for sock, thread in self._serving.copy().items():
            _shut_down(sock)
            with suppress(RuntimeError):  # The thread could not be started.
                thread.join(1)

    def _accept(self) -> None:
        while self._channel.socket.fileno() >= 0:
            try:
                sock = self._channel.socket.accept()[0]
                self._serving[sock] = thread = new_thread(partial(self._serve_and_forget, sock))
                thread.start()
            except (OSError, RuntimeError):  # It was closed, or descriptors or threads ran out for now.
                if self._channel.socket.fileno() >= 0:
                    threading.Event().wait(0.002)

    def _serve_and_forget(self, sock: socket.socket) -> None:
        try:
            self._serve(sock)
        finally:
            del self._serving[sock]


def _public_address() -> tuple[str, int]:
    """Return the address at which a server on another machine, or in a container, reaches this process."""
    text = os.environ.get("PIXIE_REMOTE_ADDRESS", "").strip()
    if not text or not shared_token():
        return LOOPBACK, 0
    host, _, port = text.partition(":")
    if not (host and host.isascii() and (port or "0").isdecimal() and int(port or 0) < 65536):
        raise UsageError(f"PIXIE_REMOTE_ADDRESS: {text!r} cannot be used", "Write host or host:port.")
    return host, int(port or 0)


def _shut_down(sock: socket.socket) -> None:
    """Wake any thread that is waiting on the socket, which closing it would not do."""
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def new_thread(work: Callable[[], None]) -> threading.Thread:
    return threading.Thread(target=work, name="pixie-remote", daemon=True)


_lock = threading.RLock()
running: ScopeServer | None = None


def handle_for(scope: Scope | None) -> ScopeHandle | None:
    """Listen for the scope's processes. Return None for work that is in no test and no running recording."""
    global running
    recording = scope if scope is not None and scope.releases_server else None
    with _lock:
        if runtime.on_unowned_work is None and (scope is None or (recording and recording.ended)):
            return None
        try:
            running = running or ScopeServer()
            handle = running.handle(scope)
        except OSError as error:
            fix = "Allow it to listen on 127.0.0.1, or set PIXIE_REMOTE_ADDRESS to a port that is free."
            raise RemoteError(f"pixie cannot listen for other processes: {error}", fix) from None
        running.users.add(recording)
        return handle


def release(scope: Scope) -> None:
    """Stop listening if this recording, which has ended, was the last to need that."""
    with _lock:
        if running is not None:
            running.users.discard(scope)
            if not running.users and (listener := running.listener):
                running.listener = None
                listener.close()


def after_fork() -> None:
    """Forget the server, whose threads stayed with the parent."""
    global running, _lock
    running, _lock = None, threading.RLock()
