"""Reads promptfoo's tests from a sheet, a list of tests, or a configuration and the files that it names."""

from __future__ import annotations

import glob
import math
import re
from collections.abc import Iterator
from functools import partial, reduce
from itertools import product
from pathlib import Path

from pydantic import Field

from pixie import files, plain
from pixie.datasets.documents import DOCUMENT_SUFFIXES, read_document
from pixie.datasets.importers.cases import Case, ForeignModel, Format, NoEquivalent, parsed
from pixie.datasets.importers.promptfoo_cells import EXPECTED_COLUMN, row_as_test
from pixie.datasets.importers.promptfoo_checks import Assertion, add_check
from pixie.datasets.tabular.tables import Table
from pixie.errors import FileFormatError
from pixie.plain import Json, JsonObject

MAX_COMBINATIONS = 100_000
MAX_FILLED_CHARACTERS = 10_000_000
_MAX_NESTING = 10
_FILE = "file://"
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%]")
_NOT_DATA = re.compile(r"\.(py|rb|[cm]?[jt]s)(:[\w.:]+)?$|\.(pdf|png|jpe?g|gif|webp|mp[34]|wav)$|://", re.I)


class _Test(ForeignModel):
    description: str | None = None
    vars: JsonObject | str | list[str] = Field(default_factory=dict)
    checks: list[Json] = Field(default_factory=list, alias="assert")
    options: JsonObject = Field(default_factory=dict)
    metadata: JsonObject = Field(default_factory=dict)
    threshold: float | None = None


class _Scenario(ForeignModel):
    config: Json
    tests: Json = Field(default_factory=lambda: [{}])


class _Configuration(ForeignModel):
    tests: Json = None
    defaultTest: Json = Field(default_factory=dict)
    scenarios: list[Json] | str = Field(default_factory=list)


def _fits(table: Table) -> bool:
    if table.is_text:
        return bool(_check_columns(table))
    if isinstance(table.document, dict):
        return not table.names.isdisjoint(("tests", "scenarios")) and "runnable" not in table.names
    return not table.names.isdisjoint(("vars", "assert"))


def _check_columns(table: Table) -> list[str]:
    return sorted(filter(EXPECTED_COLUMN.fullmatch, table.names))


