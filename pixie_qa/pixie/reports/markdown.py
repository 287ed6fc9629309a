"""This reporter writes markdown for a pull request or a job summary.

Users' text only ever appears as code, the one place where GitHub makes no link, mention, emoji or formula of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from pixie.analysis.gate import exit_code
from pixie.analysis.summary import Summary
from pixie.model.rows import ErrorKind
from pixie.reports import details, figures, text
from pixie.reports.figures import ReportTable
from pixie.reports.notes import notes
from pixie.store.reader import StoredRun

# A comment takes 65,536 characters and a job summary 1 MiB. Some room is left for a bot's own words.
MAX_BYTES = 60_000
MAX_ROWS = 50
EXIT_MARKS = ("✅", "❌", "⚠️", "❔")
_HEADLINES = ("✅ pixie passed", "❌ pixie failed", "⚠️ pixie is broken", "⏳ pixie is waiting for grades")


def render(run: StoredRun, summary: Summary) -> str:
    counts = text.count_texts(summary.counts)
    blocks = [f"## {_HEADLINES[exit_code(summary)]}: {', '.join(counts + figures.shortfalls(summary))}"]
    baseline = figures.baseline_line(summary)
    facts = {
        "Pass rate": figures.pass_rate_line(summary),
        "Gate": figures.tolerance(summary),
        "Baseline": baseline and code(baseline),
        **{label.capitalize(): code(names) for label, names in figures.notable_entries(summary)},
        **{
            f"LLM, {role}": text.usage_text(summary.usage[role])
            for role in text.ROLES
            if role in summary.usage
        },
        "Run": code(summary.info.test_id) + ("" if summary.seconds is None else f", {summary.seconds:.2f} s"),
    }
    blocks.append("\n".join(f"- **{label}:** {fact}" for label, fact in facts.items() if fact))
    if checks := sorted(figures.checks(summary), key=lambda check: check.state == "met"):
        lines = [check.line for check in checks[:MAX_ROWS]] + and_more(len(checks) - MAX_ROWS)
        blocks.append(fenced("\n".join(lines)))
    blocks += map(table, figures.tables(summary))
    blocks += note_blocks(notes(summary))
    return fitted([*blocks, *_errors(summary, "mechanical"), *_errors(summary, "app"), *_failures(summary)])


def code(value: object) -> str:
    line = text.one_line(value, 2000)
    ticks = _longer_ticks(line, 1)
    padding = " " if "`" in line else ""
    return f"{ticks}{padding}{line or ' '}{padding}{ticks}"


def fenced(safe_text: str) -> str:
    ticks = _longer_ticks(safe_text, 3)
    return f"{ticks}text\n{safe_text}\n{ticks}"


def table(content: ReportTable) -> str:
    rows = [
        [cell and code(cell).replace("|", "\\|") for cell in row[: content.names]] + row[content.names :]
        for row in content.rows[:MAX_ROWS]
    ]
    lines = [f"| {' | '.join(row)} |" for row in (content.header, ["---"] * len(content.header), *rows)]
    return "\n".join(lines + [f"\n{more}" for more in and_more(len(content.rows) - len(rows))])


def note_blocks(remarks: list[str]) -> list[str]:
    shown = [text.one_line(remark, 400) for remark in remarks[:20]] + and_more(len(remarks) - 20)
    return ["### Notes\n\n" + fenced("\n".join(shown))] if shown else []


def fitted(blocks: Iterable[str]) -> str:
    """Join as many blocks as fit. It keeps whole blocks only, so that no code fence is left open."""
    kept, size = [], 0
    for block in blocks:
        size += len(block.encode()) + 2
        if size > MAX_BYTES - 100:
            kept.append("… cut here to fit. The HTML report has the rest.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _errors(summary: Summary, kind: ErrorKind) -> Iterable[str]:
    groups, unlisted = summary.errors(kind)
    if groups:
        yield f"### {kind.capitalize()} errors"
    for group in groups:
        yield fenced(details.error_text(group))
    yield from and_more(unlisted)


def _failures(summary: Summary) -> Iterable[str]:
    if summary.failures:
        yield "### Quality failures"
    for entry in summary.failures:
        title = text.one_line(text.entry_title(entry))
        heading = f"✗ {code(entry.id)} in {code(entry.dataset_name)}" + (f": {code(title)}" if title else "")
        yield f"{heading}\n\n{fenced(details.as_lines(details.failure_details(entry)))}"
    yield from and_more(summary.failure_count - len(summary.failures))


def and_more(count: int) -> list[str]:
    return [f"… and {count:,} more"] if count > 0 else []


def _longer_ticks(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])
