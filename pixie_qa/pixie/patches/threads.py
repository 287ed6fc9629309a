"""Replacements that carry a scope into threads, pools and tasks, and watch those for failures."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

from pixie.patches.patch import Function
from pixie.patches.processes import is_watched
from pixie.scopes.background import background_work, watched_run
from pixie.scopes.scope import current, running_scope, runtime
from pixie.scopes.threads import in_callers_scope, inside, started_threads

Carry = Callable[[Function], Function]
"""Ties a function to the caller's scope in a way that survives pickling."""


def start_thread(original: Function) -> Function:
    def start(thread: Any) -> None:
        if current.get() is not None or runtime.is_bystander():
            thread.run = in_callers_scope(watched_run(thread, sys._getframe(1).f_code), thread)
        original(thread)
        if (started := started_threads.get()) is not None:
            started.append(thread)

    return start


def start_bare_thread(original: Function) -> Function:
    return lambda function, *arguments: original(in_callers_scope(function), *arguments)


def start_task(original: Function) -> Function:
    def start(*args: Any, **options: Any) -> Any:
        future = original(*args, **options)
        if work := background_work():
            work.add(future)
        return future

    return start


def add_done_callback(original: Function) -> Function:
    return lambda future, fn: original(future, in_callers_scope(fn))


def create_thread_pool(original: Function) -> Function:
    signature = inspect.signature(original)

    def create(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (running_scope() or current.get()) is None or _is_interpreter_pool(pool):
            return original(pool, *args, **kwargs)
        return _call_outside_scope(original, signature.bind(pool, *args, **kwargs))

    return create


def submit_to_thread_executor(carry: Carry, original: Function) -> Function:
    def submit(pool: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        bound = carry(function) if _is_interpreter_pool(pool) else in_callers_scope(function)
        with inside(None):  # A worker that is started here goes on to serve other entries.
            future = original(pool, bound, *args, **kwargs)
        if work := background_work():
            work.add_pool_future(future, function, sys._getframe(1).f_code)
        return future

    return submit


def submit_to_pool(carry: Carry, original: Function, *, is_lazy: bool = False) -> Function:
    """Patch a method of `multiprocessing.Pool`. If it `is_lazy`, a thread of the pool's reads its iterable."""
    signature = inspect.signature(original)

    def submit(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (is_watched() or current.get() or runtime.is_bystander()):
            return original(pool, *args, **kwargs)
        from multiprocessing.pool import ThreadPool

        call = signature.bind(pool, *args, **kwargs)
        given = call.arguments
        given["func"] = (in_callers_scope if isinstance(pool, ThreadPool) else carry)(given["func"])
        if is_lazy:
            given["iterable"] = iter(in_callers_scope(iter(given["iterable"]).__next__), object())
        elif "iterable" in given and not hasattr(given["iterable"], "__len__"):
            given["iterable"] = list(given["iterable"])  # The pool would do the same, but outside the scope.
        return _call_outside_scope(original, call)

    return submit


def _call_outside_scope(method: Function, call: inspect.BoundArguments) -> Any:
    """Tie a call's callbacks to the scope, but not the workers that it starts, which go on to serve other entries."""
    for name in ("initializer", "callback", "error_callback"):
        if callable(call.arguments.get(name)):
            call.arguments[name] = in_callers_scope(call.arguments[name])
    with inside(None):
        return method(*call.args, **call.kwargs)


def _is_interpreter_pool(pool: object) -> bool:
    """Tell whether this is the one kind of thread pool that pickles its functions, as a process pool does."""
    module = sys.modules.get("concurrent.futures.interpreter")
    return module is not None and isinstance(pool, module.InterpreterPoolExecutor)
