"""This module notes the project's files and which of them a run opens, so that `--resume` can detect edits."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from pixie import files, plain
from pixie.errors import MechanicalError
from pixie.model import codec
from pixie.project import Project
from pixie.store import layout

MAX_FILES = 200_000
# Past these limits a file is known by its size and times alone, which keeps a large project quick.
_MAX_HASHED_FILES = 2000
_MAX_HASHED_BYTES = 1 << 18
_SAVE_SECONDS = 0.5
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages", ".git", ".hg", ".svn", ".jj", ".idea"}
_SKIPPED_FOLDERS |= {".vscode", ".tox", ".nox", ".hypothesis", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_now = time.time_ns.__call__  # type: ignore[operator]  # This works when the app freezes time.
_tracker: SourceTracker | None = None
_lasts_until_exit = False


@dataclass
class SourceUse:
    """This says which project files a run opened, and between which times it ran, in nanoseconds."""

    __pydantic_config__ = codec.keys(started="from")

    started: int = 0
    until: int = 0
    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)


def track_until_exit() -> None:
    """Say that the process ends with its run, so that what it writes while exiting is the run's output too."""
    global _lasts_until_exit
    _lasts_until_exit = True


class SourceTracker:
    """The tracker works in the background, since a large project must not delay a run that is never resumed."""

    def __init__(self, project: Project, folder: Path) -> None:
        global _tracker
        self._project, self._folder = project, folder
        self._root = os.path.join(project.root, "")
        self.stored = tuple(os.path.join(path, "") for path in _stored_folders(project))
        self._started, self._process = _now(), os.getpid()
        self.read: set[str] = set()
        self.written: set[str] = set()
        self._ended, self._saving = threading.Event(), threading.Lock()
        self.noting = threading.Thread(target=self._note_files, name="pixie-source", daemon=True)
        _tracker = self
        _install_audit_hook()
        if _lasts_until_exit:
            atexit.register(self._end)
        self._save_use(2 * _SAVE_SECONDS)
        self.noting.start()
        threading.Thread(target=self._keep_saving, name="pixie-source", daemon=True).start()
        self.noting.join(0.05)

    def close(self) -> None:
        # This wait is enough for tens of thousands of files, so that a short run can be resumed too.
        self.noting.join(0.25)
        if _lasts_until_exit:
            self._save_use(0)
        else:
            self._end()

    def opened(self, path: int | str | bytes | Path, names: set[str]) -> None:
        """Add the path to `names` if it is one of the project's files."""
        # Once that thread has ended, one of the app's may get its number.
        if isinstance(path, int) or (threading.get_ident() == self.noting.ident and self.noting.is_alive()):
            return
        if (name := os.path.abspath(os.fsdecode(path))).startswith(self._root):
            parts = name[len(self._root) :].split(os.sep)
            if _SKIPPED_FOLDERS.isdisjoint(parts) and not name.startswith(self.stored):
                names.add("/".join(parts))

    def _note_files(self) -> None:
        noted = {}
        for position, name in enumerate(project_files(self._project)):
            with suppress(OSError):
                status = os.stat(path := self._root + name)
                is_hashed = position < _MAX_HASHED_FILES and status.st_size <= _MAX_HASHED_BYTES
                noted[name] = f"{files.digest(Path(path).read_bytes()) if is_hashed else ''} {stamp(status)}"
        self._write(layout.SOURCES, noted)

    def _keep_saving(self) -> None:
        """A killed run cannot say when it ended, so each save covers the time until the next."""
        while not self._ended.wait(_SAVE_SECONDS):
            self._save_use(2 * _SAVE_SECONDS)

    def _end(self) -> None:
        global _tracker
        if os.getpid() == self._process:
            _tracker = None
            self._ended.set()
            self._save_use(0)

    def _save_use(self, seconds_ahead: float) -> None:
        with self._saving:
            until = _now() + (0 if self._ended.is_set() else int(seconds_ahead * 1e9))
            use = SourceUse(self._started, until, sorted(self.read), sorted(self.written))
            self._write(layout.SOURCE_USE, codec.encode(use))

    def _write(self, name: str, content: plain.Json) -> None:
        with suppress(MechanicalError):
            if self._folder.is_dir():
                files.write_atomically(self._folder / name, plain.dumps(content))


@cache
def _install_audit_hook() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.rename") and (tracker := _tracker):
            if event == "open" and type(arguments[0]) is str and arguments[0].startswith(tracker.stored):
                return  # A large run opens its own results more often than anything else.
            with suppress(Exception):  # An error here would be raised in the app.
                if event == "os.rename":
                    tracker.opened(arguments[1], tracker.written)
                    return
                path, _, flags = arguments
                if flags & (os.O_WRONLY | os.O_RDWR):
                    tracker.opened(path, tracker.written)
                if not flags & (os.O_WRONLY | os.O_TRUNC):
                    tracker.opened(path, tracker.read)

    sys.addaudithook(on_event)


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def project_files(project: Project) -> Iterator[str]:
    """List the regular files by their paths from the root, the least deeply nested first."""
    return islice(_walk(project), MAX_FILES)


def is_source_folder(project: Project, folder: Path) -> bool:
    return folder.name not in _SKIPPED_FOLDERS and folder not in _stored_folders(project)


def _stored_folders(project: Project) -> tuple[Path, ...]:
    return project.results_dir, project.all_recordings_dir, project.replies_dir, project.workspace / "traces"


def _walk(project: Project) -> Iterator[str]:
    seen = set(map(os.path.realpath, _stored_folders(project)))
    waiting = deque([(str(project.root), "")])
    while waiting:
        folder, prefix = waiting.popleft()
        if folder in seen:  # a link may lead back up
            continue
        seen.add(folder)
        entries = []
        with suppress(OSError):
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        if prefix and any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
            continue
        for entry in entries:
            with suppress(OSError):
                if entry.is_file():
                    yield prefix + entry.name
                elif entry.is_dir() and entry.name not in _SKIPPED_FOLDERS:
                    target = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    waiting.append((target, f"{prefix}{entry.name}/"))
