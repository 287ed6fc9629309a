"""Finding the line of the user's own code that the running work came from."""

from __future__ import annotations

import gc
import os
import sys
import threading
from contextvars import Context
from functools import cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any, cast

from pixie.scopes.scope import current


@cache
def _library_folders() -> tuple[str, ...]:
    import sysconfig

    paths = sysconfig.get_paths()
    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    compiled = os.path.join(sys.base_exec_prefix, "DLLs")  # Windows has part of the standard library here.
    return ours, compiled, paths["stdlib"], paths["purelib"], paths["platlib"], "<"


def is_user_file(filename: str) -> bool:
    return not filename.startswith(_library_folders()) and "site-packages" not in filename


def user_code(function: object) -> CodeType | None:
    """Return the code of a function or a method, also inside a partial or a wrap, if it is the user's."""
    function = getattr(function, "func", function)
    for layer in (function, getattr(function, "__wrapped__", None)):
        if isinstance(code := getattr(layer, "__code__", None), CodeType) and is_user_file(code.co_filename):
            return code
    return None


def body_of(thread: threading.Thread) -> object:
    """Return the function that a thread or a timer runs."""
    return getattr(thread, "_target", None) or getattr(thread, "function", None) or type(thread).run


def user_line() -> str:
    """Return the user's line as `file.py:line`. If only libraries are at work, return a line of the outermost."""
    from pixie import files

    frames, in_task = _stack()
    # Whoever started the event loop is the last resort: that line says little about this task.
    found = _user_frame(in_task) or _first_of_user(frames)
    in_packages = (frame for frame in reversed(in_task) if "site-packages" in frame.f_code.co_filename)
    frame = found or next(in_packages, in_task[-1])
    return f"{files.shown(frame.f_code.co_filename).rpartition('site-packages/')[2]}:{frame.f_lineno}"


def is_users_work() -> bool:
    """Tell whether the user's code is waiting for the caller, as it is not in a library's own thread or task."""
    return _user_frame(_stack()[1]) is not None


def _stack() -> tuple[list[FrameType], list[FrameType]]:
    """Return the thread's frames, innermost first, and those among them that are inside the running task."""
    frames = [sys._getframe()]
    while frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    handle = getattr(sys.modules.get("asyncio"), "Handle", None)
    loop_step = handle and getattr(handle._run, "__code__", None)
    return frames, list(takewhile(lambda frame: frame.f_code is not loop_step, frames))


def _user_frame(in_task: list[FrameType]) -> FrameType | None:
    return _first_of_user(in_task) or _first_of_user(_waiting_frames(in_task))


def _first_of_user(frames: list[FrameType]) -> FrameType | None:
    return next((frame for frame in frames if is_user_file(frame.f_code.co_filename)), None)


def _waiting_frames(in_task: list[FrameType]) -> list[FrameType]:
    """Return the frames of the task that waits for the running one, whose own frames are `in_task`.

    Async clients connect in a task of their own, and wait for it in a source file that this task runs too.
    """
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or asyncio._get_running_loop() is None:
        return []
    files = {frame.f_code.co_filename for frame in in_task}
    for task in asyncio.all_tasks():
        if context_of(task).get(current) is not current.get():
            continue
        frames: list[FrameType] = []
        awaited = task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.insert(0, frame)
            awaited = awaited.cr_await
        if any(frame.f_code.co_filename in files for frame in frames) and _first_of_user(frames):
            return frames
    return []


def context_of(task: Any) -> Context:
    """Return the context variables of an asyncio task."""
    if hasattr(task, "get_context"):
        return cast(Context, task.get_context())
    # Python 3.11 shows a task's context to the garbage collector alone.
    return next((held for held in gc.get_referents(task) if isinstance(held, Context)), Context())
