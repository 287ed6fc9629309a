"""Reads a dataset of pydantic-evals, as `Dataset.to_file` writes it in YAML or JSON."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta

from pydantic import Field, TypeAdapter, ValidationError

from pixie import files
from pixie.datasets.importers.cases import Case, ForeignModel, Format, NoEquivalent, literal, parsed
from pixie.datasets.tabular.tables import Table
from pixie.errors import FileFormatError
from pixie.plain import Json, JsonObject

# An evaluator that is given one value takes it as this argument.
_FIRST_ARGUMENTS = {
    "Equals": "value",
    "EqualsExpected": "evaluation_name",
    "Contains": "value",
    "MaxDuration": "seconds",
    "MaxModelRequests": "max_requests",
    "LLMJudge": "rubric",
    "StructuredJudge": "questions",
    "ToolCorrectness": "expected_tools",
    "TrajectoryMatch": "expected_trajectory",
}


class _Case(ForeignModel):
    name: str | None = None
    inputs: Json
    metadata: Json = None
    expected_output: Json = None
    evaluators: list[Json] = Field(default_factory=list)


class _Dataset(ForeignModel):
    cases: list[Json]
    evaluators: list[Json] = Field(default_factory=list)
    report_evaluators: list[Json] = Field(default_factory=list)


def _read(table: Table) -> Iterator[Case]:
    file = files.shown(table.path)
    dataset = parsed(_Dataset, table.document, file)
    for index, written in enumerate(dataset.cases):
        place = f"{file}, cases[{index}]"
        given = parsed(_Case, written, place)
        case = Case(place, given.inputs, id=given.name)
        if given.expected_output is not None:
            case.expectation = given.expected_output
        case.keep(given.metadata if isinstance(given.metadata, dict) else {"metadata": given.metadata})
        case.keep_unused(given.model_extra or {})
        if dataset.report_evaluators and not index:
            case.remarks.append("left out: report_evaluators, which analyse a whole run")
        for spec in (*dataset.evaluators, *given.evaluators):
            kind, arguments = _kind_and_arguments(spec, place)
            first = len(case.evaluators)
            try:
                _convert(case, kind, arguments, given.expected_output)
            except NoEquivalent as obstacle:
                case.leave(kind, spec, *obstacle.args)
            if isinstance(name := arguments.get("evaluation_name"), str) and name:
                for added in case.evaluators[first:]:
                    added["name"] = name
        yield case


def _kind_and_arguments(spec: Json, place: str) -> tuple[str, JsonObject]:
    if isinstance(spec, str):
        return spec, {}
    if not isinstance(spec, dict) or len(spec) != 1:
        raise FileFormatError(
            f"{place}: an evaluator is neither a name nor one name with its arguments",
            "Write it as EqualsExpected, or as Contains: text.",
        )
    [(kind, given)] = spec.items()
    return kind, given if isinstance(given, dict) else {_FIRST_ARGUMENTS.get(kind, ""): given}


def _convert(case: Case, kind: str, arguments: JsonObject, expected: Json) -> None:
    match kind, arguments:
        case "EqualsExpected", _:
            if expected is not None:  # pydantic-evals skips it otherwise.
                case.check("ExactMatch")
        case "Equals", {"value": value}:
            case.check_equal(value)
        case "Contains", {"value": value}:
            _convert_contains(case, value, arguments, expected)
        case "MaxDuration", {"seconds": duration}:
            try:
                case.check(
                    "Budget", {"seconds": TypeAdapter(timedelta).validate_python(duration).total_seconds()}
                )
            except ValidationError:
                raise NoEquivalent("with a duration that cannot be read") from None
        case "MaxModelRequests", {"max_requests": int(most)}:
            case.check("Budget", {"llm_calls": most})
        case "LLMJudge" | "StructuredJudge", {"include_expected_output": True}:
            raise NoEquivalent("with include_expected_output")
        case "LLMJudge", {"assertion": False}:
            raise NoEquivalent("with a score and no assertion")
        case ("LLMJudge", {"rubric": str(rubric)}) | ("StructuredJudge", {"questions": str(rubric)}):
            case.check("Rubric", {"criteria": rubric})
        case "StructuredJudge", {"questions": dict(questions)}:
            case.check("Rubric", {"criteria": list(questions.values())})
        case "ToolCorrectness", {"expected_tools": [_, *_] as names, "allow_extra": True}:
            case.check("ToolCalls", {"calls": names, "order": "any"})
        case "ToolCorrectness", {"expected_tools": list(names)} if not arguments.get("allow_extra"):
            if any(name != names[0] for name in names):
                raise NoEquivalent("with several tools and no allow_extra")
            case.check("ToolCalls", {"calls": names, "order": "exact"})
        case "TrajectoryMatch", {"expected_trajectory": list(names), "order": "exact"}:
            case.check("ToolCalls", {"calls": names, "order": "exact"})
        case _:
            raise NoEquivalent


def _convert_contains(case: Case, value: Json, arguments: JsonObject, expected: Json) -> None:
    if isinstance(value, dict) and not arguments.get("as_strings"):
        fields = {key: {"const": item} for key, item in value.items()}
        schema = {"type": "object", "required": list(value), "properties": fields}
        case.check("ValidJSON", {"schema": schema}, name="Contains")
    # In a list it looks for an item, and in an object for a key. pixie's evaluators would search the text.
    elif not isinstance(value, str) or not value.strip() or isinstance(expected, list | dict):
        raise NoEquivalent("on something other than text")
    elif arguments.get("case_sensitive", True):
        case.check("Regex", {"pattern": literal(value)}, name="Contains")
    else:
        case.check("Contains", {"text": value})


FORMAT = Format(
    "a dataset of pydantic-evals",
    lambda table: isinstance(table.document, dict) and "cases" in table.document,
    _read,
)
