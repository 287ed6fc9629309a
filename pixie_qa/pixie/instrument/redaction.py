"""Keeping secrets off the disk and the screen. Evaluators still see the real values."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import Any

from pixie import plain
from pixie.instrument.secret_shapes import SECRET_HEADERS as SECRET_HEADERS
from pixie.instrument.secret_shapes import SECRET_KEY, SHAPES, Shape, is_distinctive
from pixie.instrument.secret_shapes import looks_secret as looks_secret

REDACTED = "[redacted]"
MAX_LEARNED = 1000
"""A server meets new secrets for ever, so only this many of the latest are kept."""
_HEAD = 8
"""This much of a secret's start gives it away in a message that was cut short."""
_CUTS = ("…", "...")
# What gives a row its meaning. A user's pattern for names or long numbers must not make a file unreadable.
_STRUCTURE = frozenset(("type", "purpose", "stream", "status", "kind", "id", "name", "evaluator"))


class _Secrets:
    def __init__(self) -> None:
        self.patterns: list[re.Pattern[str]] = []
        self.environment: Any = None
        self.variables: frozenset[str] = frozenset()
        """Every secret that the environment has held: an app may remove its key after reading it."""
        self.learned: dict[str, None] = {}
        self.values: tuple[str, ...] = ()
        self.learned_hints: tuple[str, ...] = ()
        self.suspects: Callable[[str | bytes], bool] | None = None
        self.lock = threading.RLock()

    def current(self) -> Callable[[str | bytes], bool]:
        # os.environ decodes at every access. The dict behind it is compared in well under a microsecond.
        held = getattr(os.environ, "_data", os.environ)
        suspects = self.suspects
        return suspects if suspects is not None and held == self.environment else self._read(dict(held))

    def _read(self, environment: Any) -> Callable[[str | bytes], bool]:
        with self.lock:
            self.note_environment(environment)
            hints = sorted({hint for value in self.variables for hint in _spellings(value[:_HEAD])})
            literals = [
                "".join(f"\\x{{{ord(one):x}}}" for one in _encodable(hint).decode()) for hint in hints
            ]
            self.suspects = suspects = _searcher(
                "|".join([re.escape(REDACTED), *literals, *(shape.hint for shape in SHAPES)])
            )
            self.environment = environment
            return suspects

    def note_environment(self, environment: Any) -> None:
        found = ((os.fsdecode(name), os.fsdecode(value).strip()) for name, value in environment.items())
        self.variables |= {value for name, value in found if looks_secret(name, value)}
        self.order()

    def order(self) -> None:
        self.values = tuple(sorted({*self.variables, *self.learned}, key=len, reverse=True))


_secrets = _Secrets()


def _spellings(text: str) -> set[str]:
    return {text, plain.dumps(text)[1:-1], plain.dumps_sorted(text)[1:-1]}


def _encodable(text: str) -> bytes:
    return text.encode("utf-8", "replace")  # Rust takes no lone surrogate


@lru_cache(maxsize=2 * len(SHAPES))
def _searcher(pattern: str) -> Callable[[str | bytes], bool]:
    """Rust's engine looks for many alternatives in one linear pass, which Python's cannot."""
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def configure(patterns: Iterable[str] | None = None) -> None:
    """Read the environment afresh. `patterns` replace the user's own, which otherwise stay."""
    with _secrets.lock:
        _secrets.note_environment(dict(os.environ))
        _secrets.suspects = None
        if patterns is not None:
            _secrets.patterns = [re.compile(pattern) for pattern in patterns]


def keep_secret(value: str) -> None:
    """Remove `value` from now on, like that of a variable. For the few that last, such as those of `.env`."""
    with _secrets.lock:
        _secrets.variables |= {value}
        _secrets.suspects = None


def learn(value: str) -> None:
    """The app holds `value` as a secret, so remove it wherever else it turns up."""
    if is_distinctive(value) and value != REDACTED:
        with _secrets.lock:
            learned = _secrets.learned
            is_new = learned.pop(value, True)
            learned[value] = None
            if is_new:
                if len(learned) > MAX_LEARNED:
                    del learned[next(iter(learned))]
                _secrets.learned_hints = tuple({hint for one in learned for hint in _hints_of(one)})
                _secrets.order()


@lru_cache(maxsize=MAX_LEARNED + 1)
def _hints_of(value: str) -> set[str]:
    return _spellings(value[:_HEAD])


def may_hold_secret(text: str) -> bool:
    """A quick look at text or JSON. False means that redacting would change nothing."""
    return bool(_secrets.patterns) or _is_suspect(text, _secrets.current())


def _is_suspect(text: str, suspects: Callable[[str | bytes], bool]) -> bool:
    if suspects(text if text.isascii() else _encodable(text)):
        return True
    return bool(_secrets.learned_hints) and any(map(text.__contains__, _secrets.learned_hints))


def redact_text(text: str) -> str:
    return _redact_text(text, _secrets.current())


def _redact_text(text: str, suspects: Callable[[str | bytes], bool]) -> str:
    if _is_suspect(text, suspects):
        for value in _secrets.values:
            text = _without_value(text, value)
        searchable = _encodable(text)
        for shape in SHAPES:
            if _searcher(shape.hint)(searchable):
                text = re.sub(shape.pattern, partial(_without_shape, shape), text, flags=re.ASCII)
    for pattern in _secrets.patterns:
        # Between the marks, so that redacting twice gives what redacting once did.
        text = REDACTED.join(
            pattern.sub(lambda found: found[0] and REDACTED, part) for part in text.split(REDACTED)
        )
    return text


