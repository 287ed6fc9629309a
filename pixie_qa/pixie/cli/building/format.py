"""Defines the command `pixie format`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pixie import files, plain
from pixie.authoring.traces.entries import cases_of, dataset_items, entry_from_trace, warnings_for
from pixie.authoring.traces.personal import PersonalData
from pixie.cli import options
from pixie.cli.building.trace import check_output
from pixie.model.events import llm_calls_in
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console
from pixie.tracing.files import read_trace


def command(
    input_path: Annotated[Path, typer.Option("--input", help="A trace.")],
    output: Annotated[Path, typer.Option(help="The entry to write, a JSON file.")],
    expected: Annotated[
        str | None, typer.Option(help="Text to expect in place of the recorded output.")
    ] = None,
    keep_personal: options.KeepPersonal = False,
    not_personal: options.NotPersonal = None,
) -> None:
    """Turn a trace into a dataset entry that expects the recorded output."""
    project = load_project()  # This loads the project's secrets and redaction patterns.
    trace = read_trace(input_path)
    check_output(output, input_path, "entry")
    personal = PersonalData(project, not_personal or ())
    expectation = plain.UNSET if expected is None else expected
    if not keep_personal:
        trace, expectation = personal.swapped(trace, expectation)
    entry = entry_from_trace(trace, expectation)
    for case in cases_of(entry)[: None if expected is None else -1]:
        case["evaluators"] = ["ExactMatch"]
    notes = warnings_for(trace) + personal.notes()
    if any(call.reply and not call.nested for call in llm_calls_in(trace.events)):
        notes.append(
            "The app called an LLM, which may answer differently next time. `pixie dataset add --trace` keeps "
            "these answers as the entry's recording, and `pixie test --llm record` records new ones."
        )
    if shared := dataset_items(trace):
        notes.append(
            "Import, setup() or teardown() reached wraps, which an entry cannot answer. `pixie dataset add --trace` "
            f'adds them to the dataset; or paste beside its "entries": {plain.dumps(shared)[1:-1]}'
        )
    files.write_output(output, plain.dumps_indented(entry) + "\n")
    Console(sys.stdout).line(text.safe(f"Wrote {files.shown(output)}: entry {entry['id']}"))
    Console(sys.stderr).notes(notes)
