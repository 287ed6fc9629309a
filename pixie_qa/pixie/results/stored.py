"""Reading a stored run as it stands now."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pixie import files
from pixie.errors import FileFormatError, UsageError, did_you_mean
from pixie.results.entry_files import read_trial
from pixie.results.models import FORMAT_VERSION, EntryResult, Row, TrialResult
from pixie.results.store import DATASET_META, META


@dataclass
class StoredRun:
    folder: Path
    meta: Row
    datasets: dict[int, Row]
    """Each dataset's metadata.json, by the number of its folder."""

    @property
    def test_id(self) -> str:
        return str(self.meta["testId"])

    def trial_folder(self, dataset: int, index: int) -> Path:
        return self.folder / f"dataset-{dataset}" / f"entry-{index}"

    def trials(self, dataset: int) -> Iterator[TrialResult]:
        for index in _numbered(self.folder / f"dataset-{dataset}", "entry"):
            yield read_trial(self.trial_folder(dataset, index), dataset, index)

    def entries(self, dataset: int | None = None) -> Iterator[EntryResult]:
        """Of one dataset or of all. An entry that lacks some of its trials has not finished, and is left out."""
        repeat = self.meta["settings"].get("repeat", 1)
        for index in self.datasets if dataset is None else (dataset,):
            waiting: dict[str, list[TrialResult]] = {}
            for trial in self.trials(index):
                trials = waiting.setdefault(trial.id, [])
                trials.append(trial)
                if len(trials) == repeat:
                    del waiting[trial.id]
                    yield EntryResult(self.datasets[index]["dataset"], sorted(trials, key=lambda t: t.trial))


def read_run(folder: Path) -> StoredRun:
    meta = files.read_json(folder / META)
    version = meta.get("formatVersion") if isinstance(meta, dict) else None
    if version != FORMAT_VERSION:
        raise FileFormatError(
            f"{files.shown(folder / META)}: results format {version}, but this pixie reads {FORMAT_VERSION}",
            "Upgrade pixie." if version else "Another tool wrote this run. Run `pixie test` again.",
        )
    paths = {index: folder / f"dataset-{index}" / DATASET_META for index in _numbered(folder, "dataset")}
    return StoredRun(
        folder, meta, {index: files.read_json(path) for index, path in paths.items() if path.exists()}
    )


def run_folders(results_dir: Path) -> list[Path]:
    """The stored runs, oldest first."""
    folders = [path.parent for path in results_dir.glob(f"*/{META}") if not path.parent.name.startswith(".")]
    per_second: dict[str, list[Path]] = {}
    for folder in sorted(folders):
        per_second.setdefault(folder.name[:15], []).append(folder)
    # An id has the time to the second, so only runs of the same second need their files read.
    return [
        folder
        for same in per_second.values()
        for folder in (sorted(same, key=_started_at) if len(same) > 1 else same)
    ]


def find_run(results_dir: Path, name: str) -> StoredRun:
    """A run by its id, its path or `latest`."""
    for folder in (results_dir / name, Path(name)):
        if (folder / META).is_file():
            return read_run(folder.resolve())
    folders = run_folders(results_dir)
    if not folders:
        raise UsageError(f"no runs are stored in {files.shown(results_dir)}", "Run `pixie test` first.")
    if name == "latest":
        return read_run(folders[-1])
    raise UsageError(
        f"no run is named {name!r}", did_you_mean(name, ["latest", *(f.name for f in folders[-9:])])
    )


def _started_at(folder: Path) -> str:
    try:
        return str(files.read_json(folder / META)["startedAt"])
    except (FileFormatError, KeyError, TypeError):
        return ""


def _numbered(folder: Path, prefix: str) -> list[int]:
    pattern = re.compile(rf"{prefix}-(0|[1-9][0-9]*)")
    with files.reading(folder):
        return sorted(int(found[1]) for name in os.listdir(folder) if (found := pattern.fullmatch(name)))
