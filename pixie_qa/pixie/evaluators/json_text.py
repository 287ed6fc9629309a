"""JSON that an app wrote as text, and whether it is valid."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from pixie.errors import EvaluatorError
from pixie.evaluators.builtin import Builtin
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.quoting import brief


def _refuse(constant: str) -> NoReturn:
    raise json.JSONDecodeError(f"{constant} is not a number that JSON allows", constant, 0)


_decode = json.JSONDecoder(parse_constant=_refuse).decode


def parse(text: str) -> Any:
    """Raises JSONDecodeError for what is not JSON, and EvaluatorError for what is too much to tell."""
    try:
        return _decode(text)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise too_much() from None


def too_much() -> EvaluatorError:
    return EvaluatorError(
        "the JSON is nested too deeply to read, or holds a number with thousands of digits",
        "Look at the output, or give the entry another evaluator.",
    )


def structure_in(value: Any) -> Any:
    """The object or array that a text spells out. Anything else is returned as it is."""
    if type(value) is str and value.lstrip()[:1] in ("{", "["):
        try:
            return parse(value)
        except json.JSONDecodeError:
            pass
    return value


@dataclass(frozen=True, kw_only=True)
class ValidJSON(Builtin):
    """The output is a JSON object or array, or is JSON that fits a schema."""

    needs = "nothing"
    takes_expectation = False
    schema: dict[str, Any] | bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schema is not None:
            from pixie.evaluators.schemas import compile_schema

            self.__dict__["_problem_in"] = compile_schema(self.schema)

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        value = self.actual(evaluable)
        if isinstance(value, str):
            try:
                value = parse(value)
            except json.JSONDecodeError as error:
                return Evaluation(0.0, f"The output is not JSON: {error}.")
        if self.schema is not None:
            problem_in: Callable[[Any], str | None] = self.__dict__["_problem_in"]
            if problem := problem_in(value):
                return Evaluation(0.0, f"The output does not fit the schema {problem}")
            return Evaluation(1.0, "The output fits the schema.")
        if isinstance(value, dict | list):
            return Evaluation(
                1.0, f"The output is a JSON {'object' if isinstance(value, dict) else 'array'}."
            )
        return Evaluation(0.0, f"The output is {brief(value)}, not a JSON object or array.")
