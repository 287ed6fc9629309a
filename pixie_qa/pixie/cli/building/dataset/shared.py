"""Holds the arguments and the checks that several dataset commands use."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from pixie import files
from pixie.cli.building.init import scaffold_text
from pixie.datasets.discovery import find_datasets
from pixie.datasets.problems import InvalidDatasetError
from pixie.datasets.reading import Dataset
from pixie.errors import MechanicalError, UsageError, listing
from pixie.model.dataset import EvaluatorSpec
from pixie.plain import JsonObject
from pixie.project import Project
from pixie.reports import text
from pixie.usercode import references

CONTAINS = EvaluatorSpec(use="Contains")
Name = Annotated[str, typer.Argument(help="The dataset's name, or the path of its file.")]
Runnable = Annotated[
    str | None,
    typer.Option(
        help="file.py:Name or package.module:Name, for a new dataset. "
        "Default: the workspace's run_app.py:AppRunnable."
    ),
]
Entries = Annotated[
    list[str] | None, typer.Option(help="Only this entry, even if it passed. Repeat it for several.")
]


def mapped(pairs: list[str] | None, example: str, *, of_spans: bool = False) -> dict[str, str]:
    """Read the NAME=VALUE pairs of --map. A span's name may itself hold `=`, and may be mapped to nothing."""
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, sign, value = (part.strip() for part in (pair.rpartition if of_spans else pair.partition)("="))
        if not (name and sign and (value or of_spans)) or name in found:
            raise UsageError(f"--map {pair}: cannot be used", f"Give each name once, as in --map {example}.")
        found[name] = value
    return found


def note(remark: str) -> None:
    print(f"note: {text.safe(remark)}", file=sys.stderr)


def one_dataset(project: Project, name: str) -> Dataset:
    found = find_datasets(project, [name])
    if found.problems:
        raise InvalidDatasetError([problem for _, problem in found.problems])
    if len(found.datasets) != 1:
        names = listing(dataset.name for dataset in found.datasets) or "none"
        raise UsageError(f"{name} is not one dataset; it holds {names}", "Name one.")
    return found.datasets[0]


def new_header(project: Project, runnable: str | None) -> JsonObject:
    if runnable is not None:
        references.split(runnable, UsageError, "--runnable ")
    default = f"{project.relative(project.workspace)}/run_app.py:AppRunnable"
    return {"runnable": runnable or default, "evaluators": ["Contains"]}


def check_runnable(dataset: Dataset, runnable: str | None) -> None:
    if runnable is not None and runnable != dataset.header.runnable:
        raise UsageError(
            f"{files.shown(dataset.path)} runs {dataset.header.runnable}, not {runnable}",
            'Leave out --runnable, name a new dataset, or change "runnable" in the file.',
        )


def note_if_sample(project: Project, dataset: Dataset) -> None:
    file = dataset.header.runnable.rpartition(":")[0]
    with suppress(MechanicalError):  # Running the dataset reports an unreadable file.
        if files.read_text(project.root / file) == scaffold_text("run_app.py.txt"):
            note(
                f"{file} is still the sample app, which only echoes the task. Edit it to call your own, "
                'or name yours as the dataset\'s "runnable" (--runnable, for a new one).'
            )


def print_added(verb: str, preposition: str, dataset: Dataset, added: int, offered: int) -> None:
    there = f"; {offered - added:,} already there" if added < offered else ""
    size = text.counted(added, "entry")
    print(text.safe(f"{verb} {size} {preposition} {files.shown(dataset.path)}{there}"))
