"""Defines the command `pixie dataset validate`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from pixie import files, redaction
from pixie.cli import options
from pixie.cli.building.dataset import shared
from pixie.cli.output import print_error, print_json, take_stdout
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console

if TYPE_CHECKING:
    from pixie.runner.execution.app_threads import AppThreads


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Dataset names, files or folders. Default: all in the workspace."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check datasets, runnables, evaluators and input_data, and run no entry."""
    from pixie.analysis.gate import BROKEN, PASSED
    from pixie.authoring.checking import check_datasets
    from pixie.cli.supervising import supervise

    stdout = take_stdout() if as_json else None
    console = Console(sys.stdout)

    def work(app_threads: "AppThreads") -> int:
        findings = check_datasets(load_project(), names or (), app_threads)
        for name, count in findings.counts.items():
            size = text.counted(count, "entry")
            console.line(f"  {console.mark('passed')} {text.one_line(name)}: {size}")
        for problem in findings.problems:
            print_error(problem)
        for path in findings.unused:
            shared.note(f'no dataset has {files.shown(path)} as its "entries"')
        console.line(f"\n{text.counted(len(findings.problems), 'problem')}")
        if as_json:
            problems = [
                {"message": one.message, "fix": one.fix, "detail": one.detail} for one in findings.problems
            ]
            unused = list(map(files.shown, findings.unused))
            print_json(
                redaction.redact({"valid": findings.counts, "problems": problems, "unused": unused}), stdout
            )
        return BROKEN if findings.problems else PASSED

    supervise(work)
