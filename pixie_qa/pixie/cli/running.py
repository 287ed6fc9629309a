"""What `test` and `rescore` do with a request: run it, report on it and exit."""

from __future__ import annotations

import gc
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TextIO

from pixie.cli import output
from pixie.cli.supervising import supervise
from pixie.datasets.problems import problems_of
from pixie.errors import MechanicalError
from pixie.reports.console import Console
from pixie.reports.progress import Progress
from pixie.reports.terminal import print_report
from pixie.results.gate import exit_code
from pixie.runner.request import Request, prepare
from pixie.runner.run import Finished
from pixie.runner.stage import Stage


@dataclass(frozen=True)
class Reports:
    verbose: bool
    as_json: bool
    junit: Path | None
    markdown: Path | None
    html: Path | None
    open_html: bool

    @property
    def read_the_stored_run(self) -> bool:
        return any((self.as_json, self.junit, self.markdown, self.html, self.open_html))


def typed_command() -> str:
    return shlex.join(["pixie", *sys.argv[1:]])


def run_and_report(request: Request, reports: Reports) -> NoReturn:
    stdout = output.take_stdout() if reports.as_json else sys.stdout
    console = Console(sys.stderr if reports.as_json else stdout)
    started_in = Path.cwd()  # the app may change folder

    def work(stage: Stage) -> int:
        try:
            gc.disable()
            run = prepare(request, stage, Progress(console, verbose=reports.verbose))
            gc.freeze()  # the entries live as long as the process
            gc.enable()
            finished = run.execute()
            os.chdir(started_in)
            print_report(console, finished.summary, finished.folder)
            if reports.read_the_stored_run:
                _export(finished, reports, stdout)
        except MechanicalError as error:
            if reports.as_json:
                from pixie.reports.json_report import error_document

                output.print_json(error_document(problems_of(error)), stdout)
            raise
        return exit_code(finished.summary)

    supervise(work)


def _export(finished: Finished, reports: Reports, stdout: TextIO) -> None:
    from pixie.reports.exports import write_reports
    from pixie.results.stored import read_run

    run, summary = read_run(finished.folder), finished.summary
    if sum(map(bool, (reports.as_json, reports.junit, reports.html, reports.open_html))) > 1:
        run.keep_entries()
    write_reports(run, summary, junit=reports.junit, markdown=reports.markdown, html=reports.html)
    if reports.open_html:
        from pixie.reports.html import open_run_page

        open_run_page(run, summary)
    if reports.as_json:
        from pixie.reports.json_report import run_document

        output.print_json(run_document(run, summary), stdout)
