"""This module names the folders and files of a stored run. Nothing outside the store knows them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from pixie import files

RUN_INFO = "meta.json"
DATASET_INFO = "metadata.json"
SUPERSEDED = "superseded"
BASELINE = "baseline.json"
PAGE = "report.html"
SOURCES = "source.json"
SOURCE_USE = "source-use.json"
RUN_LOCK = ".lock"
GRADES_LOCK = ".grades.lock"
# These are in the folder of each trial.
CONFIG = "config.json"
EVALUATIONS = "evaluations.jsonl"
INPUTS = "eval-input.jsonl"
OUTPUTS = "eval-output.jsonl"
TRACE = "trace.jsonl"
PRINTED = "printed.txt"


def dataset_folder(index: int) -> str:
    return f"dataset-{index}"


def trial_folder(index: int) -> str:
    return f"entry-{index}"


def trial_place(dataset: int, index: int) -> str:
    """Return a trial's folder, relative to that of its run."""
    return f"{dataset_folder(dataset)}/{trial_folder(index)}"


def dataset_indexes(run_folder: Path) -> list[int]:
    return _numbered(run_folder, "dataset")


def trial_indexes(run_folder: Path, dataset: int) -> list[int]:
    return _numbered(run_folder / dataset_folder(dataset), "entry")


def own_trial_folders(run_folder: Path) -> list[Path]:
    """List the trials' folders without following a link, which would lead to files that are not the run's."""
    datasets = [path for path in run_folder.glob("dataset-*") if not path.is_symlink()]
    return [path for dataset in datasets for path in dataset.glob("entry-*/") if not path.is_symlink()]


def _numbered(folder: Path, prefix: str) -> list[int]:
    pattern = re.compile(rf"{prefix}-(0|[1-9][0-9]*)")
    with files.reading(folder):
        return sorted(int(found[1]) for name in os.listdir(folder) if (found := pattern.fullmatch(name)))
