"""This module builds the pages that compare runs: two side by side, or several in one table."""

from __future__ import annotations

from collections.abc import Callable

from pixie.analysis.baseline import Key
from pixie.analysis.entry_changes import EntryChange
from pixie.analysis.findings import Comparison
from pixie.analysis.ranking import Ranking
from pixie.model.results import EntryResult
from pixie.plain import JsonObject
from pixie.reports import comparing
from pixie.reports import ranking as tables
from pixie.reports.html.blocks import Blocks
from pixie.reports.html.page import OFFLINE, Host, render_page
from pixie.reports.html.rows import baseline_row
from pixie.store.reader import StoredRun

KINDS = {kind: title for kind, (title, _) in comparing.LISTS.items()} | {"unchanged": "Unchanged"}
_OWN_KEYS = ("id", "title", "tags")  # These belong to the entry, and not to one run of it.
Sides = dict[str, StoredRun | None]
"""The runs are named `base` and `new`. One that is None came from a baseline file, and has scores but no outputs."""


def render_comparison(comparison: Comparison, base: StoredRun | None, new: StoredRun | None) -> str:
    runs = {"base": base, "new": new}
    entries = sum(len(getattr(comparison, kind)) for kind in KINDS)
    trials = max(comparison.base.trials, comparison.new.trials)  # each run has the room of a report
    blocks = Blocks(trials, trials * (entries - len(comparison.unchanged)) // max(entries, 1))
    rows = comparison_rows(comparison, runs, blocks.add)
    return render_page(
        "comparison",
        comparison_index(comparison) | {"rows": rows},
        blocks.packed(),
        cut_entries=blocks.cut_entries,
        **comparison_context(comparison, runs),
    )


def render_ranking(ranking: Ranking, exit_code: int, host: Host = OFFLINE) -> str:
    return render_page(
        "ranking",
        {},
        (),
        host,
        tone=tables.verdict_status(ranking),
        code=exit_code,
        verdict=tables.verdict_text(ranking),
        runs=tables.runs_table(ranking),
        table=tables.ranking_table(ranking),
        notes=tables.ranking_notes(ranking),
    )


def comparison_index(comparison: Comparison) -> JsonObject:
    return {"testIds": {"base": comparison.base.test_id, "new": comparison.new.test_id}, "kinds": KINDS}


def comparison_context(comparison: Comparison, runs: Sides) -> dict[str, object]:
    return {
        "comparison": comparison,
        "conclusion": comparing.conclusion_text(comparison),
        "tables": comparing.comparison_tables(comparison),
        "kinds": KINDS,
        "runs": runs,
    }


def comparison_rows(
    comparison: Comparison, runs: Sides, row_of: Callable[[StoredRun, EntryResult, bool], JsonObject]
) -> list[JsonObject]:
    """Return a row for each entry. `row_of` makes one run's part of it, and is told whether the entry changed."""
    changes: dict[Key, EntryChange] = {}
    rows: dict[Key, JsonObject] = {}
    for rank, kind in enumerate(KINDS):
        for change in getattr(comparison, kind):
            changes[key := (change.dataset, change.id)] = change
            rows[key] = {"dataset": change.dataset, "id": change.id, "kind": kind, "rank": rank}
    marks: dict[Key, dict[str, float]] = {}
    datasets = dict.fromkeys(dataset for dataset, _ in rows)
    for side, run in runs.items():
        if run is None:
            continue
        for entry in run.entries():
            # Two runs of one dataset each are paired under the new run's name for it.
            key = (entry.dataset_name if len(datasets) != 1 else next(iter(datasets)), entry.id)
            if (row := rows.get(key)) is None or getattr(changes[key], side) is None:
                continue  # it finished after the comparison was made
            row[side] = row_of(run, entry, row["kind"] != "unchanged")
            del row[side]["dataset"]
            row |= {name: row[side].pop(name) for name in _OWN_KEYS if name in row[side]}
            marks[key] = entry.info.min_scores
    for key, change in changes.items():
        row = rows[key]
        for side, outcome in (("base", change.base), ("new", change.new)):
            if outcome and side not in row:
                row[side] = baseline_row(outcome, marks.get(key, {}))
        row["filters"] = _filters(row)
    return list(rows.values())


def _filters(row: JsonObject) -> dict[str, list[str]]:
    """With an evaluator chosen, a filter for a rise or a drop lists only the entries where its own score moved."""
    kind = row["kind"]
    base, new = (
        {cell[0]: cell[1:] for cell in row.get(side, {}).get("scores", ())} for side in ("base", "new")
    )
    is_move = kind in ("regressed", "improved", "lower", "higher")
    filters = {"": [kind]}
    for name in filter(None, base | new):
        before, after = (side.get(name, [None])[-1] for side in (base, new))
        sign = 1 if kind in ("improved", "higher") else -1
        has_moved = before != after and (None in (before, after) or sign * (after - before) > 0)
        filters[name] = [kind] if has_moved or not is_move else []
    return filters
