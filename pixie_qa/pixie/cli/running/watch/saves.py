"""This module notices when someone saves a file that bears on the tests, and tells that from what a run writes."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

import watchfiles

from pixie.datasets.documents import DOCUMENT_SUFFIXES
from pixie.errors import MechanicalError, UsageError
from pixie.project import Project
from pixie.store import history, sources
from pixie.store.edits import WRITTEN_BY_PEOPLE

_Events = Generator[set[tuple[watchfiles.Change, str]], None, None]
_QUIET_MS = 20
"""An editor saves in several steps. They count as one change until it has been quiet for this long."""
_POLL_MS = 100
_MOST_RUNS_IN_A_ROW = 3


class Saves:
    """Folders are watched one by one, which leaves out the results and any virtual environment, however large."""

    def __init__(self, project: Project, datasets: Sequence[str | Path]) -> None:
        self._project = project
        named = [project.dataset_dir, *(Path(path).resolve() for path in datasets)]
        self._dataset_folders = [path for path in named if not path.is_file()]
        self._read = {path for path in named if path.is_file()}
        self._written: set[Path] = set()
        self._waiting: set[Path] = set()
        self._run_ended_at = 0
        self._runs_in_a_row: Counter[Path] = Counter()
        """This counts the runs, up to the last, during each of which a file changed."""
        self._folders: set[Path] = set()
        self._events: _Events | None = None
        self._watch(
            {project.root, *self._dataset_folders, *(path.parent for path in self._read), *self._walk()}
        )

    def run_ended(self, folder: Path | None, dataset_files: list[str]) -> list[str]:
        """Learn which files the run used. Return the names of those that now turn out to be the app's own output."""
        self._run_ended_at = time.time_ns()
        root = self._project.root
        with suppress(MechanicalError):
            if folder is not None:
                use = history.files_used(folder)
                self._read |= {root / name for name in (*use.read, *dataset_files)}
                self._written = {root / name for name in use.written}
        self._watch({path.parent for path in self._read})
        self._collect()
        during = {path for path in self._waiting if self._is_source(path) and self._changed_during_run(path)}
        self._runs_in_a_row = Counter({path: self._runs_in_a_row[path] + 1 for path in during})
        counts = self._runs_in_a_row.items()
        return sorted(self._project.relative(path) for path, runs in counts if runs == _MOST_RUNS_IN_A_ROW)

    def poll(self) -> list[Path]:
        """Return the files that were saved since the last run began. Wait a moment if there are none."""
        if not self._waiting:
            self._collect()
        changed, self._waiting = self._waiting, set()
        return sorted(path for path in changed if self._is_source(path) and not self._is_output(path))

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _is_source(self, path: Path) -> bool:
        if path in self._read:
            return True
        if path.name.startswith((".#", "~$")) or path.is_dir():  # Editors lock a file with such names.
            return False
        is_dataset = any(map(path.is_relative_to, self._dataset_folders)) and path.suffix.lower() in (
            *DOCUMENT_SUFFIXES,
            ".jsonl",
            ".csv",
        )
        return is_dataset or WRITTEN_BY_PEOPLE.search(self._project.relative(path)) is not None

    def _is_output(self, path: Path) -> bool:
        # A child process or a C library writes without being seen, and would start run after run.
        is_written = path in self._written or self._runs_in_a_row[path] >= _MOST_RUNS_IN_A_ROW
        return is_written and self._changed_during_run(path)

    def _changed_during_run(self, path: Path) -> bool:
        try:
            return (
                path.stat().st_ctime_ns <= self._run_ended_at
                and path.stat().st_mtime_ns <= self._run_ended_at
            )
        except OSError:
            return True

    def _collect(self) -> None:
        assert self._events is not None
        events = next(self._events, set())
        self._waiting |= {Path(name) for _, name in events}
        added = {
            Path(name) for change, name in events if change == watchfiles.Change.added and os.path.isdir(name)
        }
        if added := {folder for folder in added if sources.is_source_folder(self._project, folder)}:
            # A folder may arrive with its files, or be deleted and made again, as when git switches branches.
            self._folders -= added
            self._watch(added | self._walk())
            names = map(self._project.root.joinpath, sources.project_files(self._project))
            self._waiting |= {path for path in names if not added.isdisjoint(path.parents)}

    def _walk(self) -> set[Path]:
        folders = {name.rpartition("/")[0] for name in sources.project_files(self._project)}
        return {self._project.root / above for name in folders for above in (Path(name), *Path(name).parents)}

    def _watch(self, folders: set[Path]) -> None:
        """The new watcher starts before the old one ends, so that no change falls between them."""
        folders = {folder for folder in self._folders | folders if folder.is_dir()}
        if folders <= self._folders:
            return
        events = watchfiles.watch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=_QUIET_MS,
            rust_timeout=_POLL_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            batches = [next(events), *([next(self._events, set())] if self._events else [])]
        except (OSError, RuntimeError) as error:
            fix = "Raise the system's limit on watches, or set WATCHFILES_FORCE_POLLING=1."
            raise UsageError(
                f"the project's {len(folders):,} folders cannot be watched: {error}", fix
            ) from None
        self.close()
        self._events, self._folders = events, folders
        self._waiting |= {Path(name) for batch in batches for _, name in batch}
