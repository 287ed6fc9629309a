"""This module works out the exit code of a run."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from pixie.analysis.summary import Summary
from pixie.analysis.tallies import Tally

PASSED, FAILED, BROKEN, PENDING = 0, 1, 2, 3
_ROUNDING = 1e-9

State = Literal["met", "failed", "undecided"]


@dataclass(frozen=True, slots=True)
class MeanGate:
    """This is the state of an evaluator's `min_mean` in one dataset."""

    dataset: str
    evaluator: str
    min_mean: float
    mean: float
    """A trial without a score counts as 0 here."""
    highest: float
    """This is what the mean would be if each trial with a pending grade or a mechanical error scored 1."""
    crashes: int
    state: State


def exit_code(summary: Summary) -> int:
    counts, info = summary.counts, summary.info
    if counts["mechanical_error"] or info.errors or not summary.finished:
        return BROKEN
    failed = counts["failed"] + counts["app_error"]
    if not summary.is_complete:
        return FAILED if failed and info.stopped in ("first_failure", "blocked") else BROKEN
    gates = [met for met in (meets_baseline(summary), meets_pass_rate(summary)) if met is not None]
    is_met = all(gates) if gates else not failed
    if not is_met:
        return FAILED
    means, unscored = [gate.state for gate in mean_gates(summary)], unscored_datasets(summary)
    if "failed" in (*means, *unscored.values()):
        return FAILED
    is_waiting = (counts["pending"] or "undecided" in means) and not info.settings.allow_pending
    return PENDING if is_waiting or unscored else PASSED


def mean_gates(summary: Summary) -> list[MeanGate]:
    """Check each `min_mean`. One is undecided while missing scores or unfinished entries could change the answer."""
    gates = []
    for (dataset, name), tally in sorted(summary.tallies.items()):
        if (mark := tally.min_mean) is None or not tally.entries:
            continue
        total = max(tally.total - tally.overstated, 0.0)
        means = (total / tally.entries, (total + tally.undecided) / tally.entries)
        # Three scores of 0.7 average a little under 0.7 in floating point.
        mean, highest = (mark if abs(one - mark) < _ROUNDING else round(one, 12) for one in means)
        state: State = "undecided"
        if summary.is_complete and not mean < mark <= highest:
            state = "met" if mean >= mark else "failed"
        gates.append(MeanGate(dataset, name, mark, mean, highest, tally.crashes, state))
    return gates


def unscored_datasets(summary: Summary) -> dict[str, State]:
    """Return the datasets with app errors and no score at all. One that may still get a score is undecided."""
    by_dataset: dict[str, list[Tally]] = defaultdict(list)
    for (dataset, _), tally in sorted(summary.tallies.items()):
        by_dataset[dataset].append(tally)
    return {
        dataset: "undecided" if any(tally.undecided for tally in tallies) else "failed"
        for dataset, tallies in by_dataset.items()
        if summary.is_complete and any(t.crashes for t in tallies) and not any(t.scored for t in tallies)
    }


def meets_baseline(summary: Summary) -> bool | None:
    """Tell whether nothing got worse than in the baseline. Return None for a run without one."""
    if summary.baseline is None:
        return None
    found = summary.against_baseline
    return not (found["regressed"].count or found["new_failure"].count or found["gone"].count)


def meets_pass_rate(summary: Summary) -> bool | None:
    """Tell whether --min-pass-rate is met, or return None without it. A pending entry counts as a pass."""
    needed: float | None = summary.info.settings.min_pass_rate
    if needed is None or not summary.finished:
        return None
    return (summary.counts["passed"] + summary.counts["pending"]) / summary.finished >= needed
