"""This module words a run's figures as plain tables and sentences, which each kind of report then lays out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pixie.analysis import gate
from pixie.analysis.gate import MeanGate, State
from pixie.analysis.summary import Summary
from pixie.analysis.tallies import AffectedEntries, Tally
from pixie.reports import text

if TYPE_CHECKING:
    from pixie.analysis.baseline import BaselineStatus
    from pixie.model.results import Status


class ReportTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    names: int = 1
    """This says how many of the first columns hold users' text."""


class Check(NamedTuple):
    """A check is something that a dataset as a whole must meet. `sentence` holds users' text, made safe."""

    dataset: str
    name: str
    state: State
    sentence: str

    @property
    def status(self) -> Status:
        """The check is shown with the mark and the colour of this entry status."""
        return _CHECK_STATUSES[self.state]

    @property
    def line(self) -> str:
        return f"{text.MARKS[self.status]} {self.sentence}"


_CHECK_STATUSES: dict[State, Status] = {"met": "passed", "failed": "failed", "undecided": "pending"}
_MEAN_VERBS: dict[State, str] = {
    "met": "meets",
    "failed": "is below",
    "undecided": "is not yet decided against",
}
BASELINE_LABELS: dict[BaselineStatus, str] = {
    "regressed": "regressed",
    "new_failure": "new failure",
    "gone": "gone",
    "known_failure": "known failure",
    "fixed": "fixed",
}


def tables(summary: Summary) -> list[ReportTable]:
    return [table for table in (_means(summary), _repeats(summary), agreement(summary)) if table.rows]


def _means(summary: Summary) -> ReportTable:
    order = {dataset_info.name: index for index, dataset_info in summary.datasets.items()}
    rows = [
        [
            text.one_line(dataset, 30),
            text.one_line(name, 40),
            mean_cell(tally),
            text.interval_text(tally.estimate),
            passed_cell(tally),
            f"{tally.scored:,} of {tally.entries:,} scored",
        ]
        for (dataset, name), tally in sorted(
            summary.tallies.items(), key=lambda item: order.get(item[0][0], 0)
        )
    ]
    first = 0 if len(summary.datasets) > 1 else 1
    header = ["Dataset", "Evaluator", "Mean", "95% interval", "Passed", "Coverage"]
    return ReportTable(header[first:], [row[first:] for row in rows], names=2 - first)


def mean_cell(tally: Tally) -> str:
    return "–" if tally.mean is None else text.score_text(round(tally.mean, 12), tally.min_mean)


def passed_cell(tally: Tally) -> str:
    """An evaluator that is held only to its mean passes and fails no entry, so it has no count."""
    return f"{tally.passed:,}" if tally.has_min_score or tally.min_mean is None else "–"


def checks(summary: Summary) -> list[Check]:
    """Return a check for every `min_mean`, met or not, and for each dataset that has no score."""
    return mean_checks(summary) + [
        Check(dataset, "has a score", state, f"{text.one_line(dataset)}: app errors left it with no score")
        for dataset, state in gate.unscored_datasets(summary).items()
    ]


def mean_checks(summary: Summary) -> list[Check]:
    return [
        Check(one.dataset, f"mean of {one.evaluator}", one.state, _mean_sentence(one, summary))
        for one in gate.mean_gates(summary)
    ]


def _mean_sentence(found: MeanGate, summary: Summary) -> str:
    ends = dict.fromkeys(text.score_text(end, found.min_mean) for end in (found.mean, found.highest))
    remarks = {
        f"counting {text.counted(found.crashes, 'app error')} as 0": found.crashes,
        "some scores are still missing": found.highest > found.mean,
        "over the selected entries only": summary.info.filtered,
        "the run did not finish": not summary.is_complete,
    }
    said = "; ".join(remark for remark, applies in remarks.items() if applies)
    return (
        f"{text.one_line(found.dataset)}: the mean of {text.one_line(found.evaluator)}, {' to '.join(ends)}, "
        f"{_MEAN_VERBS[found.state]} min_mean {text.mark_text(found.min_mean)}{said and f' ({said})'}"
    )


