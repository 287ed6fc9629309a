"""Pieces of text that every report shares."""

from __future__ import annotations

import math
import re
from typing import Any

from pixie import plain
from pixie.instrument import redaction
from pixie.llm.usage import Usage
from pixie.results.models import EntryResult, Status

MARKS: dict[Status, str] = {
    "passed": "✓",
    "failed": "✗",
    "pending": "?",
    "app_error": "!",
    "mechanical_error": "⚠",
}
_NOUNS: dict[Status, str] = {"app_error": "app error", "mechanical_error": "mechanical error"}
# Control characters, those that reorder text, surrogates, and the non-characters that XML refuses.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def safe(text: object) -> str:
    """Users' text without secrets, and with what a terminal would obey spelled out."""
    clean = redaction.redact_text(str(text)).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], clean)


def one_line(text: object, width: int = 100) -> str:
    line = " ".join(safe(str(text)[: 20 * width + 4000]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def shortened(text: str, lines: int = 12, characters: int = 1500) -> str:
    """Safe text, cut with a note of how much is left out."""
    clean = safe(text[: characters + 4000])  # redacted before the cut, which could leave half a secret
    kept = "\n".join(clean[:characters].split("\n")[:lines])
    return clean if kept == clean else f"{kept} … ({len(text):,} characters in all)"


def value_text(value: Any) -> str:
    """A value as reports show it: as JSON, so that "1" and 1 differ, but with a text's own line breaks."""
    if value is plain.UNSET:
        return "(none)"
    return f'"{value}"' if isinstance(value, str) else plain.dumps(redaction.redact(value))


def score_text(score: float, min_score: float | None = None) -> str:
    """Two decimals, or as many more as keep it on its own side of the pass mark and of 1."""
    for decimals in range(2, 17):
        shown = round(score, decimals)
        if (shown == 1) == (score == 1) and (
            min_score is None or (shown >= min_score) == (score >= min_score)
        ):
            return f"{score:.{decimals}f}"
    return repr(score)


def mark_text(min_score: float) -> str:
    return f"{min_score:.2f}" if round(min_score, 2) == min_score else repr(min_score)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def count_text(status: Status, count: int) -> str:
    return counted(count, _NOUNS[status]) if status in _NOUNS else f"{count:,} {status}"


def cost_text(usage: Usage) -> str:
    if usage.unpriced and not usage.cost:
        return "cost unknown"
    decimals = min(6, max(2, 1 - math.floor(math.log10(usage.cost)))) if usage.cost else 2
    unknown = f" + {counted(usage.unpriced, 'call')} of unknown cost" if usage.unpriced else ""
    return f"${usage.cost:.{decimals}f}{unknown}"


def usage_text(usage: Usage) -> str:
    failed = f", {usage.failed:,} failed" if usage.failed else ""
    calls = f"{counted(usage.calls, 'call')} ({usage.calls - usage.replayed:,} live, {usage.replayed:,} replayed{failed})"
    uncounted = f" + {counted(usage.uncounted, 'call')} uncounted" if usage.uncounted else ""
    return f"{calls}, {counted(usage.tokens, 'token')}{uncounted}, {cost_text(usage)}"


def entry_title(entry: EntryResult) -> str:
    """What tells an entry to a person: its description, or else the text that it was given."""
    if entry.description:
        return entry.description
    given = next((row["value"] for row in entry.trials[0].evidence.inputs[:1]), "")
    return " ".join(plain.as_text(leaf) for leaf in plain.leaves(given))
