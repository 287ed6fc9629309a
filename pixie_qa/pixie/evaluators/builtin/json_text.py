"""This reads JSON that an app wrote as text, and checks that it is valid."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from pixie.errors import EvaluatorError
from pixie.evaluators.builtin.base import Builtin
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.quoting import brief
from pixie.model.compared import Compared
from pixie.plain import Json, JsonObject


def _refuse(constant: str) -> NoReturn:
    raise json.JSONDecodeError(f"{constant} is not a number that JSON allows", constant, 0)


_decode = json.JSONDecoder(parse_constant=_refuse).decode


def parse(text: str) -> Json:
    """Parse a text. Raise JSONDecodeError if it is not JSON, and EvaluatorError if it is too large to tell."""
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


def structure_in(value: Json) -> Json:
    """Return the object or array that a text spells out. Return anything else as it is."""
    if type(value) is str and value.lstrip()[:1] in ("{", "["):
        try:
            return parse(value)
        except json.JSONDecodeError:
            pass
    return value


@dataclass(frozen=True, kw_only=True)
class ValidJSON(Builtin):
    """The output is a JSON object or array, or is JSON that fits a schema.

    It scores 1 or 0. `schema` is a JSON Schema, and one that is invalid or too slow raises EvaluatorError. Without
    one, each of several captures has to be such JSON.
    """

    needs = "nothing"
    takes_expectation = False
    schema: JsonObject | bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._find_problem  # A bad schema is reported before any entry runs.

    @cached_property
    def _find_problem(self) -> Callable[[Json], str | None] | None:
        if self.schema is None:
            return None
        from pixie.evaluators.builtin.schemas import compile_schema

        return compile_schema(self.schema)

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        wanted = "a JSON object or array" if self.schema is None else "JSON that fits the schema"
        return [Compared("wanted", "other", wanted)]

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        value, picked = self.actual(evaluable), self.output or evaluable.selected
        captures = [
            one
            for one in evaluable.eval_output
            if (one.name == picked if picked else one.purpose == "output")
        ]
        if self.schema is not None or len(captures) == 1:
            return self._score(value)
        # Together they always make an object or an array, whatever each of them is.
        for capture in captures:
            if not (evaluation := self._score(capture.value)).score:
                return Evaluation(0.0, f"In {capture.name!r}: {evaluation.reasoning}")
        return Evaluation(1.0, "Each capture is a JSON object or array.")

    def _score(self, value: Json) -> Evaluation:
        if isinstance(value, str):
            try:
                value = parse(value)
            except json.JSONDecodeError as error:
                return Evaluation(0.0, f"The output is not JSON: {error}.")
        if self._find_problem:
            if problem := self._find_problem(value):
                return Evaluation(0.0, f"The output does not fit the schema {problem}")
            return Evaluation(1.0, "The output fits the schema.")
        if isinstance(value, dict | list):
            return Evaluation(
                1.0, f"The output is a JSON {'object' if isinstance(value, dict) else 'array'}."
            )
        return Evaluation(0.0, f"The output is {brief(value)}, not a JSON object or array.")
