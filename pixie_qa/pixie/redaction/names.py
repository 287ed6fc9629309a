"""Recognises a secret by the name of the key, header or variable that holds it, and by how its value looks."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Literal

from pixie.plain import Json, JsonObject

REDACTED = "[redacted]"
SECRET_HEADERS = frozenset(
    ("authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key", "x-goog-api-key")
)
_KEY_FOR = (
    "api|access|secret|private|signing|encryption|master|account|subscription|license|auth|client|app|admin"
)
_TOKEN_FOR = "api|access|auth|authorization|bearer|id|refresh|session|security|secret|private|bot"
_FORM = "(?:[-_]?(?:value|string|hash|digest|base|base64|b64|pem|confirmation|[0-9]))?"
NAME_END = (
    "(?:pass(?:words?|wd|phrase)|[-_]pass|pwd|secrets?|token|(?:api|access|auth)[-_]?tokens|credentials?"
    f"|auth(?:orization|entication)?|cookies?|jwt|cv[cv]|[-_]key|(?:{_KEY_FOR})[-_. ]?keys?){_FORM}"
)
"""Matches the end of every name of a secret. It has to be valid in both Python's and Rust's regex syntax."""
NAME_HINT = rf"""(?i-u:{NAME_END})(?:\\*['"]| *[:=>]| is )|--[a-z-]*{NAME_END} |server_url"""
"""Matches all text or JSON in which a secret can be recognised by the name in front of it."""

# Tokens and keys with these words are not secret: they mark a place in a list, identify a request, and so on.
_NOT_SECRET = (
    "page|paging|pagination|next|prev|previous|continuation|continue|cursor|marker|sync|delta|scroll|start|starting"
    "|resume|resumption|forward|backward|sequence|change|lock|idempotency|request|public|publishable|cache"
    "|partition|sort|primary|foreign|row|object|routing|dedup|host"
)
Kind = Literal["cookie", "authorization", "password", "card code", "credential", "token", "key"]
# The first match decides. A name is written here as its words in lower case, joined by `_`.
_KINDS: tuple[tuple[Kind, str], ...] = (
    ("cookie", "cookies?"),
    ("authorization", "authorization"),
    ("password", "pass_?(?:words?|wd|phrase)|pwd|(?:db|smtp|user|admin|mail|ftp|redis|proxy)_pass"),
    ("card code", "(?:^|_)cv[cv]"),
    ("credential", f"api_?key|secret_?key|(?:access|auth|refresh|session)_?token|(?:{_TOKEN_FOR})_tokens?"),
    ("credential", f"(?:^|_)(?:(?:client|app|api)?secret|(?:{_KEY_FOR})_?keys?)"),
    ("token", "token|secrets?|credentials?|(?:^|_)(?:o?auth|authentication|jwt)"),
    ("key", "_key"),
)
_ID = (
    r"(?:^|_)(?:ids?|uuid|arn|name|type|ref|reference|sku|order|tracking|imei|timestamp|hash|cursor|version)"
)


def _words(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)).lower()


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    """Return the kind of secret that a value of this name may be, or None."""
    if not re.search(rf"(?ai){NAME_END}\Z", name):
        return None
    words = _words(name)
    kind = next((kind for kind, end in _KINDS if re.search(rf"(?:{end}){_FORM}(?:_64)?\Z", words)), None)
    # Only a password can be guessed from its hash.
    if kind != "password" and words.endswith(("hash", "digest")):
        return None
    if kind in ("token", "key") and re.search(
        f"(?:^|_)(?:{_NOT_SECRET})_?(?:token|key|_)|^client_token", words
    ):
        return None
    # In a header or a variable, `key` seldom means an id.
    return "token" if kind == "key" and ("-" in name or name.isupper()) else kind


def _is_generated(text: str) -> bool:
    """Tell whether the text is anything other than plain words, such as `postgres` or `created_at`."""
    words = re.split(r"[ ._-]", text)
    return not all(word.isalpha() and (word.islower() or word.istitle() or word.isupper()) for word in words)


def is_distinctive(value: str) -> bool:
    """Tell whether a secret is safe to remove wherever it appears. A word such as `postgres` is also ordinary text."""
    return len(value) >= 16 or (len(value) >= 8 and not value.isdigit() and _is_generated(value))


def is_random(value: str, shortest: int = 10) -> bool:
    """Tell whether the value looks random, unlike a word, an identifier, a date, a number or an LLM's token."""
    if (
        len(value) < shortest
        or not value.isascii()
        or re.match(r"0x\w{40}\Z|[0-9]{4}-[0-9]{2}-[0-9]{2}T", value)
    ):
        return False
    if re.search("[0-9]", value):
        return re.search("[A-Za-z]", value) is not None
    changes_case_often = len(re.findall("[a-z][A-Z]", value)) * 7 > len(value)
    return len(value) >= 16 and (changes_case_often or bool(re.search("(?i)[b-df-hj-np-tv-xz]{7}", value)))


def is_phrase(value: str) -> bool:
    """Tell whether the value is words with perhaps a short number, as a status or a page's name is."""
    parts = re.split(r"[_.:-]", value)
    words = [part for part in parts if len(part) > 1 and not _is_generated(part)]
    return len(words) > 1 and all(part in words or len(part) <= 6 for part in parts)


def is_secret_of_wrap(name: str, value: Json) -> bool:
    """A wrap's name is weak evidence, since one named `reset_password` may give only a status."""
    return type(value) is str and holds_secret(name, value, is_exact=False) and not is_phrase(value)


def holds_secret(name: str, value: str, *, is_exact: bool = True) -> bool:
    """Tell whether `value` is a secret, given its name. Pass `is_exact=False` if it was cut out of prose or code."""
    kind = kind_of(name)
    if kind is None or not value:
        return False
    if kind == "cookie":  # A value such as "oatmeal" is ordinary data.
        return is_exact and "=" in value
    if kind == "card code":
        return re.fullmatch("[0-9]{3,4}", value) is not None
    if is_exact and re.match(r"(?i)(?:bearer|basic|token|digest|negotiate|aws4\S*) ", value):
        return kind == "authorization" or (" " not in value.partition(" ")[2] and is_distinctive(value))
    if is_exact and kind == "credential" and name.lower() in SECRET_HEADERS:
        return True
    if " " in value:
        return name.lower().endswith("passphrase")
    # These are placeholders, or places where a secret is kept.
    if re.match(
        r"\$\{|\$[A-Z_]+\Z|\{\{|\{\w+\}\Z|<.*>\Z|[*•]+\Z|arn:|\w+://|~?(?:/[a-z_.][\w.-]{0,19})+/?\Z", value
    ):
        return False
    if REDACTED in value:  # The text beside REDACTED is part of the same secret.
        return True
    if kind == "key":  # An id is usually in one letter case, and a path has an extension.
        return is_random(value, 24) and value not in (value.lower(), value.upper()) and "." not in value
    if kind == "token" or not is_exact:
        return is_random(value, 6 if kind == "password" else 10)
    if kind == "password" and value.isascii() and len(value) >= 6 and _is_generated(value):
        return True
    return is_distinctive(value)


def name_for(key: str, holder: JsonObject, parent: str) -> str:
    """Return the name by which to judge `holder[key]`. `parent` is the key that holds `holder`, or its list."""
    lower = key.lower()
    if lower == "headers" and "server_url" in holder:  # The headers of an MCP server are there to sign in.
        return "credentials"
    if kind_of(parent):
        if parent.lower() == "cookies":
            return "secret"
        if lower == "value" and parent.lower().endswith("secrets"):
            return "api-key"
        if lower in ("value", "pass") or (lower == "key" and "value" not in holder):
            return "secret" if kind_of(parent) != "key" else key
        if parent.lower().endswith(("secrets", "credentials")) and not kind_of(key) and not is_id(key):
            return key if lower in ("key", "domain", "host", "user", "username", "region") else "token"
    if lower == "value":
        labels = (holder.get(label) for label in ("name", "Name", "key", "Key"))
        return next((label for label in labels if isinstance(label, str) and len(label) < 100), key)
    return key


def name_in_list(items: list[Json], at: int) -> str | None:
    """Return the name that the previous item gives to `items[at]`, as in a header pair or after `--token`."""
    before = items[at - 1] if at else None
    if not isinstance(before, str) or len(before) > 60 or not (len(items) == 2 or before.startswith("--")):
        return None
    # Any two names in a list look like a pair, so only the name of a secret header is fully trusted.
    return before if before.lower() in SECRET_HEADERS else kind_of(before) and "token"


@lru_cache(maxsize=4096)
def is_id(name: str) -> bool:
    return re.search(rf"{_ID}(?:_number|_no)?\Z", _words(name)) is not None


def is_opaque(name: str, value: str) -> bool:
    """Tell whether `value` is an id, a file or a provider's encrypted data, which looks like a secret only by chance."""
    if value.isdigit():
        return is_id(name)
    is_encrypted = name.startswith("encrypted_") or name.lower().endswith("signature")
    is_long = len(value) >= (120 if is_encrypted else 4096)
    return is_long and re.fullmatch(r"(?a)(?:data:[\w/+.-]++;base64,)?[\w+/-]++=*", value) is not None


_SECRET_VARIABLE = re.compile(r"(?:API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(?:^|_)PASS|_PWD)(?:_|$)")
_MAYBE_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:KEYS?|PAT|CREDENTIALS?)(?:_|$)|_AUTH$")
_NOT_SECRET_VARIABLE = re.compile(
    r"PUBLIC|_(?:FILE|PATH|DIR|NAME|URL|URI|ENDPOINT|MODEL|PREFIX|HEADER|TYPE|LIMIT)$"
)


def looks_secret(name: str, value: str) -> bool:
    """Tell whether an environment variable holds a secret."""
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
