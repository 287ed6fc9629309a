"""The exit code of a run."""

from __future__ import annotations

from pixie.results.summary import Summary

PASSED, FAILED, BROKEN, PENDING = 0, 1, 2, 3


def exit_code(summary: Summary) -> int:
    counts, meta = summary.counts, summary.meta
    if counts["mechanical_error"] or meta["errors"] or not summary.finished:
        return BROKEN
    failed = counts["failed"] + counts["app_error"]
    if summary.finished < summary.planned or not meta["endedAt"]:
        return FAILED if failed and meta.get("stopped") in ("first_failure", "blocked") else BROKEN
    if failed:
        return FAILED
    return PENDING if counts["pending"] and not meta["settings"].get("allow_pending") else PASSED
