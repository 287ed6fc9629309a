"""The other processes that work for one scope: waiting for them as it ends, or ending them with it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from pixie.clock import monotonic
from pixie.errors import listing
from pixie.remote.channel import RemoteError
from pixie.scopes.jobs import GRACE
from pixie.scopes.scope import Scope, runtime

INTERRUPT = getattr(signal, "SIGURG", None)
"""Tells a pool's worker to check whether its task still counts. A process that does not expect it ignores it."""
_POLL = 0.002

by_id: WeakValueDictionary[str, ChildProcesses] = WeakValueDictionary()
"""Other processes name a scope by this id."""
abandoned_ids: set[str] = set()
"""The ids of scopes that timed out or were interrupted, which are remembered after the scopes are gone."""


class StartedProcess(NamedTuple):
    pid: int
    label: str
    is_running: Callable[[], bool]
    is_python: bool = True
    port: int | None = None
    """The port of its end of the channel. It is set when the process reported its own pid, to confirm that."""


class ChildProcesses:
    """The child processes, pool workers and servers that work for one scope."""

    def __init__(self, scope: Scope) -> None:
        self.id = os.urandom(12).hex()
        self.scope = scope
        self.ended = threading.Event()
        self.children: list[StartedProcess] = []
        self.workers: set[int] = set()
        self.requests: set[object] = set()
        """The requests that servers in other processes are still working on."""
        self.local_requests: set[object] = set()
        self.was_served = False
        self.silent_servers: dict[str, None] = {}
        """The addresses of servers that were sent the entry's header and did not answer it."""
        self.may_outlive = runtime.fallback_scope is scope or scope.mode == "record"
        """Whether work may go on after the scope, as it may after a recording or when scopes run one at a time."""
        self._deadline: float | None = None
        self._is_entry = runtime.fallback_scope is not scope or runtime.on_unowned_work is not None
        scope.at_end.append(self._end)
        by_id[self.id] = self

    @classmethod
    def of(cls, scope: Scope) -> ChildProcesses:
        # `setdefault` is atomic without a lock, which a fork could leave held. The loser of a race stays empty.
        processes: ChildProcesses = scope.processes or vars(scope).setdefault("processes", cls(scope))
        return processes

    def add(self, child: StartedProcess) -> None:
        self.children.append(child)
        if self.scope.abandoned:  # The scope was abandoned while the process was starting.
            _kill([child])

    async def finished(self, *, is_last_turn: bool = True) -> None:
        """Wait for what is still under way. A request or a job may take as long as the entry's time limit allows."""
        import asyncio

        while self.requests or self.local_requests or self.scope.has_jobs_to_wait_for():
            await asyncio.sleep(_POLL)
        while is_last_turn and self._is_worth_waiting_for():
            await asyncio.sleep(_POLL)

    def kill_unfinished(self) -> None:
        """End the work that is left without reporting it, for when `run()` raised and that is the error to show."""
        _kill(self._lingering())
        self.children.clear()
        self.requests.clear()

    def _lingering(self) -> list[StartedProcess]:
        if self.may_outlive:
            return []
        return [child for child in self.children if child.is_python and child.is_running()]

    def _is_worth_waiting_for(self) -> bool:
        self._deadline = self._deadline or monotonic() + GRACE
        return bool(self.requests or self._lingering()) and monotonic() < self._deadline

    def _end(self) -> None:
        try:
            if self.scope.abandoned:
                self._stop_all()
            elif self.scope.mode == "test" or self.requests:
                while self._is_worth_waiting_for():
                    time.sleep(_POLL)
                self._report()
        finally:
            self.ended.set()

    def _stop_all(self) -> None:
        abandoned_ids.add(self.id)
        if self.scope.mode == "record":
            return
        _kill(self.children)
        for pid in list(self.workers) if INTERRUPT else ():
            with suppress(OSError):
                os.kill(pid, INTERRUPT or 0)

    def _report(self) -> None:
        scope = self.scope
        if lingering := self._lingering():
            labels = listing({child.pid: child.label for child in reversed(lingering)}.values())
            fix = "Wait for it in run(). Start a process that serves many entries in setup(), or use --concurrency 1."
            scope.fail(RemoteError(f"a child process outlived its entry, and was ended: {labels}", fix))
            _kill(lingering)
        if self.requests:
            fix = "Read or close each response in run(), and wait there for the work that it started."
            scope.fail(RemoteError("a server was still working on a request when its entry ended", fix))
        if self._is_entry and self.silent_servers and not self.was_served and self._seems_unwatched():
            scope.fail(
                RemoteError(
                    f"the server at {listing(self.silent_servers)} did not take part, so its wraps were not tested",
                    "Add pixie.ASGIMiddleware or pixie.WSGIMiddleware to it, and start it with the same PIXIE_REMOTE_TOKEN.",
                )
            )

    def _seems_unwatched(self) -> bool:
        """Tell whether nothing of the app was seen. Otherwise a silent server may be just a dependency."""
        inputs, events = self.scope.inputs, self.scope.events
        if inputs is not None and inputs.items:
            return not inputs.read
        return all(event.type == "network" for event in events)


def label_of(command: Any) -> str:
    """Shorten a command, which is a path, a string or a list of those, to one line for an error message."""
    words = [command] if isinstance(command, str | bytes | os.PathLike) else list(command)
    first, *rest = map(os.fsdecode, words or ["?"])
    return " ".join(" ".join([os.path.basename(first) if rest else first, *rest]).split())[:80]


def _kill(children: list[StartedProcess]) -> None:
    running = [child for child in children if child.is_running()]
    if not running:
        return
    import psutil

    doomed: list[psutil.Process] = []
    for child in running:
        with suppress(psutil.Error):
            process = psutil.Process(child.pid)
            # In a sandbox, a process knows itself by an id that means another one here.
            if child.port is None or any(
                end.laddr[1:2] == (child.port,) for end in process.net_connections()
            ):
                process.suspend()  # Otherwise it could replace its children as they are killed.
                doomed.append(process)
                doomed += process.children(recursive=True)
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
