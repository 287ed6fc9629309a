"""Defines the commands `pixie trace` and `pixie trace filter`."""

import os
import sys
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pixie import files, plain
from pixie.cli import options
from pixie.cli.output import print_error
from pixie.errors import MechanicalError, UsageError, did_you_mean, listing
from pixie.file_kinds import check_outputs
from pixie.model import codec
from pixie.model.events import PURPOSES, llm_calls_in, wraps_in
from pixie.model.rows import ErrorRow
from pixie.plain import UNSET
from pixie.project import Project, load_project
from pixie.reports import text
from pixie.reports.console import Console
from pixie.tracing.files import SHARED_FILE, Trace, read_trace, write_trace

if TYPE_CHECKING:
    from pixie.authoring.traces.inputs import TraceInput
    from pixie.authoring.traces.running import TracedRun
    from pixie.runner.execution.app_threads import AppThreads

Option = typer.Option
app = typer.Typer()
_USAGE = "Run: pixie trace --runnable file.py:Name --input in.json --output t.jsonl"
_WRAP_THE_ANSWER = 'Wrap the answer with purpose="output", or return it.'
_MAX_ERRORS = 20


@app.callback(invoke_without_command=True)
def command(
    context: typer.Context,
    runnable: Annotated[
        str | None, Option(help="What to run, as file.py:Name or package.module:Name.")
    ] = None,
    input_path: Annotated[
        Path | None,
        Option(
            "--input", help="A JSON file with the input_data; for many, a JSONL file, a sheet or a folder."
        ),
    ] = None,
    output: Annotated[
        Path | None, Option(help="The trace to write, a JSONL file; for many, a folder.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(help="The table's column with the input_data. Several make an object.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The workbook's sheet, if several have the columns.")] = None,
    turns: Annotated[
        bool, Option("--turns", help="Each input is a conversation: a list with the input_data of each turn.")
    ] = False,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
) -> None:
    """Run the app with its real dependencies, and record what passes its wraps and its LLM calls."""
    if context.invoked_subcommand:
        return
    if not runnable or input_path is None or output is None:
        given = {"--runnable": runnable, "--input": input_path, "--output": output}
        raise UsageError(f"missing {', '.join(flag for flag, value in given.items() if not value)}", _USAGE)
    from pixie.authoring.traces.inputs import read_inputs
    from pixie.cli.supervising import supervise

    output = output.absolute()
    inputs = read_inputs(input_path, output, column or [], are_turns=turns, sheet=sheet)
    is_one = inputs[0].output == output
    for path in [output] if is_one else [*(one.output for one in inputs), output / SHARED_FILE]:
        check_output(path, input_path, "trace")

    def work(app_threads: "AppThreads") -> int:
        # At concurrency 1 all work belongs to the one run, even a queue worker's.
        project = load_project(timeout=timeout, concurrency=1 if is_one else concurrency)
        if is_one:
            return _trace_one(app_threads, project, runnable, inputs[0])
        return _trace_many(app_threads, project, runnable, inputs, output)

    supervise(work)


def check_output(output: Path, source: Path, kind: str) -> None:
    """Refuse an output path that cannot be written. Call this before the run, which may cost money."""
    if output.is_dir() or (output.exists() and output.samefile(source)):
        what = "a folder" if output.is_dir() else "the input file"
        raise UsageError(f"--output {files.shown(output)} is {what}", "Name a new file.")
    if files.is_stream(output):
        return
    check_outputs(**{kind: output})
    folder = next(folder for folder in output.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise files.cannot_write(output, f"{files.shown(folder)} is not a folder that can be written")


def _trace_one(app_threads: "AppThreads", project: Project, runnable: str, given: "TraceInput") -> int:
    from pixie.authoring.traces.running import run_traced

    console, remarks = Console(sys.stdout), Console(sys.stderr)
    runs: list[TracedRun] = []
    shared_events, rows = run_traced(app_threads, project, runnable, [given], runs.append)
    trace = runs[0].trace if runs else None
    for run in runs:
        rows = run.errors + rows
        if run.printed:
            remarks.line(text.safe(run.printed.rstrip("\n")))
    if trace:
        trace.events[:0] = shared_events
        write_trace(trace)
        console.line(text.safe(f"Wrote {files.shown(trace.path)}: {_described(_counts(trace))}"))
    errors, code = _problems(rows, trace)
    if trace and not errors and _lacks_output(trace):
        remarks.notes([f"No output was captured. {_WRAP_THE_ANSWER}"])
    for problem in errors:
        print_error(problem)
    return code if trace else 2


def _trace_many(
    app_threads: "AppThreads", project: Project, runnable: str, inputs: "list[TraceInput]", folder: Path
) -> int:
    """Write each trace as its run ends, so that an interruption loses none that was paid for."""
    from pixie.authoring.traces.running import run_traced

    console, remarks = Console(sys.stdout), Console(sys.stderr)
    counts: Counter[str] = Counter()
    codes: Counter[int] = Counter()
    places: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    written, without_output = [], []

    def finished(run: "TracedRun") -> None:
        errors, code = _problems(run.errors, run.trace)
        codes[code] += 1
        for error in errors:
            places[error.message, error.fix, error.detail].append(run.given.place)
        if run.trace:
            write_trace(run.trace)
            written.append(run.trace.path)
            counts.update(_counts(run.trace))
            without_output.extend([run.given.place] if not errors and _lacks_output(run.trace) else [])
        remarks.status(f"{codes.total():,} of {len(inputs):,} traced")

    shared_events, rows = run_traced(app_threads, project, runnable, inputs, finished)
    remarks.status("")
    of_setup = Trace(folder / SHARED_FILE, None, shared_events, runnable)
    if written and (shared_events or of_setup.path.exists()):
        write_trace(of_setup)
    if written:
        size = text.counted(len(written), "trace")
        console.line(text.safe(f"Wrote {size} in {files.shown(folder)}: {_described(counts)}"))
    if without_output:
        remarks.notes([f"No output was captured for {listing(without_output, 1)}. {_WRAP_THE_ANSWER}"])
    for (message, fix, detail), where in islice(places.items(), _MAX_ERRORS):
        print_error(MechanicalError(f"{listing(where, 1)}: {message}", fix, detail=detail))
    errors, code = _problems(rows, of_setup)
    for problem in errors:
        print_error(problem)
    if codes[0] < len(inputs):
        console.line(f"{len(inputs) - codes[0]:,} of {len(inputs):,} inputs failed or were not run")
    return 2 if codes.total() < len(inputs) else max(code, *codes)


def _problems(rows: list[ErrorRow], trace: Trace | None) -> tuple[list[MechanicalError], int]:
    """Return the errors to print, and the exit code that they call for."""
    failures = [row.error for row in rows]
    errors = [MechanicalError(f"{one.type}: {one.message}", one.fix, detail=one.detail) for one in failures]
    unusable = list(trace.unreplayable().values()) if trace else []
    is_broken = unusable or any(row.kind == "mechanical" for row in rows)
    return errors + unusable, 2 if is_broken else 1 if errors else 0


def _lacks_output(trace: Trace) -> bool:
    return not any(event.data is not UNSET for event in trace.turns()[-1].reached("output"))


def _counts(trace: Trace) -> dict[str, int]:
    counts: dict[str, int] = {"turn": len(trace.turns()) if trace.conversation else 0}
    counts |= {purpose: len(wraps_in(trace.events, purpose)) for purpose in PURPOSES}
    return counts | {"LLM call": len(llm_calls_in(trace.events))}


def _described(counts: dict[str, int]) -> str:
    return ", ".join(text.counted(count, noun) for noun, count in counts.items() if count) or "no events"


@app.command("filter")
def filter_events(
    file: Annotated[Path, typer.Argument(help="A trace.")],
    purpose: Annotated[
        list[str], Option(help="input, output, state or llm. Repeat it, or use commas, for several.")
    ],
) -> None:
    """Print a trace's events of one purpose, as JSON lines."""
    known = (*PURPOSES, "llm")
    wanted = {word.strip().lower() for words in purpose for word in words.split(",")}
    for word in sorted(wanted.difference(known)):
        raise UsageError(f"--purpose {word!r} is unknown", did_you_mean(word, known))
    load_project()  # This loads the project's secrets and redaction patterns.
    console = Console(sys.stdout)
    for event in map(codec.encode, read_trace(file).events):
        if ("llm" if event["type"] == "llm_span" else event.get("purpose")) in wanted:
            event = {key: part for key, part in event.items() if key not in ("request", "reply")}
            line = plain.dumps(event)
            # ASCII escapes make control characters harmless to a terminal, and the line is still JSON.
            console.line(line if line.isprintable() else plain.dumps_sorted(event))
