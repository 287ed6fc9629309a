"""This formats tracebacks so that they show only the user's own code."""

from __future__ import annotations

import traceback
from collections.abc import Iterator

from pixie import files, plain
from pixie.scopes.origin import is_user_file
from pixie.values.exceptions import message_of

_MAX_FRAMES = 12


def chain(error: BaseException | None, seen: set[int] | None = None) -> Iterator[BaseException]:
    """Yield the error, the members of its group, and what caused each."""
    seen = set() if seen is None else seen
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from chain(member, seen)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def format_frames(frames: list[traceback.FrameSummary]) -> str:
    return "\n".join(
        f"{files.shown(frame.filename)}:{frame.lineno} in {frame.name}\n    {frame.line}".rstrip()
        for frame in [frame for frame in frames if is_user_file(frame.filename)][-_MAX_FRAMES:]
    )


def headline(error: BaseException) -> str:
    return f"{type(error).__name__}: {message_of(error)}".removesuffix(": ")


def describe(error: BaseException) -> str:
    """Format the user's frames of the error and of its causes."""
    parts = [format_frames(traceback.extract_tb(error.__traceback__))]
    for cause in list(chain(error))[1:6]:
        parts += [
            f"from {plain.cut(headline(cause), 500)}",
            format_frames(traceback.extract_tb(cause.__traceback__)),
        ]
    return "\n".join(filter(None, parts))


def place(error: BaseException) -> str:
    """Return the last line of the user's code that the error passed through, as `file:line`."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{files.shown(error.filename)}:{error.lineno}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_user_file(frame.filename):
            return f"{files.shown(frame.filename)}:{frame.lineno}"
    return ""
