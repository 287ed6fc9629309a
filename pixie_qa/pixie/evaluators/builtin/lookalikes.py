"""These functions make texts that look the same equal, before they are compared or searched."""

from __future__ import annotations

import re
import unicodedata

from pixie.plain import Json

_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
_SPACES = "\u00a0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f"
_IDENTICAL = (
    dict.fromkeys(_INVISIBLE, "")
    | dict.fromkeys(_SPACES, " ")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | dict(zip("\ufb00\ufb01\ufb02\ufb03\ufb04", ("ff", "fi", "fl", "ffi", "ffl"), strict=True))
)
_NEAR = (
    dict.fromkeys("\u200c\u200d\ufe0e\ufe0f", "")
    | dict.fromkeys("‘’ʼ", "'")
    | dict.fromkeys("“”", '"')
    | {"\u3000": " "}
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # full-width forms
)
_REPLACEMENTS = _IDENTICAL | _NEAR
_SEEN, _SEARCHED = (f"[{''.join(table)}]" for table in (_IDENTICAL, _REPLACEMENTS))


def _replaced(characters: str, text: str) -> str:
    """Replace these characters. On a long text, a pattern is ten times as quick as `str.translate`."""
    return unicodedata.normalize("NFC", re.sub(characters, lambda found: _REPLACEMENTS[found[0]], text))


def as_seen(text: str) -> str:
    """Give each accent, space, hyphen and ligature one encoding, and drop invisible characters."""
    return text if text.isascii() else _replaced(_SEEN, text)


def as_searched(text: str) -> str:
    """Do as `as_seen` does, and also make curly quotes and full-width letters plain."""
    return text if text.isascii() else _replaced(_SEARCHED, text)


def all_as_seen(value: Json) -> Json:
    """Apply `as_seen` to every text in a JSON value, except the keys."""
    if type(value) is dict:
        return {key: all_as_seen(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(all_as_seen, value))
    return as_seen(value) if type(value) is str else value
