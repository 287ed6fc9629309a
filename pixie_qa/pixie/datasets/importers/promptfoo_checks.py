"""Turns promptfoo's assertions into pixie's evaluators."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from pixie import plain
from pixie.datasets.documents import parse_document
from pixie.datasets.importers.cases import Case, ForeignModel, NoEquivalent, literal
from pixie.datasets.tabular.tables import parse_cell
from pixie.errors import FileFormatError
from pixie.plain import Json, JsonObject

_LIST_ITEM = re.compile(r'[\s,]*(?:"((?:[^"\\]|\\.|"")*+)"\s*(?=,|$)|([^",\s][^,]*))', re.S)
_PATTERN_PART = re.compile(
    r"(?P<only_python>\\[AZzaN]|\(\?[a-zP#>]+[^a-z:]|\{,|\[\^?\])|\\.|\[(?:\\.|[^\]\\])*+\]|\$|\(\?<(?=\w)",
    re.S,
)
_RUBRICS = {"llm-rubric": "Rubric", "g-eval": "Rubric", "model-graded-closedqa": "ClosedQA"}
_FACTUALITY = ("factuality", "model-graded-factuality")
# A threshold for similarity holds only for the model that it was chosen with. This is promptfoo's usual one.
_EMBEDDING_MODEL = "openai:text-embedding-3-large"


class Assertion(ForeignModel):
    type: str
    value: Json = None
    threshold: float | None = None
    weight: float | None = None
    metric: str | None = None
    members: list[Json] = Field(default_factory=list, alias="assert")
    """These are the assertions of an `assert-set`."""


def add_check(case: Case, check: Assertion, options: JsonObject, resolve: Callable[[Json], Json]) -> None:
    """Give the case the evaluators for a check. `resolve` fills in the variables and files that a value names."""
    first, given = len(case.evaluators), options | (check.model_extra or {})
    try:
        for key in ("transform", "postprocess", "contextTransform"):
            if given.get(key):
                raise NoEquivalent(f"with a {key}")
        if check.type in (*_RUBRICS, *_FACTUALITY) and (given.get("rubricPrompt") or given.get("factuality")):
            raise NoEquivalent("with its own grading")
        if check.type.removeprefix("not-") in ("javascript", "python", "ruby"):
            raise NoEquivalent
        _convert(case, check, resolve(check.value))
    except NoEquivalent as obstacle:
        del case.evaluators[first:]
        case.leave(check.type, check.model_dump(by_alias=True, exclude_defaults=True), *obstacle.args)
    for added in case.evaluators[first:]:
        if check.metric:
            added["name"] = check.metric
        if check.weight == 0:  # promptfoo reports such a check, and never fails a test for it.
            added["min_score"] = 0


def _convert(case: Case, check: Assertion, value: Json) -> None:
    kind, threshold = check.type, check.threshold
    if kind == "equals" and isinstance(value, dict | list):  # The output may be this as JSON text.
        case.check("ValidJSON", {"schema": {"const": value}}, name=kind)
    elif kind == "equals" and value is not None and parse_cell(value) is value:
        case.check_equal(plain.as_text(value))
    elif patterns := _patterns(kind, value):
        for pattern in patterns:
            case.check_pattern(kind, pattern, absent=kind.startswith("not-"))
    elif kind == "is-json":
        case.check("ValidJSON", {"schema": _schema(value)} if value else None)
    elif kind == "latency" and threshold is not None:
        case.check("Budget", {"seconds": threshold / 1000})
    elif kind == "cost" and threshold is not None:
        case.check("Budget", {"cost": threshold})
    else:
        _convert_judged(case, check, value)


def _convert_judged(case: Case, check: Assertion, value: Json) -> None:
    kind, threshold = check.type, check.threshold
    if threshold is not None and not 0 <= threshold <= 1:
        raise NoEquivalent
    if kind in _RUBRICS:
        case.check(_RUBRICS[kind], {"criteria": _terms(value) if isinstance(value, list) else _text(value)})
    elif kind in _FACTUALITY:
        _expect(case, value)
        case.check("Factuality", min_score=0.4)  # promptfoo also passes an answer that omits some facts.
    elif kind in ("similar", "similar:cosine"):
        if (check.model_extra or {}).get("provider"):
            raise NoEquivalent("with its own provider")
        _expect(case, value)
        mark = 0.75 if threshold is None else threshold
        case.check("EmbeddingSimilarity", {"model": _EMBEDDING_MODEL}, min_score=mark)
    elif (
        kind == "context-faithfulness"
        and threshold is not None
        and (context := case.input_data.get("context"))
    ):
        if case.metadata.setdefault("context", context) != context:
            raise NoEquivalent("with another context in the metadata")
        case.check("Faithfulness", min_score=threshold)
    elif kind == "moderation" and not value:
        case.check("Moderation")
    else:
        raise NoEquivalent


def _patterns(kind: str, value: Json) -> list[str]:
    """Return the patterns of a check on the output's text, or none for another kind of check.

    Contains and NotContains would give other verdicts: they skip an object's keys, and read numbers whole.
    """
    match kind.removeprefix("not-"):
        case "equals":
            return [rf"\A{literal(_text(value))}\Z"]
        case "starts-with":
            return [rf"\A{literal(_text(value))}"]
        case "regex":
            return [_python_pattern(_text(value))]
    if not (found := re.fullmatch(r"(not-)?(i?)contains(-any|-all)?", kind)):
        return []
    is_absent, any_case, how_many = found.groups()
    terms = [literal(term) for term in (_terms(value) if how_many else [_text(value)])]
    if how_many != "-all":
        terms = ["|".join(terms)]
    if is_absent and len(terms) > 1:
        raise NoEquivalent
    return [f"(?i){term}" if any_case else term for term in terms]


def _expect(case: Case, value: Json) -> None:
    if not case.expect(_text(value)):
        raise NoEquivalent("beside another check with an expected text")


def _text(value: Json) -> str:
    if isinstance(value, dict | list | None) or not (text := plain.as_text(value)).strip():
        raise NoEquivalent("with a value that is blank or not text")
    return text


def _terms(value: Json) -> list[str]:
    """Return the texts of a list, or of a text with commas between them. Quotes let one hold a comma."""
    if isinstance(value, str):
        text, value, end = value.rstrip(", \t\n"), [], 0
        while end < len(text):
            if not (item := _LIST_ITEM.match(text, end)):
                raise NoEquivalent("with quotes that do not pair up")
            value.append(item[2].strip() if item[2] else re.sub(r'\\(["\\])|"(")', r"\1\2", item[1]))
            end = item.end()
    return [_text(item) for item in (value if isinstance(value, list) and value else [value])]


def _python_pattern(pattern: str) -> str:
    """Rewrite a JavaScript pattern. There, `\\w`, `\\b` and `\\d` know only ASCII, and `$` allows no last newline."""

    def rewritten(part: re.Match[str]) -> str:
        if part["only_python"]:
            raise re.error(part[0])
        return {"$": r"\Z", "(?<": "(?P<"}.get(part[0], part[0])

    try:
        pattern = _PATTERN_PART.sub(rewritten, pattern)
        pattern = f"(?a){pattern}" if re.search(r"\\[wWbBdD]", pattern) else pattern
        with warnings.catch_warnings(action="error"):
            re.compile(pattern)
    except (re.error, Warning, OverflowError, RecursionError):
        raise NoEquivalent("with a pattern that Python reads differently") from None
    return pattern


def _schema(value: Json) -> JsonObject:
    try:
        schema = parse_document(value, Path("schema.yaml")) if isinstance(value, str) else value
    except FileFormatError:
        schema = None
    if not isinstance(schema, dict):
        raise NoEquivalent("with a schema that cannot be read")
    if '"format":"' in plain.dumps_sorted(schema):  # ValidJSON does not check formats.
        raise NoEquivalent("with a format in its schema")
    return schema
