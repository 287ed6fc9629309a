"""Removes secrets from text and JSON before they are stored or shown. Evaluators still see the real values."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from pixie import media, plain
from pixie.plain import Json, JsonObject
from pixie.redaction import embedded_json, names, quoting
from pixie.redaction.names import REDACTED
from pixie.redaction.text_rules import TEXT_RULES, TextRule, is_card_number

_Search = Callable[[str | bytes], bool]
MAX_LEARNED = 1000
"""Only this many of the latest learned secrets are kept, because a server never stops meeting new ones."""
_PREFIX_LENGTH = 8
"""This many characters from the start of a secret identify it in a message that was cut short."""
_ELLIPSES = ("…", "...")
# The user's patterns skip these keys, so that a pattern for names or numbers cannot make a file unreadable.
_STRUCTURAL_KEYS = frozenset(("type", "purpose", "stream", "status", "kind", "id", "name", "evaluator"))


class _Secrets:
    """The secrets that this process knows by value, and the user's own patterns."""

    def __init__(self) -> None:
        self.patterns: list[re.Pattern[str]] = []
        self.environment: object = None
        self.variables: frozenset[str] = frozenset()
        """Every secret that the environment has ever held, since an app may remove its key after reading it."""
        self.learned: dict[str, None] = {}
        self.values: tuple[str, ...] = ()
        self.learned_hints: tuple[str, ...] = ()
        self.prefilter: _Search | None = None
        self.pattern = ""
        """All that the prefilter finds matches this."""
        self.lock = threading.RLock()

    def current_prefilter(self) -> _Search:
        """Return a quick search that matches all text which may hold a secret, rebuilt if the environment changed."""
        # os.environ decodes at every access, but the dict behind it is compared in well under a microsecond.
        held = getattr(os.environ, "_data", os.environ)
        if (prefilter := self.prefilter) is not None and held == self.environment:
            return prefilter
        with self.lock:
            self.note_environment(environment := dict(held))
            hints = sorted({hint for value in self.variables for hint in spellings(value[:_PREFIX_LENGTH])})
            literals = ["".join(f"\\x{{{ord(one):x}}}" for one in _utf8(hint).decode()) for hint in hints]
            pattern = "|".join([re.escape(REDACTED), *literals, *(rule.hint for rule in TEXT_RULES)])
            self.pattern = f"{pattern}|{quoting.HINT}"
            self.prefilter = prefilter = partial(_is_found, self.pattern, pattern)
            self.environment = environment
            return prefilter

    def note_environment(self, environment: Mapping[str, str] | Mapping[bytes, bytes]) -> None:
        found = ((os.fsdecode(name), os.fsdecode(value).strip()) for name, value in environment.items())
        self.variables |= {value for name, value in found if names.looks_secret(name, value)}
        self.sort_values()

    def sort_values(self) -> None:
        self.values = tuple(sorted({*self.variables, *self.learned}, key=len, reverse=True))


_secrets = _Secrets()


def spellings(text: str) -> set[str]:
    """Return the text as it is, and as JSON and URLs escape it."""
    quoted = quote(raw := _utf8(text)), quote(raw, safe=""), quote_plus(raw)
    return {text, plain.dumps(text)[1:-1], plain.dumps_sorted(text)[1:-1], *quoted}


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "replace")  # Rust accepts no lone surrogate.


@lru_cache(maxsize=2 * len(TEXT_RULES))
def searcher(pattern: str) -> _Search:
    """Compile a search with Rust's regex engine, which tries many alternatives in one linear pass, unlike Python's."""
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def _is_found(first: str, pattern: str, text: str | bytes) -> bool:
    """Search the text for `pattern`, also as it reads without URL quoting. `first` rules most text out in one pass."""
    return searcher(first)(text) and (searcher(pattern)(text) or searcher(pattern)(quoting.unquoted(text)))


def configure(patterns: Iterable[str] | None = None) -> None:
    """Read the environment again. If `patterns` are given, they replace the user's earlier ones."""
    with _secrets.lock:
        _secrets.note_environment(dict(os.environ))
        _secrets.prefilter = None
        if patterns is not None:
            _secrets.patterns = [re.compile(pattern) for pattern in patterns]


