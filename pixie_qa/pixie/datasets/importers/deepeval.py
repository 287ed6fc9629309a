"""Reads DeepEval's goldens, as `EvaluationDataset.save_as` writes them. Its metrics are in code, not in the file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pydantic import Field

from pixie.datasets.importers.cases import Case, ForeignModel, Format, parsed
from pixie.datasets.tabular.tables import Table, parse_cell
from pixie.plain import Json, JsonObject

_SINGLE_TURN = ("expectedoutput", "actualoutput", "expectedtools", "expectations", "context")
_CONVERSATION = ("expectedoutcome", "userdescription", "turns")
_JSON_CELLS = ("expected_tools", "expectations", "additional_metadata", "custom_column_key_values", "turns")


class _Tool(ForeignModel):
    name: str
    input_parameters: JsonObject | None = None
    inputParameters: JsonObject | None = None


class _Expectations(ForeignModel):
    must: list[str] = Field(default_factory=list)
    must_not: list[str] = Field(default_factory=list)
    mustNot: list[str] = Field(default_factory=list)


class _Turn(ForeignModel):
    role: str
    content: str


class _Golden(ForeignModel):
    name: str | None = None
    comments: str | None = None
    context: list[str] | None = None
    additional_metadata: JsonObject | None = None
    custom_column_key_values: JsonObject | None = None
    expectations: _Expectations | None = None
    input: Json = None
    expected_output: Json = None
    expected_tools: list[_Tool] | None = None
    scenario: str | None = None
    expected_outcome: str | None = None
    user_description: str | None = None
    turns: list[_Turn] | None = None


def _joined(name: str) -> str:
    """DeepEval's service writes `expected_output` as `expectedOutput`, and people write `Expected Output`."""
    return name.lower().replace("_", "").replace(" ", "")


def _key_columns(table: Table) -> list[str]:
    """Return the columns that mark the table as DeepEval's, or none."""
    for first, others in (("input", _SINGLE_TURN), ("scenario", _CONVERSATION)):
        if first in table.names and (
            found := sorted(name for name in table.names if _joined(name) in others)
        ):
            return [first, *found] if table.is_text else [first]
    return []


def _read(table: Table) -> Iterator[Case]:
    known = {_joined(name): name for name in _Golden.model_fields}
    for number, written in table.whole_rows(_key_columns(table)):
        row = {known.get(_joined(key), key): one for key, one in written.items() if one != ""}
        golden = parsed(_Golden, _with_structures(row), table.place(number))
        if golden.input is None and not golden.scenario:
            raise table.empty_cell(number, "the input")
        yield _case(golden, table.place(number))


def _with_structures(row: JsonObject) -> JsonObject:
    """Read the lists and objects that a CSV or JSONL file holds as text."""
    row |= {key: parse_cell(row[key]) for key in _JSON_CELLS if key in row}
    if isinstance(context := row.get("context"), str):
        row["context"] = context.split("|")
    if isinstance(tools := row.get("expected_tools"), str) and re.fullmatch(r"[\w.;\- ]+", tools):
        row["expected_tools"] = [{"name": name.strip()} for name in tools.split(";")]
    return row


def _case(golden: _Golden, place: str) -> Case:
    case = Case(place, id=golden.name, description=golden.comments)
    for others in ({"context": golden.context}, golden.additional_metadata, golden.custom_column_key_values):
        case.keep(others)
    case.keep(golden.model_extra)
    criteria = [golden.expected_outcome] if golden.expected_outcome else []
    if rules := golden.expectations:
        criteria += rules.must + [f"This does not happen: {rule}" for rule in rules.must_not + rules.mustNot]
    if criteria:
        case.check("Rubric", {"criteria": criteria})
    if golden.expected_tools:
        calls = [
            {"name": tool.name, "arguments": tool.input_parameters or tool.inputParameters or {}}
            for tool in golden.expected_tools
        ]
        case.check("ToolCalls", {"calls": calls, "order": "any"})
    if golden.input is None:
        _add_conversation(case, golden)
        return case
    case.input_data = golden.input
    if golden.expected_output is not None:
        case.expectation, case.needs_default = golden.expected_output, True
    return case


def _add_conversation(case: Case, golden: _Golden) -> None:
    """Script what the user has said so far, and let a simulated user go on from there, as DeepEval does."""
    turns = golden.turns or []
    persona = {"persona": golden.user_description} if golden.user_description else {}
    case.turns = [{"input_data": turn.content} for turn in turns if turn.role == "user"]
    case.turns.append({"simulate": {"goal": golden.scenario, **persona}})
    case.keep({"turns": [turn.model_dump(exclude_none=True) for turn in turns]})
    if not case.evaluators:
        case.check("GoalReached")


FORMAT = Format("DeepEval's goldens", lambda table: bool(_key_columns(table)), _read)
