"""This module formats the pieces of text that every report shares."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from pixie import media, plain, redaction
from pixie.analysis.intervals import Estimate
from pixie.analysis.tallies import AffectedEntries
from pixie.model.results import EntryResult, Status
from pixie.model.usage import Usage
from pixie.plain import LONGEST_SECRET

MARKS: dict[Status, str] = {
    "passed": "✓",
    "failed": "✗",
    "pending": "?",
    "app_error": "!",
    "mechanical_error": "⚠",
}
EXIT_STATUSES: tuple[Status, ...] = ("passed", "failed", "mechanical_error", "pending")
"""Each exit code is shown with the mark and the colour of this entry status."""
ROLES = {"app": "app", "judge": "judges", "user": "users"}
"""These are the makers of LLM calls, in the order and with the names that reports give them."""
_NOUNS: dict[Status, str] = {"app_error": "app error", "mechanical_error": "mechanical error"}
# Control characters, those that reorder text, surrogates, and the non-characters that XML refuses.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

# Any character but Latin letters and our own marks may take two columns or none.
_MAYBE_WIDE = re.compile(r"[^\x00-\u02ff–…→✓✗⚠]")


def safe(text: object) -> str:
    """Return users' text without secrets, and with control characters written as escapes."""
    clean = redaction.redact_text(str(text)).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], clean)


def redacted_start(text: str, characters: int) -> str:
    """Return the start of a text. It is redacted before the cut, which could otherwise leave half a secret."""
    return redaction.redact_text(text[: characters + LONGEST_SECRET])[:characters]


def one_line(text: object, width: int = 100) -> str:
    line = " ".join(safe(media.labelled(str(text))[: 20 * width + LONGEST_SECRET]).split())
    return cut(line, width)


def cells(text: str) -> int:
    """Return how many columns of a terminal the text takes."""
    if not _MAYBE_WIDE.search(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(line: str, width: int) -> str:
    if cells(line) <= width:
        return line
    if not _MAYBE_WIDE.search(line):
        return line[: width - 1] + "…"
    from rich.cells import set_cell_size

    return set_cell_size(line, width - 1).rstrip() + "…"


def shortened(text: str, lines: int = 12, characters: int = 1500) -> str:
    """Make the text safe and cut it, with a note of its full length if anything is left out."""
    text = media.labelled(text)
    # Redaction comes before the cut, which could leave half a secret.
    clean = safe(text[: characters + LONGEST_SECRET])
    kept = "\n".join(clean[:characters].split("\n")[:lines])
    return clean if kept == clean else f"{kept} … ({len(text):,} characters in all)"


def value_text(value: plain.Json) -> str:
    """Show a value as JSON, so that "1" and 1 differ, but keep a text's own line breaks."""
    if value is plain.UNSET:
        return "(none)"
    value = media.labelled(value)
    return f'"{value}"' if isinstance(value, str) else plain.dumps(redaction.redact(value))


def score_text(score: float, min_score: float | None = None) -> str:
    """Format a score with two decimals, or as many more as keep it on its own side of the pass mark and of 1."""
    for decimals in range(2, 17):
        shown = round(score, decimals)
        if (shown == 1) == (score == 1) and (
            min_score is None or (shown >= min_score) == (score >= min_score)
        ):
            return f"{score:.{decimals}f}"
    return repr(score)


def mark_text(min_score: float) -> str:
    return f"{min_score:.2f}" if round(min_score, 2) == min_score else repr(min_score)


def interval_text(estimate: Estimate | None) -> str:
    """Format an interval rounded outward, so that it never looks narrower than it is."""
    if estimate is None:
        return "–"
    decimals = 3 if estimate.high - estimate.low < 0.05 else 2
    low, high = _outward(estimate, 10**decimals)
    return f"{low:.{decimals}f}–{high:.{decimals}f}"


def percent_text(share: float) -> str:
    """Format a share with enough decimals that only 0 shows as 0% and only 1 as 100%."""
    decimals = next((d for d in range(6) if 0 < round(share * 100, d) < 100), 0)
    return f"{share:.{decimals}%}"


def rate_text(estimate: Estimate, label: str = "") -> str:
    decimals = 1 if estimate.high - estimate.low < 0.05 else 0
    low, high = _outward(estimate, 100 * 10**decimals)
    has_decimal = decimals and 0.001 < estimate.value < 0.999
    value = f"{estimate.value:.1%}" if has_decimal else percent_text(estimate.value)
    return f"{value} ({label}{low * 100:.{decimals}f}–{high:.{decimals}%})"


def _outward(estimate: Estimate, steps: int) -> tuple[float, float]:
    return math.floor(estimate.low * steps) / steps, math.ceil(estimate.high * steps) / steps


def seconds_text(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds:,.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def ids_text(affected: AffectedEntries, most: int = 8) -> str:
    more = f" and {affected.count - most:,} more" if affected.count > most else ""
    return ", ".join(one_line(name, 80) for name in affected.ids[:most]) + more


def counted(count: int, noun: str, plural: str = "") -> str:
    plural = plural or (f"{noun[:-1]}ies" if noun.endswith("entry") else f"{noun}s")
    return f"{count:,} {noun if count == 1 else plural}"


def count_text(status: Status, count: int) -> str:
    return counted(count, _NOUNS[status]) if status in _NOUNS else f"{count:,} {status}"


def count_texts(counts: Mapping[Status, int]) -> list[str]:
    return [count_text(status, count) for status, count in counts.items() if count]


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
    """Return the entry's description, or else the text that it was given as input."""
    if entry.description:
        return entry.description
    return input_text(next((item.value for item in entry.trials[0].evidence.inputs[:1]), ""))


def input_text(input_data: plain.Json) -> str:
    """Show an input by its values. It is redacted first, since only its key may show that a value is a secret."""
    return values_text(redaction.redact(media.labelled(input_data)))


def task_text(input_data: plain.Json, width: int) -> str:
    return one_line(input_text(input_data) or plain.dumps(redaction.redact(input_data)), width)


def values_text(value: plain.Json) -> str:
    """Join the scalar values of a structure, without its keys."""
    return " ".join(map(plain.as_text, plain.leaves(media.labelled(value))))
