"""Assigns entries their ids."""

from __future__ import annotations

from pixie import plain
from pixie.datasets.hashing import hash_of


def default_id(row: plain.JsonObject) -> str:
    """Return the id of an entry that gives none, which is a hash of its `input_data` and `eval_input`."""
    given = row.get("input_data")
    if turns := row.get("turns"):
        given = [(turn.get("input_data"), turn.get("simulate"), turn.get("eval_input")) for turn in turns]
    return hash_of((given, row.get("eval_input") or []))[:12]


class IdAssigner:
    """Keeps the ids of one dataset unique."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self._last_suffix: dict[str, int] = {}

    def assign(self, row: plain.JsonObject) -> str:
        """Return the row's own id or else its default one, with a numeric suffix if that is taken."""
        given = row.get("id", "")
        name = base = str(given) or default_id(row)
        while name in self.used:
            suffix = self._last_suffix[base] = self._last_suffix.get(base, 1) + 1
            name = f"{base}-{suffix}"
        self.used.add(name)
        return name
