"""Defines the command `pixie dataset run`."""

from typing import Annotated

import typer

from pixie.cli import options
from pixie.cli.building.dataset import shared


def command(
    name: shared.Name,
    judge: Annotated[
        bool, typer.Option("--judge", help="Also have an LLM judge each case that has a rubric.")
    ] = False,
    as_json: options.Json = False,
    llm: options.Llm = None,
    max_cost: options.MaxCost = None,
    max_calls: options.MaxCalls = None,
    hermetic: options.Hermetic = False,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    min_pass_rate: options.MinPassRate = None,
    allow_pending: options.AllowPending = False,
) -> None:
    """Run one dataset and print a line for each case. Exit codes and --json are those of `pixie test`."""
    from pixie.cli.building.dataset.run_and_print import run_dataset

    flags = {
        "llm": llm,
        "max_cost": max_cost,
        "max_calls": max_calls,
        "hermetic": hermetic or None,
        "concurrency": concurrency,
        "timeout": timeout,
        "min_pass_rate": min_pass_rate,
        "allow_pending": allow_pending or None,
    }
    run_dataset(name, flags, judge=judge, as_json=as_json)
