"""Tying work to a scope, for the threads and pools that drop context variables."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from pixie.scopes.scope import Scope, current, enclosing, open_outputs, running_scope, runtime

F = TypeVar("F", bound=Callable[..., Any])
PIXIES_DAEMON: Any = type("PixiesDaemon", (int,), {})(1)
"""The `daemon` flag of the threads that call the app. A thread that only inherits it is no daemon in production."""
_BOUND = object()
_worker: ContextVar[object] = ContextVar("pixie_worker", default=None)
started_threads: ContextVar[list[threading.Thread] | None] = ContextVar("pixie_started", default=None)
"""While a server works on a request, this collects the threads that the request starts."""


@contextmanager
def with_values(values: dict[ContextVar[Any], object]) -> Iterator[None]:
    """Set context variables for the length of a block."""
    tokens = [variable.set(value) for variable, value in values.items()]
    try:
        yield
    finally:
        with suppress(ValueError):  # A coroutine that was dropped is closed in another context.
            for token in tokens:
                token.var.reset(token)


def inside(scope: Scope | None, purpose: str | None = None) -> AbstractContextManager[None]:
    """Make the work in a block belong to `scope`, as if it ran in a wrapped callable of that `purpose`."""
    return with_values({current: scope, enclosing: purpose})


def unbound_worker() -> Any:
    """Return the caller's thread or task if it only inherited its scope, and None if its work was bound to one."""
    worker = _worker.get()
    if worker is _BOUND:
        return None
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else worker


def is_meant_as_daemon(thread: threading.Thread) -> bool:
    return bool(thread.daemon) and thread.daemon is not PIXIES_DAEMON


def inheriting_thread() -> threading.Thread | None:
    """Return the caller's thread if it has its scope from whoever started it, as a pool's thread does not."""
    return worker if isinstance(worker := _worker.get(), threading.Thread) else None


def in_callers_scope(function: F, worker: object = _BOUND) -> F:
    """Tie a function to the caller's scope, wherever it is later called. `worker` is the thread whose body it is."""
    scope = running_scope() or current.get()
    if scope is None:
        return _as_bystander(function) if runtime.is_bystander() else function
    inherited: dict[ContextVar[Any], object] = {
        current: scope,
        enclosing: enclosing.get(),
        open_outputs: open_outputs.get(),
        _worker: worker,
    }

    def bound(*args: Any, **kwargs: Any) -> Any:
        with with_values(inherited):
            result = function(*args, **kwargs)
        return bound_result(result) if inspect.iscoroutine(result) else result

    async def bound_result(awaitable: Any) -> Any:
        with with_values(inherited):
            return await awaitable

    async def bound_async(*args: Any, **kwargs: Any) -> Any:
        return await bound(*args, **kwargs)

    return cast(
        F, wraps(function, updated=())(bound_async if inspect.iscoroutinefunction(function) else bound)
    )


def _as_bystander(function: F) -> F:
    """Keep a function out of the run, in whichever thread calls it. See `Runtime.bystanders`."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if (thread := threading.get_ident()) in runtime.bystanders:
            return function(*args, **kwargs)
        runtime.bystanders.add(thread)
        try:
            return function(*args, **kwargs)
        finally:
            runtime.bystanders.discard(thread)

    return function if inspect.iscoroutinefunction(function) else cast(F, wraps(function, updated=())(run))
