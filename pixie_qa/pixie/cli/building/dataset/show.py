"""Defines the command `pixie dataset list`."""

import sys
from typing import Annotated

import typer

from pixie import files, redaction
from pixie.cli import options, output
from pixie.cli.building.dataset import shared
from pixie.datasets.discovery import find_datasets
from pixie.errors import MechanicalError
from pixie.project import Project, load_project
from pixie.reports import text
from pixie.reports.console import Console


def command(
    name: Annotated[str | None, typer.Argument(help="A dataset. Default: list the datasets.")] = None,
    as_json: options.Json = False,
) -> None:
    """List a dataset's cases with their status in its latest run, or list the datasets."""
    project = load_project()
    if name is None:
        _list_datasets(project, as_json=as_json)
        return
    from pixie.authoring.entry_results import with_latest_results

    cases = with_latest_results(project, shared.one_dataset(project, name))
    if as_json:
        output.print_json({"entries": [redaction.redact(item.summary()) for item in cases]})
        return
    console = Console(sys.stdout)
    rows = [
        (item.status, text.one_line(item.entry.id, 40), text.task_text(item.entry.given, 70))
        for item in cases
    ]
    status_width = max((len(status or "not run") for status, _, _ in rows), default=0)
    id_width = max((len(name) for _, name, _ in rows), default=0)
    for status, entry_id, task in rows:
        console.line(
            f"  {console.mark(status)} {status or 'not run':{status_width}}  {entry_id:{id_width}}  {task}"
        )


def _list_datasets(project: Project, *, as_json: bool) -> None:
    found = find_datasets(project)
    problems = [problem for _, problem in found.problems]
    listed = []
    for dataset in found.datasets:
        try:
            listed.append((dataset, sum(1 for _ in dataset.entries())))
        except MechanicalError as error:
            problems.append(error)
    if as_json:
        rows = [
            {
                "name": one.name,
                "path": project.relative(one.path),
                "runnable": one.header.runnable,
                "entries": count,
            }
            for one, count in listed
        ]
        output.print_json({"datasets": rows})
    else:
        console = Console(sys.stdout)
        width = max((len(text.one_line(dataset.name)) for dataset, _ in listed), default=0)
        for dataset, count in listed:
            size = text.counted(count, "entry")
            console.line(
                f"{text.one_line(dataset.name):{width}}  {size:>14}  {text.safe(files.shown(dataset.path))}"
            )
    for problem in problems:
        output.print_error(problem)
    if problems:
        raise typer.Exit(2)