class _Suite:
    """Reads one file's tests. Paths in it, and in the files that it names, start from its folder."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._folder = table.path.parent

    def cases(self) -> Iterator[Case]:
        if not isinstance(self._table.document, dict):
            for place, test in self._tests_in(self._table, 0):
                yield from self._cases(place, [test])
            return
        file = files.shown(self._table.path)
        given = parsed(_Configuration, self._table.document, file)
        shared = [test for _, test in self._tests(given.defaultTest, f"{file}, defaultTest")]
        for place, test in self._tests(given.tests, f"{file}, tests"):
            yield from self._cases(place, [*shared, test])
        for at, written in self._items(given.scenarios, f"{file}, scenarios", 0):
            scenario = parsed(_Scenario, written, at)
            for _, variant in self._tests(scenario.config, f"{at}.config"):
                for place, test in self._tests(scenario.tests, f"{at}.tests"):
                    yield from self._cases(place, [*shared, variant, test])

    def _tests(self, written: Json, place: str) -> Iterator[tuple[str, _Test]]:
        return ((at, self._test(item, at)) for at, item in self._items(written, place, 0))

    def _tests_in(self, table: Table, depth: int) -> Iterator[tuple[str, _Test]]:
        return ((at, self._test(item, at)) for at, item in self._rows(table, depth))

    def _test(self, written: Json, place: str) -> _Test:
        test = parsed(_Test, self._followed(written, place), place)
        if not isinstance(test.vars, dict):
            names = [test.vars] if isinstance(test.vars, str) else test.vars
            parts = (parsed(ForeignModel, one, at) for at, one in self._items(names, place, 0))
            test.vars = {key: value for part in parts for key, value in part}
        return test

    def _items(self, written: Json, place: str, depth: int) -> Iterator[tuple[str, Json]]:
        """Yield the objects of a list, in which a text stands for those in the files that it names."""
        if depth > _MAX_NESTING:
            raise FileFormatError(
                f"{place}: its files name each other in a circle", "Remove one of the names."
            )
        if isinstance(written, list):
            for index, item in enumerate(written):
                yield from self._items(item, f"{place}[{index}]", depth)
        elif isinstance(written, str) or (isinstance(written, dict) and "path" in written):
            name, _, sheet = str(written if isinstance(written, str) else written["path"]).partition("#")
            for path in self._paths(name.removeprefix(_FILE), place):
                yield from self._rows(Table(path, sheet or None), depth + 1)
        elif written is not None:
            yield place, written

    def _rows(self, table: Table, depth: int) -> Iterator[tuple[str, Json]]:
        if table.is_text:
            for number, row in table.whole_rows(_check_columns(table)):
                yield table.place(number), row_as_test(row)
        elif isinstance(table.document, dict):
            if "tests" in table.document and "config" not in table.document:  # A scenario has both.
                raise FileFormatError(
                    f"{files.shown(table.path)}: holds a configuration, where a list of tests is needed",
                    'Import it on its own, or leave only the list that is under "tests".',
                )
            yield files.shown(table.path), table.document
        else:
            for number, row in table.rows(()):
                yield from self._items(row, table.place(number), depth)

    def _paths(self, name: str, place: str) -> list[Path]:
        if _NOT_DATA.search(name):
            raise FileFormatError(
                f"{place}: {name} is code or an address, and pixie reads only files",
                "Save those tests as YAML, JSON or CSV, and name that file.",
            )
        return [
            self._folder / one
            for one in sorted(glob.glob(name, root_dir=self._folder, recursive=True)) or [name]
        ]

    def _followed(self, written: Json, place: str) -> Json:
        """Replace an object such as `{$ref: '#/assertionTemplates/polite'}` with what it points to."""
        if not isinstance(written, dict) or not isinstance(pointer := written.get("$ref"), str):
            return written
        file, _, path = pointer.partition("#")
        document = read_document(self._folder / file) if file else self._table.document
        try:
            steps = path.split("/")[1:]
            return reduce(lambda at, step: at[int(step) if isinstance(at, list) else step], steps, document)
        except (LookupError, TypeError, ValueError):
            raise FileFormatError(f"{place}: {pointer} points to nothing", "Correct the $ref.") from None

    def _cases(self, place: str, layers: list[_Test]) -> Iterator[Case]:
        """Yield the cases of a test, which is the last layer. The layers before it hold its defaults."""
        test = layers[-1]
        variables: JsonObject = {key: value for layer in layers for key, value in dict(layer.vars).items()}  # type: ignore[arg-type]
        options = {key: value for layer in layers for key, value in layer.options.items()}
        metadata = {key: value for layer in layers for key, value in layer.metadata.items()}
        unused = {key: value for layer in layers for key, value in (layer.model_extra or {}).items()}
        unused |= {
            key: options[key]
            for key in ("prefix", "suffix", "transformVars", "storeOutputAs")
            if key in options
        }
        with_checks = layers[1:] if options.get("disableDefaultAsserts") and len(layers) > 1 else layers
        checks = [one for layer in with_checks for one in self._checks(layer.checks, place, 0)]
        for combination in _combinations(variables, options, place):
            case = Case(place, combination, description=test.description)
            self._fill_in_variables(case)
            case.keep(metadata)
            for check in checks:
                add_check(case, check, options, partial(self._resolved, variables=case.input_data))
            if scoring := unused.get("assertScoringFunction"):
                case.leave("assertScoringFunction", scoring)
            case.keep_unused(unused)
            if any(layer.threshold is not None for layer in layers):
                case.remarks.append("the test's threshold is not used, so every check has to pass")
            yield case

    def _checks(self, written: list[Json], place: str, depth: int) -> Iterator[Assertion]:
        for at, item in self._items(written, f"{place}.assert", depth):
            check = parsed(Assertion, self._followed(item, at), at)
            if check.type == "assert-set" and check.threshold is None and check.weight != 0:
                yield from self._checks(check.members, at, depth + 1)
            else:
                yield check

    def _fill_in_variables(self, case: Case) -> None:
        variables = case.input_data
        # Files are read first, since a template may use their text.
        for name, value in sorted(variables.items(), key=lambda pair: not str(pair[1]).startswith(_FILE)):
            try:
                variables[name] = self._resolved(value, variables) if isinstance(value, str) else value
            except NoEquivalent as obstacle:
                case.remarks.append(f"the variable {name!r}, {obstacle.args[0]}, is copied as it is written")

    def _resolved(self, value: Json, variables: JsonObject) -> Json:
        """Return a value with the file that it names read, and the variables in it filled in."""
        if isinstance(value, list):
            return [self._resolved(item, variables) for item in value]
        if not isinstance(value, str):
            return value
        if not value.startswith((_FILE, "package:")):
            return _filled_in(value, variables) if "{" in value else value
        if not value.startswith(_FILE) or "*" in value or _NOT_DATA.search(name := value.removeprefix(_FILE)):
            raise NoEquivalent("with a file that is not plain data")
        path = self._folder / name
        return (
            read_document(path) if path.suffix.lower() in DOCUMENT_SUFFIXES else files.read_text(path).strip()
        )


def _filled_in(template: str, variables: JsonObject) -> str:
    names = _VARIABLE.findall(template)
    texts = {name: plain.as_text(variables[name]) for name in set(names) if name in variables}
    parts = [_VARIABLE.sub("", template), *texts.values()]
    if set(names) - texts.keys() or any(part.startswith(_FILE) or _TEMPLATE.search(part) for part in parts):
        raise NoEquivalent("with a template that is more than a variable's name")
    if sum(len(texts[name]) for name in names) > MAX_FILLED_CHARACTERS:
        raise NoEquivalent(f"with a template that gives over {MAX_FILLED_CHARACTERS:,} characters")
    return _VARIABLE.sub(lambda found: texts[found[1]], template)


def _combinations(variables: JsonObject, options: JsonObject, place: str) -> Iterator[JsonObject]:
    """Yield the variables once for each choice from those that are lists of texts, as promptfoo runs them."""
    expands = not options.get("disableVarExpansion")
    choices = [
        value if expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if math.prod(map(len, choices)) > MAX_COMBINATIONS:
        raise FileFormatError(
            f"{place}: its lists of variables give more than {MAX_COMBINATIONS:,} cases",
            "Shorten the lists, or set options.disableVarExpansion.",
        )
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _only_variable(variables: JsonObject) -> str | None:
    values = list(variables.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else None


FORMAT = Format("promptfoo's tests", _fits, lambda table: _Suite(table).cases(), _only_variable)
