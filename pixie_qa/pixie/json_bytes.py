"""Writes compact JSON ten times as fast as `plain.dumps`. `plain` needs no library, since the app's children load it."""

from __future__ import annotations

import orjson

from pixie import plain
from pixie.plain import Json


def dumps(value: Json) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # It refuses a lone surrogate, an integer of more than 64 bits, and very deep values.
        return plain.to_bytes(plain.dumps(value))


def jsonl(values: list[Json]) -> bytes:
    try:
        return b"\n".join([*map(orjson.dumps, values), b""])
    except TypeError:
        return b"\n".join([*map(dumps, values), b""])
