"""Given an exception, this tells a broken set-up from an app that failed."""

from __future__ import annotations

import os
import traceback
from pathlib import Path

from pixie.errors import ConcurrencyError, MechanicalError, RunnableError, UserImportError
from pixie.model.rows import ErrorRow, app_error_row, error_row
from pixie.usercode import tracebacks
from pixie.values.exceptions import message_of

_OF_ANOTHER_LOOP = ("Event loop is closed", "bound to a different event loop", "attached to a different loop")


def failure_row(error: BaseException, workspace: Path) -> ErrorRow:
    """Return the row for an exception that `run()` raised."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if mechanical := _as_mechanical(error, workspace):
        return error_row(mechanical)
    message = f"the app exited with {error.code!r}" if isinstance(error, SystemExit) else message_of(error)
    return app_error_row(type(error).__name__, message, tracebacks.describe(error), tracebacks.place(error))


def _as_mechanical(error: BaseException, workspace: Path) -> MechanicalError | None:
    if isinstance(error, MechanicalError):
        return error
    if isinstance(error, ImportError) or (
        isinstance(error, SyntaxError) and os.path.isfile(error.filename or "")
    ):
        return import_failure(error)
    # A member of an exception group may never have been raised itself.
    if isinstance(error, NameError | AttributeError | TypeError) and error.__traceback__:
        raised_in = traceback.extract_tb(error.__traceback__)[-1].filename
        if Path(raised_in).is_relative_to(workspace):
            return RunnableError(
                f"{tracebacks.place(error)}: {tracebacks.headline(error)}",
                "Correct that line. It is test code, not the app's.",
                detail=tracebacks.describe(error),
            )
    return concurrency_failure(error)


def concurrency_failure(error: BaseException) -> MechanicalError | None:
    """Return an error with a fix if the exception is a known result of sharing something between entries."""
    for cause in tracebacks.chain(error):
        message, is_sqlite = message_of(cause), type(cause).__module__ == "sqlite3"
        if isinstance(cause, RuntimeError) and any(sign in message for sign in _OF_ANOTHER_LOOP):
            problem = "an async client, lock or future was used outside the event loop that it belongs to"
            fix = (
                "Make setup() and run() async and create it there, so that it has pixie's loop. "
                "For FastAPI, see docs/processes.md#a-lifespan-and-a-worker."
            )
        elif is_sqlite and "same thread" in message:
            problem = "a SQLite connection was used in another thread than the one that opened it"
            fix = "Run with --concurrency 1, or open a connection in each call."
        elif is_sqlite and "is locked" in message:
            problem = f"SQLite: {message}"
            fix = "Run with --concurrency 1, or guard the database with asyncio.Semaphore(1)."
        else:
            continue
        return ConcurrencyError(problem, fix, detail=tracebacks.describe(error))
    return None


def import_failure(error: BaseException) -> MechanicalError:
    fix = "Correct that line."
    detail = tracebacks.describe(error)
    message = tracebacks.headline(error)
    if isinstance(error, SyntaxError):
        message = f"{type(error).__name__}: {error.msg}"
        detail += f"\n    {(error.text or '').strip()}"
    elif isinstance(error, ModuleNotFoundError):
        fix = (
            f"Install {error.name} where pixie runs. If it is the project's own, import it by its path from "
            "the project root, or put its folder (such as src) on PYTHONPATH."
        )
        if (error.name or "").partition(".")[0] == "pixie_qa":
            fix = "Run `pixie init` in the project root to create the pixie_qa package, or add the module to it."
    place = tracebacks.place(error)
    return UserImportError(f"{place}: {message}" if place else message, fix, detail=detail.strip("\n"))


def phase_failure(phase: str, error: BaseException) -> MechanicalError:
    """Return the error for an exception that `create()`, `setup()` or `teardown()` raised."""
    if isinstance(error, MechanicalError):
        return error
    if isinstance(error, ImportError):
        return import_failure(error)
    return concurrency_failure(error) or RunnableError(
        f"{phase}() raised {tracebacks.headline(error)}",
        f"Correct {phase}() in the runnable.",
        detail=tracebacks.describe(error),
    )


def background_failure(error: BaseException, starter: str) -> MechanicalError:
    """Return the error for an exception in a task or a thread that outlived whatever started it."""
    return RunnableError(
        f"a task or a thread that {starter} started raised {tracebacks.headline(error)}, and nothing awaited it",
        "Correct that line, or await the task and handle its exception.",
        detail=tracebacks.describe(error),
    )
