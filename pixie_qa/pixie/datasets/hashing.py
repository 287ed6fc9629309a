"""Hashes JSON values, for ids and fingerprints that are stored and so must never change."""

from __future__ import annotations

from hashlib import sha256

import orjson

from pixie import plain, redaction

_is_written_otherwise = redaction.searcher(r"[0-9]e[-+]?[0-9]+[,\]}]|0\.0000|\x7f")
"""orjson and the standard library differ on numbers with an exponent, on DEL, and on text that is not ASCII."""


def hash_of(values: tuple[plain.Json, ...]) -> str:
    """Return the SHA-256 of `plain.dumps_sorted(values)`. orjson gives the same bytes for most values, ten times as fast."""
    try:
        text = orjson.dumps(values, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # It refuses a lone surrogate, and an integer of more than 64 bits.
        text = b""
    if not text or not text.isascii() or _is_written_otherwise(text):
        text = plain.dumps_sorted(values).encode()
    return sha256(text).hexdigest()
