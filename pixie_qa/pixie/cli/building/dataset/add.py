"""Defines the command `pixie dataset add`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from pixie import files, plain
from pixie.cli import options
from pixie.cli.building.dataset import shared
from pixie.datasets.editing import Editor, editing
from pixie.errors import UsageError
from pixie.plain import JsonObject
from pixie.project import load_project
from pixie.reports import text


def command(
    name: shared.Name,
    task: Annotated[str | None, typer.Argument(help="The text that the app is given.")] = None,
    expected: Annotated[
        str | None, typer.Option(help="The text to expect. In a new dataset, the output must contain it.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(help="What a judge checks in `dataset run --judge`.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag for the entry. Repeat it for several.")] = None,
    trace: Annotated[
        Path | None,
        typer.Option(help="Add a trace, a file of OpenTelemetry spans, or a folder of those."),
    ] = None,
    runnable: shared.Runnable = None,
    evaluator: Annotated[
        list[str] | None,
        typer.Option(help="What scores these traces. Default: the dataset's. Repeat it for several."),
    ] = None,
    refresh: Annotated[
        bool,
        typer.Option("--refresh", help="Update the entry that has a trace's input_data, if there is one."),
    ] = False,
    mapping: Annotated[
        list[str] | None,
        typer.Option("--map", help="NAME=WRAP gives a span's tool or retriever its wrap's name. Repeat it."),
    ] = None,
    keep_personal: options.KeepPersonal = False,
    not_personal: options.NotPersonal = None,
) -> None:
    """Add a case. The dataset is created on first use."""
    if (task is None) == (trace is None):
        raise UsageError(
            "give either a task or --trace", 'pixie dataset add NAME "the task" --expected "text"'
        )
    for_traces = {
        "--evaluator": evaluator,
        "--refresh": refresh,
        "--map": mapping,
        "--not-personal": not_personal,
    }
    for flag in (flag for flag, given in for_traces.items() if given and trace is None):
        raise UsageError(f"{flag} is only for --trace", "Leave it out.")
    for label, value in (("the task", task), ("--expected", expected), ("--rubric", rubric)):
        if value is not None and not value.strip():
            raise UsageError(f"{label} is blank", "Give it some text.")
    # A large dataset is many objects and no garbage, and collecting doubles the time to parse it.
    gc.disable()
    project = load_project()
    extras: JsonObject = {"eval_metadata": {"rubric": rubric}} if rubric else {}
    extras |= {"tags": tag} if tag else {}
    if trace is not None:
        from pixie.authoring.traces.adding import AddOptions
        from pixie.authoring.traces.personal import PersonalData
        from pixie.cli.building.dataset.add_traces import add_traces

        asked = AddOptions(plain.UNSET if expected is None else expected, extras, evaluator or [], refresh)
        personal = None if keep_personal else PersonalData(project, not_personal or ())
        names = shared.mapped(mapping, "get_weather=forecast", of_spans=True)
        add_traces(project, name, trace, runnable, asked, personal, names)
        return
    with editing(project, name, shared.new_header(project, runnable)) as editor:
        shared.check_runnable(editor.dataset, runnable)
        if expected is None and shared.CONTAINS in editor.dataset.header.evaluators:
            raise UsageError("--expected is missing", "Give the text that the output must contain.")
        row = {"input_data": task, **({} if expected is None else {"expectation": expected}), **extras}
        (added,) = editor.append([_with_evaluator(row, editor)])
    print(text.safe(f"added {added} to {files.shown(editor.dataset.path)}"))
    shared.note_if_sample(project, editor.dataset)


def _with_evaluator(row: JsonObject, editor: Editor) -> JsonObject:
    has_one = editor.dataset.header.evaluators or row.get("evaluators") or "expectation" not in row
    return row if has_one else row | {"evaluators": ["Contains"]}
