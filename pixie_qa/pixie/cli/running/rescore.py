"""This module defines `pixie rescore`."""

from functools import partial

from pixie.cli import options
from pixie.cli.running.run_and_report import run_and_report, typed_command
from pixie.runner.options import RunOptions


def command(
    run: options.Run = "latest",
    concurrency: options.Concurrency = None,
    llm: options.Llm = None,
    max_cost: options.MaxCost = None,
    max_calls: options.MaxCalls = None,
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
) -> None:
    """Apply today's evaluators and expectations to a run's stored outputs, as a new run. The app does not run."""
    flags = {
        "concurrency": concurrency,
        "llm": llm,
        "max_cost": max_cost,
        "max_calls": max_calls,
        "min_score": min_score,
        "min_pass_rate": min_pass_rate,
        "allow_pending": allow_pending or None,
    }
    asked = RunOptions(command=typed_command(), flags=flags, baseline=baseline, rescore=run)
    files = partial(options.asked_reports, reports, markdown=markdown, junit=junit, html=html)
    run_and_report(asked, files, verbose=verbose, as_json=as_json, open_html=open_html)
