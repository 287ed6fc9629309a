"""What `pixie test` shows while it runs."""

from __future__ import annotations

from pathlib import Path
from time import monotonic

from pixie import files
from pixie.reports import text
from pixie.reports.console import COLOURS, Console
from pixie.results.models import EntryResult, Row, TrialResult
from pixie.results.summary import Summary
from pixie.runner.run import Observer

_LOG_EVERY_SECONDS = 15.0
_BAR_WIDTH = 24


class Progress(Observer):
    """A line for each entry that does not pass, or with `verbose` for each entry, and a running count."""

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

    def dataset_started(self, metadata: Row) -> None:
        console, settings = self._console, metadata["settings"]
        facts = (
            f"{text.counted(metadata['planned'], 'entry', 'entries')}, {settings['concurrency']} at a time"
        )
        facts += "" if settings["llm"] == "live" else f", LLM {settings['llm']}"
        console.line(
            f"\n{console.style(text.one_line(metadata['dataset']), bold=True)}  {console.dim(facts)}"
        )

    def entry_finished(self, entry: EntryResult) -> None:
        if self._verbose or entry.status != "passed":
            lines = [entry_line(self._console, entry)]
            for trial in entry.trials if self._verbose else ():
                label = f"trial {trial.trial + 1}  " if len(entry.trials) > 1 else ""
                lines += [f"      {label}{row_line(self._console, trial, row)}" for row in trial.evaluations]
            self._console.line("\n".join(lines))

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


def entry_line(console: Console, entry: EntryResult) -> str:
    mark = console.style(text.MARKS[entry.status], COLOURS[entry.status])
    name = text.one_line(entry.id, 60)
    title = text.one_line(text.entry_title(entry), max(20, console.width - len(name) - 7))
    return f"  {mark} {name}  {console.dim(title)}".rstrip()


def row_line(console: Console, trial: TrialResult, row: Row) -> str:
    status = trial.row_status(row)
    name = text.one_line(row["evaluator"] or "run")
    if "score" in row:
        verdict = text.score_text(row["score"], trial.min_score(row))
        verdict += f" < {text.mark_text(trial.min_score(row))}" if status == "failed" else ""
        reason = row.get("reasoning", "")
    elif status == "pending":
        verdict, reason = "pending", row.get("criteria", "")
    else:
        verdict, reason = text.one_line(row["error"]["type"]) + ":", row["error"]["message"]
    return f"{name} {console.style(verdict, COLOURS[status])} {text.one_line(reason, 600)}".rstrip()
