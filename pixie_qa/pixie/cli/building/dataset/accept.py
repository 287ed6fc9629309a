"""Defines the command `pixie dataset accept`."""

import sys
from typing import Annotated

import typer

from pixie import plain
from pixie.cli import options
from pixie.cli.building.dataset import shared
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console

_DIFF_LINES = 400


def command(
    run: options.Run,
    entry: shared.Entries = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the differences and change nothing.")
    ] = False,
) -> None:
    """Make a run's outputs the expectations of the entries that did not pass. Exits 1 if one is refused."""
    from pixie.authoring.accepting import accept
    from pixie.store.reader import find_run

    project, console = load_project(), Console(sys.stdout)
    accepted = refused = 0
    for change in accept(project, find_run(project.results_dir, run), entry or (), write=not dry_run):
        console.line(console.style(text.one_line(f"{change.dataset}: {change.id}", 200), bold=True))
        if change.refusal:
            refused += 1
            console.line(f"  not accepted: {text.one_line(change.refusal, 400)}")
            continue
        accepted += 1
        for line in _difference(change.old, change.new):
            console.line("  " + console.style(line, {"-": "red", "+": "green"}.get(line[0])))
    total = f"{'would accept' if dry_run else 'accepted'} {text.counted(accepted, 'output')}"
    total += f", {refused:,} not accepted" if refused else ""
    console.line(f"\n{total}" if accepted or refused else "nothing to accept")
    if refused:
        raise typer.Exit(1)


def _difference(old: plain.Json, new: plain.Json) -> list[str]:
    import difflib

    def lines(value: plain.Json) -> list[str]:
        shown = plain.dumps_indented(value) if isinstance(value, dict | list) else text.value_text(value)
        return text.shortened(shown, _DIFF_LINES, 50 * _DIFF_LINES).split("\n")

    body = list(difflib.unified_diff(lines(old), lines(new), n=2, lineterm=""))[3:]
    return ["…" if line[0] == "@" else f"{line[0]} {line[1:]}" for line in body] or ["(past what is shown)"]
