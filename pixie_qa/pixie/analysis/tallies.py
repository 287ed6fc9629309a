"""This module keeps running totals over a run's entries, and derives figures from them."""

from __future__ import annotations

import re
from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import comb

from pixie.analysis.intervals import Estimate, estimate_mean
from pixie.model.results import EntryResult
from pixie.model.rows import Score
from pixie.model.usage import Usage

MAX_EXAMPLES = 20


@dataclass(slots=True)
class AffectedEntries:
    """This counts the entries that something happened to, and keeps the first few of their ids."""

    count: int = 0
    ids: list[str] = field(default_factory=list)

    def add(self, entry_id: str) -> None:
        self.count += 1
        if len(self.ids) < MAX_EXAMPLES:
            # They are sorted, since the order of finishing differs between runs.
            insort(self.ids, entry_id, key=with_padded_numbers)


def with_padded_numbers(text: str) -> str:
    """Return a key that sorts "case 9" before "case 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


@dataclass(slots=True)
class Tally:
    """A tally totals one evaluator's scores over one dataset. It counts entries, not trials."""

    entries: int = 0
    scored: int = 0
    passed: int = 0
    total: float = 0.0
    squares: float = 0.0
    min_mean: float | None = None
    """This is the highest `min_mean` that any entry sets."""
    has_min_score: bool = False
    """This says whether any entry has a pass mark above 0."""
    crashes: int = 0
    """This counts the trials that an app error left without a score."""
    overstated: float = 0.0
    """This is how much lower `total` would be if each trial without a score counted as 0."""
    undecided: float = 0.0
    """This is how much the trials with a pending grade or a mechanical error could still add to that lower total."""

    def add_gaps(self, entry: EntryResult, name: str, score: float | None) -> None:
        """Count the entry's trials that this evaluator did not score. `score` is its mean over the others."""
        share = 1 / len(entry.trials)
        for trial in entry.trials:
            # A conversation that stopped early, or has a turn without a score, counts as unscored.
            rows = [row for row in trial.rows if row.evaluator in (name, None)]
            if not rows or not all(isinstance(row, Score) for row in rows):
                self.overstated += (score or 0) * share
                if trial.status == "app_error":
                    self.crashes += 1
                else:
                    self.undecided += share

    @property
    def mean(self) -> float | None:
        return self.total / self.scored if self.scored else None

    @property
    def estimate(self) -> Estimate | None:
        return estimate_mean(self.scored, self.total, self.squares)


@dataclass(slots=True)
class Agreement:
    """This counts how often a judge and the grades given over its scores agree on passing or failing."""

    count: int = 0
    agreed: int = 0
    judge_passed: int = 0
    grade_passed: int = 0

    def add(self, judge_passed: bool, grade_passed: bool) -> None:
        self.count += 1
        self.agreed += judge_passed == grade_passed
        self.judge_passed += judge_passed
        self.grade_passed += grade_passed

    @property
    def share(self) -> float:
        return self.agreed / self.count

    @property
    def kappa(self) -> float | None:
        """This is Cohen's kappa. It is None when both always passed or both always failed, as chance explains that."""
        count, judge, grade = self.count, self.judge_passed, self.grade_passed
        by_chance = judge * grade + (count - judge) * (count - grade)
        return (self.agreed * count - by_chance) / (count**2 - by_chance) if by_chance < count**2 else None


@dataclass(slots=True)
class Repeats:
    """This counts how many of its trials each entry passed."""

    trials: int
    passes: Counter[int] = field(default_factory=Counter)
    """This counts entries by their number of passes. One with a pending grade or a mechanical error is left out."""
    flaky: AffectedEntries = field(default_factory=AffectedEntries)
    """Each flaky entry is named as `id (passes/trials)`."""

    def add(self, entry: EntryResult) -> None:
        statuses = [trial.status for trial in entry.trials]
        if "pending" not in statuses and "mechanical_error" not in statuses:
            self.passes[statuses.count("passed")] += 1
        if is_flaky(entry):
            self.flaky.add(f"{entry.id} ({statuses.count('passed')}/{len(statuses)})")

    def pass_at(self, k: int) -> Estimate | None:
        """Estimate pass@k, the chance that at least one of k trials passes."""
        return self._mean(lambda passes: 1 - comb(self.trials - passes, k) / comb(self.trials, k))

    def pass_all(self, k: int) -> Estimate | None:
        """Estimate pass^k, the chance that all of k trials pass."""
        return self._mean(lambda passes: comb(passes, k) / comb(self.trials, k))

    @property
    def shown_ks(self) -> list[int]:
        return [k for k in (1, 2, 3, 5, 10, 20, 50, 100) if k < self.trials] + [self.trials]

    def _mean(self, chance: Callable[[int], float]) -> Estimate | None:
        groups = [(chance(passes), entries) for passes, entries in sorted(self.passes.items())]
        return estimate_mean(
            self.passes.total(),
            sum(value * entries for value, entries in groups),
            sum(value * value * entries for value, entries in groups),
        )


def total_usage(parts: Iterable[Usage]) -> Usage:
    total = Usage()
    for part in parts:
        total.add(part)
    return total


def is_flaky(entry: EntryResult) -> bool:
    """Tell whether the entry has both a trial that passed and one that failed. Mechanical errors do not count."""
    statuses = {trial.status for trial in entry.trials}
    return "passed" in statuses and ("failed" in statuses or "app_error" in statuses)
