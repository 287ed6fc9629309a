"""Reads a dataset file, and checks its header and its entries."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import to_json

from pixie import files, plain, redaction
from pixie.datasets.documents import is_yaml, parse_json, read_document, read_lines
from pixie.datasets.ids import IdAssigner
from pixie.datasets.named_files import NamedFileProblem, NamedFiles
from pixie.datasets.problems import InvalidDatasetError, describe, problems_of
from pixie.datasets.yaml_cache import read_yaml
from pixie.errors import FileFormatError, MechanicalError
from pixie.model.dataset import SPLICE, DatasetFile, Entry, EvaluatorSpec
from pixie.plain import Json, JsonObject

MAX_PROBLEMS = 50
# The keys that lead to a recorded value or its shape do not count against the value's own depth.
_MAX_ROW_DEPTH = 2 * plain.MAX_DEPTH + 10
_PICKLED = re.compile(r'[{,]"(py/(?:reduce|object|type|function|repr|state|id|tuple|set|b64|b85))":')
_needs_a_look = redaction.searcher(r'"py/|Infinity|\$file"')
_validate_entry = Entry.__pydantic_validator__.validate_python


@dataclass
class Dataset:
    path: Path
    header: DatasetFile
    """All of the file's keys except the entries. Its `name` is always filled in."""
    rows: list[Json] | None = None
    """The entries as written, when they are in the file itself."""
    named_files: NamedFiles | None = None
    """Without it, as when rows are only checked, a reference to a file stays as it is written."""

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def entries_path(self) -> Path | None:
        """The JSONL file or the benchmark table that the entries come from, or None if they are in the dataset file."""
        if self.header.benchmark:
            return self.header.benchmark.path
        return self.path.parent / self.header.entries.replace("\\", "/") if self.header.entries else None

    def entries(
        self, wanted: Callable[[Entry], bool] | None = None, most: int | None = None
    ) -> Iterator[Entry]:
        """Yield the valid entries, and then raise InvalidDatasetError if any others had problems.

        Only entries that `wanted` accepts are yielded, and reading stops after `most` of those.
        """
        return (entry for _, entry in self.written_entries(wanted, most))

    def written_entries(
        self, wanted: Callable[[Entry], bool] | None = None, most: int | None = None
    ) -> Iterator[tuple[JsonObject, Entry]]:
        """Work like `entries`, but yield each entry together with the row that it was read from."""
        problems: list[MechanicalError] = []
        ids, taken = IdAssigner(), 0
        lines_of = None if self.header.benchmark else self.entries_path
        try:
            for number, row in self._rows():
                if taken == most:
                    break
                try:
                    if lines_of:
                        row = parse_json(row, lines_of, number)
                    entry = self._entry(row, ids)
                    if wanted is None or wanted(entry):
                        taken += 1
                        yield row, entry
                except (ValidationError, _EntryProblem, NamedFileProblem, FileFormatError) as error:
                    problems += _describe(error, self._place(number), row)
                    if len(problems) >= MAX_PROBLEMS:
                        stopped = f"{self._place(number)}: checking stopped after {len(problems)} problems"
                        raise FileFormatError(stopped, "Correct those, then check again.") from None
        except MechanicalError as error:
            problems += problems_of(error)
        if problems:
            raise InvalidDatasetError(problems)

    def _rows(self) -> Iterator[tuple[int, Json]]:
        if self.header.benchmark:
            from pixie.datasets.benchmarks import entry_rows

            return entry_rows(self.header.benchmark)
        return read_lines(path) if (path := self.entries_path) else enumerate(self.rows or ())

    def _place(self, number: int) -> str:
        if (path := self.entries_path) is None:
            return f"{files.shown(self.path)}, entries[{number}]"
        from pixie.datasets.tabular.tables import Table

        return Table(path).place(number)

    def _entry(self, row: Json, ids: IdAssigner) -> Entry:
        may_name_files = _check_values(row)
        loaded = self.named_files.loaded(row) if may_name_files and self.named_files else row
        entry: Entry = _validate_entry(loaded)
        if entry.id in ids.used:
            raise _EntryProblem(f"the id {entry.id!r} is used twice", "Give each entry an id of its own.")
        # pydantic's __setattr__ would cost more than the rest of this method, so the dict is written directly.
        fields = entry.__dict__
        fields["id"] = ids.assign(row)
        if entry.turns:
            self._fill_in_conversation(entry)
        elif entry.input_data is plain.UNSET:
            raise _EntryProblem("'input_data' is missing", 'Add "input_data", or "turns" for a conversation.')
        else:
            fields["evaluators"] = self._evaluators(entry.evaluators)
        return entry

    def _fill_in_conversation(self, entry: Entry) -> None:
        """Only what has an expectation or evaluators is scored. If nothing has, the whole conversation is."""
        if entry.input_data is not plain.UNSET:
            raise _EntryProblem('has both "input_data" and "turns"', 'Make "input_data" the first turn.')
        for position, turn in enumerate(entry.turns):
            if (turn.simulate is None) == (turn.input_data is plain.UNSET):
                problem = f'turns[{position}] needs either "input_data" or "simulate"'
                raise _EntryProblem(problem, "Give each turn exactly one of them.")
        scored = [case for case in entry.cases if case.evaluators or case.expectation is not plain.UNSET]
        # Built-ins take their criteria from `eval_metadata`, so on a turn it must not go unread.
        scored += [one for one in entry.turns if one.eval_metadata and self.header.evaluators]
        for case in scored or [entry]:
            case.__dict__["evaluators"] = self._evaluators(case.evaluators)
        if entry.eval_metadata:
            for turn in entry.turns:
                turn.__dict__["eval_metadata"] = {**entry.eval_metadata, **(turn.eval_metadata or {})}

    def _evaluators(self, own: tuple[EvaluatorSpec, ...]) -> tuple[EvaluatorSpec, ...]:
        specs = shared = self.header.evaluators
        if own:
            specs = tuple(one for spec in own for one in (shared if spec.use == SPLICE else (spec,)))
        if not specs:
            raise _EntryProblem("has no evaluator", 'Add "evaluators": ["Contains"] to it or to the dataset.')
        return specs


