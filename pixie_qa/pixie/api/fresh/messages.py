"""This module defines what a fresh `pixie test` process and the one that started it tell each other.

The child reads its `Instructions` as one line of standard input, and stops its run when that input ends. `Preload`
and `Outcome` are files in a temporary folder, which a variable names.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from pixie.plain import JsonObject

PRELOAD, OUTCOME = "preload.json", "outcome.json"


@dataclass(frozen=True, kw_only=True)
class Instructions:
    """This says which part of its command line the child carries out. By default that is all of it."""

    flags: JsonObject = field(default_factory=dict)
    """These settings outrank those of the command line."""
    is_watched: bool = False
    """The parent does the watching, and the child runs once, with the last failures first."""
    previous: str | None = None
    """A watched child shows what changed since this run."""
    is_one_of_several: bool = False
    """The parent compares the variants, and the child runs just `variant`, or the app as it is."""
    variant: str | None = None
    same_entries_as: str | None = None
    """This is the run of the app as it is. `--last-failed` selects what it did for that one."""
    spent: tuple[int, float] = (0, 0.0)
    """The runs before this one made this many live calls, at this cost."""
    only: list[list[str]] | None = None
    """If this is set, just these entries run. Each is a dataset's name and an entry's id."""


@dataclass(frozen=True)
class Preload:
    """This is what a child may import while it waits for its instructions."""

    modules: list[str]
    changed_variables: list[str]
    """The app is known to set these, and only after it has imported all of the modules."""
    llm: str = "live"
    """This is the `--llm` mode, which decides whether the libraries find placeholder keys."""


@dataclass
class Outcome:
    folder: str | None = None
    """This is the run's results folder, from the moment that the run starts."""
    dataset_files: list[str] = field(default_factory=list)
    """These are the datasets that a watched child found, and the files that they name."""
    preload: Preload | None = None
    """A watched child leaves this for the next one."""
    needs_cold_start: bool = False
    """The child gave up, since importing ahead of the app may have changed how a library behaves."""
