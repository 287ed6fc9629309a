"""Exceptions as a dataset's `raises`, and back."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pixie.instrument import known_types
from pixie.instrument.restore import UnknownTypeError, restore
from pixie.instrument.snapshot import snapshot


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<{type(error).__name__} whose __str__ fails>"


def to_raises(error: BaseException) -> dict[str, Any]:
    """`type` and `message`, and in `state` whatever else it takes to rebuild the exception."""
    raises = {"type": known_types.class_name(type(error)), "message": message_of(error)}
    attributes = {name: value for name, value in vars(error).items() if snapshot(value).problem is None}
    args = list(error.args)
    if isinstance(error, OSError) and error.filename is not None:
        args.append(error.filename)
    if snapshot(args).problem:
        args = [raises["message"]]
    if args == [raises["message"]] and not attributes and type(error).__module__ == "builtins":
        return raises
    state = snapshot({"args": args, "attributes": attributes})
    return {**raises, "state": state.value, **({"state_type": state.shape} if state.shape else {})}


def from_raises(raises: dict[str, Any]) -> BaseException:
    cls = known_types.loaded_class(raises["type"], lambda found: issubclass(found, Exception))
    if cls is None:
        raise UnknownTypeError(f"{raises['type']} is not one exception class that the app has loaded")
    state = restore(raises.get("state", {}), raises.get("state_type"), lenient=True)
    args = state.get("args", [raises.get("message", "")])
    error: BaseException = cls.__new__(cls)
    error.args = tuple(args)
    # A recorded exception's own __init__ has run once already, and may take other arguments than `args`.
    if "state" not in raises or cls.__module__ == "builtins":
        with suppress(Exception):
            error = cls(*args)
    vars(error).update(state.get("attributes", {}))
    return error