def keep_secret(value: str) -> None:
    """Redact `value` for the rest of the process. This is for the few lasting secrets, such as those in `.env`."""
    with _secrets.lock:
        _secrets.variables |= {value}
        _secrets.prefilter = None


def learn(value: str) -> None:
    """Redact `value` wherever it appears, until MAX_LEARNED newer secrets have pushed it out."""
    if names.is_distinctive(value) and value != REDACTED:
        with _secrets.lock:
            learned = _secrets.learned
            is_new = learned.pop(value, True)
            learned[value] = None
            if is_new:
                if len(learned) > MAX_LEARNED:
                    del learned[next(iter(learned))]
                _secrets.learned_hints = tuple({hint for one in learned for hint in _hints_of(one)})
                _secrets.sort_values()


def learn_by_name(name: str, value: Json) -> None:
    """Learn a wrapped value if its wrap's name, such as `api_key`, says that it is a secret."""
    if names.kind_of(name) and names.is_secret_of_wrap(name, value):
        learn(value)


@lru_cache(maxsize=MAX_LEARNED + 1)
def _hints_of(value: str) -> set[str]:
    return spellings(value[:_PREFIX_LENGTH])


def may_hold_secret(text: str) -> bool:
    """Check text or JSON quickly. False means that redacting it would change nothing."""
    return bool(_secrets.patterns) or _is_suspect(text, _secrets.current_prefilter())


def is_free_of(text: bytes, other: str) -> bool:
    """Tell in one pass that UTF-8 text neither may hold a secret nor matches the `other` pattern."""
    _secrets.current_prefilter()
    if _secrets.patterns or _either(_secrets.pattern, other)(text):
        return False
    return not any(_utf8(hint) in text for hint in _secrets.learned_hints)


@lru_cache(maxsize=4)
def _either(first: str, second: str) -> _Search:
    return searcher(f"{second}|{first}")


def _is_suspect(text: str, prefilter: _Search) -> bool:
    if prefilter(text if text.isascii() else _utf8(text)):
        return True
    return bool(_secrets.learned_hints) and any(map(text.__contains__, _secrets.learned_hints))


