"""`pixie dataset run`"""

from typing import Annotated

import typer

from pixie.cli.dataset import shared

Option = typer.Option


def command(
    name: shared.Name,
    judge: Annotated[
        bool, Option("--judge", help="Also have an LLM judge each case that has a rubric.")
    ] = False,
    as_json: shared.AsJson = False,
    llm: Annotated[str | None, Option(help="live, record, replay or auto. Default: live.")] = None,
    concurrency: Annotated[int | None, Option(help="Cases to run at a time. Default: 4.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds that a case may take. Default: 300.")] = None,
    allow_pending: Annotated[
        bool, Option("--allow-pending", help="Exit 0 when only grades are missing.")
    ] = False,
) -> None:
    """Run one dataset and print a line for each case. Exit codes and --json are those of `pixie test`."""
    from pixie.cli.dataset.running import run_dataset

    flags = {
        "llm": llm,
        "concurrency": concurrency,
        "timeout": timeout,
        "allow_pending": allow_pending or None,
    }
    run_dataset(name, flags, judge=judge, as_json=as_json)
