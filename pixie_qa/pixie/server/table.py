"""This module keeps a page's rows in a temporary database, so that memory does not grow with the run.

It answers the same questions as offline.js, in the same form.
"""

from __future__ import annotations

import sqlite3
import threading
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pixie import plain
from pixie.analysis.tallies import with_padded_numbers
from pixie.plain import Json, JsonObject

PAGE_SIZE = 100
_MOST_CHOICES = 1000
_SORTS = ("entry", "ms", "cost", "scores", "side_base", "side_new")
# Texts are stored as bytes, since they may hold a lone surrogate. A row has a listing for each evaluator, and one for all.
_SCHEMA = f"""
PRAGMA journal_mode = OFF;
CREATE TABLE rows (n INTEGER PRIMARY KEY, dataset, id, json);
CREATE INDEX by_id ON rows (id);
CREATE TABLE texts (n INTEGER PRIMARY KEY, text);
CREATE TABLE listings (
    evaluator, n, dataset, tags, filters, rank, {", ".join(_SORTS)}, PRIMARY KEY (evaluator, n)
) WITHOUT ROWID;
CREATE TABLE gradable (n, trial, position, is_judged, evaluator, PRIMARY KEY (n, trial, position)) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class Query:
    dataset: str = ""
    evaluator: str = ""
    tag: str = ""
    show: str = ""
    sort: str = ""
    words: tuple[str, ...] = ()
    page: int = 1
    entry: str = ""
    within: str = ""
    """This is the dataset of the open entry."""


@dataclass(frozen=True)
class Gradable:
    trial: int
    """Its place among its entry's trials, from 0."""
    position: int
    """Its place among the trial's rows."""
    is_judged: bool
    evaluator: str


@dataclass
class Listed:
    number: int
    """It names the row, and orders those that are otherwise equal."""
    row: JsonObject
    text: str
    gradable: list[Gradable] = field(default_factory=list)


