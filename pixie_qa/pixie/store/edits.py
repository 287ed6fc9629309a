"""This module tells which project files were edited since a run started. Files that the run wrote do not count."""

from __future__ import annotations

import os
import re
import stat
from collections import deque
from contextlib import suppress
from pathlib import Path

from pixie import files
from pixie.datasets.discovery import find_datasets
from pixie.datasets.documents import DOCUMENT_SUFFIXES
from pixie.errors import MechanicalError, UsageError, listing
from pixie.file_kinds import kind_of
from pixie.project import Project
from pixie.store import layout, sources
from pixie.store.entry_reading import read_model
from pixie.store.reader import StoredRun

# Names decide only for a file that the run's own process was not seen to open.
WRITTEN_BY_PEOPLE = re.compile(
    r"(?i)\.(py|j2|jinja2?|prompty?|tmpl|sql|md|ya?ml|toml|ini|cfg|env)$"
    r"|(prompt|template|instruction).*\.(txt|json)$"
)
_WRITTEN_BY_TOOLS = re.compile(
    r"(?i)(\.log(\.[\d-]+)?|\.out|\.pid|\.tmp|\.sw[op]|~|-wal|-shm|-journal|\.DS_Store|\.coverage(\..*)?)$"
)


def refuse_changed_source(run: StoredRun, project: Project) -> None:
    fix = "Start a new run, or pass --force to mix results of the old code and the new."
    if not (run.folder / layout.SOURCES).exists():
        raise UsageError(f"the run {run.test_id} ended before it had noted the project's source", fix)
    if changed := _edited_files(run, project):
        raise UsageError(f"the source has changed since the run {run.test_id}: {listing(changed)}", fix)


def _edited_files(run: StoredRun, project: Project) -> list[str]:
    noted_in, use_file = run.folder / layout.SOURCES, run.folder / layout.SOURCE_USE
    before = read_model(dict[str, str], noted_in)
    # The first release did not note which files a run used.
    use = read_model(sources.SourceUse, use_file) if use_file.exists() else sources.SourceUse()
    started, read, written = use.started or noted_in.stat().st_mtime_ns, set(use.read), set(use.written)

    def is_edited(name: str) -> bool:
        status, path = None, os.path.join(project.root, name)
        with suppress(OSError):
            status = os.stat(path)
        is_output = name not in read and (name in written or _WRITTEN_BY_TOOLS.search(name))
        if status is None or not stat.S_ISREG(status.st_mode):
            return name in before and not is_output
        changed_at = max(status.st_mtime_ns, status.st_ctime_ns)
        is_unchanged = _is_as_noted(path, status, before[name]) if name in before else changed_at < started
        # Files are noted in the background, so a file that changed during the run may have been noted too late.
        if is_output or (is_unchanged and not started < changed_at <= use.until):
            return False
        if changed_at <= use.until:
            # A child process or a C library, such as a database's, writes without being seen.
            is_source = name in read or WRITTEN_BY_PEOPLE.search(name) is not None
            return is_source and name in before and name not in written
        if name in read:
            return True
        kind = kind_of(Path(path))  # A report or a trace that pixie wrote afterwards is no edit.
        return not _is_printed_to(status) and (kind is None or (kind == "empty" and name in before))

    edited = set(filter(is_edited, {*before, *sources.project_files(project), *read}))
    return sorted(edited and edited - _dataset_files(run, project, edited, read))


def _is_as_noted(path: str, status: os.stat_result, noted: str) -> bool:
    content, _, stamp = noted.partition(" ")
    if stamp == sources.stamp(status):
        return True
    with suppress(OSError):
        if content and (not stamp or stamp.startswith(f"{status.st_size}:")):
            return content == files.digest(Path(path).read_bytes())
    return False


def _is_printed_to(status: os.stat_result) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def _dataset_files(run: StoredRun, project: Project, edited: set[str], read: set[str]) -> set[str]:
    """Return the edited files that are datasets. A resumed run follows changes to those, entry by entry."""
    paths = [project.root / dataset.path for dataset in run.datasets.values()]
    for targets in {(), tuple(project.root / path for path in run.info.paths)}:
        with suppress(MechanicalError):
            found = find_datasets(project, targets)
            paths += [path for one in found.datasets for path in (one.path, one.entries_path) if path]
            for dataset in found.datasets:
                with suppress(MechanicalError):
                    deque(dataset.entries(), 0)  # Reading them notes the files that they name.
                paths += dataset.named_files.paths if dataset.named_files else ()
            paths += [path for path, _ in found.problems if project.relative(path) not in read]
    deleted = (path for name in edited - read if not (path := project.root / name).exists())
    paths += [
        p for p in deleted if p.suffix.lower() in DOCUMENT_SUFFIXES and p.is_relative_to(project.dataset_dir)
    ]
    targets_of = set(map(os.path.realpath, paths))
    return {name for name in edited if os.path.realpath(project.root / name) in targets_of}
