"""Converts the arguments of a wrapped call to plain JSON. Parts that are not data become NOT_COMPARED."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pixie.plain import Json
from pixie.scopes.inputs import NOT_COMPARED
from pixie.scopes.origin import is_user_file
from pixie.values import langchain
from pixie.values.snapshot import Encoded, Encoder, is_scalar

_FRAMEWORK_CONTEXTS = {
    ("pydantic_ai", "RunContext"): "deps",
    ("agents", "RunContextWrapper"): "context",
    ("langgraph", "Runtime"): "context",
    ("langgraph", "ToolRuntime"): "context",
}
"""The field that the app fills in each framework's context class. The other fields differ in every run."""


def as_data(value: object) -> Json:
    return value if is_scalar(value) else _ArgumentEncoder(exact=False).encode(value)[0]


def places_not_compared(value: Json, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places_not_compared(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from places_not_compared(item, f"{path}[{index}]")
    elif value == NOT_COMPARED:
        yield path


class _ArgumentEncoder(Encoder):
    def encode_object(self, value: Any, kind: type) -> Encoded:
        if kind is dict and langchain.is_run_config(value):
            settings = langchain.app_settings(value)
            return ({"configurable": self.encode(settings)[0]} if settings else NOT_COMPARED), None
        for base in kind.__mro__[:-1] if hasattr(kind, "__dataclass_fields__") else ():
            if field := _FRAMEWORK_CONTEXTS.get((base.__module__.partition(".")[0], base.__name__)):
                return self.encode({field: getattr(value, field)})
        return super().encode_object(value, kind)

    def encode_unknown(self, value: Any, kind: Any) -> Encoded:
        if callable(value):
            return NOT_COMPARED, None
        if kind.__eq__ is not object.__eq__ or isinstance(value, Mapping):  # An ObjectId or an array is data.
            return super().encode_unknown(value, kind)
        if _only_holds_values(kind) and (fields := _public(getattr(value, "__dict__", {}))):
            return self.encode(fields)
        return NOT_COMPARED, None


def _public(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in named.items() if not name.startswith("_")}


def _only_holds_values(kind: type) -> bool:
    """Tell whether this is a user's class without methods. One with methods is a service, whose state changes."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    members = (member for base in kind.__mro__[:-1] for member in _public(vars(base)).values())
    return file is not None and is_user_file(file) and not any(map(inspect.isfunction, members))
