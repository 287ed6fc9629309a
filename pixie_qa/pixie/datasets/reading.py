"""A dataset file, checked, with its entries ready to run."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pixie import files, plain
from pixie.datasets.documents import read_document
from pixie.datasets.models import SPLICE, DatasetFile, Entry, EvaluatorSpec
from pixie.datasets.problems import InvalidDatasetError, describe, problems_of
from pixie.errors import FileFormatError, MechanicalError

MAX_PROBLEMS = 50
_PICKLED = re.compile(r'"py/(?:reduce|object|type|function|repr|state|id|tuple|set|b64|b85)":')


@dataclass
class Dataset:
    path: Path
    header: DatasetFile
    """Everything but the entries. Its `name` is filled in."""
    rows: list[Any] | None = None
    """The entries as written, when they are in the file itself."""

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def entries_path(self) -> Path | None:
        """The other file that the entries come from, if there is one."""
        return self.path.parent / self.header.entries if self.header.entries else None

    def entries(self) -> Iterator[Entry]:
        """The valid entries, one at a time. After the last, raises with all the problems of the others."""
        problems: list[MechanicalError] = []
        ids = _Ids()
        try:
            for path, place, row in self._rows():
                try:
                    yield self._entry(row, ids)
                except (ValidationError, _EntryProblem) as error:
                    problems += _describe_entry(error, f"{files.shown(path)}, {place}", row)
                    if len(problems) >= MAX_PROBLEMS:
                        break
        except MechanicalError as error:
            problems += problems_of(error)
        if problems:
            raise InvalidDatasetError(problems)

    def _rows(self) -> Iterator[tuple[Path, str, Any]]:
        if path := self.entries_path:
            return ((path, f"line {number}", row) for number, row in files.read_jsonl(path))
        return ((self.path, f"entries[{index}]", row) for index, row in enumerate(self.rows or ()))

    def _entry(self, row: Any, ids: _Ids) -> Entry:
        _check_depth(row)
        entry = Entry.model_validate(row)
        inputs = plain.dumps_sorted((entry.input_data, entry.eval_input))
        _check_not_pickled(inputs)
        # Written to the dict: pydantic's __setattr__ costs more than the rest of this method.
        vars(entry).update(id=ids.take(entry.id, inputs), evaluators=self._evaluators(entry.evaluators))
        return entry

    def _evaluators(self, own: tuple[EvaluatorSpec, ...]) -> tuple[EvaluatorSpec, ...]:
        shared = self.header.evaluators
        specs = (
            tuple(one for spec in own for one in (shared if spec.use == SPLICE else (spec,)))
            if own
            else shared
        )
        if not specs:
            raise _EntryProblem("has no evaluator", 'Add "evaluators": ["Contains"] to it or to the dataset.')
        return specs


def read_dataset(path: Path) -> Dataset:
    """Check a dataset's header. Its entries are checked as they are read."""
    document, place = read_document(path), files.shown(path)
    if not isinstance(document, dict):
        raise FileFormatError(
            f"{place}, line 1, column 1: not a dataset",
            'A dataset is an object with "runnable" and "entries". Keep other files out of its folder.',
        )
    try:
        _check_depth({key: value for key, value in document.items() if key != "entries"})
        header = DatasetFile.model_validate(document)
        _check_not_pickled(plain.dumps_sorted(header.eval_input))
    except (ValidationError, _EntryProblem) as error:
        raise InvalidDatasetError(_describe_entry(error, place, None)) from None
    header.name = header.name or path.stem
    if re.search(r"^[/\\]|^[A-Za-z]:[/\\]|(?:^|[/\\])\.\.(?:[/\\]|$)|[\x00-\x1f]", header.name):
        raise FileFormatError(f"{place}: the name {header.name!r} is a path", "Use a plain name.")
    if (header.entries is None) == (header.benchmark is None) or not isinstance(
        header.entries, list | str | None
    ):
        raise FileFormatError(
            f'{place}: needs either "entries" or "benchmark"',
            'Give "entries" a list of entries, or the name of a JSONL file beside the dataset.',
        )
    dataset = Dataset(path, header)
    if isinstance(header.entries, list):
        dataset.rows, header.entries = header.entries, None
    return dataset


def default_id(row: dict[str, Any]) -> str:
    """The id of an entry, as written, that gives none: a hash of its `input_data` and `eval_input`."""
    return input_hash(plain.dumps_sorted((row["input_data"], row.get("eval_input", []))))


def input_hash(inputs: str) -> str:
    return hashlib.sha256(inputs.encode()).hexdigest()[:12]


class _EntryProblem(Exception):
    """A cause and a fix, for which the caller knows the place."""


class _Ids:
    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def take(self, given: str, inputs: str) -> str:
        name = base = given or input_hash(inputs)
        if given in self._uses:
            raise _EntryProblem(f"the id {given!r} is used twice", "Give each entry an id of its own.")
        while name in self._uses:
            self._uses[base] += 1
            name = f"{base}-{self._uses[base]}"
        self._uses[name] = 1
        return name


def _check_depth(row: Any) -> None:
    # The keys that lead to a recorded value or its shape do not count against the value's own depth.
    if plain.too_deep(row, 2 * plain.MAX_DEPTH + 10):
        raise _EntryProblem(f"nested more than {plain.MAX_DEPTH} levels deep", "Flatten the value.")


def _check_not_pickled(text: str) -> None:
    if '"py/' in text and (found := _PICKLED.search(text)):
        raise _EntryProblem(
            f"holds a pickled value ({found[0][1:-2]}), and pixie never unpickles",
            "Record the entry again with `pixie trace` and `pixie format`, or write the value as plain JSON.",
        )


def _describe_entry(error: Exception, place: str, row: Any) -> list[MechanicalError]:
    if isinstance(row, dict) and isinstance(row.get("id"), str):
        place += f" (id {row['id']!r})"
    if isinstance(error, ValidationError):
        return list(describe(error, DatasetFile if error.title == "DatasetFile" else Entry, place))
    return [FileFormatError(f"{place}: {error.args[0]}", error.args[1])]
