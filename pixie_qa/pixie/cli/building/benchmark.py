"""This module defines `pixie benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from pixie import files
from pixie.cli.output import print_json
from pixie.datasets.benchmarks import columns_of, read_benchmark
from pixie.errors import FileFormatError


def command(
    parameters: Annotated[Path, typer.Argument(help="A YAML or JSON file with a benchmark block.")],
) -> None:
    """Print a benchmark table's mapped columns as JSON, as pixie.get_data returns them."""
    benchmark = read_benchmark(parameters)
    columns = columns_of(benchmark)
    try:
        print_json(columns)
    except ValueError:
        raise FileFormatError(
            f"{files.shown(benchmark.path or parameters)}: holds a number too large for JSON",
            "Write it as a string or as null.",
        ) from None
