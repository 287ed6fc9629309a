"""Works with plain JSON values, the form in which everything is captured, compared and stored."""

from __future__ import annotations

import enum
import json
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Final

Json = Any
"""A value of JSON: text, a number, a bool, None, or a list or an object of those."""
JsonObject = dict[str, Json]
MAX_DEPTH = 100
LONGEST_SECRET = 4000
"""Text is cut this far past what is shown before it is redacted, so that no secret is cut in two."""
_CONTAINERS, _OWN_KEYS = frozenset((dict, list)), frozenset((str, int, float))


class Unset(enum.Enum):
    """The absence of a value, as distinct from `null`."""

    UNSET = "UNSET"

    def __repr__(self) -> str:
        return "UNSET"

    def __bool__(self) -> bool:
        return False


UNSET: Final = Unset.UNSET
redact_before_cutting: Callable[[str], str] | None = None
"""The redaction package sets this when it is imported, so that `cut` never shows half a secret."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that JSON allows")
    return number


loads = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).decode
dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode
dumps_sorted = json.JSONEncoder(sort_keys=True, check_circular=False, separators=(",", ":")).encode
dumps_indented = json.JSONEncoder(ensure_ascii=False, allow_nan=False, indent=2).encode


def to_bytes(text: str) -> bytes:
    """Encode text as UTF-8. A lone surrogate becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def copy(value: Json) -> Json:
    kind = type(value)
    if kind is not dict and kind is not list:
        return value
    twin = value.copy()
    for place, item in value.items() if kind is dict else enumerate(value):
        if type(item) in _CONTAINERS:
            twin[place] = copy(item)
    return twin


def frozen(value: Json) -> Hashable:
    """Return a hashable key that is equal for equal JSON: 1 equals 1.0, but `true` is not 1."""
    if type(value) in _OWN_KEYS:
        return value  # type: ignore[no-any-return]
    if isinstance(value, dict):
        return frozenset(zip(value, map(frozen, value.values()), strict=True))
    if isinstance(value, list):
        return tuple(map(frozen, value))
    return (bool, value) if isinstance(value, bool) else value


def same(left: Json, right: Json) -> bool:
    return bool(left == right) and (isinstance(left, str) or frozen(left) == frozen(right))


def leaves(value: Json) -> Iterator[Json]:
    """Yield the scalar values of a structure in order, without its keys."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def too_deep(value: Json, room: int = MAX_DEPTH) -> bool:
    if room == 0:
        return True
    for item in value.values() if type(value) is dict else value if type(value) is list else ():
        if (type(item) is dict or type(item) is list) and too_deep(item, room - 1):
            return True
    return False


def as_text(value: Json) -> str:
    """Return a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value)


def brief(value: Json, width: int = 80) -> str:
    """Return a value as JSON on one line, with a label for each file, cut to `width` characters."""
    from pixie.media import labelled

    value = labelled(value)
    text = dumps(value[: width + LONGEST_SECRET] if isinstance(value, str) else value)
    return cut(text, width)


def cut(text: str, width: int) -> str:
    """Shorten text to `width` characters. Secrets are removed first, since part of one could not be recognised later."""
    if len(text) > width and redact_before_cutting is not None:
        text = redact_before_cutting(text[: width + LONGEST_SECRET])
    return text if len(text) <= width else text[: width - 1] + "…"
