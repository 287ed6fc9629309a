"""Everything that a run can be asked to do, from the command line, Python or pytest."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pixie import plain
from pixie.model.dataset import Entry

EntryKey = tuple[str, str]
"""A dataset's name and an entry's id."""


@dataclass(frozen=True)
class Selection:
    """Which entries to run. `limit` counts within each dataset."""

    keyword: str | None = None
    tags: Sequence[str] = ()
    limit: int | None = None
    only: frozenset[EntryKey] | None = None
    skip: frozenset[EntryKey] = frozenset()

    @property
    def is_partial(self) -> bool:
        return self != Selection()

    def takes(self, dataset: str, entry: Entry) -> bool:
        if self.skip and (dataset, entry.id) in self.skip:
            return False
        if self.only is not None and (dataset, entry.id) not in self.only:
            return False
        if self.tags and not set(self.tags) & set(entry.tags):
            return False
        if self.keyword is None:
            return True
        texts = (dataset, entry.id, entry.description or "", *map(str, plain.leaves(entry.given)))
        return any(self.keyword.casefold() in text.casefold() for text in texts)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    command: str
    """What the user typed or called, to be kept with the results."""
    paths: Sequence[str | Path] = ()
    selection: Selection = field(default_factory=Selection)
    flags: Mapping[str, object] = field(default_factory=dict)
    """Settings by name. One that is None was not given."""
    start: Path | None = None
    """Where to look for the project. It is the current folder by default."""
    stop_at_failure: int = 0
    """No entry starts after this many have failed."""
    amend_entry: Callable[[Entry], Entry] | None = None
    """Changes each selected entry for this run only."""
    prune: bool = False
    adds_inputs: bool = False
    """This is `--inputs auto`. It is no setting, since it calls real dependencies and must be asked for each time."""
    baseline: str | None = None
    last_failed: bool = False
    resume: str | None = None
    force: bool = False
    rescore: str | None = None
    label: str | None = None
    variant: str | None = None
    """The name of the variant to run in place of the app as it is."""
    same_entries_as: str | None = None
    """With `last_failed`, what passed is looked up from before this run."""
    spent: tuple[int, float] = (0, 0.0)
    """The live calls and the cost of the command's earlier runs, which count against this one's cap."""
    failures_first: bool = False
    previous: str | None = None
    """With `failures_first`, this run says what failed. By default it is each entry's latest result."""

    @property
    def given_flags(self) -> dict[str, object]:
        return {name: value for name, value in self.flags.items() if value is not None}
