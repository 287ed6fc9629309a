"""This module defines `pixie compare`."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from pixie.analysis.comparison import compare
from pixie.analysis.entry_changes import load_to_compare
from pixie.analysis.findings import TOLERANCE
from pixie.analysis.ranking import Ranking, rank
from pixie.analysis.spending import Limits
from pixie.cli import options, output
from pixie.errors import UsageError
from pixie.file_kinds import check_outputs, write_report
from pixie.project import load_project
from pixie.reports import comparing
from pixie.reports.console import Console
from pixie.reports.ranking import print_ranking, ranking_document, ranking_markdown

Option = typer.Option
_RUN = "a run's id, label or path, latest, previous, or a file from `pixie report --json`."


def command(
    base: Annotated[str, typer.Argument(help=f"Before the change: {_RUN}")] = "previous",
    new: Annotated[
        list[str] | None, typer.Argument(help="After it: one such run or several. Default: latest.")
    ] = None,
    tolerance: Annotated[
        float, Option(metavar="DROP", help="Exit 3 on a larger drop that is not significant.")
    ] = TOLERANCE,
    max_cost_increase: Annotated[
        float | None, Option(metavar="SHARE", help="Exit 1 if the app's cost rises by more: 0.2 is 20%.")
    ] = None,
    max_latency_increase: Annotated[
        float | None, Option(metavar="SHARE", help="Exit 1 if the app's latency rises by more.")
    ] = None,
    shared_only: Annotated[
        bool, Option("--shared-only", help="Allow the new run to lack entries or evaluators of the base.")
    ] = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every entry that changed.")] = False,
    as_json: options.Json = False,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> None:
    """Tell whether a run is worse than another. Exits 1 if it is or if it lacks entries, 3 if it cannot tell."""
    if not 0 <= tolerance <= 1:
        raise UsageError(
            f"--tolerance: {tolerance:g} is not a number from 0 to 1", "For 10 points, give 0.1."
        )
    for name, share in (("cost", max_cost_increase), ("latency", max_latency_increase)):
        if share is not None and not 0 <= share < math.inf:
            raise UsageError(
                f"--max-{name}-increase: {share:g} is not a share from 0 up", "For 20%, give 0.2."
            )
    check_outputs(markdown=markdown, html=html)
    results_dir, limits = load_project().results_dir, Limits(max_cost_increase, max_latency_increase)
    before, after, *more = (load_to_compare(results_dir, name) for name in (base, *(new or ["latest"])))
    if more:
        ranking = rank(before, [after, *more], tolerance=tolerance, shared_only=shared_only, limits=limits)
        for one in ranking.comparisons if verbose and not as_json else ():
            comparing.print_pair(Console(sys.stdout), one, verbose=True)
        show_ranking(ranking, ranking.exit_code, as_json=as_json, markdown=markdown, html=html)
        raise typer.Exit(ranking.exit_code)
    comparison = compare(before, after, tolerance=tolerance, shared_only=shared_only, limits=limits)
    if as_json:
        output.print_json(comparing.comparison_document(comparison))
    else:
        comparing.print_comparison(Console(sys.stdout), comparison, verbose=verbose)
    if markdown:
        write_report(markdown, comparing.comparison_markdown(comparison))
    if html:
        from pixie.reports.html.comparison_page import render_comparison

        write_report(html, render_comparison(comparison, before.run, after.run))
    raise typer.Exit(comparison.exit_code)


def show_ranking(
    ranking: Ranking, exit_code: int, *, as_json: bool, markdown: Path | None, html: Path | None
) -> None:
    if as_json:
        output.print_json(ranking_document(ranking, exit_code))
    else:
        print_ranking(Console(sys.stdout), ranking)
    if markdown:
        write_report(markdown, ranking_markdown(ranking, exit_code))
    if html:
        from pixie.reports.html.comparison_page import render_ranking

        write_report(html, render_ranking(ranking, exit_code))
