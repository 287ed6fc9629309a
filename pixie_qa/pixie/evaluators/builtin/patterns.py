"""This runs users' regular expressions with a time limit, which the `re` module does not have."""

from __future__ import annotations

import json
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

import regex

from pixie import plain, redaction
from pixie.errors import EvaluatorError
from pixie.evaluators import gaps
from pixie.evaluators.builtin.base import Builtin
from pixie.evaluators.builtin.lookalikes import as_searched
from pixie.evaluators.builtin.text import searched_texts
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.quoting import brief
from pixie.model.compared import Compared
from pixie.plain import Json

MAX_SECONDS = 2.0
MAX_REPEATS = 100_000
_COUNTED_REPEAT = regex.compile(r"\\.|[()]|\{(\d+)(?:,\d*)?\}", regex.DOTALL)
_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True, kw_only=True)
class Regex(Builtin):
    """A regular expression is found in the output or, with `absent`, is not.

    It scores 1 or 0. `pattern` replaces the expectation, and `as_json` searches a structure's compact JSON in place
    of its values. It raises EvaluatorError if the pattern is missing, invalid or too slow.
    """

    needs = "pattern=, eval_metadata.pattern or expectation"
    role = "a pattern"
    alternatives = ("pattern", "pattern")
    pattern: str | None = None
    absent: bool = False
    as_json: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pattern is not None:
            compiled(self._checked(self.pattern))

    @property
    def checks_absence(self) -> bool | None:  # type: ignore[override]
        return self.absent or None

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        pattern = self._checked(self.given(evaluable))
        searched = _with_structures_as_json(evaluable, for_absence=self.absent) if self.as_json else evaluable
        for text in searched_texts(searched, self.output, for_absence=self.absent):
            found = search(pattern, text)
            if not found and not (text.isascii() and pattern.isascii()):
                found = search(unicodedata.normalize("NFC", pattern), as_searched(text))
            if found:
                in_secret = _is_in_secret(found[0], text, self.actual(evaluable))
                shown = "a secret" if in_secret else brief(found[0])
                return Evaluation(float(not self.absent), f"/{pattern}/ matches {shown}.")
        if self.absent:
            gaps.require_whole_output(self.title, evaluable, self.output)
        return Evaluation(float(self.absent), f"Nothing in the output matches /{pattern}/.")

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        return [Compared("forbidden" if self.absent else "pattern", "other", f"/{self.given(evaluable)}/")]

    def _checked(self, pattern: Json) -> str:
        if not isinstance(pattern, str) or not pattern:
            raise self.unfit("a pattern", pattern, "Give a regular expression that is not empty.")
        return pattern


def _with_structures_as_json(evaluable: Evaluable, *, for_absence: bool) -> Evaluable:
    """Return a view in which each capture is a text. What may be chunks stays too, since a word may span two."""
    captures = evaluable.eval_output
    if all(isinstance(one.value, str) for one in captures):
        return evaluable
    chunked = {event["name"] for event in evaluable.trace if event["type"] == "wrap" and "stream" in event}
    if for_absence:
        chunked |= {name for name, count in Counter(one.name for one in captures).items() if count > 1}
    structures = [one for one in captures if not isinstance(one.value, str)]
    kept = [one for one in captures if isinstance(one.value, str) or one.name in chunked]
    return replace(
        evaluable, eval_output=kept + [replace(one, value=_compact_json(one.value)) for one in structures]
    )


def _is_in_secret(match: str, text: str, output: Json) -> bool:
    """The match is in `text`, which is a part of `output`. A secret may be known only by its key there."""
    if redaction.may_hold_secret(text) and match not in redaction.redact_text(text):
        return True
    if isinstance(output, str) or not redaction.may_hold_secret(plain.dumps(output)):
        return False
    clean = redaction.redact(output)
    return clean != output and not any(match in plain.as_text(leaf) for leaf in plain.leaves(clean))


@lru_cache(maxsize=512)
def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        if _unrolled_size(pattern) > MAX_REPEATS:
            raise ValueError(f"its counts ask for over {MAX_REPEATS:,} repeats")
        return regex.compile(pattern)
    except (regex.error, ValueError, RecursionError) as error:
        raise EvaluatorError(
            f"the pattern {brief(pattern)} cannot be used: {error}",
            "Write a Python regular expression. In JSON, each backslash is doubled.",
        ) from None


def _unrolled_size(pattern: str) -> int:
    """Estimate the compiled size. Compiling writes out each `{n}`, so nested counts can exhaust the memory."""
    groups, last = [0], 1
    for token in _COUNTED_REPEAT.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = max(groups.pop(), 1)
            groups[-1] += last
        elif token[1]:
            groups[-1] += int(token[1]) * (last if pattern[token.start() - 1] == ")" else 1)
    return sum(groups)


def search(pattern: str, text: str) -> regex.Match[str] | None:
    try:
        return compiled(pattern).search(text, timeout=MAX_SECONDS)
    except TimeoutError:
        raise EvaluatorError(
            f"the pattern {brief(pattern)} was still searching after {MAX_SECONDS:g} s",
            "Remove repeats that can match the same text in many ways, such as (a|aa)+.",
        ) from None
