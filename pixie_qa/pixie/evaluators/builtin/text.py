"""These evaluators compare or search text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pixie import media, plain, redaction
from pixie.errors import EvaluatorError, listing
from pixie.evaluators import gaps
from pixie.evaluators.builtin import searching
from pixie.evaluators.builtin.base import Builtin, prose
from pixie.evaluators.builtin.lookalikes import all_as_seen, as_searched
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.protocol import FORBIDDEN, SEARCHED
from pixie.evaluators.quoting import brief, contrast
from pixie.model.captures import scored_output
from pixie.plain import Json

Terms = str | float | Sequence[str | float] | None


class ExactMatch(Builtin):
    """The output equals the expectation, as JSON.

    It scores 1 or 0, and raises EvaluatorError if the entry has no expectation.
    """

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        expected, actual = self.expected(evaluable), self.actual(evaluable)
        if plain.same(actual, expected):
            return Evaluation(1.0, "The output equals the expectation.")
        if media.same(expected, actual):
            return Evaluation(1.0, "The output holds the same files as the expectation.")
        expected, actual = all_as_seen(media.labelled(expected)), all_as_seen(media.labelled(actual))
        if plain.same(actual, expected):
            return Evaluation(1.0, "The output reads the same as the expectation.")
        # A recorded expectation was stored without its secrets.
        if redaction.REDACTED in plain.as_text(expected) and plain.same(
            *redaction.redact([actual, expected])
        ):
            return Evaluation(1.0, "The output equals the expectation once its secrets are redacted.")
        return Evaluation(
            0.0, f"The output differs from the expectation{_first_difference(expected, actual)}."
        )


@dataclass(frozen=True, kw_only=True)
class Contains(Builtin):
    """The output contains the expected text, or any of a list of them, in any letter case.

    It scores 1 or 0. `text` replaces the expectation, `words` rules out a match inside a longer word, and
    `match="all"` demands every text of a list. It raises EvaluatorError if the text is missing or blank.
    """

    needs = "text=, eval_metadata.contains or expectation"
    role = SEARCHED
    alternatives = ("text", "contains")
    wanted_as = ("expected", "present")
    text: Terms = None
    words: bool = False
    match: Literal["any", "all"] | None = None

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        wanted = _terms(self, self.given(evaluable))
        if len(wanted) > 1 and self.match is None:
            self._refuse_repeated_capture(evaluable)
        searched = _searched(searched_texts(evaluable, self.output), wanted)
        found = {term: self._described_match(term, searched) for term in wanted}
        if self.match == "all" and (missing := [term for term in wanted if not found[term]]):
            return self._lacking(missing, evaluable)
        if there := list(filter(None, found.values())):
            return Evaluation(
                1.0, f"The output contains {listing(there if self.match == 'all' else there[:1])}."
            )
        return self._lacking(wanted, evaluable)

    def _lacking(self, terms: list[str], evaluable: Evaluable) -> Evaluation:
        """Reports show a stub's arguments beside the reply, so a text that is only there needs a word."""
        if self.output is None and evaluable.selected is None and len(evaluable.eval_output) > 1:
            arguments = [event["args"] for event in evaluable.wrap_calls if event.get("stubbed")]
            searched = _searched([prose(arguments)], terms)
            if any(self._described_match(term, searched) for term in terms):
                return Evaluation(0.0, f"{_absence(terms)} A stub's arguments do, but they do not count.")
        return Evaluation(0.0, _absence(terms))

    def _described_match(self, term: str, searched: str) -> str | None:
        folded, inside = _folded(term), None
        for start in searching.matches(folded, searched):
            if searching.is_whole_words(searched, start, start + len(folded)):
                return brief(term)
            inside = inside or searching.word_around(searched, start, start + len(folded))
        if inside is None or self.words:
            return None
        # Folding the case hides a secret from redaction, so only plain words are quoted.
        return f"{brief(term)}, inside {brief(inside) if _is_words(inside) else 'a longer word'}"

    def _refuse_repeated_capture(self, evaluable: Evaluable) -> None:
        picked = self.output or evaluable.selected
        names = [
            one.name
            for one in evaluable.eval_output
            if (one.name == picked if picked else one.purpose == "output")
        ]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise EvaluatorError(
                f"{self.title} has a list of texts, and {repeated!r} was captured several times. Must any or all be there?",
                'Pass "with": {"match": "all"} or {"match": "any"}. ExactMatch compares captures one by one.',
            )


