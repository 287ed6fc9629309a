"""Keeping secrets off the disk and the screen. Evaluators still see the real values."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pixie import plain

REDACTED = "[redacted]"
SECRET_HEADERS = frozenset(
    ("authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key", "x-goog-api-key")
)

_START = r"(?<![A-Za-z0-9_-])"
_HAS_DIGIT = r"(?=[\w.~+/=-]{0,200}\d)"
# Each shape comes with text that any match contains: looking for that is far quicker than matching.
# Group 1, where there is one, is context that stays.
_SHAPES: tuple[tuple[tuple[str, ...], str], ...] = (
    (("sk-",), _START + r"sk-(?:(?:ant|proj|or|svcacct)-|" + _HAS_DIGIT + r")[\w-]{20,}"),
    (("k_live_", "k_test_"), _START + r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    (("AKIA", "ASIA"), _START + r"A[KS]IA[A-Z0-9]{16}\b"),
    (("AIza",), _START + r"AIza[\w-]{35}"),
    (
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "gsk_", "hf_"),
        _START + r"(?:(?:gh[pousr]|gsk|hf)_[A-Za-z0-9]{30,}|github_pat_\w{30,})",
    ),
    (("xox",), _START + r"xox[abeprs]-[A-Za-z0-9-]{10,}"),
    (("eyJ",), _START + r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),
    (("PRIVATE KEY",), r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"),
    (("earer ",), r"(\b[Bb]earer )" + _HAS_DIGIT + r"[\w.~+/=-]{12,}"),
    (("uthorization",), r"""(\b[Aa]uthorization['"]?: ?['"]?(?:Bearer|Basic|Token) )[\w.~+/=-]{6,}"""),
    (("ookie",), r"""(\b[Cc]ookie['"]?: ?['"]?)[\w.-]+=[^\r\n'"]+"""),
    (("://",), r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)"),
)
_HEADER_HINTS = ("uthorization", "UTHORIZATION", "ookie", "OOKIE", "pi-key", "-Key", "-KEY")
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|CREDENTIALS?)(?:_|$)"
)
_NOT_SECRET_VARIABLE = re.compile(r"PUBLIC|_(?:FILE|PATH|DIR|NAME|URL|URI|MODEL|PREFIX|HEADER|TYPE|LIMIT)$")


def looks_secret(name: str, value: str) -> bool:
    """Whether a variable holds a secret. A word such as `postgres` is ordinary text, whatever holds it."""
    name = name.upper()
    if len(value) < 8 or not _SECRET_VARIABLE.search(name) or _NOT_SECRET_VARIABLE.search(name):
        return False
    words = re.split(r"[ _-]", value)
    is_words = all(word.isalpha() and (word.islower() or word.istitle() or word.isupper()) for word in words)
    return len(value) >= 16 or not (is_words or value.isdigit())


class _Secrets:
    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [re.compile(pattern) for pattern in patterns]
        self.variables = len(os.environ)

    @cached_property
    def values(self) -> list[str]:
        found = {value for name, value in os.environ.items() if looks_secret(name, value)}
        return sorted(found, key=len, reverse=True)

    @cached_property
    def hints(self) -> tuple[str, ...]:
        as_json = (plain.dumps(value)[1:-1] for value in self.values)
        shapes = (hint for hints, _ in _SHAPES for hint in hints)
        return tuple({REDACTED, *self.values, *as_json, *shapes, *_HEADER_HINTS})


_secrets = _Secrets(())


def configure(patterns: Iterable[str] | None = None) -> None:
    """Read the environment afresh. `patterns` replace the user's own, which otherwise stay."""
    global _secrets
    _secrets = _Secrets([known.pattern for known in _secrets.patterns] if patterns is None else patterns)


def _current() -> _Secrets:
    if len(os.environ) != _secrets.variables:  # the app has loaded keys of its own
        configure()
    return _secrets


def may_hold_secret(text: str) -> bool:
    """A quick look at text or JSON. False means that redacting would change nothing."""
    secrets = _current()
    return bool(secrets.patterns) or any(map(text.__contains__, secrets.hints))


def redact_text(text: str) -> str:
    secrets = _current()
    for value in secrets.values:
        text = text.replace(value, REDACTED)
    for hints, shape in _SHAPES:
        if any(map(text.__contains__, hints)):
            text = re.sub(shape, lambda found: (found[1] if found.lastindex else "") + REDACTED, text)
    for pattern in secrets.patterns:
        text = pattern.sub(lambda found: found[0] and REDACTED, text)
    return text


def redact(value: Any) -> Any:
    """Plain JSON without its secrets. The value itself is not changed."""
    if isinstance(value, str):
        return redact_text(value) if len(value) >= 8 or _secrets.patterns else value
    if isinstance(value, list):
        return [redact(item) for item in value]
    if not isinstance(value, dict):
        return value
    clean: dict[str, Any] = {}
    for key, item in value.items():
        name = redact(key)
        while name != key and name in clean:  # two secret keys must not become one
            name += "*"
        clean[name] = REDACTED if _is_secret_header(key, item) else redact(item)
    return clean


def _is_secret_header(key: str, value: Any) -> bool:
    name = key.lower()
    if name not in SECRET_HEADERS or not isinstance(value, str):
        return False
    # {"cookie": "oatmeal"} and {"authorization": "granted"} are data, not headers.
    return "=" in value if "cookie" in name else "key" in name or not value.isalpha()


def redacted_row(row: dict[str, Any], *captured: str) -> dict[str, Any]:
    """A row to store, marked `redacted` if what is under the `captured` keys has lost a secret."""
    clean: dict[str, Any] = redact(row)
    if any(key in clean and REDACTED in plain.dumps(clean[key]) for key in captured):
        clean["redacted"] = True
    return clean


def redacted_line(row: dict[str, Any], *captured: str) -> str:
    """`redacted_row` as a line of JSONL."""
    text = plain.dumps(row)
    return (plain.dumps(redacted_row(row, *captured)) if may_hold_secret(text) else text) + "\n"
