"""This module answers the pages' questions about entries."""

from __future__ import annotations

from dataclasses import dataclass

from pixie.errors import MechanicalError
from pixie.model.results import EntryResult
from pixie.plain import Json, JsonObject
from pixie.reports import text
from pixie.reports.html.rows import entry_row
from pixie.reports.html.trend import MOST_LOOKED_AT, MOST_RUNS
from pixie.reports.html.trial_texts import TRIAL_CHARACTERS, redacted, trial_texts
from pixie.server.results import EntryPlace, Results
from pixie.server.table import Query
from pixie.store import run_files
from pixie.store.following import find_same_entry
from pixie.store.reader import StoredRun


@dataclass(frozen=True, kw_only=True)
class RowsRequest:
    """It names either a run, or the two sides of a comparison."""

    query: Query
    run: str = ""
    base: str = ""
    new: str = ""


@dataclass(frozen=True, kw_only=True)
class PictureRequest:
    runs: tuple[str, ...]
    name: str


def rows(results: Results, asked: RowsRequest) -> Json:
    if not asked.run:
        return results.comparison(asked.base, asked.new).table.select(asked.query)
    reading = results.live(asked.run).opened()
    return {"isPartial": reading.progress is not None} | reading.table.select(asked.query)


def trials(results: Results, place: EntryPlace) -> Json:
    run, entry = results.entry(place)
    return [list(map(redacted, trial_texts(run, trial, TRIAL_CHARACTERS)[0])) for trial in entry.trials]


def picture(results: Results, asked: PictureRequest) -> Json:
    """Return a stored picture as a data URI. A file is read only if its name is the hash of its content."""
    if not run_files.REFERENCE.fullmatch(reference := f"[file:{asked.name}]"):
        return None
    found = (run_files.picture_of(results.run(name).folder, reference) for name in asked.runs)
    return next(filter(None, found), None)


def history(results: Results, place: EntryPlace) -> Json:
    """Return how the entry did in the runs around this one, newest first."""
    _, entry = results.entry(place)
    names = [folder.name for folder in reversed(results.folders())]
    first = max(0, names.index(place.run) - MOST_RUNS // 2) if place.run in names else 0
    found: list[JsonObject] = []
    unknown = looked_at = 0
    for name in names[first : first + MOST_LOOKED_AT]:
        if len(found) == MOST_RUNS:
            break
        looked_at += 1
        try:
            same, is_certain = find_same_entry(run := results.run(name), entry)
            found += [_moment(run, same)] if same else []
            unknown += not is_certain
        except MechanicalError:  # Another run's damage is not this one's.
            unknown += 1
    return {"runs": found, "unsearched": unknown + len(names) - looked_at}


def _moment(run: StoredRun, entry: EntryResult) -> JsonObject:
    trial = entry.worst_trial
    has_failed = [row for row in trial.rows if trial.row_status(row) != "passed"]
    row = (has_failed or trial.rows)[0]
    return entry_row(entry, "") | {
        "run": run.folder.name,
        "label": run.info.label,
        "startedAt": run.info.started_at.isoformat(),
        "output": text.one_line(text.value_text(trial.actual(row.evaluator, row.turn)), 160),
    }
