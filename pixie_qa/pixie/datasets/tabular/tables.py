"""Reads a JSONL, JSON, YAML or Parquet table, or a sheet, as rows of named values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from pydantic_core import from_json, to_json

from pixie import files
from pixie.datasets.documents import DOCUMENT_SUFFIXES, parse_json, read_document, read_lines
from pixie.datasets.tabular.columns import MissingColumnError, column_for, missing_column
from pixie.datasets.tabular.csv_files import CsvFile
from pixie.datasets.tabular.workbooks import WORKBOOK_SUFFIXES, Workbook
from pixie.errors import FileFormatError, missing_extra
from pixie.plain import Json, JsonObject

JSONL_SUFFIXES = (".jsonl", ".ndjson")
SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_BATCH_ROWS = 1024


class Table:
    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self._sheet_name = sheet
        self.suffix = path.suffix.lower()
        self.is_text = self.suffix in SEPARATORS or self.suffix in WORKBOOK_SUFFIXES
        """Whether every cell is text, so that a list or an object has to be written in it as JSON."""

    def place(self, number: int) -> str:
        unit = "line" if self.suffix in SEPARATORS or self.suffix in JSONL_SUFFIXES else "row"
        return f"{self._shown}, {unit} {number}"

    def empty_cell(self, number: int, what: str) -> FileFormatError:
        return FileFormatError(f"{self.place(number)}: {what} is empty", "Fill it in, or remove the row.")

    @cached_property
    def _shown(self) -> str:
        return files.shown(self.path)

    @cached_property
    def _sheet(self) -> CsvFile | Workbook:
        if self.suffix in SEPARATORS:
            return CsvFile(self.path, SEPARATORS[self.suffix])
        return Workbook(self.path, self._sheet_name)

    @cached_property
    def document(self) -> Json:
        """The whole of a JSON or YAML file, or None for any other kind."""
        return read_document(self.path) if self.suffix in DOCUMENT_SUFFIXES else None

    @cached_property
    def names(self) -> set[str]:
        """The names that its columns may have, in lower case. In a sheet, these are all the cells near the top."""
        if self.is_text:
            return {name.lower() for header in self._sheet.headers for name in header.names}
        rows = [(1, self.document)] if isinstance(self.document, dict) else islice(self.rows((), 1), 1)
        return {name.lower() for _, row in rows if isinstance(row, dict) for name in row}

    def rows(self, columns: Sequence[str], most: int | None = None) -> Iterator[tuple[int, Json]]:
        """Yield each row with its number, from 1. The caller needs only `columns`, and only the first `most` rows."""
        path = self.path
        if self.suffix in JSONL_SUFFIXES:
            return ((number, parse_json(line, path, number)) for number, line in read_lines(path))
        if self.is_text:
            return self._sheet.rows(columns)
        if self.suffix == ".parquet":
            return enumerate(_parquet_rows(path, columns, min(most or _BATCH_ROWS, _BATCH_ROWS)), 1)
        if self.suffix not in DOCUMENT_SUFFIXES:
            raise FileFormatError(
                f"{files.shown(path)}: not a kind of table that pixie reads",
                "Save it as .jsonl, .json, .csv, .tsv, .xlsx or .parquet.",
            )
        if not isinstance(self.document, list):
            raise FileFormatError(f"{files.shown(path)}: not a list of rows", "Write it as [{…}, {…}].")
        return enumerate(self.document, 1)

    def whole_rows(self, columns: Sequence[str]) -> Iterator[tuple[int, JsonObject]]:
        """Work like `rows` for a caller that keeps every column. Each row is an object that has `columns`."""
        if self.is_text:
            yield from self._sheet.rows(columns, keeps_all=True)
            return
        for number, row in self.rows(()):
            for column in columns:
                self.cell(row, column, number)
            yield number, row

    def has(self, columns: Sequence[str]) -> bool:
        """Tell whether the first row has all these columns."""
        try:
            for number, row in islice(self.rows(columns, 1), 1):
                for column in columns:
                    self.cell(row, column, number)
        except MissingColumnError:
            return False
        return True

    def cell(self, row: Json, column: str, number: int) -> Json:
        """Return a row's value in a column. A dotted name reaches into objects and lists."""
        if not isinstance(row, dict):
            raise FileFormatError(f"{self.place(number)}: the row is not an object", "Write it as {…}.")
        value: Json = row
        rest = column
        while True:
            members = {str(at): item for at, item in enumerate(value)} if type(value) is list else value
            if (name := column_for(rest, members if isinstance(members, dict) else ())) is None:
                raise missing_column(self.place(number), column, _dotted_names(row))
            value, rest = members[name], rest[len(name) + 1 :]
            if not rest:
                return value
            value = parse_cell(value) if self.is_text else value


def parse_cell(cell: Json) -> Json:
    """Parse a text cell that holds a JSON list or object. Return any other cell as it is."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(FileFormatError):
            return parse_json(cell, Path())
    return cell


def _dotted_names(row: JsonObject) -> list[str]:
    nested = [f"{name}.{key}" for name, value in row.items() if isinstance(value, dict) for key in value]
    return [*row, *nested]


def _parquet_rows(path: Path, columns: Sequence[str], batch_rows: int) -> Iterator[Json]:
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
                # A round trip through JSON turns dates, decimals and NaN into plain values.
                yield from from_json(to_json(rows, inf_nan_mode="null", fallback=str))
        except (pyarrow.ArrowException, ValueError, KeyError) as error:
            raise FileFormatError(
                f"{files.shown(path)}: cannot be read as Parquet ({error})", "Download or write it again."
            ) from None
