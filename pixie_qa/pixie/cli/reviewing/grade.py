"""This module defines `pixie grade`."""

import sys
from typing import Annotated

import typer

from pixie.cli import options, output
from pixie.errors import UsageError
from pixie.model import codec
from pixie.model.results import TrialResult, joined
from pixie.model.rows import Row
from pixie.plain import UNSET, JsonObject
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console
from pixie.reports.details import grade_command
from pixie.reports.progress import row_line
from pixie.store.entry_writing import named_values
from pixie.store.grading import Target, gradable, record_grade
from pixie.store.reader import StoredRun, find_run

Option = typer.Option


def command(
    name: options.Run = "latest",
    entry: Annotated[str | None, Option(help="The entry's id.")] = None,
    evaluator: Annotated[str | None, Option(help="The evaluator's name.")] = None,
    score: Annotated[float | None, Option(help="From 0 to 1. Without it, nothing is recorded.")] = None,
    reasoning: Annotated[str | None, Option(help="Why it gets that score.")] = None,
    dataset: Annotated[str | None, Option(help="The dataset, if several have that id.")] = None,
    trial: Annotated[int | None, Option(help="The trial, from 1, of a run with --repeat.")] = None,
    turn: Annotated[int | None, Option(help="The turn, from 1, of a conversation.")] = None,
    judged: Annotated[
        bool, Option("--judged", help="List scored rows, without their scores, to check a judge.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the grades that are pending, with their evidence, or record one."""
    run = find_run(load_project().results_dir, name)
    target, console = Target(dataset, entry, evaluator, trial, turn), Console(sys.stdout)
    if score is None and reasoning is None:
        lasting_name = run.folder.name if name in ("latest", "previous") else name
        found = [
            (one, row, grade_command(run, lasting_name, one, row))
            for one, row in gradable(run, target, judged=judged)
        ]
        if as_json:
            output.print_json({"test_id": run.test_id, "pending": [_as_json(run, *item) for item in found]})
            return
        for item in found:
            _print_item(console, *item)
        console.line(f"{text.counted(len(found), 'grade')} to give" if found else "Nothing is pending.")
        return
    needed = {"--entry": entry, "--evaluator": evaluator, "--score": score, "--reasoning": reasoning}
    if score is None or reasoning is None or None in needed.values():
        missing = " and ".join(flag for flag, value in needed.items() if value is None)
        raise UsageError(f"a grade needs {missing}", "Give --entry, --evaluator, --score and --reasoning.")
    graded, row = record_grade(run, target, score, reasoning)
    if as_json:
        rows = list(map(codec.encode, graded.rows))
        output.print_json({**_place(run, graded), "status": graded.status, "evaluations": rows})
    else:
        judge = f" (the judge gave {text.score_text(row.judge.score)})" if row.judge else ""
        console.line(f"{text.one_line(graded.id)}: {row_line(console, graded, row)}{judge}")


def _place(run: StoredRun, trial: TrialResult) -> JsonObject:
    return {"dataset": run.datasets[trial.dataset].name, "entry": trial.id, "trial": trial.info.trial + 1}


def _as_json(run: StoredRun, trial: TrialResult, row: Row, command: str) -> JsonObject:
    checks, evidence = trial.checks_of(row), joined(trial.turns[: row.turn])
    return {
        **_place(run, trial),
        **({"turn": row.turn} if row.turn else {}),
        "evaluator": row.evaluator,
        "criteria": getattr(row, "criteria", None),
        "min_score": trial.min_score(row),
        "description": trial.info.description,
        "eval_input": named_values(evidence.inputs),
        "eval_output": named_values(evidence.outputs),
        **({"expectation": checks.expectation} if checks.expectation is not UNSET else {}),
        "eval_metadata": checks.eval_metadata or {},
        "folder": str(run.folder / run.place_of(trial)),
        "command": command,
    }


def _print_item(console: Console, trial: TrialResult, row: Row, command: str) -> None:
    info, checks = trial.info, trial.checks_of(row)
    title = f"{console.style('?', 'cyan')} {text.one_line(trial.id)}"
    console.line(f"{title}  {console.style(text.one_line(row.label), bold=True)}")
    pieces = [
        ("about", info.description),
        ("criteria", getattr(row, "criteria", None)),
        *(
            (f"{kind} {item.turn or ''}", f"{item.name}: {text.value_text(item.value)}")
            for turn in trial.turns[: row.turn]
            for kind, items in (("input", turn.inputs), ("output", turn.outputs))
            for item in items
        ),
        ("expected", checks.expectation is not UNSET and text.value_text(checks.expectation)),
        ("metadata", checks.eval_metadata and text.value_text(checks.eval_metadata)),
        ("passes at", text.mark_text(trial.min_score(row))),
    ]
    for label, piece in pieces:
        if piece:
            console.paragraph(f"{label:<10}", text.shortened(str(piece), 80, 8000))
    console.block("to grade  ", f"{text.safe(command)} --score SCORE --reasoning TEXT")
    console.line()
