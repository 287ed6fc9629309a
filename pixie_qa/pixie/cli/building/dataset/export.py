"""Defines the command `pixie dataset export`."""

from pathlib import Path
from typing import Annotated

import typer

from pixie import files
from pixie.cli.building.dataset import shared
from pixie.datasets.discovery import find_datasets
from pixie.errors import UsageError
from pixie.file_kinds import check_outputs
from pixie.project import load_project
from pixie.reports import text


def command(
    name: shared.Name, file: Annotated[Path, typer.Argument(help="The .jsonl, .csv or .tsv file to write.")]
) -> None:
    """Write the cases, with their latest outputs, in a form that `import` reads back."""
    from pixie.authoring.entry_results import with_latest_results
    from pixie.datasets.exports import header_of, other_keys, task_of, write_export

    project = load_project()
    dataset = shared.one_dataset(project, name)
    if file.exists():
        for other in [dataset, *(find_datasets(project).datasets if project.dataset_dir.is_dir() else ())]:
            if (source := other.entries_path) and source.exists() and source.samefile(file):
                raise UsageError(
                    f"{files.shown(file)} holds the entries of {other.name}", "Name another file."
                )
    check_outputs(export=file)
    first = header_of(dataset)
    # The dataset's own inputs can be large, so only the first row has them.
    later = {key: value for key, value in first.items() if key != "eval_input"}
    rows = [
        item.summary()
        | {
            "task": task_of(item.written),
            "entry": other_keys(item.written),
            "dataset": later if position else first,
        }
        for position, item in enumerate(with_latest_results(project, dataset))
    ]
    write_export(file, rows)
    print(text.safe(f"exported {text.counted(len(rows), 'entry')} to {files.shown(file)}"))
