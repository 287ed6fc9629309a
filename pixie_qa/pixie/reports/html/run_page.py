"""This reporter writes the HTML page of one run."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from pixie import files
from pixie.analysis.gate import exit_code
from pixie.analysis.summary import Summary
from pixie.analysis.tallies import is_flaky
from pixie.model.results import EntryResult, Status
from pixie.model.rows import label_of
from pixie.plain import JsonObject
from pixie.reports.figures import BASELINE_LABELS
from pixie.reports.html.blocks import Blocks
from pixie.reports.html.page import open_in_browser, render_page
from pixie.reports.html.trend import Trend, trend_of
from pixie.reports.notes import notes
from pixie.store.reader import StoredRun

_BINS = 10
_RANKS: dict[Status, int] = {"mechanical_error": 0, "app_error": 1, "failed": 2, "pending": 3, "passed": 5}
_TOLERATED_RANK = 4


class RunOverview:
    """This gathers what a run's page shows above its table, an entry at a time."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        # For each dataset and evaluator, and each tenth of the scale: the entries that passed, and the others.
        self._histograms: dict[tuple[str, str], list[list[int]]] = defaultdict(
            lambda: [[0, 0] for _ in range(_BINS)]
        )

    def add(self, entry: EntryResult, row: JsonObject) -> JsonObject:
        """Count the entry's scores, and return its row with what the table of a run needs."""
        passed = {name for name, status, *_ in row["scores"] if status == "passed"}
        for name, score in entry.scores().items():
            bins = self._histograms[entry.dataset_name, name]
            bins[min(int(score * _BINS), _BINS - 1)][name not in passed] += 1
        return self.completed(entry, row)

    def completed(self, entry: EntryResult, row: JsonObject) -> JsonObject:
        baseline = self.summary.baseline
        standing = baseline.status_of(entry) if baseline else None
        others = ["flaky"] if len(entry.trials) > 1 and is_flaky(entry) else []
        if standing:
            row["baseline"] = BASELINE_LABELS[standing]
            others.append(row["baseline"])
        row["rank"] = _TOLERATED_RANK if standing == "known_failure" else _RANKS[entry.status]
        row["filters"] = {name: [*statuses, *others] for name, statuses in _statuses(entry).items()}
        return row

    def context(self, trend: Trend) -> dict[str, object]:
        summary = self.summary
        return {
            "info": summary.info,
            "summary": summary,
            "code": exit_code(summary),
            "notes": notes(summary),
            "histograms": self._histograms,
            "trend": trend,
            "label_of": label_of,
        }


def _statuses(entry: EntryResult) -> dict[str, dict[Status, None]]:
    """Return the statuses that the entry is listed under, as a whole and for each evaluator.

    An entry that awaits a grade is also listed as pending when something else has failed it.
    """
    whole: dict[Status, None] = {entry.status: None}
    found: dict[str, dict[Status, None]] = {name: {} for name in entry.info.min_scores}
    for trial in entry.trials:
        for row in trial.rows:
            if (status := trial.row_status(row)) == "pending":
                whole[status] = None
            for name in [row.evaluator] if row.evaluator else found:
                found.setdefault(name, {})[status] = None
    for statuses in found.values():
        if len(statuses) > 1:
            statuses.pop("passed", None)
    return found | {"": whole}


def render(run: StoredRun, summary: Summary) -> str:
    repeat = run.info.settings.repeat
    blocks = Blocks(summary.finished * repeat, (summary.finished - summary.counts["passed"]) * repeat)
    overview = RunOverview(summary)
    rows = [overview.add(entry, blocks.add(run, entry, entry.status != "passed")) for entry in run.entries()]
    return render_page(
        "run",
        {"testId": run.test_id, "rows": rows},
        blocks.packed(),
        cut_entries=blocks.cut_entries,
        **overview.context(trend_of(run, summary.counts)),
    )


def open_run_page(run: StoredRun, summary: Summary) -> Path:
    """Write the report in the run's folder and show it in the browser."""
    path = run.page_path
    files.write_output(path, render(run, summary))
    open_in_browser(path)
    return path
