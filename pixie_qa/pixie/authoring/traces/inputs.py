"""Reads what `pixie trace --input` names: one JSON file, a JSONL file, a sheet, or a folder of JSON files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pixie import files, plain
from pixie.datasets.tabular.columns import MissingColumnError
from pixie.datasets.tabular.tables import JSONL_SUFFIXES, Table, parse_cell
from pixie.datasets.tabular.workbooks import WORKBOOK_SUFFIXES
from pixie.errors import FileFormatError, UsageError
from pixie.plain import Json

_SHEET_SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES)


@dataclass(frozen=True)
class TraceInput:
    place: str
    """Where the user wrote it."""
    value: Json
    """The `input_data`, or for a conversation a list with that of each turn."""
    output: Path
    is_conversation: bool = False


def read_inputs(
    source: Path,
    output: Path,
    columns: Sequence[str],
    *,
    are_turns: bool,
    sheet: str | None = None,
) -> list[TraceInput]:
    """Read and check every input before any is run. `output` is a folder unless it can be the only trace's file."""
    inputs = []
    for place, name, value in _values(source, columns, sheet):
        if plain.too_deep(value):
            raise files.nested_too_deep(place)
        if are_turns and not (isinstance(value, list) and value):
            raise FileFormatError(
                f"{place}: with --turns, an input is a list with the input_data of each turn",
                'Write it as ["Where is order 17?", "Cancel it"].',
            )
        inputs.append(TraceInput(place, value, output / f"{name}.jsonl", are_turns))
    if not inputs:
        lacks = "no .json file" if source.is_dir() else "no rows"
        raise UsageError(f"{files.shown(source)} has {lacks}", "Check the path.")
    is_file = output.suffix.lower() in JSONL_SUFFIXES
    if not _holds_many(source, columns) or (is_file and len(inputs) == 1):
        return [replace(inputs[0], output=output)]
    if (is_file and not output.is_dir()) or (output.exists() and not output.is_dir()):
        raise UsageError(
            f"{files.shown(source)} has {len(inputs):,} inputs, and --output {files.shown(output)} is not a folder",
            "Name a folder, such as pixie_qa/traces.",
        )
    return inputs


def _holds_many(source: Path, columns: Sequence[str]) -> bool:
    return bool(columns) or source.is_dir() or source.suffix.lower() in (*JSONL_SUFFIXES, *_SHEET_SUFFIXES)


def _values(source: Path, columns: Sequence[str], sheet: str | None) -> Iterator[tuple[str, str, Json]]:
    """Yield each input's place, the name of its trace and its value."""
    if not _holds_many(source, columns):
        yield files.shown(source), source.stem, files.read_json(source)
    elif source.is_dir():
        if columns:
            raise UsageError(
                f"--column is for a table, and {files.shown(source)} is a folder", "Leave it out."
            )
        for path in sorted(source.iterdir()):
            if path.suffix.lower() == ".json" and not path.name.startswith("."):
                yield files.shown(path), path.stem, files.read_json(path)
    elif not columns and source.suffix.lower() in _SHEET_SUFFIXES:
        raise UsageError(
            f"{files.shown(source)} is a sheet, and no --column says where its inputs are",
            "Name the column, as in --column question. With several, the input is an object of them.",
        )
    else:
        table = Table(source, sheet)
        try:
            for count, (number, row) in enumerate(table.rows(columns), 1):
                value = _from_columns(table, row, number, columns) if columns else row
                yield table.place(number), f"{source.stem}-{count:06}", value
        except MissingColumnError as error:
            raise MissingColumnError(error.message, "Name one of them with --column.") from None


def _from_columns(table: Table, row: Json, number: int, columns: Sequence[str]) -> Json:
    cells = {column: table.cell(row, column, number) for column in columns}
    if all(cell is None or cell == "" for cell in cells.values()):
        raise table.empty_cell(number, f"the column {columns[0]!r}")
    cells = {column: parse_cell(cell) if table.is_text else cell for column, cell in cells.items()}
    return cells if len(cells) > 1 else cells[columns[0]]
