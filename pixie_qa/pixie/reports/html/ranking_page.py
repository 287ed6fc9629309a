"""This module builds the page that shows several runs in one table."""

from __future__ import annotations

from pixie.analysis.ranking import Ranking
from pixie.reports import ranking as tables
from pixie.reports.html.page import OFFLINE, Host, render_page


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
