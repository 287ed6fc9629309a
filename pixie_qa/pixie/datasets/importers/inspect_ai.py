"""Reads Inspect's samples, which have `input` and `target`. The scorer is in the task's code, not in the file."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import Field

from pixie.datasets.importers.cases import Case, ForeignModel, Format, by_lower_name, parsed
from pixie.datasets.importers.chat_samples import lone_message, sample_case, short_answer_evaluator
from pixie.datasets.tabular.tables import Table, parse_cell
from pixie.plain import Json, JsonObject

_OF_THE_SANDBOX = ("sandbox", "files", "setup")


class _Sample(ForeignModel):
    input: Json = None
    target: Json = None
    id: str | None = None
    description: str | None = None
    choices: list[str] | str | None = None
    metadata: JsonObject = Field(default_factory=dict)


def _read(table: Table) -> Iterator[Case]:
    known = _Sample.model_fields
    for number, written in table.whole_rows(["input", "target"] if table.is_text else ["input"]):
        row = by_lower_name(written, known)
        row |= {key: parse_cell(row[key]) for key in ("metadata", "choices") if key in row}
        sample = parsed(_Sample, row, table.place(number))
        case = sample_case(table, number, sample.input, sample.target)
        case.id, case.description = sample.id, sample.description
        case.keep(sample.metadata)
        others = sample.model_extra or {}
        case.keep_unused({key: others.pop(key) for key in _OF_THE_SANDBOX if key in others})
        case.keep(others)
        if sample.choices:
            case.input_data = {"input": case.input_data, "choices": _choices(sample.choices)}
            # With choices, a list means all of these letters. To pixie's evaluators it means any of them.
            if isinstance(case.expectation, list) and len(case.expectation) > 1:
                case.leave(
                    "choice", f"exactly these are chosen: {case.expectation}", "with several right letters"
                )
        yield case


def _choices(written: list[str] | str) -> list[str]:
    if isinstance(written, list):
        return written
    return [choice.strip() for choice in written.split("," if "," in written else None)]


FORMAT = Format(
    "Inspect's samples",
    lambda table: {"input", "target"} <= table.names,
    _read,
    lone_message,
    short_answer_evaluator,
)
