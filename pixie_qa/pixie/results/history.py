"""The stored runs as a whole: how each stands, and deleting old ones."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pixie import files
from pixie.errors import FileFormatError
from pixie.results import run_lock
from pixie.results.entry_files import EVALUATIONS
from pixie.results.models import STATUSES, Status
from pixie.results.stored import StoredRun, read_run, run_folders

_DELETING = ".deleting-"


def current_counts(run: StoredRun) -> dict[Status, int]:
    """With the grades given since it ended. A run that nobody has touched is not read again."""
    if run.meta.get("counts") and run.meta["endedAt"] and not _was_edited(run):
        return {status: run.meta["counts"][status] for status in STATUSES}
    counts = dict.fromkeys(STATUSES, 0)
    for entry in run.entries():
        counts[entry.status] += 1
    return counts


def _was_edited(run: StoredRun) -> bool:
    ended = datetime.fromisoformat(run.meta["endedAt"]).timestamp()
    trials = 0
    for dataset in run.datasets:
        parent = f"{run.folder}/dataset-{dataset}"
        for index in run.trial_numbers(dataset):
            trials += 1
            try:
                if os.stat(f"{parent}/entry-{index}/{EVALUATIONS}").st_mtime > ended:
                    return True
            except OSError:
                return True
    return bool(trials != sum(run.meta["counts"].values()) * run.meta["settings"].get("repeat", 1))


def delete_older(results_dir: Path, keep: int) -> Iterator[str]:
    """Deletes all but the newest runs, and yields each id. A run that is still going stays."""
    ours = [folder for folder in run_folders(results_dir) if _is_ours(folder)]
    for leftover in results_dir.glob(f"{_DELETING}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    for folder in ours[: max(0, len(ours) - keep)]:
        if not run_lock.is_running(folder):
            _delete(folder)
            yield folder.name


def _is_ours(folder: Path) -> bool:
    """A run that someone has renamed, copied or linked is one that they mean to keep."""
    with suppress(FileFormatError):
        return not folder.is_symlink() and read_run(folder).test_id == folder.name
    return False


def _delete(folder: Path) -> None:
    """It first goes out of sight in one step, so that a kill leaves no half of a run to be read as one."""
    doomed = folder.with_name(_DELETING + folder.name)
    lock = run_lock.acquire(folder)  # against a --resume that starts just now
    try:
        if os.name == "nt":  # where a folder with an open file cannot be renamed, which does the same job
            run_lock.release(lock)
        folder.rename(doomed)
        run_lock.release(lock)
        shutil.rmtree(doomed)
    except OSError as error:
        run_lock.release(lock)
        raise files.cannot_write(folder, error) from None
