"""The audit of a suite's checks: scoring each stored output again, first as it is and then damaged."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from pixie import plain
from pixie.audit.auditing import DID_NOT_PASS, Auditing
from pixie.audit.damage import Damage, damages_of
from pixie.audit.findings import ChecksAudit
from pixie.audit.verdicts import Check, EntryVerdicts, RowKey
from pixie.audit.wrong_values import is_empty
from pixie.evaluators.builtin.lookalikes import all_as_seen
from pixie.evaluators.loading import LoadedEvaluator
from pixie.model.captures import NamedData
from pixie.model.dataset import Case, Entry
from pixie.model.events import LlmCall, llm_calls_in
from pixie.model.results import TrialResult, Turn
from pixie.model.rows import ErrorRow, Row, Score
from pixie.plain import Json
from pixie.runner.execution.session import AppSession
from pixie.runner.fingerprints import EntryHashes
from pixie.runner.jobs import Job
from pixie.runner.plan import DatasetPlan

MOST_TURNS = 50
"""Each damage scores the whole conversation again, so of a longer one only this many turns are taken."""
_ANSWERS_KEPT = 32
_NEEDS_A_CALL = ("RecordingMissError", "MissingKeyError")


class _Answer(NamedTuple):
    case: Case
    value: Json


@dataclass(slots=True)
class _Passed:
    """An entry that passes today. Its evidence stays on disk."""

    entry: Entry
    stored: TrialResult
    checks: dict[RowKey, Check]
    judge_calls: dict[RowKey, list[LlmCall]] = field(default_factory=dict)


class DatasetChecks:
    """Call `score_as_stored`, which makes no LLM call, and then `score_damaged`."""

    def __init__(self, auditing: Auditing, audit: ChecksAudit, dataset: DatasetPlan, *, judges: bool) -> None:
        self._auditing, self._audit, self._dataset, self._with_judges = auditing, audit, dataset, judges
        self._name = dataset.header.name
        self._passed: dict[int, _Passed] = {}
        self._answers: dict[str, list[_Answer]] = {}
        """Some of the values of each capture, to give to other entries."""

    def score_as_stored(self) -> None:
        """The dataset may have other evaluators by now, so the stored scores stand only for judges."""
        session = self._session("replay")
        with self._auditing.started(session):
            self._auditing.run(session, self._undamaged_jobs(session), self._note_undamaged)

    def judge_calls(self) -> Iterator[LlmCall]:
        """Yield a stored call for each that the judges will make, or one of unknown cost if the run shows none."""
        for passed in self._passed.values():
            if any(check.is_judge and check.runs for check in passed.checks.values()):
                for number, damage in self._damages(passed, passed.stored.turns):
                    for key, check in passed.checks.items():
                        if check.is_judge and check.can_see(damage, number):
                            yield from passed.judge_calls.get(key) or [LlmCall()]

    def score_damaged(self) -> None:
        session = self._session("auto" if self._with_judges else "replay")
        waiting: dict[int, tuple[EntryVerdicts, int | None, Damage]] = {}

        def jobs() -> Iterator[Job]:
            indexes = count()
            for done, (_, passed) in enumerate(sorted(self._passed.items())):
                self._auditing.on_progress(f"{self._name}: {done:,} of {len(self._passed):,} entries")
                turns = passed.stored.turns
                if len(turns) > MOST_TURNS:
                    self._audit.notes.append(
                        f"{self._name}/{passed.entry.id}: at most {MOST_TURNS} of its {len(turns):,} turns were audited"
                    )
                verdicts = EntryVerdicts(self._audit, self._name, passed.entry, passed.checks)
                for number, damage in self._damages(passed, turns):
                    unaffected = [
                        key for key, check in passed.checks.items() if not check.can_see(damage, number)
                    ]
                    verdicts.expect()
                    if len(unaffected) == len(passed.checks):
                        verdicts.add(number, damage, {})
                        continue
                    waiting[index := next(indexes)] = verdicts, number, damage
                    damaged = list(turns)
                    damaged[(number or 1) - 1] = damage.turn
                    yield _job(passed.entry, index, passed.stored, damaged, unaffected)
                verdicts.expect_no_more()

        def finished(result: TrialResult) -> None:
            verdicts, number, damage = waiting.pop(result.index)
            verdicts.add(number, damage, {(row.evaluator or "", row.turn): row for row in result.rows})

        if self._passed:
            with self._auditing.started(session):
                self._auditing.run(session, jobs(), finished)

    def _session(self, llm: str) -> AppSession:
        return AppSession(self._auditing.app_threads, self._auditing.project_with(llm=llm), self._dataset)

    def _undamaged_jobs(self, session: AppSession) -> Iterator[Job]:
        hashes = EntryHashes(self._dataset.header, session.settings.min_score)
        for index, (entry, stored) in enumerate(self._auditing.stored_entries(self._dataset)):
            if any(row.evaluator is None for row in stored.rows):
                self._auditing.leave_out(self._name, entry, DID_NOT_PASS)
                continue
            turns = stored.turns
            passed = self._passed[index] = _Passed(entry, stored, {})
            for turn in turns:
                for call in llm_calls_in(turn.events):
                    if call.evaluator:
                        slim = LlmCall(cost=call.cost, duration_ms=call.duration_ms)
                        passed.judge_calls.setdefault((call.evaluator, call.turn), []).append(slim)
            for key, loaded in _evaluators(session, entry, stored):
                is_judge = loaded.declared.execution == "self_limited" or key in passed.judge_calls
                check = passed.checks[key] = Check(
                    loaded, key[1], is_judge=is_judge or loaded.is_graded_later
                )
                if check.is_judge and stored.info.scoring_hash == hashes.of_scoring(entry):
                    row = next((row for row in stored.rows if (row.evaluator, row.turn) == key), None)
                    check.undamaged = row.score if isinstance(row, Score) else None
                    check.runs = self._with_judges and isinstance(row, Score) and not loaded.is_graded_later
            self._keep_answers(passed, turns)
            yield _job(
                entry, index, stored, turns, [key for key, one in passed.checks.items() if one.is_judge]
            )

    def _note_undamaged(self, result: TrialResult) -> None:
        passed, errors = self._passed[result.index], []
        for row in result.rows:
            check = passed.checks.get((row.evaluator or "", row.turn))
            if isinstance(row, ErrorRow):
                if check is not None and row.error.type in _NEEDS_A_CALL:
                    check.is_judge = True
                else:
                    errors.append(row)
            elif check is not None and not check.is_judge and isinstance(row, Score):
                check.undamaged, check.runs = row.score, True
        checks = passed.checks.values()
        if errors:
            reason = (
                f"scoring it gives {errors[0].error.type}: {errors[0].error.cause or errors[0].error.message}"
            )
        elif any(one.undamaged is not None and one.undamaged < one.loaded.min_score for one in checks):
            reason = DID_NOT_PASS
        elif not any(one.runs for one in checks):
            reason = next(iter(checks)).why_it_is_left_out()
        else:
            return
        del self._passed[result.index]
        self._auditing.leave_out(self._name, passed.entry, reason)

    def _keep_answers(self, passed: _Passed, turns: list[Turn]) -> None:
        for number, turn in enumerate(turns, 1):
            for item in turn.outputs:
                kept = self._answers.setdefault(item.name, [])
                if len(kept) < _ANSWERS_KEPT and not any(one.value == item.value for one in kept):
                    kept += [] if is_empty(item.value) else [_Answer(_case_of(passed, number), item.value)]

    def _damages(self, passed: _Passed, turns: list[Turn]) -> Iterator[tuple[int | None, Damage]]:
        """Yield each damage with the number of its turn, which is None outside a conversation."""
        step = -(-len(turns) // MOST_TURNS)
        for number in range(len(turns), 0, -step)[::-1]:
            seed = zlib.crc32(ascii((self._audit.seed, passed.entry.id, number)).encode())
            another = partial(self._another_answer, _case_of(passed, number), seed)
            for damage in damages_of(turns[number - 1], seed, another):
                yield number if passed.entry.turns else None, damage

    def _another_answer(self, case: Case, seed: int, item: NamedData) -> Json:
        """An answer to the same question, or one that meets the same expectation, may well be right."""
        kept = self._answers.get(item.name, [])
        for place in range(seed, seed + len(kept)):
            other, value = kept[place % len(kept)]
            is_like_it = (other.input_data, other.eval_input) == (case.input_data, case.eval_input) or (
                case.expectation is not plain.UNSET and plain.same(other.expectation, case.expectation)
            )
            if not is_like_it and not plain.same(all_as_seen(value), all_as_seen(item.value)):
                return value
        return plain.UNSET


def _case_of(passed: _Passed, number: int) -> Case:
    entry = passed.entry
    return entry.turns[passed.stored.info.turns[number - 1].step] if entry.turns else entry


def _evaluators(
    session: AppSession, entry: Entry, stored: TrialResult
) -> Iterator[tuple[RowKey, LoadedEvaluator]]:
    cases = {number: entry.turns[info.step] for number, info in enumerate(stored.info.turns, 1)}
    for number, case in (*cases.items(), (None, entry)):
        for loaded in session.evaluators_of(case.evaluators).members:
            yield (loaded.name, number), loaded


def _job(entry: Entry, index: int, stored: TrialResult, turns: list[Turn], skipped: list[RowKey]) -> Job:
    """An evaluator is skipped by giving it a score that stands. The trial changes what it is given, hence the copies."""
    rows: list[Row] = [Score(name, 1.0, turn=turn) for name, turn in skipped]
    info = stored.info
    if info.turns:
        info = replace(info, turns=list(info.turns))
        turns = [Turn(turn.inputs, turn.outputs, turn.events) for turn in turns]
    given = TrialResult(stored.dataset, stored.index, info, rows, turns)
    return Job(entry, index, info.trial, stored=given, keeps_scores=True)
