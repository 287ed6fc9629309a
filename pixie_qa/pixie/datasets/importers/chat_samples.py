"""Holds what the samples of OpenAI evals and Inspect share: an input of text or messages, and short answers."""

from __future__ import annotations

from pixie import plain
from pixie.datasets.importers.cases import Case
from pixie.datasets.tabular.tables import Table, parse_cell
from pixie.plain import Json


def sample_case(table: Table, number: int, given: Json, answer: Json) -> Case:
    if given in (None, []):
        raise table.empty_cell(number, "the input")
    if table.is_text:
        answer = parse_cell(answer)
    return Case(table.place(number), given, expectation=plain.UNSET if answer in (None, []) else answer)


def lone_message(given: Json) -> str | None:
    """Return the text of an input that is a text, or one message from the user."""
    match given:
        case str(text):
            return text
        case [{"role": "user", "content": str(text), **others}] if not others:
            return text
    return None


def short_answer_evaluator(case: Case) -> Json:
    """Contains alone would find the answer `A` in almost any output, and `no` in `know`."""
    answers = list(plain.leaves(case.expectation))
    if answers and all(isinstance(one, str) and len(one) == 1 and one.isalpha() for one in answers):
        return "AnswerExactMatch"
    return {"use": "Contains", "with": {"words": True}}
