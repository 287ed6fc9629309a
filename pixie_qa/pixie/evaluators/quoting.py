"""These functions quote a value in a reasoning or an error, without its secrets."""

from __future__ import annotations

from pixie import media, plain, redaction
from pixie.plain import Json
from pixie.redaction.names import kind_of


def brief(value: Json, width: int = 80, *, key: object = None) -> str:
    """Return the value as one short line of JSON.

    It is redacted first, since a secret cannot be recognised once it is cut or parted from its `key`.
    """
    if isinstance(key, str) and kind_of(key):
        value = redaction.redact(value, key)
    if isinstance(value, str):
        value = media.labelled(value)[: width + plain.LONGEST_SECRET]
    try:
        if not isinstance(value, int | float) and redaction.may_hold_secret(plain.as_text(value)):
            value = redaction.redact(value)
        return plain.brief(value, width)
    except ValueError:  # 1e999 in a JSON text is read as infinity
        return "a number too large to hold"


def contrast(actual: Json, expected: Json, key: object = None) -> str:
    return f"{brief(actual, 60, key=key)}, not {brief(expected, 60, key=key)}"
