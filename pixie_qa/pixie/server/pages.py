"""This module renders the live pages. Each function takes the keys of its address."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pixie import files
from pixie.analysis.ranking import rank
from pixie.errors import MechanicalError
from pixie.plain import JsonObject
from pixie.reports.html import comparison_page
from pixie.reports.html.page import Host, render_page
from pixie.reports.html.trend import MOST_RECOUNTED_TRIALS, Trend, kind_of, trend_of
from pixie.server.reruns import Reruns
from pixie.server.results import Results
from pixie.store import history, run_lock
from pixie.store.following import count_trials, read_confined
from pixie.store.reader import StoredRun

LIVE = Host(Path(__file__).parent, ("live", "actions"), ("live",), is_live=True)
RUNS_PER_PAGE = 50
_MOST_TRENDS = 3
_MOST_LISTED_TRIALS = 50_000


@dataclass(frozen=True)
class RunsKeys:
    page: int = 1


@dataclass(frozen=True)
class RunKeys:
    run: str


@dataclass(frozen=True)
class ComparisonKeys:
    base: str
    new: str
    """Several runs are separated by slashes."""


class Pages:
    def __init__(self, results: Results, reruns: Reruns) -> None:
        self._results = results
        self._reruns = reruns

    def runs(self, keys: RunsKeys) -> str:
        folders = self._results.folders()[::-1]
        page = max(1, min(keys.page, 1 + (len(folders) - 1) // RUNS_PER_PAGE))
        listed = list(_described(folders[(page - 1) * RUNS_PER_PAGE : page * RUNS_PER_PAGE]))
        trends: dict[object, tuple[StoredRun, Trend]] = {}
        for one in listed:
            is_whole = (
                one.run and one.state == "finished" and not one.run.info.filtered and any(one.counts.values())
            )
            if one.run and is_whole and kind_of(one.run) not in trends and len(trends) < _MOST_TRENDS:
                trends[kind_of(one.run)] = (one.run, trend_of(one.run, one.counts))
        project = self._results.project
        return _render(
            "runs",
            {},
            project=project.root.name,
            results_dir=files.shown(project.results_dir),
            listed=listed,
            trends=list(trends.values()),
            total=len(folders),
            page=page,
            has_older=page * RUNS_PER_PAGE < len(folders),
        )

    def run(self, keys: RunKeys) -> str:
        live = self._results.live(keys.run)
        reading = live.refreshed()
        names = [folder.name for folder in self._results.folders()]
        earlier = [point.name for point in reading.trend.points[:-1]] or names[
            : names.index(keys.run) if keys.run in names else 0
        ]
        pending = sum(reading.table.gradable_counts(is_judged=False).values())
        with reading.lock:
            return _render(
                "run",
                {"run": keys.run, "testId": keys.run},
                **reading.overview.context(reading.trend),
                name=keys.run,
                progress=reading.progress,
                is_rereading=live.is_rereading,
                pending=pending,
                previous=earlier[-1] if earlier else None,
                can_stop=self._reruns.is_going(keys.run),
            )

    def comparison(self, keys: ComparisonKeys) -> str:
        results = self._results
        if "/" in keys.new:
            base, *others = (
                results.to_compare(results.run(name)) for name in (keys.base, *keys.new.split("/"))
            )
            ranking = rank(base, others)
            return comparison_page.render_ranking(ranking, ranking.exit_code, LIVE)
        found = results.comparison(keys.base, keys.new, afresh=True)
        return _render(
            "comparison",
            comparison_page.comparison_index(found.comparison) | {"base": keys.base, "new": keys.new},
            **comparison_page.comparison_context(found.comparison, found.runs),
        )

    def grading(self, keys: RunKeys) -> str:
        return _render("grade", {"run": keys.run}, name=keys.run, info=self._results.run(keys.run).info)


def problem_page(error: MechanicalError) -> str:
    return _render("problem", {}, error=error)


def _render(kind: str, index: JsonObject, **context: object) -> str:
    return render_page(kind, index, (), LIVE, **context)


def _described(folders: list[Path]) -> Iterator[history.ListedRun]:
    """Look for later grades in as many trials as keeps the list quick, starting with the newest runs."""
    room = _MOST_LISTED_TRIALS
    for folder in folders:
        try:
            run = read_confined(folder)
            size = run.info.planned * run.info.settings.repeat
            if size <= min(room, MOST_RECOUNTED_TRIALS):
                room -= size
                yield history.describe(folder)
            else:
                yield _unread(run)
        except MechanicalError as error:
            yield history.ListedRun(folder, "unreadable", problem=error.message)


def _unread(run: StoredRun) -> history.ListedRun:
    """Describe a run without reading its entries. Its `problem` says what its counts are, or stands in for them."""
    info = run.info
    if info.counts and info.ended_at:
        is_complete = info.is_complete(sum(info.counts.values()))
        return history.ListedRun(
            run.folder, "finished" if is_complete else "unfinished", run, info.counts, "when it ended"
        )
    so_far = f"{count_trials(run) // info.settings.repeat:,} of {info.planned:,} entries"
    return history.ListedRun(
        run.folder, "running" if run_lock.is_running(run.folder) else "unfinished", run, {}, so_far
    )
