"""A whole audit of a stored run. It writes nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from pixie.audit.auditing import Auditing
from pixie.audit.findings import Audit, ChecksAudit, FaultsAudit
from pixie.errors import UsageError
from pixie.llm.cap import Cap, enforcing
from pixie.model.forecast import Forecast
from pixie.patches.during_test import under_test
from pixie.runner.execution import garbage
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.options import RunOptions
from pixie.runner.plan import Plan, make_plan

UNASKED_COST, UNASKED_CALLS = 1.0, 200
"""Without a cap, judges go ahead only if the estimate is within this cost, with no more unpriced calls than this."""


class Observer:
    def progress(self, status: str) -> None: ...

    def estimated(self, forecast: Forecast) -> None:
        """This is called before any judge is."""


def audit_checks(
    options: RunOptions,
    app_threads: AppThreads,
    observer: Observer,
    *,
    judges: bool = False,
    seed: int = 0,
    min_caught: float | None = None,
) -> ChecksAudit:
    """Call this on the supervising thread. `options.rescore` names the run."""
    from pixie.audit.checks import DatasetChecks

    plan = _plan_audit(options)
    audit = ChecksAudit(test_id=_run_id(plan), seed=seed, min_caught=min_caught)
    audit.arguments += ["--seed", str(seed)] if seed else []
    with auditing_of(plan, app_threads, audit, observer) as auditing:
        datasets = []
        for dataset in auditing.datasets:
            datasets.append(DatasetChecks(auditing, audit, dataset, judges=judges))
            datasets[-1].score_as_stored()
        if judges:
            forecast = Forecast()
            for call in (call for checks in datasets for call in checks.judge_calls()):
                forecast.add_call(call.cost, call.duration_ms)
            observer.estimated(forecast)
            _refuse_large_bill(plan, forecast)
        for checks in datasets:
            if not app_threads.interrupted_at:
                checks.score_damaged()
    audit.weaknesses.sort(key=lambda one: (not one.fails_audit, -len(one.misses), one.subject))
    return audit


def audit_faults(
    options: RunOptions, app_threads: AppThreads, observer: Observer, *, fail_on_crash: bool = False
) -> FaultsAudit:
    """Call this on the supervising thread. `options.rescore` names the run."""
    from pixie.audit.fault_runs import DatasetFaults
    from pixie.audit.fault_session import under_faults

    plan = _plan_audit(options)
    audit = FaultsAudit(test_id=_run_id(plan), fail_on_crash=fail_on_crash)
    with auditing_of(plan, app_threads, audit, observer) as auditing, under_faults(plan.project):
        for dataset in auditing.datasets:
            DatasetFaults(auditing, audit, dataset).run()
    return audit


def _plan_audit(options: RunOptions) -> Plan:
    """A rescore takes every stored entry, so its plan is given back the selection that was asked for."""
    with garbage.importing():  # The entries live as long as an app's modules do.
        return replace(make_plan(options), options=options)


@contextlib.contextmanager
def auditing_of(plan: Plan, app_threads: AppThreads, audit: Audit, observer: Observer) -> Iterator[Auditing]:
    auditing = Auditing(plan, app_threads, audit, observer.progress)
    audit.arguments += [] if plan.options.rescore == "latest" else [audit.test_id]
    audit.arguments += ["--llm", "auto"] if plan.options.flags.get("llm") == "auto" else []
    cap = Cap.of(plan.project.settings(), "Raise the cap, or audit fewer entries with -k or --tag.")
    # The app may change folder.
    with contextlib.chdir(os.curdir), under_test(auditing.add_error), enforcing(cap):
        yield auditing
    if cap is not None:
        audit.notes += [cap.spent()] if cap.calls else []
        if cap.error is not None:
            auditing.add_error(cap.error)
    if app_threads.interrupted_at:
        auditing.add_error(UsageError("the audit was interrupted", "Run it again."))
    elif not audit.entries and not audit.not_audited and not audit.errors:
        raise UsageError("nothing to audit: the filters select no entry", "Check -k and --tag.")


def _run_id(plan: Plan) -> str:
    assert plan.rescored is not None
    return plan.rescored.test_id


def _refuse_large_bill(plan: Plan, forecast: Forecast) -> None:
    settings = plan.project.settings()
    if (settings.max_cost, settings.max_calls) == (None, None) and (
        forecast.cost > UNASKED_COST or forecast.unpriced > UNASKED_CALLS
    ):
        raise UsageError(
            f"the judges would make about {forecast.calls:,} calls, and nothing limits them",
            "Add --max-cost USD or --max-calls N, or audit fewer entries with -k or --tag.",
        )