def read_dataset(path: Path, root: Path | None = None) -> Dataset:
    """Read a dataset and check its header. Entries are checked when they are read. `root` is the project's folder."""
    return dataset_from(read_yaml(path) if is_yaml(path) else read_document(path), path, root)


def dataset_from(document: Json, path: Path, root: Path | None = None) -> Dataset:
    place = files.shown(path)
    if not isinstance(document, dict):
        raise FileFormatError(
            f"{place}, line 1, column 1: not a dataset",
            'A dataset is an object with "runnable" and "entries". Keep other files out of its folder.',
        )
    named_files = NamedFiles(path.parent, root) if root else None
    try:
        _check_values({key: value for key, value in document.items() if key != "entries"})
        header = DatasetFile.model_validate(named_files.loaded(document) if named_files else document)
    except (ValidationError, _EntryProblem, NamedFileProblem) as error:
        raise InvalidDatasetError(_describe(error, place, None)) from None
    header.name = header.name or path.stem
    if re.search(r"^[/\\]|^[A-Za-z]:[/\\]|(?:^|[/\\])\.\.?(?:[/\\]|$)|[\x00-\x1f]", header.name):
        raise FileFormatError(f"{place}: the name {header.name!r} is a path", "Use a plain name.")
    has_entries = isinstance(header.entries, list) or (isinstance(header.entries, str) and header.entries)
    if not (header.entries is None if header.benchmark else has_entries):
        raise FileFormatError(
            f'{place}: needs either "entries" or "benchmark"',
            'Give "entries" a list of entries, or the name of a JSONL file beside the dataset.',
        )
    dataset = Dataset(path, header, named_files=named_files)
    if header.benchmark:
        from pixie.datasets.benchmarks import located

        header.benchmark = located(header.benchmark, [root or Path.cwd(), path.parent])
    elif isinstance(header.entries, list):
        dataset.rows, header.entries = header.entries, None
    return dataset


class _EntryProblem(Exception):
    """Carries a cause and a fix to the caller, which knows the place."""


def _check_values(row: Json) -> bool:
    """Refuse a row that is nested too deep, or that holds an infinite number or a pickled value.

    Return whether it may name a file.
    """
    with suppress(ValueError):
        text = to_json(row)  # Searching the text is several times quicker than walking the row.
        is_shallow = len(text) < 10_000 and text.count(b"[") + text.count(b"{") < _MAX_ROW_DEPTH
        if not _needs_a_look(text) and (is_shallow or not plain.too_deep(row, _MAX_ROW_DEPTH)):
            return False
    if plain.too_deep(row, _MAX_ROW_DEPTH):
        raise _EntryProblem(f"nested more than {plain.MAX_DEPTH} levels deep", "Flatten the value.")
    if any(isinstance(leaf, float) and math.isinf(leaf) for leaf in plain.leaves(row)):
        raise _EntryProblem("holds a number too large for JSON", "Write it as a string or as null.")
    if found := _PICKLED.search(plain.dumps_sorted(row)):
        raise _EntryProblem(
            f"holds a pickled value ({found[1]}), and pixie never unpickles",
            "Record the entry again with `pixie trace` and `pixie format`, or write the value as plain JSON.",
        )
    return True


def _describe(error: Exception, place: str, row: Json) -> list[MechanicalError]:
    if isinstance(error, MechanicalError):
        return [error]
    if isinstance(row, dict) and isinstance(row.get("id"), str):
        place += f" (id {row['id']!r})"
    if isinstance(error, ValidationError):
        model = DatasetFile if error.title == "DatasetFile" else Entry
        return list(islice(describe(error, model, place), MAX_PROBLEMS))
    return [FileFormatError(f"{place}: {error.args[0]}", error.args[1])]
