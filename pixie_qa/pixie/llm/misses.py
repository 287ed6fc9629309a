"""Explaining why a request has no recording."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pixie import plain
from pixie.llm.matching import Matcher, Request

_MAX_DIFFERENCES = 5
_MAX_COMPARED = 200
_CONTEXT = 30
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

Difference = tuple[str, Any, Any]


def explain(request: Request, recorded: list[Request], matcher: Matcher) -> tuple[str, str, list[str]]:
    """Where it first differs from the nearest recording, each difference, and rules that would make it match."""
    sent = matcher.normalised(request)
    candidates = [
        (list(_differences(matcher.normalised(one), sent, "")), one) for one in recorded[:_MAX_COMPARED]
    ]
    differences, nearest = min(candidates, key=lambda candidate: sum(map(_size, candidate[0])))
    lines = []
    for path, before, after in differences[:_MAX_DIFFERENCES]:
        shown = _excerpts(before, after)
        lines += [path, f"  recorded: {shown[0]}", f"  now:      {shown[1]}"]
    if len(differences) > _MAX_DIFFERENCES:
        lines.append(f"… and {len(differences) - _MAX_DIFFERENCES} more")
    return (
        differences[0][0] if differences else "",
        "\n".join(lines),
        _rules_to_match(request, nearest, matcher),
    )


def _differences(before: Any, after: Any, path: str) -> Iterator[Difference]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{path}.{key}" if path else "$" if key == "body" else key
            yield from _differences(before.get(key, plain.UNSET), after.get(key, plain.UNSET), inner)
    elif isinstance(before, list) and isinstance(after, list):
        for index in range(max(len(before), len(after))):
            pair = (items[index] if index < len(items) else plain.UNSET for items in (before, after))
            yield from _differences(next(pair), next(pair), f"{path}[{index}]")
    elif type(before) is not type(after) or before != after:
        yield path, before, after


def _shared_ends(before: str, after: str) -> tuple[int, int]:
    from rapidfuzz.distance import Postfix, Prefix

    start = Prefix.similarity(before, after)
    return start, Postfix.similarity(before[start:], after[start:])


def _size(difference: Difference) -> int:
    texts = ["" if value is plain.UNSET else plain.as_text(value) for value in difference[1:]]
    return 1 + max(map(len, texts)) - sum(_shared_ends(*texts))


def _excerpts(before: Any, after: Any) -> list[str]:
    if not (isinstance(before, str) and isinstance(after, str)):
        return ["(absent)" if value is plain.UNSET else plain.brief(value, 200) for value in (before, after)]
    start, end = _shared_ends(before, after)
    start, end = max(0, start - _CONTEXT), max(0, end - _CONTEXT)
    parts = (text[start : len(text) - end] for text in (before, after))
    cut = (part if len(part) < 300 else f"{part[:150]} … {part[-150:]}" for part in parts)
    return [plain.dumps("…" * bool(start) + part + "…" * bool(end)) for part in cut]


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
