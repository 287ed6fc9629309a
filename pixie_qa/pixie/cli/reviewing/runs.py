"""This module defines `pixie runs`."""

import sys
from functools import partial
from itertools import compress
from pathlib import Path
from time import monotonic
from typing import Annotated

import typer

from pixie import files
from pixie.cli import options, output
from pixie.model import codec
from pixie.plain import JsonObject
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console
from pixie.store import history
from pixie.store.reader import run_folders

Option = typer.Option
_LOG_EVERY_SECONDS = 3.0


def command(
    keep: Annotated[int | None, Option(min=0, metavar="N", help="Delete all but the newest N runs.")] = None,
    limit: Annotated[
        int | None, Option(min=1, help="List at most this many. Default: 20, or all with --json.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the stored runs, newest first."""
    results_dir = load_project().results_dir
    deleted = [] if keep is None else _delete_older(results_dir, keep)
    folders = run_folders(results_dir)[::-1]
    runs = [history.describe(folder) for folder in folders[: limit or (None if as_json else 20)]]
    if as_json:
        output.print_json({"runs": list(map(_as_json, runs)), "deleted": deleted})
        return
    console = Console(sys.stdout)
    if keep is not None:
        console.line(f"Deleted {text.counted(len(deleted), 'run')}.")
    if runs:
        rows = list(map(_row, runs))
        header = ["Run", "Label", "Commit", "Datasets", "Models", "Outcome"]
        kept = [
            name not in ("Label", "Models") or any(row[at] for row in rows) for at, name in enumerate(header)
        ]
        console.table(list(compress(header, kept)), [list(compress(row, kept)) for row in rows])
    else:
        console.line(f"No runs are stored in {text.safe(files.shown(results_dir))}.")
    if len(runs) < len(folders):
        console.line(console.dim(f"… and {len(folders) - len(runs):,} older, which --limit shows"))


def _delete_older(results_dir: Path, keep: int) -> list[str]:
    """Delete all but the newest runs. That can take minutes, so show the progress on standard error."""
    history.clear_half_deleted(results_dir)
    folders, console, said_at = history.older_runs(results_dir, keep), Console(sys.stderr), monotonic()

    def show(number: int, entries: int) -> None:
        nonlocal said_at
        if monotonic() > said_at + (0.2 if console.is_live else _LOG_EVERY_SECONDS):
            said_at = monotonic()
            line = f"deleting run {number:,} of {len(folders):,}: {entries:,} entries gone"
            (console.status if console.is_live else console.line)(line)

    for number, folder in enumerate(folders, 1):
        history.delete_run(folder, partial(show, number))
    console.status("")
    return [folder.name for folder in folders]


def _as_json(listed: history.ListedRun) -> JsonObject:
    found = {"test_id": listed.folder.name, "results_dir": str(listed.folder), "state": listed.state}
    if (run := listed.run) is None:
        return found | {"problem": listed.problem}
    info, stored = run.info, codec.encode(run.info)
    return found | {
        "started_at": stored["startedAt"],
        "ended_at": stored["endedAt"],
        "label": info.label,
        "variant": info.variant,
        "models": info.models,
        "git_commit": info.git_commit,
        "command": info.command,
        "datasets": [dataset.name for dataset in run.datasets.values()],
        "filtered": bool(info.filtered),
        "planned": info.planned,
        "counts": listed.counts,
        "run_errors": len(info.errors),
    }


def _row(listed: history.ListedRun) -> list[str]:
    name = text.one_line(listed.folder.name, 40)
    if (run := listed.run) is None:
        return [name, "", "", "", "", "unreadable: `pixie report` says why"]
    outcome = text.count_texts(listed.counts)
    outcome += [text.counted(len(run.info.errors), "set-up error")] if run.info.errors else []
    remarks = [listed.state] * (listed.state != "finished") + ["filtered"] * run.info.filtered
    remarks += ["variant"] * bool(run.info.variant)
    return [
        name,
        text.one_line(run.info.label or "", 30),
        text.one_line(run.info.git_commit or "–")[:7],
        text.one_line(", ".join(dataset.name for dataset in run.datasets.values()), 30),
        text.one_line(", ".join(run.info.models), 30),
        (", ".join(outcome) + (f" ({', '.join(remarks)})" if remarks else "")).strip(),
    ]
