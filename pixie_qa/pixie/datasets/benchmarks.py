"""Reads a benchmark table: the columns that a `benchmark` block maps, in the order that it asks for."""

from __future__ import annotations

import ast
import os
import random
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from pixie import files, plain
from pixie.datasets.documents import read_document
from pixie.datasets.ids import IdAssigner
from pixie.datasets.importers.promptfoo_cells import is_check
from pixie.datasets.problems import InvalidDatasetError, describe
from pixie.datasets.tabular.spool import Spool
from pixie.datasets.tabular.tables import Table, parse_cell
from pixie.errors import FileFormatError
from pixie.model.dataset import GOLD, QUESTION, Benchmark
from pixie.plain import Json, JsonObject

_NumberedRows = Iterator[tuple[int, JsonObject]]
_PYTHON_TEXT = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""


def get_data(benchmark: Mapping[str, object]) -> dict[str, list[Json]]:
    """Read a benchmark table as one list for each mapped column.

    Args:
        benchmark: A dataset's `benchmark` block. It needs `path`, which is relative to the current folder, or
            `query`. It may have `name`, `key_map`, `shuffle`, `seed` and `limit`.

    Returns:
        A list for each alias in `key_map`, by default `q_ls` and `gt_ls`, with one item for each row.

    Raises:
        MechanicalError: The block is invalid, or the table cannot be read or lacks a mapped column.
    """
    return columns_of(checked_benchmark(benchmark, "benchmark", [Path.cwd()]))


def read_benchmark(path: Path, **overrides: object) -> Benchmark:
    """Read the block in a parameter file. Its table is looked for from the current folder, then beside the file."""
    block = read_document(path)
    while isinstance(block, dict) and "benchmark" in block:  # A pipeline's parameters nest it twice.
        block = block["benchmark"]
    if isinstance(block, dict):
        block = block | overrides
    return checked_benchmark(block, f"{files.shown(path)}, benchmark", [Path.cwd(), path.parent])


def checked_benchmark(block: object, place: str, folders: Sequence[Path]) -> Benchmark:
    try:
        return located(Benchmark.model_validate(block), folders)
    except ValidationError as error:
        raise InvalidDatasetError(list(describe(error, Benchmark, place))) from None


def located(benchmark: Benchmark, folders: Sequence[Path]) -> Benchmark:
    """Return a copy whose `path` is resolved against the first of the folders that has the file."""
    if benchmark.path is None:
        return benchmark
    given = os.path.expanduser(str(benchmark.path).replace("\\", "/"))
    candidates = [folder / given for folder in folders]
    return benchmark.model_copy(update={"path": next(filter(os.path.exists, candidates), candidates[0])})


def columns_of(benchmark: Benchmark) -> dict[str, list[Json]]:
    aliases = list(benchmark.key_map)
    cells: list[Json] = []
    for _, values in _mapped_rows(benchmark):
        cells += values
    columns = {alias: cells[index :: len(aliases)] for index, alias in enumerate(aliases)}
    if not benchmark.shuffle:
        return columns
    order = order_of(benchmark, len(cells) // len(aliases))
    return {alias: [column[row] for row in order] for alias, column in columns.items()}


def entry_rows(benchmark: Benchmark) -> _NumberedRows:
    """Yield each row's number in the table, and the row as an entry."""
    if QUESTION not in benchmark.key_map:
        raise FileFormatError(
            f'the benchmark\'s "key_map" has no {QUESTION}',
            f"Map {QUESTION} to the column with the questions.",
        )
    rows = _entries_in_order(benchmark)
    return _shuffled(rows, benchmark) if benchmark.shuffle else rows


def _entries_in_order(benchmark: Benchmark) -> _NumberedRows:
    for number, values in _mapped_rows(benchmark):
        others = dict(zip(benchmark.key_map, values, strict=True))
        entry = {"input_data": others.pop(QUESTION)}
        if (gold := others.pop(GOLD, None)) is not None and benchmark.path:
            entry["expectation"] = gold
        if others and benchmark.path:
            entry["eval_metadata"] = others
        yield number, entry


def _shuffled(rows: _NumberedRows, benchmark: Benchmark) -> _NumberedRows:
    # Ids are assigned before the shuffle, so that a repeated question has the same suffix under any seed.
    ids = IdAssigner()
    spool = Spool((number, {"id": ids.assign(row), **row}) for number, row in rows)
    ids.used.clear()
    yield from (spool[index] for index in order_of(benchmark, len(spool)))


def order_of(benchmark: Benchmark, count: int) -> Sequence[int]:
    """Return the indexes of the rows that the block takes out of `count`, in its order."""
    order = array("Q", range(count))
    if benchmark.shuffle:
        random.Random(benchmark.seed).shuffle(order)
    return order[: benchmark.most]


def _mapped_rows(benchmark: Benchmark) -> Iterator[tuple[int, list[Json]]]:
    """Yield each row's mapped values in the table's order. Without a shuffle, nothing past the limit is read."""
    key_map = benchmark.key_map
    if benchmark.path is None:
        only_row: JsonObject = {QUESTION: benchmark.query, GOLD: []}
        yield 1, [only_row.get(alias) for alias in key_map]
        return
    table, columns = Table(benchmark.path, benchmark.sheet), list(key_map.values())
    most = None if benchmark.shuffle else benchmark.most
    pairs, is_text, number = list(key_map.items()), table.is_text, 0
    for number, row in islice(table.rows(columns, most), most):
        values = []
        for alias, column in pairs:
            value = row.get(column) if type(row) is dict else None
            if is_text or value is None or value == "":  # Most cells need neither parsing nor checks.
                value = _value(table, number, alias, column, table.cell(row, column, number))
            values.append([value] if alias == GOLD and type(value) is not list else value)
        yield number, values
    if not number:
        raise FileFormatError(f"{files.shown(table.path)}: the table has no rows", "Check the path.")


def _value(table: Table, number: int, alias: str, column: str, cell: Json) -> Json:
    if alias in (QUESTION, GOLD) and (cell is None or cell == ""):
        raise table.empty_cell(number, f"the column {column!r}")
    if alias == GOLD and table.is_text and is_check(column, cell):
        raise FileFormatError(
            f"{table.place(number)}: {plain.brief(cell, 60)} is one of promptfoo's checks, not a gold answer",
            f"Convert the checks, with no --map: pixie dataset import NAME {files.shown(table.path)}",
        )
    return _python_list(parse_cell(cell), table, number) if table.is_text and alias != QUESTION else cell


def _python_list(cell: Json, table: Table, number: int) -> Json:
    """Parse a list as pandas writes it into a cell: ['a', 'b'] or, for an array, ['a' 'b']."""
    if not isinstance(cell, str) or not cell.startswith(("['", '["')):
        return cell
    with suppress(SyntaxError, ValueError):
        if re.fullmatch(rf"\[(?:{_PYTHON_TEXT}[,\s]*)+\]", cell):
            return [ast.literal_eval(text) for text in re.findall(_PYTHON_TEXT, cell)]
    raise FileFormatError(
        f"{table.place(number)}: {plain.brief(cell, 60)} starts like a list, but is not one",
        'Write it as a JSON list: ["a", "b"].',
    )
