"""What a secret looks like: by its own shape, or by the name of the variable, header or key that holds it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

SECRET_HEADERS = frozenset(
    ("authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key", "x-goog-api-key")
)
_CREDENTIAL = (
    r"(?:api[-_]?key|password|(?:access|auth|refresh|session)[-_]?token|client[-_]?secret|secret[-_]?key)"
)
SECRET_KEY = rf"(?ai)(?:(?P<authorization>authorization)|(?P<cookie>cookies?)|{_CREDENTIAL})\Z"
"""Searched for in the keys of an object."""


def _is_generated(text: str) -> bool:
    """Unlike words, such as `postgres` or `created_at`, and unlike a number."""
    words = re.split(r"[ ._-]", text)
    return not all(word.isalpha() and (word.islower() or word.istitle() or word.isupper()) for word in words)


def is_distinctive(value: str) -> bool:
    """Whether a secret can be removed wherever it appears. A word such as `postgres` is also ordinary text."""
    return len(value) >= 16 or (len(value) >= 8 and not value.isdigit() and _is_generated(value))


_SECRET_VARIABLE = re.compile(r"(?:API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(?:^|_)PASS|_PWD)(?:_|$)")
_MAYBE_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:KEYS?|PAT|CREDENTIALS?)(?:_|$)|_AUTH$")
_NOT_SECRET_VARIABLE = re.compile(
    r"PUBLIC|_(?:FILE|PATH|DIR|NAME|URL|URI|ENDPOINT|MODEL|PREFIX|HEADER|TYPE|LIMIT)$"
)


def looks_secret(name: str, value: str) -> bool:
    """Whether a variable holds a secret."""
    name = name.upper()
    if _SECRET_VARIABLE.search(name):
        return not _NOT_SECRET_VARIABLE.search(name) and is_distinctive(value)
    # SORT_KEY holds words, and GOOGLE_APPLICATION_CREDENTIALS a path.
    return (
        bool(_MAYBE_SECRET_VARIABLE.search(name))
        and not _NOT_SECRET_VARIABLE.search(name)
        and is_distinctive(value)
        and _is_generated(value)
        and not os.path.exists(os.path.expanduser(value))
    )


class Shape(NamedTuple):
    """To stay linear, a pattern starts with fixed text and either takes a whole run of characters or fails early."""

    hint: str
    """Every match has a match of this in it, also once it is written as JSON. In the syntax of Rust's regex."""
    pattern: str
    """Group 1, where there is one, is context that stays."""
    accepts: Callable[[str], object] = bool


def _has_digit(text: str) -> bool:
    return re.search(r"[0-9]", text) is not None


def _word(prefix: str, before: str = "[A-Za-z0-9]") -> str:
    """`prefix` at the start of a word, which includes just after an escape such as \\n or %20."""
    return rf"{prefix}(?:(?<!{before}{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix}))"


_TOKEN = "[A-Za-z0-9_-]"
_QUOTE = r"""\\*['"]?"""
_NAMED = r"""[\\'"]* ?[:,=]"""
SHAPES = (
    Shape(
        f"sk-{_TOKEN}{{20}}",
        _word("sk-") + r"[\w-]{20,}",
        lambda key: key.startswith(("sk-ant-", "sk-proj-", "sk-or-", "sk-svcacct-")) or _has_digit(key),
    ),
    Shape("k_(?:live|test)_", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    Shape("A[KS]IA[A-Z0-9]", _word("A[KS]IA") + r"[A-Z0-9]{16}\b"),
    Shape("AIza", _word("AIza") + r"[\w-]{35}"),
    Shape("gh[pousr]_|gsk_", _word("g(?:h[pousr]|sk)_") + r"[A-Za-z0-9]{30,}"),
    Shape("github_pat_", r"github_pat_\w{30,}"),
    Shape("hf_", _word("hf_") + r"[A-Za-z0-9]{30,}"),
    Shape("xox[abeprs]-", r"xox[abeprs]-[A-Za-z0-9-]{10,}"),
    Shape(r"\.eyJ", r"eyJ[\w-]{8,}+(?:\.eyJ[\w-]{8,}+\.[\w-]*)?", lambda token: "." in token),
    Shape(
        "PRIVATE KEY",
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?=.{0,120}?[A-Za-z0-9+/]{16})"
        r".*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    ),
    Shape("[Bb]earer ", r"([Bb]earer )[\w.~+/=-]{11,}[\w=]", _has_digit),
    Shape(
        f"(?i-u:authorization){_NAMED}",
        rf"(?i)(authorization{_QUOTE}[:,=] ?b?{_QUOTE}(?:Bearer|Basic|Token) )[\w.~+/=-]{{6,}}",
    ),
    Shape(
        f"(?i-u:{_CREDENTIAL}){_NAMED}",
        rf"""(?i)({_CREDENTIAL}(?:{_QUOTE} ?[:=]|['"],) ?b?{_QUOTE})[\w~+/=-]{{16,}}""",
        lambda value: _has_digit(value) and not value.isdigit(),
    ),
    Shape(r'://[^ /:@"]*:[^ /@"]+@', r"""(://[^\s/:@"]{0,100}+:)[^\s/@"]{1,200}+(?=@)"""),
    # Last, since it takes the rest of the line, where another shape's context may be.
    Shape(
        f"(?i-u:cookies?){_NAMED}",
        rf"""(?i)(cookie(?:{_QUOTE}:|['"],) ?b?{_QUOTE})[\w.-]{{1,200}}+=(?:\\*")?[^\r\n'"\\]+""",
    ),
)
