"""This module finds a stored run and reads it as it stands now."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pixie import files
from pixie.errors import FileFormatError, UsageError, did_you_mean
from pixie.model import codec
from pixie.model.results import EntryResult, TrialGrouper, TrialResult
from pixie.model.run import DatasetInfo, RunInfo
from pixie.store import layout
from pixie.store.entry_reading import (
    EvidenceTexts,
    read_evidence_texts,
    read_model,
    read_trial,
    read_trial_key,
)

_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]+")


@dataclass
class StoredRun:
    folder: Path
    info: RunInfo
    datasets: dict[int, DatasetInfo]
    """Each dataset is under the number that its trials have as `dataset`."""
    _kept: dict[int, list[EntryResult]] | None = field(default=None, repr=False, compare=False)
    _places: dict[int, dict[tuple[str, int], int]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def test_id(self) -> str:
        return self.info.test_id

    def index_of(self, dataset_name: str) -> int | None:
        return next((index for index, dataset in self.datasets.items() if dataset.name == dataset_name), None)

    @property
    def baseline_path(self) -> Path:
        """The run keeps its copy of a baseline here, if it was given one."""
        return self.folder / layout.BASELINE

    @property
    def page_path(self) -> Path:
        """`pixie view` writes the run's HTML report here."""
        return self.folder / layout.PAGE

    def place_of(self, trial: TrialResult) -> str:
        """Return the trial's folder, relative to that of the run."""
        return layout.trial_place(trial.dataset, trial.index)

    def evidence_texts(self, trial: TrialResult) -> EvidenceTexts:
        return read_evidence_texts(f"{self.folder}/{self.place_of(trial)}")

    def trial(self, dataset: int, index: int) -> TrialResult:
        # A Path for each trial would cost a third of the reading.
        return read_trial(f"{self.folder}/{layout.trial_place(dataset, index)}", dataset, index)

    def trials(self, dataset: int) -> Iterator[TrialResult]:
        return (self.trial(dataset, index) for index in layout.trial_indexes(self.folder, dataset))

    def trial_places(self, dataset: int) -> dict[tuple[str, int], int]:
        """Return each trial's index, by its entry's id and its number. The dataset is read for this only once."""
        if dataset not in self._places:
            indexes = layout.trial_indexes(self.folder, dataset)
            keys = (
                read_trial_key(f"{self.folder}/{layout.trial_place(dataset, index)}") for index in indexes
            )
            self._places[dataset] = dict(zip(keys, indexes, strict=True))
        return self._places[dataset]

    def keep_entries(self) -> None:
        """Read the entries once, for several reports that should be quick and agree. Their turns stay on disk."""
        self._kept = {index: list(self.entries(index)) for index in self.datasets}

    def entries(self, dataset: int | None = None) -> Iterator[EntryResult]:
        """Yield the entries of one dataset or of all. One that lacks some of its trials is left out."""
        for index in self.datasets if dataset is None else (dataset,):
            if self._kept is not None:
                yield from self._kept[index]
            else:
                grouper = TrialGrouper(self.datasets[index].name, self.info.settings.repeat)
                yield from filter(None, map(grouper.add, self.trials(index)))


def read_run(folder: Path) -> StoredRun:
    stored = files.read_json(path := folder / layout.RUN_INFO)
    if not isinstance(stored, dict) or "formatVersion" not in stored:
        raise FileFormatError(
            f"{files.shown(path)}: has no format version",
            "Another tool wrote this run. Run `pixie test` again.",
        )
    codec.check_version("results", stored["formatVersion"], path)
    paths = {
        index: folder / layout.dataset_folder(index) / layout.DATASET_INFO
        for index in layout.dataset_indexes(folder)
    }
    datasets = {index: read_model(DatasetInfo, one) for index, one in paths.items() if one.exists()}
    return StoredRun(folder, read_model(RunInfo, path, stored), datasets)


def run_folders(results_dir: Path) -> list[Path]:
    """List the folders of the stored runs, oldest first."""
    per_second: dict[str, list[Path]] = {}
    for folder in sorted(path.parent for path in results_dir.glob(f"*/{layout.RUN_INFO}")):
        if _RUN_ID.fullmatch(folder.name):
            per_second.setdefault(folder.name[:15], []).append(folder)
        elif not folder.name.startswith(".") and (started := _started_at(folder)):  # It was renamed.
            per_second.setdefault(re.sub("[-:]", "", started).replace("T", "-")[:15], []).append(folder)
    # An id has the time to the second, so only runs of the same second need their files read.
    return [
        folder
        for _, same in sorted(per_second.items())
        for folder in (sorted(same, key=_started_at) if len(same) > 1 else same)
    ]


def find_run(results_dir: Path, name: str) -> StoredRun:
    """Find a run by its id, path or label, `latest`, or `previous`. The last two pass over the runs of variants."""
    for folder in (results_dir / name, Path(name)):
        if (folder / layout.RUN_INFO).is_file():
            return read_run(folder.resolve())
    folders = run_folders(results_dir)
    if not folders:
        raise UsageError(f"no runs are stored in {files.shown(results_dir)}", "Run `pixie test` first.")
    if name in ("latest", "previous"):
        of_app = (folder for folder in reversed(folders) if not _stored_text(folder, "variant"))
        if found := next(islice(of_app, name == "previous", None), None):
            return read_run(found)
        if name == "previous":
            raise UsageError("only one run is stored, so there is no previous one", "Run `pixie test` again.")
    labels: dict[str, None] = {}
    for folder in reversed(folders):
        if (label := _stored_text(folder, "label")) and label == name:
            return read_run(folder)
        labels[label or folder.name] = None
    known = [
        word for word in ("latest", "previous", *labels, *(f.name for f in folders[-9:])) if word != name
    ]
    raise UsageError(f"no run is named {name!r}", did_you_mean(name, known))


def _started_at(folder: Path) -> str:
    return _stored_text(folder, "startedAt")


def _stored_text(folder: Path, key: str) -> str:
    try:
        return str(files.read_json(folder / layout.RUN_INFO)[key])
    except (FileFormatError, KeyError, TypeError):
        return ""
