"""Entries' ids: those that a dataset gives, and the default ones."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

from pixie import plain


def default_id(row: dict[str, Any]) -> str:
    """The id of an entry, as written, that gives none: a hash of its `input_data` and `eval_input`."""
    inputs = plain.dumps_sorted((row.get("input_data"), row.get("eval_input") or []))
    return sha256(inputs.encode()).hexdigest()[:12]


class Ids:
    """The ids of one dataset so far."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self._last_suffix: dict[str, int] = {}

    def assign(self, row: dict[str, Any]) -> str:
        """The row's own id or else its default one, with a suffix if that is taken."""
        given = row.get("id", "")
        name = base = str(given) or default_id(row)
        while name in self.used:
            suffix = self._last_suffix[base] = self._last_suffix.get(base, 1) + 1
            name = f"{base}-{suffix}"
        self.used.add(name)
        return name
