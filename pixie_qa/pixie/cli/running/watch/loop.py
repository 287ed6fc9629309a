"""This module starts a fresh run after each change, and gets the next one ready while it waits."""

from __future__ import annotations

import os
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pixie.api.fresh.messages import Instructions, Outcome, Preload
from pixie.api.fresh.parent import Parent
from pixie.api.fresh.process import FreshRun
from pixie.api.isolation import drop_bytecode
from pixie.cli.running.stopping import Stopper
from pixie.cli.running.watch.saves import Saves
from pixie.errors import MechanicalError, UsageError, listing
from pixie.project import load_project
from pixie.reports import text
from pixie.reports.console import Console
from pixie.runner.options import RunOptions
from pixie.store import history

# Libraries read variables as they are imported, and these files decide them.
_SETTINGS_FILES = (".env", "pyproject.toml")


def watch_project(options: RunOptions, *, as_json: bool, open_html: bool, parent: Parent | None) -> int:
    """Watch until Ctrl-C, and return the exit code for that."""
    for flag, is_given in (("--resume", options.resume), ("--prune", options.prune), ("--open", open_html)):
        if is_given:
            raise UsageError(f"{flag} cannot be repeated at each save", f"Leave out {flag} or --watch.")
    variables = dict(os.environ)
    project = load_project(options.start, **options.flags)
    if (project.root / ".env").is_fifo():  # It may serve its values only once.
        variables = dict(os.environ)
    console, stopper = Console(sys.stderr if as_json else sys.stdout), Stopper(parent)
    is_replaying = options.flags.get("llm") is None
    llm = "replay" if is_replaying else project.settings().llm
    told = Instructions(is_watched=True, flags={"llm": llm})
    hint = " LLM calls are replayed; --llm auto would record new ones." * is_replaying
    with closing(Saves(project, options.paths)) as saves, closing(_Runs(variables, stopper)) as runs:
        while True:
            outcome = runs.run(told)
            folder = Path(outcome.folder) if outcome.folder else None
            if stopper.is_asked:
                return stopper.exit_code
            if folder and _has_verdicts(folder):
                told = replace(told, previous=str(folder))
            for name in saves.run_ended(folder, outcome.dataset_files):
                console.notes([f"{name} changes during every run, so only an edit between runs counts"])
            runs.get_ready()
            console.line(console.dim(f"\nWatching for changes. Ctrl-C stops.{hint}"))
            while not (changed := saves.poll()):
                if stopper.is_asked:
                    return stopper.exit_code
            console.heading(
                f"Changed: {text.one_line(listing(map(project.relative, changed), 3), 60)}", "blue"
            )
            for path in changed:
                drop_bytecode(path)
            if any(path.name in _SETTINGS_FILES for path in changed):
                runs.start_over()


class _Runs:
    """This keeps a spare process that has already imported the app's libraries, and none of its code."""

    def __init__(self, variables: dict[str, str], stopper: Stopper) -> None:
        self._variables, self._stopper = variables, stopper
        self._spare: FreshRun | None = None
        self._preload: Preload | None = None

    def run(self, told: Instructions) -> Outcome:
        outcome = self._finish(self._spare or self._new(), told)
        if outcome.needs_cold_start and not self._stopper.is_asked:
            if outcome.folder:
                with suppress(MechanicalError):
                    history.delete_run(Path(outcome.folder), lambda _: None)
            self._preload = None
            outcome = self._finish(self._new(), told)
        if outcome.preload:
            self._preload = replace(outcome.preload, llm=told.flags["llm"])
        return outcome

    def get_ready(self) -> None:
        self._spare = self._new()

    def start_over(self) -> None:
        self.close()
        self._preload = None

    def close(self) -> None:
        if self._spare:
            self._spare.kill()
            self._spare.close()
            self._spare = None

    def _new(self) -> FreshRun:
        return FreshRun(sys.argv[2:], env=self._variables, preload=self._preload)

    def _finish(self, child: FreshRun, told: Instructions) -> Outcome:
        self._spare = None
        with child:
            self._stopper.wait_for(child.start(told))
            return child.outcome


def _has_verdicts(folder: Path) -> bool:
    """A run that a half-finished edit broke is nothing to hold the next one against."""
    counts = history.describe(folder).counts
    return sum(counts.values()) > counts.get("mechanical_error", 0)
