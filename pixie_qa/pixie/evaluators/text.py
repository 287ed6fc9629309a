"""Evaluators that compare or search text."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from typing import Any

from pixie import plain
from pixie.errors import EvaluatorError
from pixie.evaluators.builtin import Builtin
from pixie.evaluators.evaluable import Evaluable, Evaluation


@dataclass(frozen=True, kw_only=True)
class ExactMatch(Builtin):
    """The output equals the expectation, as JSON."""

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        expected, actual = self.expected(evaluable), self.actual(evaluable)
        if plain.same(actual, expected):
            return Evaluation(1.0, "The output equals the expectation.")
        return Evaluation(
            0.0, f"The output differs from the expectation{_first_difference(expected, actual)}."
        )


@dataclass(frozen=True, kw_only=True)
class Contains(Builtin):
    """The output contains the expected text, or any of a list of them, in any letter case."""

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        wanted = search_terms(self.expected(evaluable), "Contains")
        for term in found_terms(wanted, self.actual(evaluable))[:1]:
            return Evaluation(1.0, f"The output contains {plain.brief(term)}.")
        missing = plain.brief(wanted[0]) if len(wanted) == 1 else f"any of {plain.brief(wanted, 200)}"
        return Evaluation(0.0, f"The output does not contain {missing}.")


def search_terms(expected: Any, evaluator: str) -> list[str]:
    terms = expected if isinstance(expected, list) else [expected]
    if not terms or any(isinstance(term, dict | list | None) or not str(term).strip() for term in terms):
        raise EvaluatorError(
            f"{evaluator} needs text to look for, not {plain.brief(expected)}",
            'Make "expectation" a text that is not blank, or a list of them.',
            cause=f"{evaluator} needs text",
        )
    return [plain.as_text(term) for term in terms]


def found_terms(terms: list[str], output: Any) -> list[str]:
    texts = [_folded(plain.as_text(leaf)) for leaf in plain.leaves(output) if leaf is not None]
    return [term for term in terms if any(_folded(term) in text for text in texts)]


def _folded(text: str) -> str:
    # "é" has two encodings that look the same.
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def _first_difference(expected: Any, actual: Any, path: str = "") -> str:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            if key not in expected or key not in actual:
                return f": {path}.{key} is {'missing' if key in expected else 'not expected'}"
            if not plain.same(expected[key], actual[key]):
                return _first_difference(expected[key], actual[key], f"{path}.{key}")
    if isinstance(expected, list) and isinstance(actual, list):
        for index, (left, right) in enumerate(zip(expected, actual, strict=False)):
            if not plain.same(left, right):
                return _first_difference(left, right, f"{path}[{index}]")
        return f": {path or 'it'} has {len(actual)} items, not {len(expected)}"
    return f": {path} is {plain.brief(actual, 60)}, not {plain.brief(expected, 60)}" if path else ""
