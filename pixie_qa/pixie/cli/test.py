"""`pixie test`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from pixie.cli import output
from pixie.cli.supervising import supervise
from pixie.datasets.problems import problems_of
from pixie.errors import MechanicalError
from pixie.project import load_project
from pixie.reports.console import Console
from pixie.reports.progress import Progress
from pixie.reports.terminal import print_report
from pixie.results.gate import exit_code
from pixie.runner.plan import Selection, make_plan
from pixie.runner.run import Run
from pixie.runner.stage import Stage

Option = typer.Option


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Dataset files, folders or names. Default: all in the workspace."),
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Show each entry's scores and reasoning.")
    ] = False,
    keyword: Annotated[
        str | None,
        Option("-k", help="Only entries with this text in their dataset, id, description or input."),
    ] = None,
    tag: Annotated[
        list[str] | None, Option(help="Only entries with this tag. Repeat it for any of several.")
    ] = None,
    limit: Annotated[int | None, Option(min=0, help="At most this many entries of each dataset.")] = None,
    exit_first: Annotated[
        bool, Option("--exitfirst", "-x", help="Start no entry after one has failed.")
    ] = False,
    concurrency: Annotated[int | None, Option(help="Entries to run at a time. Default: 4.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds that an entry may take. Default: 300.")] = None,
    min_score: Annotated[float | None, Option(help="The lowest score that passes. Default: 0.5.")] = None,
    allow_pending: Annotated[
        bool, Option("--allow-pending", help="Exit 0 when only grades are missing.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document on standard output.")] = False,
    log_level: Annotated[str | None, Option(help="debug, info, warning or error.")] = None,
    log_format: Annotated[str | None, Option(help="text or json.")] = None,
) -> None:
    """Run datasets: inject their inputs, capture the app's outputs and score them."""
    stdout = output.take_stdout() if as_json else sys.stdout
    console = Console(sys.stderr if as_json else stdout)

    def work(stage: Stage) -> int:
        try:
            project = load_project(
                concurrency=concurrency,
                timeout=timeout,
                min_score=min_score,
                allow_pending=allow_pending or None,
                log_level=log_level,
                log_format=log_format,
            )
            plan = make_plan(project, paths or (), Selection(keyword, tuple(tag or ()), limit))
            progress = Progress(console, verbose=verbose)
            typed = shlex.join(["pixie", *sys.argv[1:]])
            finished = Run(plan, stage, progress, command=typed, stop_at_failure=exit_first).execute()
        except MechanicalError as error:
            if as_json:
                from pixie.reports.json_report import error_document

                output.print_json(error_document(problems_of(error)), stdout)
            raise
        print_report(console, finished.summary, finished.folder)
        if as_json:
            from pixie.reports.json_report import run_document
            from pixie.results.stored import read_run

            output.print_json(run_document(read_run(finished.folder), finished.summary), stdout)
        return exit_code(finished.summary)

    supervise(work)
