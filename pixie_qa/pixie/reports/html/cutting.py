"""Shortening rows that are too large for a page, so that they keep their shape and say what is missing."""

from __future__ import annotations

from itertools import islice
from typing import Any

from pixie import plain
from pixie.instrument import redaction

_SHORTEST_TEXT = 200
_CHARACTERS_PER_ITEM = 8  # so that a row's own keys survive even the deepest cut


def fitted(rows: list[Any], room: int, *, keep_rows: bool = False) -> str:
    """The rows as JSONL of about `room` characters: long values are cut first, and then the last rows go."""
    limit = max(room * 3 // 4, _SHORTEST_TEXT)
    while True:
        lines: list[str] = []
        left = room
        for row in rows:
            lines.append(plain.dumps(_cut(row, limit)))
            left -= len(lines[-1])
            if left < 0 and not keep_rows:
                break
        if left >= 0 or limit == _SHORTEST_TEXT:
            return "\n".join(lines)
        limit = max(limit // 4, _SHORTEST_TEXT)


def _cut(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        if len(value) <= limit:
            return value
        kept = redaction.redact_text(value[: limit + 4000])[:limit]  # the cut could leave half a secret
        return f"{kept} … ({len(value):,} characters in all)"
    most = limit // _CHARACTERS_PER_ITEM
    if isinstance(value, list):
        items = [_cut(item, limit) for item in value[:most]]
        return items if len(value) <= most else [*items, f"… ({len(value):,} items in all)"]
    if isinstance(value, dict):
        pairs = {_cut(key, limit): _cut(item, limit) for key, item in islice(value.items(), most)}
        return pairs if len(value) <= most else pairs | {"…": f"({len(value):,} keys in all)"}
    return value
