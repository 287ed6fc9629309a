"""The exit code of a run."""

from __future__ import annotations

from pixie.results.summary import Summary

PASSED, FAILED, BROKEN, PENDING = 0, 1, 2, 3


def exit_code(summary: Summary) -> int:
    counts, meta = summary.counts, summary.meta
    if counts["mechanical_error"] or meta["errors"] or not summary.finished:
        return BROKEN
    failed = counts["failed"] + counts["app_error"]
    if not summary.is_complete:
        return FAILED if failed and meta.get("stopped") in ("first_failure", "blocked") else BROKEN
    gates = [met for met in (meets_baseline(summary), meets_pass_rate(summary)) if met is not None]
    if not all(gates) if gates else failed:
        return FAILED
    return PENDING if counts["pending"] and not meta["settings"].get("allow_pending") else PASSED


def meets_baseline(summary: Summary) -> bool | None:
    """None for a run without one."""
    if summary.baseline is None:
        return None
    verdicts = summary.verdicts
    return not (verdicts["regressed"].count or verdicts["new_failure"].count or verdicts["gone"].count)


def meets_pass_rate(summary: Summary) -> bool | None:
    """None for a run without --min-pass-rate. A pending entry may yet pass, so it does not fail the run."""
    needed: float | None = summary.meta["settings"].get("min_pass_rate")
    if needed is None or not summary.finished:
        return None
    return (summary.counts["passed"] + summary.counts["pending"]) / summary.finished >= needed
