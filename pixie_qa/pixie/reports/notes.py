"""This module words the things about a run that are not failures, and that its reader should know."""

from __future__ import annotations

from pixie.analysis.summary import Summary
from pixie.analysis.tallies import AffectedEntries
from pixie.errors import listing
from pixie.model.forecast import Forecast
from pixie.model.usage import Usage
from pixie.reports.text import cost_text, counted

_STOPPED = {
    "interrupted": "the run was interrupted",
    "first_failure": "the run stopped at its first failure (-x)",
    "blocked": "the run ended early, because an entry never gave back the event loop or the only thread",
    "cap": "the run was stopped by its cap on live LLM calls",
    "error": "the run ended early",
}


def notes(summary: Summary) -> list[str]:
    """Return the notes as plain sentences, which hold users' text unescaped."""
    info = summary.info
    found = list(info.notices)
    for (owner, name), affected in summary.unread_inputs.items():
        found.append(f"{owner}: the app never read the eval_input {name!r} of {_entries(affected)}")
    for dataset in summary.datasets.values():
        for reach in dataset.unwrapped:
            found.append(f"{reach.address} was reached outside any wrap at {reach.where}, during set-up")
    for reach, affected in summary.unwrapped.items():
        found.append(
            f"{reach.address} was reached outside any wrap at {reach.where}, by {_entries(affected)}"
        )
    if summary.failed_llm_calls.count:
        found.append(f"an LLM call failed and the app carried on in {_entries(summary.failed_llm_calls)}")
    if summary.cut_off_replies.count:
        found.append(f"an LLM reply was cut off at its token limit in {_entries(summary.cut_off_replies)}")
    if summary.pending.count:
        found.append(f"a grade is pending for {_entries(summary.pending)}: pixie grade {info.test_id}")
    if reused := sum(usage.reused for usage in summary.usage.values()):
        found.append(
            f"{counted(reused, 'call')} had no recording and got a reply that an earlier run paid for. "
            "--llm record gets new replies"
        )
    found += _misses(summary)
    if not summary.is_complete or (info.stopped == "cap" and summary.counts["mechanical_error"]):
        reason = _STOPPED.get(info.stopped or "", "the run did not finish")
        found.append(f"{reason}. To finish it: pixie test --resume {info.test_id}")
    return found


def forecast_text(forecast: Forecast) -> str:
    cost = cost_text(Usage(cost=forecast.cost, unpriced=forecast.unpriced))
    seconds = forecast.seconds
    time = f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    return f"{counted(forecast.calls, 'call')}, {cost}, about {time}"


def _misses(summary: Summary) -> list[str]:
    found, misses = [], summary.misses
    if forecast := summary.forecast:
        found.append(
            f"{_entries(misses.changed)} changed since being recorded. "
            f"Estimate for recording again with --llm auto: {forecast_text(forecast)}"
        )
    if misses.unrecorded.count:
        found.append(f"there is no recording to estimate the cost from for {_entries(misses.unrecorded)}")
    return found


def _entries(affected: AffectedEntries) -> str:
    more = ", …" if affected.count > 5 else ""
    return f"{counted(affected.count, 'entry')} ({listing(affected.ids[:5])}{more})"
