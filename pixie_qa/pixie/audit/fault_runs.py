"""The audit of an app under faults: running each entry as it is, and then with one thing broken at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from pixie import files, plain
from pixie.audit.auditing import DID_NOT_PASS, Auditing
from pixie.audit.fault_session import UNSCORED, ActionRefusedError, FaultJob, FaultSession
from pixie.audit.faults import MOST_CALLS, Fault, app_events, faults_of, with_fault
from pixie.audit.findings import Cause, FaultResult, FaultsAudit, Subject
from pixie.audit.outcomes import NO_RECORDING, Undisturbed, actions_in, call_limits, failure_of, outcome_of
from pixie.errors import MechanicalError, WrapOutsideEntryError, listing
from pixie.model.dataset import Entry
from pixie.model.events import Event, LlmCall, WrapEvent, wraps_in
from pixie.model.faults import INJECTED
from pixie.model.results import TrialResult
from pixie.runner.plan import DatasetPlan
from pixie.scopes.inputs import Item

HANG_SECONDS = 10.0
"""A replayed entry has hung if it takes this much longer than three times the slowest stored one."""
_MOST_RERUNS = 2
_LOST_CONNECTION = (
    "ReadError",
    "WriteError",
    "RemoteProtocolError",
    "ConnectionError",
    "ServerDisconnectedError",
)
_STRAY_WORK = WrapOutsideEntryError.__name__
_Attempt = tuple[Undisturbed, Fault]


class Attempted(NamedTuple):
    fault: Fault
    cause: Cause
    detail: str = ""
    was_retried: bool = False
    call_limits: Mapping[str, int] = {}


class DatasetFaults:
    def __init__(self, auditing: Auditing, audit: FaultsAudit, dataset: DatasetPlan) -> None:
        self._auditing, self._audit, self._name = auditing, audit, dataset.header.name
        # With `prune`, a recorded call that goes unused is no error. Nothing is written.
        self._dataset = replace(dataset, runs_app=True, prune=True, specs={UNSCORED: None})
        self._indexes = count()
        self.broken: MechanicalError | None = None
        """Why the app could not be started, if it could not."""
        self._test_code = os.path.join(files.shown(auditing.plan.project.workspace), "")

    def run(self) -> None:
        with self.undisturbed() as entries:
            self._audit.entries += len(entries)
            attempts = [(base, fault) for base in entries for fault in self._chosen_faults(base)]
            while attempts and not self._auditing.app_threads.interrupted_at:
                attempts = self._report(attempts)

    @contextmanager
    def undisturbed(self) -> Iterator[list[Undisturbed]]:
        """Start the app, and yield the entries that run with nothing broken."""
        entries, slowest, states = [], 0.0, set[str]()
        for entry, stored in self._auditing.stored_entries(self._dataset):
            if stored.status not in ("passed", "pending"):
                self._auditing.leave_out(self._name, entry, DID_NOT_PASS)
            elif entry.llm_fault is not None:
                self._auditing.leave_out(self._name, entry, "it states a fault of its own")
            else:
                events = app_events(stored)
                entries.append(Undisturbed(entry, events, _stubs_for(events)))
                slowest = max(slowest, stored.info.duration_ms / 1000)
                states.update(event.name for event in wraps_in(events, "state"))
        if not entries:
            yield []
            return
        self._session = self._new_session(slowest)
        self._session.must_run = set(states)
        with self._auditing.started(self._session):
            self.broken = self._session.broken
            sound = self._run_undisturbed(entries)
            if logic := sorted(self._session.must_run - states):
                self._audit.notes.append(
                    f"{self._name}: {listing(logic)} ran unstubbed, since the app's inputs or LLM calls are inside"
                )
            yield sound

    def attempt(self, attempts: list[_Attempt]) -> list[Attempted]:
        """Return what came of each attempt."""
        found = self._run(attempts)
        for place, (base, _) in enumerate(attempts):
            for _ in range(_MOST_RERUNS):
                if (again := _worth_trying_again(found[place])) is None:
                    break
                (found[place],) = self._run([(base, again)])
        return found

    def _new_session(self, slowest: float) -> FaultSession:
        asked = self._auditing.plan.options.given_flags
        settings: dict[str, object] = {"llm": asked.get("llm", "replay")}
        if settings["llm"] == "replay" and "timeout" not in asked:
            usual = self._auditing.plan.project.settings(self._dataset.header.setting_keys()).timeout
            settings["timeout"] = min(usual, round(HANG_SECONDS + 3 * slowest))
        return FaultSession(
            self._auditing.app_threads, self._auditing.project_with(**settings), self._dataset
        )

    def _run_undisturbed(self, entries: list[Undisturbed]) -> list[Undisturbed]:
        """Every output callable is stubbed at first. One that turns out to hide the app's own work is let run."""
        must_run, waiting = self._session.must_run, entries
        while waiting:
            self._run_jobs(((base, self._job(base, base.entry)) for base in waiting), _note_undisturbed)
            hiding = set(filter(None, (_hiding_stub(base) for base in waiting if base.has_run))) - must_run
            must_run |= hiding
            # It now runs in every entry, so each that had it stubbed needs a new trial to be compared with.
            ran = (base for base in entries if base.has_run)
            waiting = [base for base in ran if any(event.name in hiding for event in actions_in(base.trial))]
        sound = []
        for base in entries:
            if reason := _why_it_cannot_be_audited(base):
                self._auditing.leave_out(self._name, base.entry, reason)
                # The stray work may be another entry's, so this is a broken set-up, as it is in a test.
                if base.has_run and (row := failure_of(base.trial)) and row.error.type == _STRAY_WORK:
                    self._auditing.add_error(
                        WrapOutsideEntryError(row.error.message, row.error.fix), self._name
                    )
            else:
                sound.append(base)
        return sound

    def _chosen_faults(self, base: Undisturbed) -> Iterator[Fault]:
        by_call = faults_of(base.trial)
        for kind in (WrapEvent, LlmCall):
            calls = [faults for faults in by_call if type(faults[0].event) is kind]
            step = max(1, -(-len(calls) // MOST_CALLS))
            if step > 1:
                what = "LLM calls" if kind is LlmCall else "reads of inputs"
                self._audit.notes.append(
                    f"{self._name}/{base.entry.id}: one in {step} of its {len(calls):,} {what} was broken"
                )
            for faults in calls[::-step][::-1]:
                yield from faults

    def _report(self, attempts: list[_Attempt]) -> list[_Attempt]:
        """Add what came of each attempt to the audit. Return a lasting fault for each that the app retried."""
        lasting: list[_Attempt] = []
        for (base, _), found in zip(attempts, self.attempt(attempts), strict=True):
            fault, cause, detail, was_retried, _limits = found
            if _is_refused_by_type(fault, cause):
                continue
            subject = Subject(self._name, base.entry.id, fault.event.turn)
            finding = f"{self._name}/{base.entry.id}/{fault.name}"
            self._audit.results[cause].append(FaultResult(subject, str(fault), finding, detail))
            if was_retried and not fault.is_lasting and cause.outcome in ("recovered", "other_answer"):
                lasting.append((base, fault.lasting()))
        return lasting

    def _run(self, attempts: list[_Attempt]) -> list[Attempted]:
        held = Cause("not_tried", "the app was still held by an earlier hang")
        found = [Attempted(fault, held) for _, fault in attempts]
        places: dict[int, int] = {}

        def jobs() -> Iterator[tuple[Undisturbed, FaultJob]]:
            for place, (base, fault) in enumerate(attempts):
                self._auditing.on_progress(f"{self._name}: {place:,} of {len(attempts):,} faults")
                entry = with_fault(base.entry, self._dataset.header, base.trial, fault, gives_way=True)
                job = replace(self._job(base, entry), fault=fault, recorded=base.recorded)
                places[job.index] = place
                yield base, job

        def conclude(base: Undisturbed, job: FaultJob, trial: TrialResult) -> None:
            fault = attempts[places[job.index]][1]
            cause, detail = outcome_of(base, fault, trial, job.lines, self._test_code)
            was_retried = base.attempts(fault, trial) > 1
            found[places.pop(job.index)] = Attempted(
                fault, cause, detail, was_retried, call_limits(base, trial)
            )

        self._run_jobs(jobs(), conclude)
        return found

    def _run_jobs(
        self,
        jobs: Iterable[tuple[Undisturbed, FaultJob]],
        finished: Callable[[Undisturbed, FaultJob, TrialResult], None],
    ) -> None:
        running: dict[int, tuple[Undisturbed, FaultJob]] = {}
        started = (running.setdefault(pair[1].index, pair)[1] for pair in jobs)
        self._auditing.run(self._session, started, lambda trial: finished(*running.pop(trial.index), trial))

    def _job(self, base: Undisturbed, entry: Entry) -> FaultJob:
        turns = tuple(turn.model_copy(update={"evaluators": ()}) for turn in entry.turns)
        unscored = entry.model_copy(update={"evaluators": (UNSCORED,), "turns": turns})
        return FaultJob(unscored, index := next(self._indexes), index, stubs=base.stubs)


def _note_undisturbed(base: Undisturbed, job: FaultJob, trial: TrialResult) -> None:
    base.trial, base.has_run = trial, True
    if job.recording is not None:
        base.recorded = {owner: job.recording.calls_of(owner).played for owner in ("app", "user")}


def _why_it_cannot_be_audited(base: Undisturbed) -> str | None:
    if not base.has_run:
        return "the app could not be run"
    if (failure := failure_of(base.trial)) is None:
        return None
    error = failure.error
    if error.type == NO_RECORDING:
        return "its LLM calls are not recorded, so it needs --llm auto"
    if error.type == ActionRefusedError.__name__:
        return f"{error.message}. {error.fix}"
    cause = plain.cut(error.cause or error.message, 200)
    return f"with nothing broken and its actions stubbed, it ends in {error.type}: {cause}"


def _is_refused_by_type(fault: Fault, cause: Cause) -> bool:
    return fault.kind == "empty" and cause.cause.startswith("WrapTypeMismatchError")


def _worth_trying_again(found: Attempted) -> Fault | None:
    fault, cause = found.fault, found.cause
    if _is_refused_by_type(fault, cause):
        is_record = isinstance(fault.event, WrapEvent) and isinstance(fault.event.data, dict)
        return replace(fault, empty={}) if is_record and fault.empty is None else None
    if cause.cause.startswith(_STRAY_WORK):  # Work that belongs to no trial breaks all that are running.
        return fault
    # When the app's own server fails on one request, it may drop a connection that another job was about to use.
    return fault if cause.cause in _LOST_CONNECTION and INJECTED not in found.detail else None


def _stubs_for(events: list[Event]) -> list[Item]:
    """Return a stub for each output callable that really ran, which gives the app what that did."""
    calls: dict[str, list[Item]] = {}
    for event in wraps_in(events, "output"):
        if event.args is not None and not event.stubbed:
            answer = (
                {"raises": event.raises}
                if event.raises
                else {"value": None if event.data is plain.UNSET else event.data}
            )
            calls.setdefault(event.name, []).append(
                answer | ({"stream": event.stream} if event.stream else {})
            )
    return [{"name": name, "calls": answers} for name, answers in calls.items()]


def _hiding_stub(base: Undisturbed) -> str | None:
    """Return the first new stub within whose stored call lay an input or an LLM call that no longer happens."""

    def work_in(events: list[Event]) -> list[Event]:
        return [one for one in events if type(one) is LlmCall or getattr(one, "purpose", "") == "input"]

    stored = work_in(base.stored_events)
    if len(work_in(app_events(base.trial))) >= len(stored):
        return None
    new = {event.name for event in actions_in(base.trial)} & {stub["name"] for stub in base.stubs}
    for call in wraps_in(base.stored_events, "output"):
        start, end = call.at_ms or 0, (call.at_ms or 0) + (call.duration_ms or 0)
        if call.name in new and any(start <= (one.at_ms or 0) < end for one in stored):
            return call.name
    return None
