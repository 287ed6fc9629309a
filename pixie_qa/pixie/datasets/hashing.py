"""Hashes JSON values, for ids and fingerprints that are stored and so must never change."""

from __future__ import annotations

from hashlib import sha256

import orjson

from pixie import plain, redaction

_has_small_or_large_number = redaction.searcher(r"[0-9]e[-+]?[0-9]+[,\]}]|0\.0000")


def hash_of(values: tuple[plain.Json, ...]) -> str:
    """Return the SHA-256 of `plain.dumps_sorted(values)`. orjson gives the same bytes for most values, ten times as fast."""
    try:
        text = orjson.dumps(values, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # It refuses a lone surrogate, and an integer of more than 64 bits.
        text = b""
    # They differ on text that is not ASCII, on DEL, and on when and how to write an exponent.
    if not text or not text.isascii() or b"\x7f" in text or _has_small_or_large_number(text):
        text = plain.dumps_sorted(values).encode()
    return sha256(text).hexdigest()
