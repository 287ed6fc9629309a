"""Writes the rows of `pixie dataset export`, and reads them back as entries.

A row has `task`, `expected`, `rubric`, `actual` and `status`, as CARE's exports do. `id` and `entry` hold the rest of
the entry, and `dataset` holds the dataset's own keys. No value appears twice, so an edited cell always takes effect.
A conversation's `task` is a list with an item for each turn: its `input_data`, or its simulated user's goal.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pixie import files, plain
from pixie.datasets.documents import parse_json
from pixie.datasets.importers.cases import Imported
from pixie.datasets.named_files import as_written
from pixie.datasets.reading import Dataset
from pixie.datasets.tabular.spool import Spool
from pixie.datasets.tabular.tables import JSONL_SUFFIXES, SEPARATORS, Table
from pixie.errors import FileFormatError, UsageError
from pixie.file_kinds import EXPORT_COLUMNS
from pixie.model.dataset import SPLICE
from pixie.plain import Json, JsonObject
from pixie.scopes.inputs import items_by_name

REQUIRED_COLUMNS = ("task", "expected")
_USER_COLUMNS = ("id", "task", "expected", "rubric")
_JSON_CELLS = "json_cells"
"""This key of a CSV row's `entry` lists the columns whose cells are JSON, not text."""
_FORMULA = re.compile(r"'*[=+\-@]")
_LOST_IN_CSV = re.compile(r"^$|^\s|\s$|[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def header_of(dataset: Dataset) -> JsonObject:
    """Return the keys that the dataset file gives, apart from its name and its entries."""
    skipped = {"json_schema", "name", "entries", "benchmark"}
    header = dataset.header.model_dump(by_alias=True, exclude_unset=True, exclude=skipped)
    header |= {
        key: as_written(getattr(dataset.header, key)) for key in ("eval_input", "stub") if key in header
    }
    if "evaluators" in header:
        header["evaluators"] = [spec if len(spec) > 1 else spec["use"] for spec in header["evaluators"]]
    return {key: list(value) if isinstance(value, tuple) else value for key, value in header.items()}


def task_of(row: JsonObject) -> Json:
    if not row.get("turns"):
        return row["input_data"]
    return [_goal(turn) if turn.get("simulate") else turn["input_data"] for turn in row["turns"]]


def _goal(turn: JsonObject) -> str | None:
    return turn["simulate"].get("goal") if isinstance(turn["simulate"], dict) else None


def _without_task(turn: JsonObject) -> JsonObject:
    if turn.get("simulate") and _goal(turn):
        return turn | {"simulate": {key: value for key, value in turn["simulate"].items() if key != "goal"}}
    return {key: value for key, value in turn.items() if key != "input_data"}


def _with_task(turn: JsonObject, task: Json) -> JsonObject:
    if (user := turn.get("simulate")) is None:
        return {"input_data": task, **turn}
    return turn if task is None else turn | {"simulate": {"goal": task, **_as_object(user)}}


def _as_object(spec: Json) -> JsonObject:
    return spec if isinstance(spec, dict) else {"use": spec}


def other_keys(row: JsonObject) -> JsonObject:
    """Return an entry without the parts that have their own columns: id, task, expected value and rubric."""
    rest = {key: value for key, value in row.items() if key not in ("id", "input_data")}
    if rest.get("turns"):
        rest["turns"] = [_without_task(turn) for turn in rest["turns"]]
    if rest.get("expectation") is not None:
        del rest["expectation"]
    if (metadata := rest.get("eval_metadata")) and metadata.get("rubric"):
        del rest["eval_metadata"]
        if others := {key: value for key, value in metadata.items() if key != "rubric"}:
            rest["eval_metadata"] = others
    return rest


def write_export(path: Path, rows: Iterable[JsonObject]) -> None:
    suffix = path.suffix.lower()
    if suffix in JSONL_SUFFIXES:
        files.write_output(path, "".join(plain.dumps(row) + "\n" for row in rows))
    elif suffix in SEPARATORS:
        stream = io.StringIO()
        writer = csv.writer(stream, delimiter=SEPARATORS[suffix])
        writer.writerows([EXPORT_COLUMNS, *map(_cells, rows)])
        text = stream.getvalue()
        # Excel needs the byte-order mark to read UTF-8.
        files.write_output(path, text if text.isascii() else "\ufeff" + text)
    else:
        raise UsageError(f"cannot export to {files.shown(path)}", "End the name in .jsonl, .csv or .tsv.")


def read_export(table: Table) -> Imported:
    header: JsonObject = {}
    return Imported(Spool(_entries(table, header)), header)


def _entries(table: Table, header: JsonObject) -> Iterator[JsonObject]:
    """Yield the entries, and put the dataset's own keys in `header`."""
    for number, written in table.rows(REQUIRED_COLUMNS if table.is_text else ()):
        for column in REQUIRED_COLUMNS:
            table.cell(written, column, number)
        row = {key.lower(): value for key, value in written.items()}
        row = _values(row, table, number) if table.is_text else row
        for key in ("entry", "dataset"):
            if not isinstance(row.get(key) or {}, dict):
                row[key] = None  # The file is from another tool, whose column has the same name.
        if row.get("task", "") == "" and row.get("entry") is None:
            raise table.empty_cell(number, "the task")
        header |= (row.get("dataset") or {}) | header
        yield _entry(row, table, number)


def adapt_to_header(row: JsonObject, source: JsonObject, target: JsonObject) -> JsonObject:
    """Rewrite an entry from a dataset with the `source` header so that it means the same under `target`."""
    row = dict(row)
    scored = [row]
    if row.get("turns"):
        if source.get("reply") not in (None, target.get("reply")):
            raise UsageError(
                f"the conversations' reply is the output {source['reply']!r}, and the dataset's is not",
                'Import them into a new dataset, or give this one the same "reply".',
            )
        row["turns"] = [dict(turn) for turn in row["turns"]]
        # Giving evaluators to a part of a conversation that was not scored would make it so.
        scored = [
            case for case in (row, *row["turns"]) if "expectation" in case or case.get("evaluators")
        ] or [row]
    for case in scored:
        if (shared := source.get("evaluators")) and shared != target.get("evaluators"):
            case["evaluators"] = _all_evaluators(case, source)
        if (mark := source.get("min_score")) is not None and mark != target.get("min_score"):
            case["evaluators"] = [_with_min_score(spec, mark) for spec in _all_evaluators(case, target)]
    for key in ("eval_input", "stub"):
        own = row.get(key, ())
        missing = (item for item in source.get(key, ()) if item not in target.get(key, ()))
        if added := [item for item in missing if items_by_name([item]).keys().isdisjoint(items_by_name(own))]:
            row[key] = [*added, *own]
    return row


def _all_evaluators(row: JsonObject, header: JsonObject) -> list[str | JsonObject]:
    shared = header.get("evaluators") or ()
    return [
        one for spec in row.get("evaluators") or [SPLICE] for one in (shared if spec == SPLICE else [spec])
    ]


def _with_min_score(spec: str | JsonObject, mark: float) -> JsonObject:
    spec = _as_object(spec)
    return spec | {"min_score": mark} if spec.get("min_score") is spec.get("min_mean") is None else spec


def _entry(row: JsonObject, table: Table, number: int) -> JsonObject:
    entry = {"id": row["id"]} if row.get("id") is not None else {}
    entry |= {"input_data": row.get("task"), **(row.get("entry") or {})}
    if isinstance(turns := entry.get("turns"), list) and turns and all(type(one) is dict for one in turns):
        if not isinstance(tasks := entry.pop("input_data"), list) or len(tasks) != len(turns):
            raise FileFormatError(
                f"{table.place(number)}: the task is not a list with an item for each of its {len(turns)} turns",
                'To add or remove a turn, change both the task and the "turns" in the entry column.',
            )
        entry["turns"] = list(map(_with_task, turns, tasks))
    # CARE writes "" where there is no value.
    if row.get("expected") is not None and (row["expected"] != "" or row.get("entry") is not None):
        entry["expectation"] = row["expected"]
    # Metadata that is no object is refused later, when the entry is checked.
    if row.get("rubric") and isinstance(metadata := entry.get("eval_metadata") or {}, dict):
        entry["eval_metadata"] = metadata | {"rubric": row["rubric"]}
    return entry


def _cells(row: JsonObject) -> list[str]:
    as_json = [
        key
        for key in _USER_COLUMNS
        if (row[key] is not None or key == "task")
        and (not isinstance(row[key], str) or _LOST_IN_CSV.search(row[key]))
    ]
    if as_json:
        row = row | {key: plain.dumps(row[key]) for key in as_json}
        row["entry"] = row["entry"] | {_JSON_CELLS: as_json}
    cells = ("" if row[key] is None else plain.as_text(row[key]) for key in EXPORT_COLUMNS)
    # A spreadsheet would run such a cell as a formula.
    return ["'" + cell if _FORMULA.match(cell.lstrip()) else cell for cell in cells]


def _values(cells: JsonObject, table: Table, number: int) -> JsonObject:
    row = {
        key: cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
        for key, cell in cells.items()
        if cell
    }

    def parsed(key: str) -> Json:
        try:
            return parse_json(row[key], table.path)
        except FileFormatError:
            raise FileFormatError(
                f"{table.place(number)}: the {key!r} cell is not valid JSON",
                "That cell was exported as JSON. Write text in it inside double quotes.",
            ) from None

    row |= {key: parsed(key) for key in ("entry", "dataset") if row.get(key, "").startswith("{")}
    as_json = row["entry"].pop(_JSON_CELLS, []) if isinstance(row.get("entry"), dict) else []
    return row | {key: parsed(key) for key in _USER_COLUMNS if key in row and key in plain.leaves(as_json)}
