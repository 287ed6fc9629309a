"""Does the work of `pixie dataset run`. It is a separate module so that other commands need not import the runner."""

import sys
from collections.abc import Mapping
from typing import NoReturn, TextIO

from pixie import files
from pixie.analysis.gate import exit_code
from pixie.cli import output
from pixie.cli.building.dataset import shared
from pixie.cli.running.run_and_report import execute, run_command, typed_command
from pixie.model.dataset import Entry, EvaluatorSpec
from pixie.reports import text
from pixie.reports.checklist import Checklist, score_line
from pixie.reports.console import Console
from pixie.reports.json_report import run_document
from pixie.reports.notes import notes
from pixie.reports.terminal import print_checks
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.options import RunOptions
from pixie.runner.plan import make_plan
from pixie.runner.run import FinishedRun
from pixie.store.reader import read_run

RUBRIC = EvaluatorSpec(use="Rubric")


def run_dataset(name: str, flags: Mapping[str, object], *, judge: bool, as_json: bool) -> NoReturn:
    stderr = output.own_stream(2)

    def work(app_threads: AppThreads, console: Console, stdout: TextIO) -> int:
        printer = Checklist(console)
        amend = _with_rubric_judge if judge else None
        plan = make_plan(RunOptions(command=typed_command(), paths=[name], flags=flags, amend_entry=amend))
        for dataset in plan.found:
            shared.note_if_sample(plan.project, dataset)
        for planned in plan.datasets:
            if judge and RUBRIC not in planned.specs:
                shared.note(f"no case of {planned.header.name} has a rubric, so --judge has nothing to judge")
        finished = execute(plan, app_threads, printer)
        printer.flush()
        output.mend_streams(stderr)
        _print_remarks(finished)
        if finished.summary.planned:
            console.line()
            print_checks(console, finished.summary)
            console.line(score_line(finished.summary))
        if as_json:
            output.print_json(run_document(read_run(finished.folder), finished.summary), stdout)
        return exit_code(finished.summary)

    run_command(as_json, work)


def _with_rubric_judge(entry: Entry) -> Entry:
    if (entry.eval_metadata or {}).get("rubric") and RUBRIC not in entry.evaluators:
        entry.evaluators += (RUBRIC,)
    return entry


def _print_remarks(finished: FinishedRun) -> None:
    """Print errors, notes and usage on standard error, which leaves standard output for the entries and the score."""
    summary = finished.summary
    for group in summary.errors("mechanical")[0]:
        output.print_error(group.row.error.as_exception())
    for remark in notes(summary):
        shared.note(remark)
    calls = (f"LLM, {role}: {text.usage_text(usage)}" for role, usage in summary.usage.items())
    where = f"results in {text.safe(files.shown(finished.folder))}"
    console = Console(sys.stderr)
    console.line(console.dim("\n".join([*calls, where])))