def _repeats(summary: Summary) -> ReportTable:
    repeats = summary.repeats
    rows = [
        [str(k), text.rate_text(at_least_one), text.rate_text(every)]
        for k in repeats.shown_ks
        if (at_least_one := repeats.pass_at(k)) and (every := repeats.pass_all(k))
    ]
    covered = f"{repeats.passes.total():,} of {summary.finished:,} entries"
    header = ["k", "pass@k: any passes", "pass^k: all pass", "Coverage"]
    return ReportTable(header, [[*row, covered] for row in rows], names=0)


def agreement(summary: Summary) -> ReportTable:
    rows = [
        [
            text.one_line(name, 40),
            f"{found.count:,}",
            f"{found.agreed:,} ({text.percent_text(found.share)})",
            "–" if found.kappa is None else f"{found.kappa:.2f}",
        ]
        for name, found in summary.agreement.items()
    ]
    return ReportTable(["Judge", "Grades", "Agreement", "Cohen's kappa"], rows)


def pass_rate_line(summary: Summary) -> str | None:
    rate, counts = summary.pass_rate, summary.counts
    if rate is None:
        return None
    left_out = summary.finished - rate.count
    covered = f"{counts['passed']:,} of {text.counted(rate.count, 'entry')}"
    line = f"{text.rate_text(rate, '95% interval ')}, {covered}"
    line += f", leaving out {left_out:,} pending or broken" if left_out else ""
    if (is_met := gate.meets_pass_rate(summary)) is not None:
        line += f"; {'meets' if is_met else 'below'} --min-pass-rate {summary.info.settings.min_pass_rate:g}"
    return line


def notable_entries(summary: Summary) -> list[tuple[str, str]]:
    return [
        (label, text.ids_text(affected, 20 if label == "flaky" else 8))
        for label, affected in notable_groups(summary)
    ]


def notable_groups(summary: Summary) -> list[tuple[str, AffectedEntries]]:
    """Return the entries that differ from the baseline or are flaky, each group with its label."""
    groups = [(BASELINE_LABELS[status], affected) for status, affected in summary.against_baseline.items()]
    return [group for group in (*groups, ("flaky", summary.repeats.flaky)) if group[1].count]


def baseline_line(summary: Summary) -> str | None:
    """Say how the run stands against its baseline. The line holds the baseline's id, which may be any text."""
    if summary.baseline is None:
        return None
    changes = [
        text.counted(affected.count, label) if label.endswith("failure") else f"{affected.count:,} {label}"
        for status, affected in summary.against_baseline.items()
        if affected.count and (label := BASELINE_LABELS[status])
    ]
    if broken := summary.counts["mechanical_error"]:
        changes.append(f"cannot tell for {broken:,} with a mechanical error")
    return (
        f"{', '.join(changes) or 'nothing regressed'} (against {text.one_line(summary.baseline.test_id, 40)})"
    )


def tolerance(summary: Summary) -> str | None:
    """Say why failed entries do not fail the run, where that is so."""
    gates = {"the baseline": gate.meets_baseline(summary), "--min-pass-rate": gate.meets_pass_rate(summary)}
    failed = summary.counts["failed"] + summary.counts["app_error"]
    if not failed or gate.exit_code(summary) not in (gate.PASSED, gate.PENDING):
        return None
    allowing = [name for name, is_met in gates.items() if is_met]
    return f"failures tolerated by {' and '.join(allowing)}" if allowing else None


def shortfalls(summary: Summary) -> list[str]:
    """List what is wrong with the run that the counts of its entries do not show."""
    found = []
    if errors := summary.info.errors:
        found.append(f"{text.counted(len(errors), 'mechanical error')} outside entries")
    if summary.finished < summary.planned:
        found.append(f"{summary.planned - summary.finished:,} not run")
    elif not summary.is_complete:
        found.append("not finished")
    if gone := summary.gone:
        found.append(f"{len(gone):,} gone")
    return found + dataset_shortfalls(summary)


def dataset_shortfalls(summary: Summary) -> list[str]:
    """List what keeps a run from passing although no single entry need have failed it."""
    found = []
    if low := sum(one.state == "failed" for one in gate.mean_gates(summary)):
        found.append(f"{text.counted(low, 'mean')} below min_mean")
    if unscored := gate.unscored_datasets(summary):
        found.append(f"{text.counted(len(unscored), 'dataset')} with no score")
    return found
