"""Does the work of `pixie dataset add --trace`, which adding a plain case need not import."""

import gc
from collections.abc import Iterable
from pathlib import Path

import typer

from pixie import files, plain
from pixie.authoring.traces.adding import EXACT, AddOptions, TraceAdder
from pixie.authoring.traces.personal import PersonalData
from pixie.authoring.traces.sources import TraceFiles
from pixie.cli.building.dataset import shared
from pixie.cli.output import print_error
from pixie.datasets.editing import editing
from pixie.datasets.reading import Dataset
from pixie.errors import MechanicalError, StorageError, UsageError, listing
from pixie.project import Project
from pixie.reports import text
from pixie.tracing.files import Trace
from pixie.tracing.spans.requests import SpanFiles


def add_traces(
    project: Project,
    name: str,
    source: Path,
    runnable: str | None,
    options: AddOptions,
    personal: PersonalData | None,
    names: dict[str, str],
) -> None:
    failures = 0

    def report(error: MechanicalError) -> None:
        nonlocal failures
        failures += 1
        print_error(error)

    found = TraceFiles(source, report)
    if not found.has_any:
        raise typer.Exit(2)
    if names and not found.span_files:
        raise UsageError(
            f"--map renames the tools of spans, and {files.shown(source)} has none", "Leave it out."
        )
    spans = SpanFiles(names, takes_failures=options.expected is not plain.UNSET)
    for path in found.span_files:
        spans.read(path)
    header = shared.new_header(project, runnable or next(iter(found.runnables), None))
    if options.evaluators or options.expected is plain.UNSET:
        header["evaluators"] = options.evaluators or [EXACT]
    with editing(project, name, header) as editor:
        dataset = editor.dataset
        shared.check_runnable(dataset, runnable)
        adder = TraceAdder(project, editor, options, personal)
        # Each recording leaves cycles behind, so collecting starts again, without what has been read so far.
        gc.freeze()
        gc.enable()

        def add_each(traces: Iterable[Trace], *, is_whole: bool) -> None:
            for trace in traces:
                try:
                    adder.add(trace, is_whole=is_whole)
                except StorageError:
                    raise
                except MechanicalError as error:
                    report(error)

        if of_setup := found.shared(dataset.header.runnable):
            adder.add_shared(of_setup)
        add_each(found.traces(), is_whole=True)
        if found.span_files:
            add_each(spans.traces(source, report), is_whole=False)
        adder.save()
    if adder.offered:
        _print_counts(adder, dataset)
        if others := [other for other in found.runnables if other != dataset.header.runnable]:
            shared.note(f"recorded with {listing(others)}, but the dataset runs {dataset.header.runnable}")
        if adder.new_rows or adder.refreshed:
            for remark in (*adder.remarks, *spans.notes(), *(personal.notes() if personal else ())):
                shared.note(remark)
        shared.note_if_sample(project, dataset)
    if failures:
        raise typer.Exit(2)


def _print_counts(adder: TraceAdder, dataset: Dataset) -> None:
    if refreshed := len(adder.refreshed):
        size = text.counted(refreshed, "entry")
        print(text.safe(f"refreshed {size} in {files.shown(dataset.path)}"))
    if refreshed < adder.offered:
        shared.print_added("added", "to", dataset, len(adder.new_rows), adder.offered - refreshed)
    if adder.recordings.count:
        calls = text.counted(adder.recordings.count, "LLM call")
        print(text.safe(f"recorded {calls} for: pixie test {dataset.name} --llm replay"))
