"""This module prints the report that `pixie test` shows at its end, and `pixie report` later."""

from __future__ import annotations

from pathlib import Path

from pixie import files
from pixie.analysis.summary import Summary
from pixie.model.results import Status
from pixie.model.rows import ErrorKind
from pixie.reports import details, figures, text
from pixie.reports.console import COLOURS, Console
from pixie.reports.notes import notes
from pixie.reports.progress import entry_line

_ERROR_TITLES: dict[ErrorKind, tuple[str, Status]] = {
    "app": ("App errors", "app_error"),
    "mechanical": ("Mechanical errors: the test set-up is broken", "mechanical_error"),
}
# Code, and text that is there to be pasted, keeps its own lines.
_VERBATIM = ("detail", "fix", "printed", "differs")


def print_report(console: Console, summary: Summary, folder: Path) -> None:
    _print_failures(console, summary)
    for kind in _ERROR_TITLES:
        _print_errors(console, summary, kind)
    for table in figures.tables(summary):
        console.table(table.header, table.rows)
    console.notes(notes(summary))
    console.line()
    _print_gates(console, summary)
    _print_usage(console, summary)
    _print_totals(console, summary)
    where = f"test {text.one_line(summary.info.test_id)}, results in {text.safe(files.shown(folder))}"
    console.line(console.dim(where))


def _print_details(console: Console, pieces: details.Details) -> None:
    for label, piece in pieces:
        if label in _VERBATIM:
            console.block(f"{label:<10}", console.style(piece, bold=True) if label == "fix" else piece)
        else:
            console.paragraph(f"{label:<10}", piece)


def _print_failures(console: Console, summary: Summary) -> None:
    if summary.failures:
        console.heading("Quality failures", COLOURS["failed"])
    for entry in sorted(summary.failures, key=lambda entry: (entry.trials[0].dataset, entry.trials[0].index)):
        console.line("\n" + entry_line(console, entry, summary.baseline))
        dataset = [("dataset", text.one_line(entry.dataset_name))] if len(summary.datasets) > 1 else []
        _print_details(console, dataset + details.failure_details(entry))
    if more := summary.failure_count - len(summary.failures):
        console.line(f"\n  … and {more:,} more: pixie view {text.one_line(summary.info.test_id)}")


def _print_errors(console: Console, summary: Summary, kind: ErrorKind) -> None:
    title, status = _ERROR_TITLES[kind]
    groups, unlisted = summary.errors(kind)
    if groups:
        console.heading(title, COLOURS[status])
    for group in groups:
        name, _, message = details.error_headline(group.row).partition(": ")
        headline = console.style(f"{text.MARKS[status]} {name}:", COLOURS[status])
        console.line(f"\n  {headline} " + message.replace("\n", "\n    "))
        _print_details(console, details.error_details(group))
    if unlisted:
        console.line(f"\n  … and {unlisted:,} more")


def print_checks(console: Console, summary: Summary) -> None:
    for check in figures.checks(summary):
        console.line(console.style(check.line, COLOURS[check.status]))


def _print_gates(console: Console, summary: Summary) -> None:
    print_checks(console, summary)
    if baseline := figures.baseline_line(summary):
        console.paragraph("Baseline: ", baseline, indent=0)
    for label, names in figures.notable_entries(summary):
        if label == "flaky":
            console.paragraph("Flaky: ", names, indent=0)
        else:
            console.paragraph(f"{label:<15}", names, indent=2)
    is_gated = summary.info.settings.min_pass_rate is not None
    if (summary.finished > 1 or is_gated) and (rate := figures.pass_rate_line(summary)):
        console.paragraph("Pass rate: ", rate, indent=0)


def _print_usage(console: Console, summary: Summary) -> None:
    usage = summary.usage
    for role, label in text.ROLES.items():
        if role in usage:
            console.block(f"LLM, {label + ':':8}", text.usage_text(usage[role]), indent=0)
    if not usage:
        console.block("LLM: ", "0 calls (0 live, 0 replayed)", indent=0)


def _print_totals(console: Console, summary: Summary) -> None:
    parts = [
        console.style(text.count_text(s, n), COLOURS[s], bold=True) for s, n in summary.counts.items() if n
    ]
    parts += [console.style(part, "yellow", bold=True) for part in figures.shortfalls(summary)]
    line = ", ".join(parts) + ("" if summary.seconds is None else f" in {summary.seconds:.2f} s")
    if tolerance := figures.tolerance(summary):
        line += "; " + console.style(tolerance, "green")
    console.line(line)
