"""Explaining why a request has no recording."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from pixie import differences, files, plain
from pixie.llm.recordings.matching import Matcher
from pixie.model.exchanges import Request
from pixie.plain import JsonObject

_MAX_COMPARED = 200
_MAX_ALIGNED_WORDS = 10_000
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
# What changes from one run to the next. A longer form comes before the forms inside it.
_VOLATILE = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\b[0-9a-f]{32}\b",
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?",
    rf"{_MONTH} +\d\d?(?:st|nd|rd|th)?,? \d{{4}}",
    rf"\d\d?(?:st|nd|rd|th)? {_MONTH},? \d{{4}}",
    r"\d\d?[/.]\d\d?[/.]\d{4}|\d{4}/\d\d?/\d\d?",
    r"\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?",
)


class Explanation(NamedTuple):
    first: str
    """Where the request first differs from the nearest recording."""
    detail: str
    rules: list[str]
    """The `llm_ignore` rules that would make it match, if any would."""
    change: str
    """A short name that is the same for each request that the same edit has changed."""


def explain(request: Request, recorded: list[Request], matcher: Matcher) -> Explanation:
    def compared(one: Request) -> JsonObject:
        normalised = dict(matcher.normalised(one))
        body = normalised.pop("body")
        return {**normalised, "$": body}

    if any(one.get("options", {}) is None for one in recorded):  # format 1 did not record them
        request, *recorded = (Request(**one | {"options": None}) for one in (request, *recorded))
    sent = compared(request)
    candidates = [(list(differences.between(compared(one), sent)), one) for one in recorded[:_MAX_COMPARED]]
    found, nearest = min(candidates, key=lambda candidate: differences.size(candidate[0]))
    first, rules = found[0].path if found else "", _rules_to_match(request, nearest, matcher)
    edits = rules or sorted({edit for difference in found for edit in _edits(difference)})
    change = f"differs at {_without_indexes(first)} ({files.digest(plain.to_bytes(plain.dumps(edits)))[:8]})"
    return Explanation(first, differences.shown(found), rules, change)


def _without_indexes(path: str) -> str:
    return re.sub(r"\[\d+\]", "[*]", path)


def _edits(difference: differences.Difference) -> Iterator[str]:
    """Yield what was taken out and put in, without the text around it, which a template fills for each entry."""
    from rapidfuzz.distance import Indel

    path, (_, *values) = _without_indexes(difference.path), difference
    if not all(isinstance(value, str) for value in values):
        yield plain.dumps(
            [path, *("" if value is plain.UNSET else plain.dumps_sorted(value) for value in values)]
        )
        return
    before, after = (re.findall(r"\w+|\s+|.", value) for value in values)
    start, end = differences.shared_ends(before, after)  # type: ignore[arg-type]
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if max(len(before), len(after)) <= _MAX_ALIGNED_WORDS:
        steps = Indel.editops(before, after)
        before = [before[step.src_pos] for step in steps if step.tag == "delete"]
        after = [after[step.dest_pos] for step in steps if step.tag == "insert"]
    # They are sorted, since a word that occurs twice in a row can be aligned in either way.
    yield plain.dumps([path, sorted(before), sorted(after)])


def _rules_to_match(request: Request, nearest: Request, matcher: Matcher) -> list[str]:
    def matches(rules: list[str]) -> bool:
        widened = Matcher((*matcher.rules, *rules))
        return widened.key(request) == widened.key(nearest)

    rules = list(_VOLATILE)
    if not matches(rules):
        return []
    for rule in reversed(_VOLATILE):
        if matches(fewer := [kept for kept in rules if kept != rule]):
            rules = fewer
    return rules
