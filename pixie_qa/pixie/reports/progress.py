"""This module shows the progress of `pixie test` while it runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pixie import files
from pixie.analysis.summary import Summary
from pixie.analysis.tallies import is_flaky
from pixie.clock import monotonic
from pixie.model.results import EntryResult, TrialResult
from pixie.model.rows import Row
from pixie.model.run import DatasetInfo
from pixie.reports import details, text
from pixie.reports.console import COLOURS, Console
from pixie.reports.figures import BASELINE_LABELS
from pixie.runner.run import Observer

if TYPE_CHECKING:
    from pixie.analysis.baseline import Baseline

_LOG_EVERY_SECONDS = 15.0
_BAR_WIDTH = 24


class Progress(Observer):
    """This prints a line for each entry that does not pass, or with `verbose` for each entry, and a running count."""

    def __init__(self, console: Console, *, verbose: bool) -> None:
        self._console = console
        self._verbose = verbose
        self._started = self._last_logged = monotonic()
        self._summary: Summary | None = None

    def run_started(self, summary: Summary, folder: Path) -> None:
        self._summary = summary
        console = self._console
        console.line(
            f"{console.style('pixie', bold=True)} {folder.name}  {console.dim(text.safe(files.shown(folder)))}"
        )

    def dataset_started(self, dataset: DatasetInfo) -> None:
        console, settings = self._console, dataset.settings
        facts = f"{text.counted(dataset.planned, 'entry')}, {settings['concurrency']} at a time"
        facts += "" if settings["llm"] == "live" else f", LLM {settings['llm']}"
        console.line(f"\n{console.style(text.one_line(dataset.name), bold=True)}  {console.dim(facts)}")

    def entry_finished(self, entry: EntryResult) -> None:
        if self._verbose or entry.status != "passed":
            show = entry_lines if self._verbose else entry_line
            self._console.line(show(self._console, entry, self._summary.baseline if self._summary else None))

    def poll(self) -> None:
        summary, console = self._summary, self._console
        if summary is None:
            return
        seconds = monotonic() - self._started
        counted = f"{summary.finished:,}/{summary.planned:,}"
        if console.is_live:
            filled = _BAR_WIDTH * summary.finished // max(summary.planned, 1)
            bar = console.style("━" * filled, "green") + console.dim("─" * (_BAR_WIDTH - filled))
            marks = (
                console.style(f"{text.MARKS[s]} {n:,}", COLOURS[s]) for s, n in summary.counts.items() if n
            )
            console.status(f"  {bar} {counted}  {' '.join(marks)}  {console.dim(f'{seconds:.0f} s')}")
        elif monotonic() - self._last_logged > _LOG_EVERY_SECONDS:
            self._last_logged = monotonic()
            console.line(f"  … {counted} after {seconds:.0f} s")


def entry_line(console: Console, entry: EntryResult, baseline: Baseline | None = None) -> str:
    colour = COLOURS[entry.status]
    name = text.one_line(entry.id, 60)
    status = baseline.status_of(entry) if baseline else None
    tags = [BASELINE_LABELS[status]] if status else []
    tags += ["flaky"] if len(entry.trials) > 1 and is_flaky(entry) else []
    tag = f" [{', '.join(tags)}]" if tags else ""
    title = text.one_line(text.entry_title(entry), max(20, console.width - text.cells(name + tag) - 7))
    tag = tag and (console.dim(tag) if status == "known_failure" else console.style(tag, colour))
    return f"  {console.mark(entry.status)} {name}{tag}  {console.dim(title)}".rstrip()


def row_line(console: Console, trial: TrialResult, row: Row) -> str:
    name, result, reason = details.row_parts(trial, row)
    return f"{name} {console.style(result, COLOURS[trial.row_status(row)])} {reason}".rstrip()


def entry_lines(console: Console, entry: EntryResult, baseline: Baseline | None) -> str:
    """Show the entry with every row of every trial."""
    lines = [entry_line(console, entry, baseline)]
    for trial in entry.trials:
        label = f"trial {trial.info.trial + 1}  " if len(entry.trials) > 1 else ""
        lines += [f"      {label}{row_line(console, trial, row)}" for row in trial.rows]
    return "\n".join(lines)
