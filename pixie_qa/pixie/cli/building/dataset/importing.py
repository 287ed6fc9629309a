"""Defines the command `pixie dataset import`."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeVar, cast

import typer

from pixie import files, plain
from pixie.cli.building.dataset import shared
from pixie.datasets import benchmarks, exports
from pixie.datasets.editing import editing
from pixie.datasets.ids import default_id
from pixie.datasets.importers.cases import Imported
from pixie.datasets.reading import dataset_from
from pixie.datasets.tabular.spool import Spool
from pixie.datasets.tabular.tables import Table
from pixie.errors import UsageError
from pixie.model.dataset import GOLD, QUESTION, Benchmark, EvaluatorSpec
from pixie.plain import Json, JsonObject
from pixie.project import load_project

Option = typer.Option
_Row = TypeVar("_Row")


def command(
    name: shared.Name,
    file: Annotated[
        Path,
        typer.Argument(
            help="A table, an export, another tool's dataset, or a YAML file with a benchmark block."
        ),
    ],
    mapping: Annotated[
        list[str] | None,
        Option("--map", help="ALIAS=COLUMN. Default: q_ls=question and gt_ls=golden_answers. Repeat it."),
    ] = None,
    sheet: Annotated[str | None, Option(help="The workbook's sheet, if several have the columns.")] = None,
    shuffle: Annotated[bool | None, Option("--shuffle/--no-shuffle", help="Shuffle the rows.")] = None,
    seed: Annotated[int | None, Option(help="The shuffle's seed. Default: 42.")] = None,
    limit: Annotated[int | None, Option(help="How many rows to take after the shuffle; -1 for all.")] = None,
    runnable: shared.Runnable = None,
    evaluator: Annotated[
        list[str] | None, Option(help="What scores these rows. Default: Contains. Repeat it for several.")
    ] = None,
) -> None:
    """Copy rows into a dataset, skipping those already there. The dataset is created on first use."""
    project = load_project()
    given = {"sheet": sheet, "shuffle": shuffle, "seed": seed, "limit": limit}
    options = {key: value for key, value in given.items() if value is not None}
    imported = _read(file, shared.mapped(mapping, "q_ls=question"), options, evaluator or [])
    source = imported.header | ({"evaluators": evaluator} if evaluator else {})
    header = shared.new_header(project, runnable) | source | ({"runnable": runnable} if runnable else {})
    # The rows are checked as a dataset of their own, so that a problem is reported against their file.
    checked = dataset_from(header | {"entries": []}, file)
    checked.rows = cast("list[Json]", (row | {"id": ""} for row in imported.rows))
    unscorable = sum(
        any(
            case.expectation is plain.UNSET and any(map(_is_contains_expectation, case.evaluators))
            for case in entry.cases
        )
        for entry in checked.entries()
    )
    with editing(project, name, header) as editor:
        shared.check_runnable(editor.dataset, runnable)
        if not editor.document.get("evaluators"):
            source = {"evaluators": ["Contains"]} | source
        rows = (exports.adapt_to_header(row, source, editor.document) for row in imported.rows)
        added = editor.append(_new_rows(rows, editor.rows(), imported.is_converted))
    shared.print_added("imported", "into", editor.dataset, len(added), len(imported.rows))
    for note in imported.notes:
        shared.note(note)
    if unscorable and added:
        shared.note(
            f'{unscorable:,} of them have no expected text, which Contains needs. Add an "expectation".'
        )
    shared.note_if_sample(project, editor.dataset)


def _is_contains_expectation(spec: EvaluatorSpec) -> bool:
    return spec.use == shared.CONTAINS.use and "text" not in spec.arguments


def _read(file: Path, key_map: dict[str, str], options: JsonObject, evaluators: list[str]) -> Imported:
    from pixie.datasets.importers import promptfoo, registry

    table = Table(file, options.get("sheet"))
    benchmark = benchmarks.checked_benchmark({"path": file, **options}, "the options", [Path.cwd()])
    is_block = isinstance(table.document, dict)
    # promptfoo's variables can have any names, even those of an export's or a benchmark's columns.
    has_checks = table.is_text and promptfoo.FORMAT.fits(table)
    if not key_map and not is_block and not has_checks and table.has(exports.REQUIRED_COLUMNS):
        imported = exports.read_export(table)
        imported.rows = _sample(imported.rows, benchmark)
        return imported
    has_defaults = set(benchmark.key_map.values()) <= table.names and not has_checks
    is_plain = not is_block and (key_map or has_defaults)
    if not is_plain and (source := registry.format_of(table)):
        if key_map:
            raise UsageError(f"{files.shown(file)} holds {source.title}, not a table", "Leave out --map.")
        cases = Spool(islice(source.read(table), None if benchmark.shuffle else benchmark.most))
        return registry.convert(source, _sample(cases, benchmark), evaluators)
    if is_block:
        benchmark = benchmarks.read_benchmark(file, **options)
        benchmark.key_map = benchmark.key_map | key_map
    else:
        benchmark.key_map = _with_defaults(key_map, benchmark, table)
    del table  # A JSON file or a workbook is read again below, and need not be in memory twice.
    return Imported(Spool(row for _, row in benchmarks.entry_rows(benchmark)))


def _sample(rows: Spool[_Row], benchmark: Benchmark) -> Spool[_Row]:
    if not rows:
        raise UsageError(f"{files.shown(benchmark.path or '')}: the table has no rows", "Check the path.")
    if not benchmark.shuffle and benchmark.most is None:
        return rows
    return Spool(rows[index] for index in benchmarks.order_of(benchmark, len(rows)))


def _with_defaults(key_map: dict[str, str], benchmark: Benchmark, table: Table) -> dict[str, str]:
    """Add the default columns to `key_map`. The answers' column may be absent if the user named the questions' one."""
    full = benchmark.key_map | key_map
    if QUESTION in key_map and GOLD not in key_map and not table.has([full[GOLD]]):
        del full[GOLD]
    return full


def _new_rows(
    rows: Iterator[JsonObject], existing: Iterator[JsonObject], by_checks: bool
) -> Iterator[JsonObject]:
    def content(row: JsonObject) -> str:
        scoring = [
            [case.get("expectation"), case.get("eval_metadata") or None, by_checks and case.get("evaluators")]
            for case in (row, *(row.get("turns") or ()))
        ]
        return default_id(row) + plain.dumps_sorted(scoring)

    there = Counter(map(content, existing))
    for row in rows:
        if there and there[key := content(row)] > 0:
            there[key] -= 1
        else:
            yield row
