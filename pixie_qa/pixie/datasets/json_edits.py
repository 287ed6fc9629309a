"""Changing a JSON or JSONL text in one place, and leaving every other character as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pixie import plain

Edit = tuple[int, int, str]
"""Where a piece of the text starts and ends, and what takes its place."""

_BETWEEN = re.compile(r"[\s,:]*")
_value_at = json.JSONDecoder().raw_decode


class _Part(NamedTuple):
    key: str | None
    start: int
    value_start: int
    end: int


def applied(text: str, edits: Iterable[Edit]) -> str:
    newline = "\r\n" if text.find("\r\n") + 1 == text.find("\n") > 0 else "\n"
    pieces, done = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[done:start], new.replace("\n", newline)]
        done = end
    return "".join([*pieces, text[done:]])


def append_items(text: str, document: dict[str, Any], key: str, items: list[Any]) -> list[Edit]:
    """Add to the top-level list `key`, which is made if the document has none."""
    root = text.index("{")
    first = _skip(text, root + 1)
    is_one_line = "\n" not in text[root:first]
    step = text[text.rfind("\n", 0, first) + 1 : first]
    if key not in document:
        return [(first, first, f'"{key}": {plain.dumps(items)},' + (" " if is_one_line else f"\n{step}"))]
    if next(reversed(document)) == key:  # as usual; this spares a second parse of all the entries
        close = text.rindex("]")
    else:
        close = next(part.end for part in _parts(text, root) if part.key == key) - 1
    end = close
    while text[end - 1].isspace():
        end -= 1
    comma = "," if document[key] else ""
    if is_one_line:
        return [(end, end, (comma and ", ") + plain.dumps(items)[1:-1])]
    blocks = (json.dumps(item, ensure_ascii=False, indent=step) for item in items)
    added = ",\n".join(blocks).replace("\n", f"\n{step * 2}")
    return [(end, close, f"{comma}\n{step * 2}{added}\n{step}")]


def set_expectations(text: str, values: Mapping[int, Any]) -> Iterator[Edit]:
    """`values` are by the entry's position."""
    entries = next(part for part in _parts(text, text.index("{")) if part.key == "entries")
    for position, entry in enumerate(_parts(text, entries.value_start)):
        if position in values:
            yield _set_expectation(text, entry.start, values[position])


def append_lines(text: str, rows: list[Any]) -> list[Edit]:
    ending = "" if text.endswith(("\n", "\r")) or not text else "\n"
    return [(len(text), len(text), ending + "".join(plain.dumps(row) + "\n" for row in rows))]


def set_line_expectations(text: str, values: Mapping[int, Any]) -> Iterator[Edit]:
    for position, line in enumerate(re.finditer(r"\{[^\r\n]*", text)):
        if position in values:
            yield _set_expectation(text, line.start(), values[position])


def _set_expectation(text: str, entry_start: int, value: Any) -> Edit:
    members = list(_parts(text, entry_start))
    for member in members:
        if member.key == "expectation":
            return member.value_start, member.end, plain.dumps(value)
    lead = text[entry_start + 1 : members[0].start].replace("\r", "") or " "
    return members[-1].end, members[-1].end, f',{lead}"expectation": {plain.dumps(value)}'


def _parts(text: str, opening: int) -> Iterator[_Part]:
    """The members of the object, or the items of the list, that opens there in valid JSON."""
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        key, start = None, position
        if text[opening] == "{":
            key, position = _value_at(text, position)
            position = _skip(text, position)
        end = _value_at(text, position)[1]
        yield _Part(key, start, position, end)
        position = _skip(text, end)


def _skip(text: str, position: int) -> int:
    return found.end() if (found := _BETWEEN.match(text, position)) else position
