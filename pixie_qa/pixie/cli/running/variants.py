"""This module carries out `pixie test --variant`: a run of the app as it is, one of each variant, and their table."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pixie.analysis.baseline import Baseline
from pixie.analysis.entry_changes import load_to_compare
from pixie.analysis.gate import BROKEN
from pixie.analysis.ranking import rank
from pixie.analysis.spending import live_usage
from pixie.analysis.tallies import total_usage
from pixie.api.fresh.messages import Instructions
from pixie.api.fresh.parent import Parent
from pixie.api.fresh.process import FreshRun
from pixie.cli.reviewing.compare import show_ranking
from pixie.cli.running.stopping import Stopper
from pixie.errors import UsageError
from pixie.file_kinds import check_outputs
from pixie.llm.cap import Cap
from pixie.project import Project
from pixie.reports.console import Console
from pixie.reports.ranking import print_ranking
from pixie.runner.options import RunOptions
from pixie.runner.plan import make_plan


@dataclass(frozen=True)
class TableOutputs:
    """These options of the command line are about the table. The others are about the runs."""

    as_json: bool
    markdown: Path | None
    html: Path | None
    open_html: bool


def run_variants(
    options: RunOptions, names: Sequence[str], outputs: TableOutputs, parent: Parent | None
) -> int:
    """Return the exit code of the app as it is, unless a variant's set-up is broken."""
    if options.resume is not None:
        raise UsageError("--resume finishes one run, and keeps its variant", "Leave out --variant.")
    if options.stop_at_failure:
        raise UsageError("variants are compared over all of the selected entries", "Leave out -x.")
    check_outputs(markdown=outputs.markdown, html=outputs.html)
    # Planning finds a mistake in any variant before the first run has cost anything.
    for name in (names := list(dict.fromkeys(names))):
        project = make_plan(replace(options, variant=name)).project
        if options.adds_inputs and project.variant and project.variant.eval_input:
            raise UsageError(
                f"--inputs auto cannot add to entries whose inputs the variant {name} replaces",
                f"Use it without --variant {name}. If that variant then lacks a call, add it to its eval_input.",
            )
    stopper = Stopper(parent)
    told = replace(parent.instructions if parent else Instructions(), is_one_of_several=True)
    runs: list[Baseline] = []
    codes: list[int] = []
    for variant in (None, *names):
        if runs:
            Console(sys.stderr if outputs.as_json else sys.stdout).heading(f"Variant {variant}", "blue")
            spent = _spent(project, runs)
            told = replace(told, spent=spent, variant=variant, same_entries_as=runs[0].test_id, previous=None)
        with FreshRun(sys.argv[2:], stdout=sys.stderr if outputs.as_json else None) as child:
            codes.append(stopper.wait_for(child.start(told)))
            folder = child.folder
        if stopper.is_asked:
            return stopper.exit_code
        if folder is None:
            whose = f"the variant {variant}" if variant else "the app as it is"
            raise UsageError(f"the run of {whose} could not start", "Correct the error above.")
        runs.append(load_to_compare(project.results_dir, folder))
        if variant is None:
            if parent:
                parent.run_started(folder)
            _refuse_useless_base(runs[0])
    ranking = rank(runs[0], runs[1:])
    code = codes[0] if all(run.is_complete for run in runs) and BROKEN not in codes else BROKEN
    page = outputs.html or (_page_path(runs[-1]) if outputs.open_html else None)
    if outputs.as_json:
        print_ranking(Console(sys.stderr), ranking)
    show_ranking(ranking, code, as_json=outputs.as_json, markdown=outputs.markdown, html=page)
    if page and outputs.open_html:
        from pixie.reports.html.page import open_in_browser

        open_in_browser(page)
    return code


def _spent(project: Project, runs: list[Baseline]) -> tuple[int, float]:
    """`--max-cost` and `--max-calls` cover the whole command, so each run counts on from where the others ended."""
    is_capped = Cap.of(project.settings()) is not None
    used = total_usage(live_usage(run.run) for run in runs if is_capped and run.run)
    return used.calls, used.cost


def _refuse_useless_base(run: Baseline) -> None:
    if not run.is_complete or all(entry.status == "mechanical_error" for entry in run.entries.values()):
        raise UsageError(
            "no variant was run, since the run of the app as it is left nothing to compare with",
            "Correct the errors above.",
        )


def _page_path(run: Baseline) -> Path:
    assert run.run is not None
    return run.run.page_path.with_stem("variants")