class _Redactor(NamedTuple):
    prefilter: _Search
    patterns: Iterable[re.Pattern[str]]
    was_quoted: bool = False
    """Whether its text was quoted in a URL."""

    def value(self, value: Json, name: str = "") -> Json:
        """Redact a JSON value. `name` is the key that holds the value, or that holds the list which it is in."""
        if isinstance(value, str):
            return REDACTED if name and names.holds_secret(name, value) else self.text(value, name)
        if isinstance(value, list):
            return [self.value(item, names.name_in_list(value, at) or name) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            is_card = type(value) is int and 10**13 < value < 10**19 and "card" in name.lower()
            return REDACTED if is_card and is_card_number(str(value)) and not names.is_id(name) else value
        clean: JsonObject = {}
        for key, item in value.items():
            shown = self.value(key)
            while shown != key and (shown in clean or shown in value):  # Two keys must not become one.
                shown += "*"
            clean[shown] = self.value(item, names.name_for(key, value, name) if isinstance(key, str) else "")
        return clean

    def text(self, text: str, name: str = "") -> str:
        is_suspect = _is_suspect(text, self.prefilter)
        # A match in a file's base64 is by chance, and redacting it would damage the file.
        if (is_suspect or self.patterns) and media.is_one_file(text):
            return text
        if is_suspect:
            for value in _secrets.values:
                text = _without_value(text, value)
            if not names.is_opaque(name, text):
                text = "".join(self._parts(text))
        for pattern in self.patterns:
            # Text that is already REDACTED is skipped, so that redacting twice changes nothing more.
            text = REDACTED.join(
                pattern.sub(lambda found: found[0] and REDACTED, part) for part in text.split(REDACTED)
            )
        if (is_suspect or self.patterns) and not self.was_quoted and not names.is_opaque(name, text):
            text = quoting.redact_quoted(text, self._replace(was_quoted=True).text)
        return text

    def _parts(self, text: str) -> Iterator[str]:
        """Yield the text in redacted pieces. JSON inside it, such as a tool's result, is redacted as data."""
        done = 0
        for start, end, parsed in embedded_json.found_in(text):
            clean = self._replace(patterns=()).value(parsed)
            if (written := embedded_json.rewritten(text[start:end], parsed, clean)) is not None:
                yield from (self._by_rules(text[done:start]), written)
                done = end
        yield self._by_rules(text[done:])

    def _by_rules(self, text: str) -> str:
        searchable = _utf8(text)
        for rule in TEXT_RULES:
            if searcher(rule.hint)(searchable):
                text = REDACTED.join(self._around(rule, text))
        return text

    def _around(self, rule: TextRule, text: str) -> Iterator[str]:
        """Yield the parts of `text` before, between and after the secrets that the rule finds."""
        done = 0
        for found in re.finditer(rule.pattern, text, re.ASCII):
            start, end = found.span(found.lastindex or 0)
            # URLs are full of titles and searches, such as The_Secret:_Dare_to_Dream_2020.
            is_title = self.was_quoted and text[start - 1 : start] != "=" and names.is_phrase(text[start:end])
            if start >= done and not is_title and rule.accepts(found):
                yield text[done:start]
                done = end
        yield text[done:]


def redact_text(text: str) -> str:
    return _Redactor(_secrets.current_prefilter(), _secrets.patterns).text(text)


def redact(value: Json, key: str = "") -> Json:
    """Return a copy of a JSON value without its secrets. `key` is the key that held the value, if any."""
    return _Redactor(_secrets.current_prefilter(), _secrets.patterns).value(value, key)


def redact_without_patterns(value: Json) -> Json:
    """Redact by the built-in rules only, without the user's patterns."""
    return _Redactor(_secrets.current_prefilter(), ()).value(value)


def _without_value(text: str, value: str) -> str:
    if not any(map(text.__contains__, _hints_of(value))):
        return text
    for spelling in sorted(spellings(value), key=len, reverse=True):  # The text may itself hold JSON.
        text = text.replace(spelling, REDACTED)
    for cut in _ELLIPSES:
        if value[:_PREFIX_LENGTH] in text and cut in text:
            *before, last = text.split(cut)
            text = cut.join([*(_without_start(part, value) for part in before), last])
    return text


def _without_start(text: str, value: str) -> str:
    """Redact the end of the text if it is the start of the secret `value`."""
    start = text.find(value[:_PREFIX_LENGTH], -len(value))
    return text[:start] + REDACTED if start >= 0 and value.startswith(text[start:]) else text


def redacted_row(row: JsonObject, *captured: str, known: dict[int, Json] | None = None) -> JsonObject:
    """Redact a row for storage, and mark it `redacted` if a secret was removed under one of the `captured` keys.

    Rows that hold the same objects as their `data` or `value` can share `known`, so that each is redacted once.
    """
    from pixie import json_bytes

    known = {} if known is None else known
    clean = {key: _redacted_field(key, value, row.get("name"), known) for key, value in row.items()}
    if any(key in clean and REDACTED.encode() in json_bytes.dumps(clean[key]) for key in captured):
        clean["redacted"] = True
    return clean


def _redacted_field(key: str, value: Json, wrap_name: Json, known: dict[int, Json]) -> Json:
    if key in ("data", "value"):
        if isinstance(wrap_name, str) and names.is_secret_of_wrap(wrap_name, value):
            return REDACTED
        if id(value) not in known:
            known[id(value)] = redact(value, key)
        return known[id(value)]
    if key == "data_type":
        return _redacted_type(value)
    if (
        key in _STRUCTURAL_KEYS
        and isinstance(value, str)
        and not _is_suspect(value, _secrets.current_prefilter())
    ):
        return value
    return redact(value, key)


def _redacted_type(shape: Json) -> Json:
    """Redact the keys of a shape in the same way as those of its value. The names of types are left alone."""
    if not isinstance(shape, dict):
        return shape
    parts = (redact(part) if key == "attributes" else _redacted_type(part) for key, part in shape.items())
    return dict(zip(redact(dict.fromkeys(shape)), parts, strict=True))


# `plain` is imported by this module, so it cannot import this one in turn.
plain.redact_before_cutting = redact_text