def _without_value(text: str, value: str) -> str:
    if not any(map(text.__contains__, _hints_of(value))):
        return text
    for spelling in sorted(_spellings(value), key=len, reverse=True):  # text may itself hold JSON
        text = text.replace(spelling, REDACTED)
    for cut in _CUTS:
        if value[:_HEAD] in text and cut in text:
            *before, last = text.split(cut)
            text = cut.join([*(_without_start(part, value) for part in before), last])
    return text


def _without_start(text: str, value: str) -> str:
    start = text.find(value[:_HEAD], -len(value))
    return text[:start] + REDACTED if start >= 0 and value.startswith(text[start:]) else text


def _without_shape(shape: Shape, found: re.Match[str]) -> str:
    context = found[1] if found.lastindex else ""
    return context + REDACTED if shape.accepts(found[0][len(context) :]) else found[0]


def redact(value: Any) -> Any:
    """Plain JSON without its secrets. The value itself is not changed."""
    return _redact(value, _secrets.current())


def _redact(value: Any, suspects: Callable[[str | bytes], bool]) -> Any:
    if isinstance(value, str):
        return _redact_text(value, suspects)
    if isinstance(value, list):
        items = [_redact(item, suspects) for item in value]
        if len(items) == 2 and isinstance(value[0], str) and value[0].lower() in SECRET_HEADERS:
            items[1] = _held_by(value[0], items[1])  # headers as pairs
        return items
    if not isinstance(value, dict):
        return value
    clean: dict[str, Any] = {}
    for key, item in value.items():
        name = _redact(key, suspects)
        while name != key and (name in clean or name in value):  # two keys must not become one
            name += "*"
        clean[name] = _held_by(key, _redact(item, suspects))
    return clean


@cache
def _secret_key() -> re.Pattern[str]:
    return re.compile(SECRET_KEY)


def _held_by(key: Any, value: Any) -> Any:
    """`value`, less whatever `key` says is a secret."""
    named = isinstance(key, str) and 6 <= len(key) <= 60 and _secret_key().search(key)
    if not named:
        return value
    if isinstance(value, list):
        return [_held_by(key, item) for item in value]
    if isinstance(value, dict) and key.lower() == "cookies":
        return {name: _held_by("password", item) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    # {"cookie": "oatmeal"}, {"authorization": "granted"} and {"password": "required"} are data.
    is_secret: object
    if named["cookie"]:
        is_secret = "=" in value
    elif named["authorization"]:
        is_secret = re.match(r"(?i)(?:bearer|basic|token|digest|negotiate|aws4\S*) ", value) or _is_token(
            value
        )
    else:
        is_secret = (value and key.lower() in SECRET_HEADERS) or _is_token(value)
    return REDACTED if is_secret else value


def _is_token(value: str) -> bool:
    return " " not in value and is_distinctive(value)


def redacted_row(row: dict[str, Any], *captured: str) -> dict[str, Any]:
    """A row to store, marked `redacted` if what is under the `captured` keys has lost a secret."""
    clean = {key: _redacted_field(key, value) for key, value in row.items()}
    if any(key in clean and REDACTED in plain.dumps(clean[key]) for key in captured):
        clean["redacted"] = True
    return clean


def _redacted_field(key: str, value: Any) -> Any:
    if key == "data_type":
        return _redacted_type(value)
    if key in _STRUCTURE and isinstance(value, str) and not _is_suspect(value, _secrets.current()):
        return value
    return _held_by(key, redact(value))


def _redacted_type(shape: Any) -> Any:
    """Its keys change as those of its value do. The names of types stay."""
    if not isinstance(shape, dict):
        return shape
    parts = (redact(part) if key == "attributes" else _redacted_type(part) for key, part in shape.items())
    return dict(zip(redact(dict.fromkeys(shape)), parts, strict=True))


def redacted_line(row: dict[str, Any], *captured: str) -> str:
    """`redacted_row` as a line of JSONL."""
    text = plain.dumps(row)
    return (plain.dumps(redacted_row(row, *captured)) if may_hold_secret(text) else text) + "\n"


def fits(redacted: Any, value: Any) -> bool:
    """Whether `redacted` could be what is left of `value`. A mark stands for anything, such as another key."""
    if isinstance(redacted, dict) and isinstance(value, dict):
        return redacted.keys() == value.keys() and all(fits(redacted[key], value[key]) for key in value)
    if isinstance(redacted, list) and isinstance(value, list):
        return len(redacted) == len(value) and all(map(fits, redacted, value))
    if not isinstance(redacted, str) or REDACTED not in redacted:
        return plain.same(redacted, value)
    if not isinstance(value, str):
        return value is None and redacted == REDACTED  # the variable is not set here
    first, *middle, last = redacted.split(REDACTED)
    at = len(first)
    for part in middle:
        if (at := value.find(part, at)) < 0:
            return False
        at += len(part)
    return value.startswith(first) and value[at:].endswith(last)


plain.redact_before_cutting = redact_text
