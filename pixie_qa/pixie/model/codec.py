"""The one way between the model's dataclasses and the JSON in which they are stored.

Encoding uses the standard library only, since it also runs in the app's child processes. Decoding validates with
pydantic. A key that this release does not know is kept on the object and written back.
"""

from __future__ import annotations

import dataclasses
import re
import typing
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from pixie import files, plain
from pixie.errors import FileFormatError
from pixie.plain import Json, JsonObject

T = TypeVar("T")
Format = Literal["results", "trace", "recording", "baseline"]
VERSIONS: dict[Format, int] = {"results": 2, "trace": 2, "recording": 2, "baseline": 1}
"""The version of each format that this release writes. It reads these and all earlier ones."""


class DecodeError(ValueError):
    """Stored JSON does not fit its model. The message names the key and what it needs."""


class NewerFormatError(FileFormatError):
    """A later release wrote the file."""


def check_version(kind: Format, version: object, place: Path | str) -> None:
    """Refuse a file that a later release wrote."""
    if isinstance(version, int | float) and version > VERSIONS[kind]:
        where = files.shown(place) if isinstance(place, Path) else place
        raise NewerFormatError(
            f"{where}: {kind} format {version} is newer than this pixie, which reads up to {VERSIONS[kind]}",
            "Upgrade pixie.",
        )


def always(default: T) -> T:
    """Give a field a default, and have it written even when it holds that. Other defaults are left out."""
    if isinstance(default, list):
        return typing.cast(T, dataclasses.field(default_factory=list, metadata={"always": True}))
    return dataclasses.field(default=default, metadata={"always": True})


def keys(*, camel_case: bool = False, **renamed: str) -> dict[str, Any]:
    """Return a dataclass's `__pydantic_config__`, which says under which keys its fields are stored."""

    def key_of(name: str) -> str:
        return renamed.get(name) or (
            re.sub("_(.)", lambda found: found[1].upper(), name) if camel_case else name
        )

    return {"alias_generator": key_of, "extra": "allow"}


def encode(model: object) -> JsonObject:
    return _encoders[type(model)](model)


def decode(kind: type[T], stored: Json) -> T:
    """Raise a DecodeError if `stored` does not fit."""
    try:
        return _validator(kind)(stored)  # type: ignore[arg-type, no-any-return]
    except ValueError as error:
        problem = error.errors()[0]  # type: ignore[attr-defined]
        if not (place := key_path(problem["loc"])):
            raise DecodeError("it is not a JSON object") from None
        if problem["type"] == "missing":
            raise DecodeError(f'it has no "{place}"') from None
        needs = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise DecodeError(f'"{place}" is {plain.brief(problem["input"], 40)}, but {needs}') from None


def key_path(location: Sequence[str | int]) -> str:
    """Write pydantic's location of a problem as a path, such as entries[2].id."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


class _Encoders(dict[type, Callable[[Any], JsonObject]]):
    """Each class's encoder is compiled on first use, since a loop over the fields takes four times as long."""

    def __missing__(self, kind: type) -> Callable[[Any], JsonObject]:
        key_of: Callable[[str], str] = getattr(kind, "__pydantic_config__", {}).get("alias_generator", str)
        hints, fields = typing.get_type_hints(kind), dataclasses.fields(kind)
        names: dict[str, Any] = {"encoded": _encoded, "known": hints}
        lines = ["def encode(model):", "stored = {}"]
        # A subclass's own fields come before inherited ones, so that a line starts with what matters most.
        for field in sorted(fields, key=lambda field: field.name not in kind.__annotations__):
            value, names[f"default_{field.name}"] = f"model.{field.name}", field.default
            written = value if _is_plain(hints[field.name]) else f"encoded({value})"
            lines.append(f"if {_is_written(field, value)}: stored[{key_of(field.name)!r}] = {written}")
        unknown = "{key: value for key, value in model.__dict__.items() if key not in known}"
        lines += [f"if len(model.__dict__) > {len(fields)}: stored |= {unknown}", "return stored"]
        exec("\n ".join(lines), names)
        return self.setdefault(kind, names["encode"])


_encoders = _Encoders()


def _is_written(field: dataclasses.Field[Any], value: str) -> str:
    """Return the source of the test that a field is not at its default."""
    if field.metadata.get("always"):
        return "True"
    if field.default_factory is not dataclasses.MISSING or field.default == "" or field.default is False:
        return value
    return f"{value} is not {'None' if field.default is None else f'default_{field.name}'}"


def _is_plain(hint: Any) -> bool:
    is_model = dataclasses.is_dataclass(hint) or hint is datetime or hasattr(hint, "model_dump")
    return not is_model and all(map(_is_plain, typing.get_args(hint)))


def _encoded(value: Any) -> Json:
    if type(value) in _encoders:
        return encode(value)
    if isinstance(value, list):
        return list(map(_encoded, value))
    if isinstance(value, dict):
        return {key: _encoded(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return encode(value) if dataclasses.is_dataclass(value) else value


@cache
def _validator(kind: type) -> Callable[[Json], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validator.validate_python
