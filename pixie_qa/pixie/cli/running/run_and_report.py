"""This module runs a plan, reports on it and exits, for `test`, `rescore`, `dataset run` and `audit`."""

from __future__ import annotations

import contextlib
import gc
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

from pixie.analysis.gate import BROKEN, exit_code
from pixie.analysis.summary import Summary
from pixie.cli import output
from pixie.cli.supervising import supervise
from pixie.datasets.documents import without_collecting
from pixie.datasets.problems import problems_of
from pixie.errors import MechanicalError
from pixie.reports.console import Console
from pixie.reports.progress import Progress
from pixie.reports.reporters import prepare_reports, write_reports
from pixie.reports.terminal import print_report
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.options import RunOptions
from pixie.runner.plan import Plan, make_plan
from pixie.runner.run import FinishedRun, Observer, run_plan
from pixie.store.sources import track_until_exit

if TYPE_CHECKING:
    from pixie.api.fresh.parent import Parent


def typed_command() -> str:
    return shlex.join(["pixie", *sys.argv[1:]])


@contextlib.contextmanager
def errors_as_json(as_json: bool, stdout: TextIO | None = None) -> Iterator[None]:
    """With `as_json`, an error that ends the command is also printed as a document."""
    try:
        yield
    except MechanicalError as error:
        if as_json:
            from pixie.reports.json_report import error_document

            output.print_json(error_document(problems_of(error)), stdout)
        raise


def run_command(as_json: bool, work: Callable[[AppThreads, Console, TextIO], int]) -> NoReturn:
    """Supervise `work`, and exit with its code. It is given the console, and the stream for JSON.

    With `as_json` standard output gets one document, even if the run cannot start, and the console standard error.
    """
    stdout = output.take_stdout() if as_json else output.own_stream(1)
    console = Console(output.own_stream(2) if as_json else stdout)

    def supervised(app_threads: AppThreads) -> int:
        with errors_as_json(as_json, stdout):
            return work(app_threads, console, stdout)

    track_until_exit()
    supervise(supervised)


def execute(plan: Plan, app_threads: AppThreads, observer: Observer) -> FinishedRun:
    with contextlib.chdir(os.curdir):  # the app may change folder
        return run_plan(plan, app_threads, observer)


def run_and_report(
    options: RunOptions,
    asked_reports: Callable[[], list[tuple[str, Path]]],
    *,
    verbose: bool,
    as_json: bool,
    open_html: bool,
    parent: Parent | None = None,
) -> NoReturn:
    """Run, report and exit. `asked_reports` is a function so that --json can report its error like any other."""

    def work(app_threads: AppThreads, console: Console, stdout: TextIO) -> int:
        if parent:
            parent.when_told_to_stop(app_threads.interrupt)
        asked = asked_reports()
        with without_collecting():
            plan = make_plan(options)
            gc.freeze()  # The entries live as long as the process.
        plan.project.set_variant_variables()  # A reporter of the user's may import the app.
        reports = prepare_reports(asked, plan.project)
        finished = execute(plan, app_threads, _Progress(console, verbose, parent))
        summary, code = finished.summary, exit_code(finished.summary)
        # The table of variants has their scores, and the failures of each would bury it.
        if options.variant is None or verbose or code == BROKEN:
            print_report(console, summary, finished.folder)
        if options.variant and code == BROKEN:
            name = options.variant
            console.notes([f"to run this variant again, add --variant {name}. To finish it: --resume {name}"])
        if options.previous and summary.info.stopped != "interrupted":
            _print_changes(console, plan, options.previous, finished, verbose=verbose)
        if parent:
            parent.run_ended(plan.found)
        if not (reports or open_html or as_json):
            return code
        from pixie.store.reader import read_run

        run = read_run(finished.folder)
        if sum(report.name != "markdown" for report in reports) + open_html + as_json > 1:
            run.keep_entries()
        write_reports(reports, run, summary)
        if open_html:
            from pixie.reports.html.run_page import open_run_page

            open_run_page(run, summary)
        if as_json:
            from pixie.reports.json_report import run_document

            output.print_json(run_document(run, summary), stdout)
        return code

    run_command(as_json, work)


class _Progress(Progress):
    def __init__(self, console: Console, verbose: bool, parent: Parent | None) -> None:
        super().__init__(console, verbose=verbose)
        self._parent = parent

    def run_started(self, summary: Summary, folder: Path) -> None:
        if self._parent:
            self._parent.run_started(folder)
        super().run_started(summary, folder)


def _print_changes(
    console: Console, plan: Plan, previous: str, finished: FinishedRun, *, verbose: bool
) -> None:
    from pixie.analysis.comparison import compare
    from pixie.analysis.entry_changes import load_to_compare
    from pixie.reports.comparing import print_since

    with contextlib.suppress(MechanicalError):  # The run before may have been deleted.
        before, after = (
            load_to_compare(plan.project.results_dir, run) for run in (previous, finished.folder)
        )
        changes = compare(before, after)
        if plan.options.last_failed or not (before.is_complete and after.is_complete):
            changes.appeared, changes.gone = [], []  # They were only not run.
        print_since(console, changes, verbose=verbose)