def _is_words(text: str) -> bool:
    return all(len(word) < 30 and not any(map(str.isdigit, word)) for word in text.split())


@dataclass(frozen=True, kw_only=True)
class NotContains(Builtin):
    """The output contains none of the given texts, in any letter case.

    It scores 1 or 0. `text` replaces the expectation, and `words` ignores a match inside a longer word or number.
    It raises EvaluatorError if the text is missing or blank, or if pixie did not see the whole output.
    """

    needs = "text=, eval_metadata.not_contains or expectation"
    role = FORBIDDEN
    checks_absence = True
    alternatives = ("text", "not_contains")
    wanted_as = ("forbidden", "absent")
    text: Terms = None
    words: bool = False

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        forbidden = _terms(self, self.given(evaluable))
        searched = _searched(searched_texts(evaluable, self.output, for_absence=True), forbidden)
        if found := [term for term in forbidden if self._is_in(_folded(term), searched)]:
            return Evaluation(0.0, f"The output contains {listing(map(brief, found))}.")
        gaps.require_whole_output(self.title, evaluable, self.output)
        return Evaluation(1.0, _absence(forbidden))

    def _is_in(self, term: str, searched: str) -> bool:
        if not self.words:
            return term in searched
        starts = searching.matches(term, searched)
        return any(searching.is_whole_words(searched, start, start + len(term)) for start in starts)


def searched_texts(evaluable: Evaluable, name: str | None, *, for_absence: bool = False) -> list[str]:
    """Return the output's values, and each field of a stream's chunks joined, since a word may span two.

    Several captures of one name may be chunks too, so they are also joined when the check is `for_absence`.
    """
    output = evaluable.output(name)
    if isinstance(output, str):
        return [output]
    name = name or evaluable.selected
    streams = {event["name"] for event in evaluable.trace if event["type"] == "wrap" and "stream" in event}
    captures = evaluable.eval_output
    # A text in a stub's arguments must not excuse a reply that lacks it.
    if name is None and not for_absence:
        stubs = {event["name"] for event in evaluable.trace if event.get("stubbed")}
        if replies := [item for item in captures if item.purpose == "output" and item.name not in stubs]:
            captures, output = replies, scored_output(replies)
    chunks: dict[str, list[Json]] = {}
    for item in captures:
        if item.name == name if name else item.purpose == "output":
            if item.name in streams and isinstance(item.value, list):
                chunks.setdefault(item.name, []).extend(item.value)
            elif for_absence:
                chunks.setdefault(item.name, []).append(item.value)
    texts = [plain.as_text(leaf) for leaf in plain.leaves(output) if leaf is not None]
    for values in chunks.values():
        if len(values) > 1:
            texts += _joined_by_field(values)
    return texts


def _joined_by_field(chunks: list[Json]) -> Iterator[str]:
    yield "".join(chunk for chunk in chunks if isinstance(chunk, str))
    by_field: dict[str | int, list[Json]] = {}
    for chunk in chunks:
        if isinstance(chunk, dict | list):
            for field, value in chunk.items() if isinstance(chunk, dict) else enumerate(chunk):
                by_field.setdefault(field, []).append(value)
    for values in by_field.values():
        yield from filter(None, _joined_by_field(values))


def _terms(evaluator: Builtin, given: Json) -> list[str]:
    terms = given if isinstance(given, list | tuple) else [given]
    if not terms or any(
        isinstance(term, dict | list | None) or not as_searched(str(term)).strip() for term in terms
    ):
        raise evaluator.unfit("text to look for", given, "Give a text that is not blank, or a list of them.")
    return [plain.as_text(term) for term in terms]


def _absence(terms: list[str]) -> str:
    missing = brief(terms[0]) if len(terms) == 1 else f"any of {brief(terms, 200)}"
    return f"The output does not contain {missing}."


def _searched(texts: list[str], terms: list[str]) -> str:
    """The content of a file is searched only for another file."""
    whole = "\0".join(texts)
    text = media.without_base64(whole)
    return _folded(text if text is whole or not media.found_in(terms) else whole)


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else as_searched(text.casefold())


def _first_difference(expected: Json, actual: Json, path: str = "") -> str:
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
    return f": {path} is {contrast(actual, expected, path.rpartition('.')[2])}" if path else ""
