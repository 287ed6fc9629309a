"""Removes secrets from text that was quoted for a URL, where no rule would recognise what stands around them."""

from __future__ import annotations

import re
from collections.abc import Callable
from urllib.parse import unquote_plus

from pixie.redaction.names import REDACTED

HINT = r"%(?:3[ADEade]|2[0BbFf]|40)|(?:[Tt]oken|[Kk]ey|[Ss]ecret|[Pp]assword|[Bb]earer)\+"
"""Matches the quoted signs that stand between a secret and its name, or inside the secret."""
_QUOTED = re.compile(r"(?a)(?<![\w.~/+%-])[\w.~/-]*+[%+][\w.~/+%-]*+")
_BYTE = re.compile("%[0-9A-Fa-f]{2}|.")


def unquoted(text: str | bytes) -> str:
    return unquote_plus(text if isinstance(text, str) else text.decode(), "latin-1")


def redact_quoted(text: str, redact: Callable[[str], str]) -> str:
    """Redact what each quoted part stands for. The rest of it keeps its quoting, so that a replay matches."""

    def redacted(found: re.Match[str]) -> str:
        if (clean := redact(meant := unquoted(found[0]))) == meant:
            return found[0]
        spelling = dict(zip(map(ord, meant), _BYTE.findall(found[0]), strict=True))
        return REDACTED.join(part.translate(spelling) for part in clean.split(REDACTED))

    return _QUOTED.sub(redacted, text) if re.search(HINT, text) else text
