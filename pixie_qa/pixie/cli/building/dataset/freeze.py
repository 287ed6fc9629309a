"""Defines the command `pixie dataset freeze`."""

import sys

from pixie.cli import options
from pixie.cli.building.dataset import shared
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console


def command(
    run: options.Run = "latest",
    entry: shared.Entries = None,
) -> None:
    """Add a scripted entry for each simulated conversation that failed in a run."""
    from pixie.authoring.freezing import freeze
    from pixie.store.reader import find_run

    project, console = load_project(), Console(sys.stdout)
    added = 0
    for frozen in freeze(project, find_run(project.results_dir, run), entry or ()):
        added += 1
        size = text.counted(frozen.turns, "turn")
        console.line(
            text.one_line(f"{frozen.dataset}: added {frozen.id}, with the {size} of {frozen.source_id}", 400)
        )
        if frozen.is_redacted:
            console.line(
                "  A secret was redacted from its messages. Write a made-up one in place of [redacted]."
            )
    if not added:
        console.line("nothing to freeze: no simulated conversation failed, or its entry is there already")
