"""What `pixie test` shows at the end."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from pixie import files
from pixie.errors import listing
from pixie.reports import text
from pixie.reports.console import COLOURS, Console
from pixie.reports.notes import notes
from pixie.reports.progress import entry_line, row_line
from pixie.results.models import EntryResult, Status
from pixie.results.summary import ErrorGroup, Summary

_PRINTED_LINES = 20


def print_report(console: Console, summary: Summary, folder: Path) -> None:
    _print_failures(console, summary)
    _print_errors(console, summary, "app", "App errors", "app_error")
    _print_errors(
        console, summary, "mechanical", "Mechanical errors: the test set-up is broken", "mechanical_error"
    )
    _print_table(console, summary)
    if remarks := notes(summary):
        console.line()
        for remark in remarks:
            console.block("note: ", text.safe(remark), indent=0)
    _print_totals(console, summary, folder)


def _heading(console: Console, title: str, status: Status) -> None:
    rule = "─" * max(3, min(console.width, 80) - len(title) - 4)
    console.line("\n" + console.style(f"── {title} {rule}", COLOURS[status], bold=True))


def _print_failures(console: Console, summary: Summary) -> None:
    if summary.failures:
        _heading(console, "Quality failures", "failed")
    for entry in sorted(summary.failures, key=lambda entry: (entry.trials[0].dataset, entry.trials[0].index)):
        _print_failure(console, entry, name_dataset=len(summary.datasets) > 1)
    if more := summary.failure_count - len(summary.failures):
        console.line(f"\n  … and {more:,} more")


def _print_failure(console: Console, entry: EntryResult, *, name_dataset: bool) -> None:
    trial = next(t for t in entry.trials if any(t.row_status(row) == "failed" for row in t.evaluations))
    failed = [row for row in trial.evaluations if trial.row_status(row) == "failed"]
    console.line("\n" + entry_line(console, entry))
    if name_dataset:
        console.block("dataset   ", text.one_line(entry.dataset_name))
    for row in failed:
        console.block("score     ", row_line(console, trial, row))
    if "expectation" in trial.config:
        console.block("expected  ", text.shortened(text.value_text(trial.expectation)))
    for actual in dict.fromkeys(text.value_text(trial.actual(row["evaluator"])) for row in failed):
        console.block("actual    ", text.shortened(actual))
    _print_printed(console, trial.evidence.printed)


def _print_errors(console: Console, summary: Summary, kind: str, title: str, status: Status) -> None:
    groups, unlisted = summary.errors(kind)
    if groups:
        _heading(console, title, status)
    for group in groups:
        _print_error(console, group, status)
    if unlisted:
        console.line(f"\n  … and {unlisted:,} more")


def _print_error(console: Console, group: ErrorGroup, status: Status) -> None:
    error, hits = group.row["error"], group.hits
    headline = console.style(f"{text.MARKS[status]} {text.one_line(error['type'])}:", COLOURS[status])
    console.line(f"\n  {headline} " + text.shortened(error["message"]).replace("\n", "\n    "))
    if group.dataset:
        console.block("dataset   ", text.one_line(group.dataset))
    if hits.count:
        more = f" and {hits.count - 8:,} more" if hits.count > 8 else ""
        console.block(
            "entries   " if hits.count > 1 else "entry     ", text.one_line(listing(hits.ids[:8]), 600) + more
        )
    if group.row["evaluator"]:
        console.block("evaluator ", text.one_line(group.row["evaluator"]))
    if error.get("detail"):
        console.block("detail    ", text.shortened(error["detail"], 60, 6000))
    _print_printed(console, group.printed)
    if error.get("fix"):
        console.block("fix       ", console.style(text.shortened(error["fix"]), bold=True))


def _print_printed(console: Console, printed: str) -> None:
    if lines := text.safe(printed).strip("\n").splitlines():
        earlier = [f"… {len(lines) - _PRINTED_LINES:,} earlier lines"] if len(lines) > _PRINTED_LINES else []
        console.block("printed   ", "\n".join(earlier + [line[:300] for line in lines[-_PRINTED_LINES:]]))


def _print_table(console: Console, summary: Summary) -> None:
    rows = [
        [
            text.one_line(dataset, 30),
            text.one_line(name, 40),
            "–" if tally.mean is None else text.score_text(tally.mean),
            f"{tally.passed:,}",
            f"{tally.scored:,} of {tally.entries:,} scored",
        ]
        for (dataset, name), tally in summary.tallies.items()
    ]
    if not rows:
        return
    first = 0 if len(summary.datasets) > 1 else 1
    table = [row[first:] for row in (["Dataset", "Evaluator", "Mean", "Passed", "Coverage"], *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    header, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    console.line("\n".join(["", console.style(header, bold=True), *body]))


def _print_totals(console: Console, summary: Summary, folder: Path) -> None:
    meta = summary.meta
    console.line()
    usage = summary.usage
    for role, label in (("app", "LLM, app:    "), ("judge", "LLM, judges: ")):
        if role in usage:
            console.block(label, text.usage_text(usage[role]), indent=0)
    if not usage:
        console.block("LLM: ", "0 calls (0 live, 0 replayed)", indent=0)
    parts = [
        console.style(text.count_text(s, n), COLOURS[s], bold=True) for s, n in summary.counts.items() if n
    ]
    if meta["errors"]:
        outside = f"{text.counted(len(meta['errors']), 'mechanical error')} outside entries"
        parts.append(console.style(outside, COLOURS["mechanical_error"], bold=True))
    if summary.finished < summary.planned:
        parts.append(f"{summary.planned - summary.finished:,} not run")
    took = ""
    if meta["endedAt"]:
        elapsed = datetime.fromisoformat(meta["endedAt"]) - datetime.fromisoformat(meta["startedAt"])
        took = f" in {elapsed.total_seconds():.2f} s"
    console.line(", ".join(parts) + took)
    console.line(
        console.dim(f"test {text.one_line(meta['testId'])}, results in {text.safe(files.shown(folder))}")
    )
