"""This module defines `pixie report`."""

import sys
from typing import Annotated

import typer

from pixie.analysis import baseline_file
from pixie.analysis.baseline_file import load_baseline, saved_baseline
from pixie.analysis.gate import exit_code
from pixie.analysis.summary import Summary
from pixie.cli import options, output
from pixie.errors import UsageError
from pixie.project import load_project
from pixie.reports import json_report, text
from pixie.reports.console import Console
from pixie.reports.progress import entry_lines
from pixie.reports.reporters import prepare_reports, write_reports
from pixie.reports.terminal import print_report
from pixie.store.reader import find_run

Option = typer.Option


def command(
    name: options.Run = "latest",
    verbose: options.Verbose = False,
    as_json: Annotated[
        bool, Option("--json", help="Print a small JSON document, fit to commit as a baseline.")
    ] = False,
    full: Annotated[
        bool, Option("--full", help="With --json: add reasoning and errors, as `test --json` does.")
    ] = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    reports: options.Reports = None,
    baseline: options.Baseline = None,
    allow_pending: options.AllowPending = False,
) -> None:
    """Report on a stored run as it stands now, and exit as that run would."""
    if full and not as_json:
        raise UsageError("--full goes with --json", "Add --json, or use -v.")
    project = load_project()
    asked = options.asked_reports(reports, markdown=markdown, junit=junit, html=html)
    files = prepare_reports(asked, project)
    run = find_run(project.results_dir, name)
    if allow_pending:
        run.info.settings = run.info.settings.model_copy(update={"allow_pending": True})
    if as_json or verbose or any(file.name != "markdown" for file in files):
        run.keep_entries()
    against = saved_baseline(run) if baseline is None else load_baseline(project.results_dir, baseline)
    summary = Summary.of(run, against)
    if full:
        output.print_json(json_report.run_document(run, summary))
    elif as_json:
        Console(sys.stdout).line(baseline_file.dumps(json_report.small_document(run, summary)).rstrip())
    else:
        console = Console(sys.stdout)
        for index, dataset in run.datasets.items() if verbose else ():
            console.line("\n" + console.style(text.one_line(dataset.name), bold=True))
            for entry in run.entries(index):
                console.line(entry_lines(console, entry, summary.baseline))
        print_report(console, summary, run.folder)
    write_reports(files, run, summary)
    raise typer.Exit(exit_code(summary))
