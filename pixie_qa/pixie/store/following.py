"""This module reads a run for a reader that stays open while the run grows, is graded or is resumed."""

from __future__ import annotations

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pixie import files
from pixie.errors import FileFormatError
from pixie.model.results import EntryResult, TrialGrouper, TrialResult
from pixie.store import layout
from pixie.store.reader import StoredRun, read_run

MOST_SEARCHED_TRIALS = 2_000
_STAMPS_TOGETHER = 1024


class ConfinedRun(StoredRun):
    """This run follows no link, since one in a downloaded run could lead to any file on this machine."""

    def trial(self, dataset: int, index: int) -> TrialResult:
        folder = f"{self.folder}/{layout.trial_place(dataset, index)}"
        _refuse_links(folder)
        return super().trial(dataset, index)


def read_confined(folder: Path) -> ConfinedRun:
    _refuse_links(str(folder))
    for dataset in layout.dataset_indexes(folder):
        _refuse_link(folder / layout.dataset_folder(dataset) / layout.DATASET_INFO)
    run = read_run(folder)
    return ConfinedRun(run.folder, run.info, run.datasets)


def _refuse_links(folder: str) -> None:
    _refuse_link(folder)
    try:
        with os.scandir(folder) as found:
            links = [item.path for item in found if item.is_symlink()]
    except OSError:
        return  # Reading it will say what is wrong.
    for link in links:
        _refuse_link(link)


def _refuse_link(path: Path | str) -> None:
    if os.path.islink(path):
        raise FileFormatError(
            f"{files.shown(path)} is a link, which could lead outside the results",
            "Put a copy in its place, or use `pixie view`.",
        )


@dataclass
class _PartOfRun(StoredRun):
    chosen: Sequence[TrialResult] = ()

    def trials(self, dataset: int) -> Iterator[TrialResult]:
        return (trial for trial in self.chosen if trial.dataset == dataset)


def narrowed(run: StoredRun, trials: Sequence[TrialResult]) -> StoredRun:
    """Return the run with only these trials, so that grading or accepting one does not read all the others."""
    return _PartOfRun(run.folder, run.info, run.datasets, chosen=trials)


class TrialsChanged(Exception):
    """A trial that has been read was since graded, edited or taken out of the run."""


class TrialFollower:
    """This yields each entry of a run once, as it appears. It keeps eight bytes for each trial."""

    def __init__(self) -> None:
        self._stamps: dict[tuple[int, int], array[int]] = defaultdict(
            lambda: array("q", bytes(8 * _STAMPS_TOGETHER))
        )
        self._count = 0
        self._groupers: dict[int, TrialGrouper] = {}

    def new_entries(self, run: StoredRun) -> Iterator[EntryResult]:
        """Raise TrialsChanged if what this has yielded before no longer holds."""
        missing = self._count
        for dataset, info in run.datasets.items():
            grouper = self._groupers.setdefault(dataset, TrialGrouper(info.name, run.info.settings.repeat))
            for index in layout.trial_indexes(run.folder, dataset):
                stamps, at = self._stamps[dataset, index // _STAMPS_TOGETHER], index % _STAMPS_TOGETHER
                stamp = _stamp(f"{run.folder}/{layout.trial_place(dataset, index)}/{layout.EVALUATIONS}")
                if stamps[at] == stamp:
                    missing -= 1
                    continue
                if stamps[at]:
                    raise TrialsChanged
                stamps[at] = stamp
                self._count += 1
                if entry := grouper.add(run.trial(dataset, index)):
                    yield entry
        if missing:
            raise TrialsChanged


def _stamp(path: str) -> int:
    """Return a number other than 0 that changes when the file does."""
    with suppress(OSError):
        status = os.stat(path)
        return hash((status.st_mtime_ns, status.st_size, status.st_ino)) or 1
    return 1


def count_trials(run: StoredRun) -> int:
    return sum(len(layout.trial_indexes(run.folder, dataset)) for dataset in run.datasets)


def find_same_entry(run: StoredRun, entry: EntryResult) -> tuple[EntryResult | None, bool]:
    """Look for another run's entry around the place that it had there. Also tell whether the answer is certain."""
    if (dataset := run.index_of(entry.dataset_name)) is None:
        return None, True

    def among(indexes: Iterable[int]) -> EntryResult | None:
        grouper = TrialGrouper(entry.dataset_name, run.info.settings.repeat)
        same = (trial for index in indexes if (trial := run.trial(dataset, index)).id == entry.id)
        return next(filter(None, map(grouper.add, same)), None)

    with suppress(FileFormatError):  # Most often it has not moved, and then no folder need be listed.
        if found := among(trial.index for trial in entry.trials):
            return found, True
    near = sorted(
        layout.trial_indexes(run.folder, dataset), key=lambda index: abs(index - entry.trials[0].index)
    )
    found = among(near[:MOST_SEARCHED_TRIALS])
    return found, found is not None or len(near) <= MOST_SEARCHED_TRIALS
