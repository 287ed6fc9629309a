"""This module collects the counts of earlier runs, for the trend on a run's page."""

from __future__ import annotations

from dataclasses import dataclass, field

from pixie.errors import MechanicalError
from pixie.model.results import Status
from pixie.store.history import current_counts
from pixie.store.reader import StoredRun, read_run, run_folders

MOST_RUNS = 20
MOST_LOOKED_AT = 100
MOST_RECOUNTED_TRIALS = 10_000


@dataclass
class Point:
    name: str
    label: str | None
    counts: dict[Status, int]
    may_be_stale: bool = False
    """This is true if the run had too many entries to look for grades given since it ended."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())


@dataclass
class Trend:
    points: list[Point] = field(default_factory=list)
    """The points are oldest first, and end with the run of the report."""
    left_out: int = 0
    """This counts the runs that would not be a fair comparison: filtered, unfinished, unreadable or of another kind."""


def trend_of(run: StoredRun, counts: dict[Status, int]) -> Trend:
    trend = Trend([Point(run.folder.name, run.info.label, counts)])
    folders = run_folders(run.folder.parent)
    earlier = folders[: folders.index(run.folder)] if run.folder in folders else []
    recount_room = MOST_RECOUNTED_TRIALS
    for folder in reversed(earlier[-MOST_LOOKED_AT:]):
        if len(trend.points) == MOST_RUNS:
            break
        try:
            other = read_run(folder)
            point = Point(folder.name, other.info.label, other.info.counts or {})
            is_whole = 0 < point.total == other.info.planned and not other.info.filtered
            if not is_whole or not other.info.ended_at or kind_of(other) != kind_of(run):
                trend.left_out += 1
                continue
            recount_room -= point.total * other.info.settings.repeat
            point.may_be_stale = recount_room < 0
            if not point.may_be_stale:
                point.counts = current_counts(other)
        except MechanicalError:  # another run's damage is not this one's
            trend.left_out += 1
        else:
            trend.points.insert(0, point)
    return trend


def kind_of(run: StoredRun) -> tuple[frozenset[str], int, str | None]:
    """Return what two runs must share to be compared: their datasets, their number of trials and their variant."""
    return (
        frozenset(known.name for known in run.datasets.values()),
        run.info.settings.repeat,
        run.info.variant,
    )