class EntryTable:
    def __init__(self) -> None:
        # Without a name, SQLite makes a private file and deletes it, however this process ends.
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close).atexit = False
        self._db.executescript(_SCHEMA)
        self._lock = threading.Lock()
        self._choices: dict[str, set[str]] = {
            key: set() for key in ("filters", "dataset", "evaluator", "tag")
        }
        self._has_costs = False
        self._total = 0
        self._last: tuple[Query, array[int], Counter[str]] | None = None

    def put(self, entries: Iterable[Listed]) -> None:
        """Add rows, or replace those with the same numbers."""
        with self._lock, self._db as db:
            for listed in entries:
                row, n = listed.row, listed.number
                if db.execute("DELETE FROM rows WHERE n = ?", (n,)).rowcount:
                    db.execute("DELETE FROM gradable WHERE n = ?", (n,))
                else:
                    self._total += 1
                dataset, dumped = _name(row["dataset"]), plain.to_bytes(plain.dumps(row))
                db.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", (n, dataset, _name(row["id"]), dumped))
                db.execute("REPLACE INTO texts VALUES (?, ?)", (n, plain.to_bytes(listed.text.lower())))
                db.executemany(f"REPLACE INTO listings VALUES ({', '.join('?' * 12)})", _listings(n, row))
                db.executemany(
                    "INSERT INTO gradable VALUES (?, ?, ?, ?, ?)",
                    [
                        (n, one.trial, one.position, one.is_judged, _name(one.evaluator))
                        for one in listed.gradable
                    ],
                )
                self._note_choices(row)
                self._last = None

    def select(self, query: Query) -> JsonObject:
        with self._lock:
            numbers, counts = self._found(replace(query, page=1, entry="", within=""))
            opened = self._linked(query)
            at = numbers.index(opened) if opened is not None and opened in numbers else -1
            last_page = max(0, len(numbers) - 1) // PAGE_SIZE
            first = PAGE_SIZE * (at // PAGE_SIZE if at >= 0 else max(0, min(query.page - 1, last_page)))
            before, after = (
                self._row(numbers[near]) if 0 <= near < len(numbers) else None for near in (at - 1, at + 1)
            )
            choices = {key: sorted(values - {""}) for key, values in self._choices.items()}
            return {
                "contents": {"total": self._total, "hasCosts": self._has_costs, **choices},
                "counts": counts,
                "from": first,
                "matching": len(numbers),
                "rows": list(map(self._row, numbers[first : first + PAGE_SIZE])),
                "open": None
                if opened is None
                else {"row": self._row(opened), "at": at, "before": before, "after": after},
            }

    def gradable_counts(self, is_judged: bool) -> dict[str, int]:
        sql = "SELECT evaluator, count(*) FROM gradable WHERE is_judged = ? GROUP BY evaluator"
        with self._lock:
            return {name.decode(): count for name, count in self._db.execute(sql, (is_judged,))}

    def next_gradable(
        self, is_judged: bool, evaluator: str, skipped: int
    ) -> tuple[JsonObject, int, int] | None:
        """Return an entry's row, and the places of the trial and of its row to grade."""
        sql = "SELECT n, trial, position FROM gradable WHERE is_judged = ? AND ? IN (evaluator, x'') ORDER BY 1, 2, 3"
        with self._lock:
            found = self._db.execute(
                f"{sql} LIMIT 1 OFFSET ?", (is_judged, _name(evaluator), skipped)
            ).fetchone()
            return (self._row(found[0]), found[1], found[2]) if found else None

    def _found(self, query: Query) -> tuple[array[int], Counter[str]]:
        """Return the matching rows in order, and how many each filter would match."""
        if self._last and self._last[0] == query:
            return self._last[1:]
        tests = [("evaluator = ?", _name(query.evaluator))]
        tests += [("dataset = ?", _name(query.dataset))] if query.dataset else []
        tests += [("instr(tags, ?)", _tags([query.tag]))] if query.tag else []
        tests += [("instr(text, ?)", plain.to_bytes(word)) for word in query.words[:100]]
        column = key if (key := query.sort.removeprefix("-")) in _SORTS else "rank"
        sql = (
            f"SELECT n, filters FROM listings {'JOIN texts USING (n)' if query.words else ''} "
            f"WHERE {' AND '.join(test for test, _ in tests)} "
            f"ORDER BY {column} IS NULL, {column} {'DESC' if query.sort.startswith('-') else ''}, n"
        )
        numbers, by_filters, shown = array("q"), Counter[str](), f"|{query.show}|"
        for n, filters in self._db.execute(sql, [value for _, value in tests]):
            by_filters[filters] += 1
            if shown in filters:
                numbers.append(n)
        counts = Counter[str]()
        for filters, count in by_filters.items():
            counts.update(dict.fromkeys(filters.split("|"), count))
        self._last = (query, numbers, counts)
        return numbers, counts

    def _linked(self, query: Query) -> int | None:
        sql = "SELECT min(n) FROM rows WHERE id = ? AND ? IN (dataset, x'')"
        number: int | None = self._db.execute(sql, (_name(query.entry), _name(query.within))).fetchone()[0]
        return number

    def _row(self, number: int) -> Json:
        return plain.loads(
            self._db.execute("SELECT json FROM rows WHERE n = ?", (number,)).fetchone()[0].decode()
        )

    def _note_choices(self, row: JsonObject) -> None:
        self._has_costs |= "costText" in row
        found = (row["filters"][""], [row["dataset"]], row["filters"], row.get("tags", ()))
        for known, values in zip(self._choices.values(), found, strict=True):
            if len(known) < _MOST_CHOICES:
                known.update(values)


def _name(text: str) -> bytes:
    """An address cannot hold a lone surrogate. It has U+FFFD or "?" in its place, so all three are taken as one."""
    return text.replace("\ufffd", "?").encode(errors="replace")


def _tags(tags: Iterable[str]) -> bytes:
    return b"\xff".join([b"", *map(_name, tags), b""])


def _listings(n: int, row: JsonObject) -> list[tuple[object, ...]]:
    title = with_padded_numbers((row.get("title") or row["id"])[:100].casefold())
    place = (n, _name(row["dataset"]), _tags(row.get("tags", ())))
    sorts = (row["rank"], _name(title), row.get("ms"), row.get("cost"))
    sides = [side.get("scores", ()) for side in (row, row.get("base", {}), row.get("new", {}))]
    return [
        (
            _name(name),
            *place,
            "|".join(["", "", *keys, ""]),
            *sorts,
            *[_lowest(cells, name) for cells in sides],
        )
        for name, keys in row["filters"].items()
    ]


def _lowest(cells: list[list[Json]], evaluator: str) -> float | None:
    scores: list[float] = [
        score for name, _, _, score in cells if score is not None and evaluator in ("", name)
    ]
    return min(scores) if scores else None
