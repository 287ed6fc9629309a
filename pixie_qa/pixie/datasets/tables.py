"""Tables as rows of named values: JSONL, JSON, Parquet, CSV and TSV."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from pixie import files
from pixie.datasets.documents import parse_json, read_document, read_lines
from pixie.errors import FileFormatError, did_you_mean, listing, missing_extra

JSONL_SUFFIXES = (".jsonl", ".ndjson")
SEPARATORS = {".csv": ",", ".tsv": "\t"}
_BATCH_ROWS = 1024

Rows = Iterator[tuple[int, Any]]


class MissingColumnError(FileFormatError):
    """A table, or one row of it, lacks a column that was asked for."""


@dataclass(frozen=True)
class Table:
    path: Path

    @cached_property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @cached_property
    def is_text(self) -> bool:
        """Whether every cell is text, so that a list or an object has to be spelled out in it."""
        return self.suffix in SEPARATORS

    def place(self, number: int) -> str:
        unit = "row" if self.suffix in (".json", ".parquet") else "line"
        return f"{files.shown(self.path)}, {unit} {number}"

    def rows(self, columns: Sequence[str], most: int | None = None) -> Rows:
        """Each row with its number from 1. It is enough to read `columns`, of the first `most` rows."""
        path = self.path
        if self.suffix in JSONL_SUFFIXES:
            return ((number, parse_json(line, path, number)) for number, line in read_lines(path))
        if self.is_text:
            from pixie.datasets.csv_files import read_csv

            return read_csv(path, SEPARATORS[self.suffix], columns)
        if self.suffix == ".parquet":
            return enumerate(_parquet_rows(path, columns, min(most or _BATCH_ROWS, _BATCH_ROWS)), 1)
        if self.suffix != ".json":
            raise FileFormatError(
                f"{files.shown(path)}: not a kind of table that pixie reads",
                "Save it as .jsonl, .json, .csv, .tsv or .parquet.",
            )
        if not isinstance(document := read_document(path), list):
            raise FileFormatError(f"{files.shown(path)}: not a list of rows", "Write it as [{…}, {…}].")
        return enumerate(document, 1)

    def has(self, columns: Sequence[str]) -> bool:
        """Whether the first row has all these columns."""
        try:
            for number, row in islice(self.rows(columns, 1), 1):
                for column in columns:
                    self.cell(row, column, number)
        except MissingColumnError:
            return False
        return True

    def cell(self, row: Any, column: str, number: int) -> Any:
        """A row's value. A dotted name reaches into objects and lists."""
        if not isinstance(row, dict):
            raise FileFormatError(f"{self.place(number)}: the row is not an object", "Write it as {…}.")
        value: Any = row
        rest = column
        while True:
            members = {str(at): item for at, item in enumerate(value)} if type(value) is list else value
            if (name := column_for(rest, members if isinstance(members, dict) else ())) is None:
                raise missing_column(self.place(number), column, _dotted_names(row))
            value, rest = members[name], rest[len(name) + 1 :]
            if not rest:
                return value
            value = spelled_out(value) if self.is_text else value


def column_for(name: str, columns: Any) -> str | None:
    """The column that a name means, or that a dotted name starts in. Letter case only breaks ties."""
    if name in columns:
        return name
    if (first := name.partition(".")[0]) in columns:
        return first
    starts = [column for column in columns if f"{name.lower()}.".startswith(f"{column.lower()}.")]
    return max(starts, key=len, default=None)


def missing_column(place: str, column: str, columns: Sequence[str]) -> MissingColumnError:
    hint = did_you_mean(column, columns, otherwise="")
    return MissingColumnError(
        f"{place}: no column {column!r}; it has {listing(columns, 30) or 'none'}",
        f'{hint} Add it there, or name another in "key_map" or with --map.'.lstrip(),
    )


def spelled_out(cell: Any) -> Any:
    """The list or object that a text cell spells as JSON, or else the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        try:
            return parse_json(cell, Path())
        except FileFormatError:
            pass
    return cell


def _dotted_names(row: dict[str, Any]) -> list[str]:
    nested = [f"{name}.{key}" for name, value in row.items() if isinstance(value, dict) for key in value]
    return [*row, *nested]


def _parquet_rows(path: Path, columns: Sequence[str], batch_rows: int) -> Iterator[Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("Reading Parquet", "pyarrow") from None
    with files.reading(path), path.open("rb") as stream:
        try:
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            names = table.schema_arrow.names
            needed = {column: column_for(column, names) for column in columns}
            for column in (column for column, name in needed.items() if name is None):
                raise missing_column(f"{files.shown(path)}, row 1", column, names)
            wanted = list(dict.fromkeys(needed.values())) or None
            for batch in table.iter_batches(batch_rows, columns=wanted, use_threads=False):
                rows = batch.to_pylist(maps_as_pydicts="strict")
                # Through JSON, so that dates, decimals and NaN become plain values.
                yield from from_json(to_json(rows, inf_nan_mode="null", fallback=str))
        except (pyarrow.ArrowException, ValueError, KeyError) as error:
            raise FileFormatError(
                f"{files.shown(path)}: cannot be read as Parquet ({error})", "Download or write it again."
            ) from None
