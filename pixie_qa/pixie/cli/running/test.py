"""This module defines `pixie test`."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from pixie.api.fresh import VARIABLE
from pixie.cli import options
from pixie.cli.running.run_and_report import errors_as_json, run_and_report, typed_command
from pixie.runner.options import RunOptions, Selection


def command(
    paths: Annotated[
        list[Path] | None, Argument(help="Dataset files, folders or names. Default: all in the workspace.")
    ] = None,
    keyword: options.Keyword = None,
    tag: options.Tags = None,
    limit: Annotated[
        int | None, options.choosing(help="At most this many of each dataset.", metavar="N", min=0)
    ] = None,
    exit_first: Annotated[
        bool, options.choosing("--exitfirst", "-x", help="Start no entry after one has failed.")
    ] = False,
    last_failed: Annotated[
        bool, options.choosing("--last-failed", help="Those that did not pass last time.")
    ] = False,
    resume: Annotated[
        str | None, options.choosing(help="Finish this run and retry its errors.", metavar="RUN")
    ] = None,
    force: Annotated[
        bool, options.choosing("--force", help="Resume although the source has changed.")
    ] = False,
    variant: Annotated[
        list[str] | None,
        options.running(help="Also run this variant, and compare. Repeatable.", metavar="NAME"),
    ] = None,
    watch: Annotated[
        bool, options.running("--watch", help="Run again at each change. Replays unless --llm is given.")
    ] = False,
    label: Annotated[
        str | None, options.running(help="Name the run. The name then works as RUN.", metavar="NAME")
    ] = None,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    llm: options.Llm = None,
    max_cost: options.MaxCost = None,
    max_calls: options.MaxCalls = None,
    inputs: Annotated[
        Literal["dataset", "auto"],
        options.running(help="With auto, call the real inputs that a dataset lacks, and add their answers."),
    ] = "dataset",
    prune: options.Prune = False,
    hermetic: options.Hermetic = False,
    repeat: options.Repeat = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    min_score: options.MinScore = None,
    min_pass_rate: options.MinPassRate = None,
    allow_pending: options.AllowPending = False,
    baseline: options.Baseline = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    html: options.Html = None,
    reports: options.Reports = None,
    open_html: options.Open = False,
    log_level: options.LogLevel = None,
    log_format: options.LogFormat = None,
) -> None:
    """Run datasets: inject their inputs, capture the app's outputs and score them."""
    asked = RunOptions(
        command=typed_command(),
        paths=paths or (),
        selection=Selection(keyword, tuple(tag or ()), limit),
        flags={
            "concurrency": concurrency,
            "timeout": timeout,
            "llm": llm,
            "max_cost": max_cost,
            "max_calls": max_calls,
            "hermetic": hermetic or None,
            "repeat": repeat,
            "workers": workers,
            "scheduler": scheduler,
            "min_score": min_score,
            "min_pass_rate": min_pass_rate,
            "allow_pending": allow_pending or None,
            "log_level": log_level,
            "log_format": log_format,
        },
        stop_at_failure=exit_first,
        prune=prune,
        adds_inputs=inputs == "auto",
        baseline=baseline,
        last_failed=last_failed,
        resume=resume,
        force=force,
        label=label,
    )
    parent, told = None, None
    if VARIABLE in os.environ:
        from pixie.api.fresh.parent import Parent

        told = (parent := Parent()).instructions
        flags = {**asked.flags, **told.flags}
        asked = replace(asked, flags=flags, failures_first=told.is_watched, previous=told.previous)
        if told.only is not None:
            asked = replace(asked, selection=Selection(only=frozenset((one[0], one[1]) for one in told.only)))
    if watch and not (told and told.is_watched):
        from pixie.cli.running.watch.loop import watch_project

        with errors_as_json(as_json):
            sys.exit(watch_project(asked, as_json=as_json, open_html=open_html, parent=parent))
    if told and told.is_one_of_several:
        # These reports are the table's. The others, and the gates, are those of the app as it is.
        markdown, html, as_json, open_html = None, None, False, False
        if told.variant is not None:
            asked = replace(
                asked, variant=told.variant, same_entries_as=told.same_entries_as, spent=told.spent
            )
            asked, reports, junit = replace(asked, label=None, baseline=None), None, None
    elif variant:
        from pixie.cli.running.variants import TableOutputs, run_variants

        with errors_as_json(as_json):
            sys.exit(run_variants(asked, variant, TableOutputs(as_json, markdown, html, open_html), parent))
    files = partial(options.asked_reports, reports, markdown=markdown, junit=junit, html=html)
    run_and_report(asked, files, verbose=verbose, as_json=as_json, open_html=open_html, parent=parent)
