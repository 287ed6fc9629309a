"""The work of `pixie dataset run`, apart from its options so that the other commands need not import it."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from pixie import files
from pixie.cli import output
from pixie.cli.dataset import shared
from pixie.cli.running import typed_command
from pixie.cli.supervising import supervise
from pixie.datasets.models import Entry, EvaluatorSpec
from pixie.datasets.problems import problems_of
from pixie.datasets.reading import Dataset
from pixie.errors import MechanicalError
from pixie.reports import text
from pixie.reports.checklist import Checklist, score_line
from pixie.reports.console import Console
from pixie.reports.json_report import error_document, run_document
from pixie.reports.notes import notes
from pixie.results.gate import exit_code
from pixie.results.stored import read_run
from pixie.runner.plan import Plan, PlannedDataset
from pixie.runner.request import Request, prepare
from pixie.runner.run import Finished
from pixie.runner.stage import Stage

_RUBRIC = EvaluatorSpec(use="Rubric")


class _Judged(Dataset):
    def entries(self) -> Iterator[Entry]:
        for entry in super().entries():
            if (entry.eval_metadata or {}).get("rubric") and _RUBRIC not in entry.evaluators:
                entry.evaluators += (_RUBRIC,)
            yield entry


def run_dataset(name: str, flags: dict[str, Any], *, judge: bool, as_json: bool) -> NoReturn:
    stdout = output.take_stdout() if as_json else sys.stdout
    console = Console(sys.stderr if as_json else stdout)
    checklist = Checklist(console)

    def work(stage: Stage) -> int:
        try:
            run = prepare(Request(command=typed_command(), paths=[name], flags=flags), stage, checklist)
            for planned in run.plan.datasets:
                shared.note_if_sample(run.plan.project, planned.dataset)
            if judge:
                _add_judge(run.plan)
                run.asked = None  # `test --resume` would finish it without the judge
            with contextlib.chdir(os.curdir):  # the app may change folder
                finished = run.execute()
        except MechanicalError as error:
            if as_json:
                output.print_json(error_document(problems_of(error)), stdout)
            raise
        checklist.flush()
        _print_remarks(finished)
        if finished.summary.planned:
            console.line("\n" + score_line(finished.summary))
        if as_json:
            output.print_json(run_document(read_run(finished.folder), finished.summary), stdout)
        return exit_code(finished.summary)

    supervise(work)


def _add_judge(plan: Plan) -> None:
    for position, planned in enumerate(plan.datasets):
        judged = plan.datasets[position] = PlannedDataset(_Judged(**vars(planned.dataset)), plan.selection)
        judged.scan()
        if _RUBRIC not in judged.specs:
            shared.note(f"no case of {judged.dataset.name} has a rubric, so --judge has nothing to judge")


def _print_remarks(finished: Finished) -> None:
    """On standard error, which leaves standard output to the cases and the score."""
    summary = finished.summary
    for group in summary.errors("mechanical")[0]:
        error = group.row["error"]
        output.print_error(
            MechanicalError(error["message"], error.get("fix", ""), detail=error.get("detail", ""))
        )
    for remark in notes(summary):
        shared.note(remark)
    calls = (f"LLM, {role}: {text.usage_text(usage)}" for role, usage in summary.usage.items())
    where = f"results in {text.safe(files.shown(finished.folder))}"
    console = Console(sys.stderr)
    console.line(console.dim("\n".join([*calls, where])))
