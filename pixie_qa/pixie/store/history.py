"""This module describes the stored runs and deletes old ones."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pixie import files
from pixie.errors import FileFormatError
from pixie.model.results import STATUSES, Status
from pixie.store import layout, run_lock
from pixie.store.entry_reading import read_model
from pixie.store.reader import StoredRun, read_run, run_folders
from pixie.store.sources import SourceUse

_DELETING = ".deleting-"


@dataclass
class ListedRun:
    """This is a run as a list of runs shows it. One that cannot be read has a `problem` and no `run`."""

    folder: Path
    state: Literal["running", "finished", "unfinished", "unreadable"]
    run: StoredRun | None = None
    counts: dict[Status, int] = field(default_factory=dict)
    problem: str = ""


def describe(folder: Path) -> ListedRun:
    try:
        counts = current_counts(run := read_run(folder))
    except FileFormatError as error:
        return ListedRun(folder, "unreadable", problem=error.message)
    if not run.info.ended_at and run_lock.is_running(folder):
        return ListedRun(folder, "running", run, counts)
    is_complete = run.info.is_complete(sum(counts.values()))
    return ListedRun(folder, "finished" if is_complete else "unfinished", run, counts)


def current_counts(run: StoredRun) -> dict[Status, int]:
    """Count the entries by status, with any grades given since the run ended. An unedited run is not read again."""
    if run.info.counts and not _was_edited(run, sum(run.info.counts.values())):
        return run.info.counts
    counts = dict.fromkeys(STATUSES, 0)
    for entry in run.entries():
        counts[entry.status] += 1
    return counts


def _was_edited(run: StoredRun, entries: int) -> bool:
    places = [
        layout.trial_place(dataset, index)
        for dataset in run.datasets
        for index in layout.trial_indexes(run.folder, dataset)
    ]
    if run.info.ended_at is None or len(places) != entries * run.info.settings.repeat:
        return True
    ended = run.info.ended_at.timestamp()
    try:
        return any(os.stat(f"{run.folder}/{place}/{layout.EVALUATIONS}").st_mtime > ended for place in places)
    except OSError:
        return True


def files_used(folder: Path) -> SourceUse:
    return read_model(SourceUse, folder / layout.SOURCE_USE)


def older_runs(results_dir: Path, keep: int) -> list[Path]:
    """Return the runs that may be deleted, which are all but the newest `keep` and those still going.

    The runs of variants do not count, and stay for as long as the run of the app that came before them.
    """
    ours = [run for run in map(_if_ours, run_folders(results_dir)) if run]
    starts = [position for position, run in enumerate(ours) if not run.info.variant]
    first_kept = len(ours) if keep == 0 else starts[-keep] if len(starts) >= keep else 0
    return [run.folder for run in ours[:first_kept] if not run_lock.is_running(run.folder)]


def clear_half_deleted(results_dir: Path) -> None:
    for leftover in results_dir.glob(f"{_DELETING}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def _if_ours(folder: Path) -> StoredRun | None:
    """Read the run if pixie may delete it. Someone who renamed, copied or linked a run means to keep it."""
    with suppress(FileFormatError):
        if not folder.is_symlink() and (run := read_run(folder)).test_id == folder.name:
            return run
    return None


def delete_run(folder: Path, on_progress: Callable[[int], None]) -> None:
    """Delete a run. It is first renamed, so that a kill leaves no half of a run to be read as a whole one.

    `on_progress` is told how many entries' folders are gone.
    """
    hidden = folder.with_name(_DELETING + folder.name)
    lock = run_lock.acquire(folder)  # A --resume may be starting just now.
    try:
        if os.name == "nt":  # Windows refuses to rename a folder with an open file, even our own lock.
            run_lock.release(lock)
        folder.rename(hidden)
        run_lock.release(lock)
        for done, entry in enumerate(layout.own_trial_folders(hidden), 1):
            shutil.rmtree(entry)
            on_progress(done)
        shutil.rmtree(hidden)
    except OSError as error:
        run_lock.release(lock)
        raise files.cannot_write(folder, error) from None
