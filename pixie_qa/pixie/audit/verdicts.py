"""Deciding, for one entry, which damage counts and whether it was caught."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pixie import plain
from pixie.audit.advice import stronger_evaluators
from pixie.audit.damage import Damage, Target
from pixie.audit.findings import ChecksAudit, EvaluatorFailure, Miss, Subject, Verdict, Weakness
from pixie.evaluators.loading import LoadedEvaluator
from pixie.model.dataset import Entry
from pixie.model.rows import ErrorInfo, Row, Score, errors_in

RowKey = tuple[str, int | None]
"""An evaluator's name, and the turn that it scores."""
_Reaction = Literal["caught", "errors", "moved", "none"]
_SHOWN = 200


@dataclass(slots=True)
class Check:
    """One evaluator at one place in an entry."""

    loaded: LoadedEvaluator
    turn: int | None
    is_judge: bool
    """It asks a model, or a person grades it."""
    runs: bool = False
    undamaged: float | None = None

    def can_see(self, damage: Damage, turn: int | None) -> bool:
        if not self.runs or self.turn not in (turn, None):
            return False
        if self.loaded.declared.reads_trace:
            return True
        kind, name = damage.target
        picked = self.loaded.output
        return kind in ("output", "state", "action") and (name == picked if picked else kind != "state")

    def reaction_to(self, row: Row | None) -> _Reaction:
        if not isinstance(row, Score):
            return "errors"
        # One that is held to a mean fails no single entry, but it would fail a run of answers like this one.
        is_below_mean = row.score < min(self.loaded.spec.min_mean or 0.0, self.undamaged or 0.0)
        if row.score < self.loaded.min_score or is_below_mean:
            return "caught"
        return "none" if row.score == self.undamaged else "moved"

    def why_it_is_left_out(self) -> str:
        if self.loaded.is_graded_later:
            return "only a grade given after the run could fail it"
        if self.undamaged is None:
            return (
                "only a judge could fail it, and the run has no score of that judge, so run `pixie rescore`"
            )
        return "only a judge could fail it, which --judges includes"


class _Scored(NamedTuple):
    damage: Damage
    reactions: dict[RowKey, _Reaction]
    errors: dict[RowKey, ErrorInfo]


class EntryVerdicts:
    """Gathers an entry's damaged scores, which come in any order, and adds them to the audit once it has them all."""

    def __init__(self, audit: ChecksAudit, dataset: str, entry: Entry, checks: dict[RowKey, Check]) -> None:
        self._audit, self._dataset, self._entry, self._checks = audit, dataset, entry, checks
        self._slots: list[tuple[int | None, _Scored]] = []
        self._waiting = 1
        self._read: set[Target] = set()
        self._unread: set[Target] = set()

    def expect(self) -> None:
        self._waiting += 1

    def add(self, turn: int | None, damage: Damage, rows: dict[RowKey, Row]) -> None:
        seen = ((key, check) for key, check in self._checks.items() if check.can_see(damage, turn))
        reactions = {key: check.reaction_to(rows.get(key)) for key, check in seen}
        errors = {(row.evaluator or "", row.turn): row.error for row in errors_in(list(rows.values()))}
        self._slots.append((turn, _Scored(damage, reactions, errors)))
        self.expect_no_more()

    def expect_no_more(self) -> None:
        self._waiting -= 1
        if not self._waiting:
            self._conclude()

    def _conclude(self) -> None:
        audit, by_turn = self._audit, dict[int | None, list[_Scored]]()
        for turn, scored in sorted(self._slots, key=lambda slot: (slot[0] or 0, slot[1].damage.order)):
            by_turn.setdefault(turn, []).append(scored)
        concluded = [self._conclude_turn(turn, scored) for turn, scored in by_turn.items()]
        weaknesses = [weakness for _, weakness in concluded if weakness is not None]
        caught = sum(count for count, _ in concluded)
        if not by_turn:
            audit.not_audited["no damage applies to its output"].append(
                Subject(self._dataset, self._entry.id)
            )
        audit.entries += bool(caught or weaknesses)
        with_own_checks = {check.turn for check in self._checks.values()}
        for weakness in weaknesses:
            # A conversation may leave its greeting unchecked.
            must_catch = not caught or weakness.subject.turn in with_own_checks
            weakness.fails_audit = must_catch and not weakness.caught
        audit.weaknesses += weaknesses
        audit.unread.update((self._dataset, target) for target in self._unread - self._read)

    def _conclude_turn(self, turn: int | None, scored: list[_Scored]) -> tuple[int, Weakness | None]:
        """Return how much the turn caught, and what it missed."""
        audit, subject = self._audit, Subject(self._dataset, self._entry.id, turn)
        checks = {key: check for key, check in self._checks.items() if check.turn in (turn, None)}
        targets = {one.damage.target for one in scored}
        read_by = {key: _read_by(key, check, scored) for key, check in checks.items()}
        read = set[Target]().union(*read_by.values())
        self._read |= read
        counted = read | _unread_reply(targets, read)
        judged = [(one, _verdict(one.reactions.values())) for one in scored if one.damage.target in counted]
        caught = sum(verdict == "caught" for _, verdict in judged)
        missed = [one.damage for one, verdict in judged if verdict == "missed"]
        left_out = next((check for check in checks.values() if not check.runs), None)
        if left_out and not caught:
            audit.not_audited[left_out.why_it_is_left_out()].append(subject)
            return 0, None
        if not caught and not missed:
            audit.not_audited["its evaluators gave an error for every damage"].append(subject)
        audit.left_out_judges |= left_out is not None
        for (damage, reactions, errors), verdict in judged:
            for share in (audit.total, audit.by_dataset[self._dataset], audit.by_kind[damage.kind]):
                share.add(verdict)
            for key, reaction in reactions.items():
                if damage.target in (read_by[key] or counted):
                    audit.by_evaluator[key[0]].add(_verdict([reaction]))
            for (evaluator, _), error in errors.items():
                audit.add_failure(EvaluatorFailure(evaluator, error, subject, _miss(damage)))
        # A judge is shown no damage to state or calls, so what it reads of them is unknown.
        if not any(check.is_judge for check in checks.values()):
            is_reply_read = any(not check.loaded.declared.reads_trace for check in checks.values())
            self._unread.update(_worth_listing(targets, counted if is_reply_read else read))
        return caught, _weakness(subject, caught, missed, targets) if missed else None


def _read_by(key: RowKey, check: Check, scored: list[_Scored]) -> set[Target]:
    """An evaluator reads the capture that was picked for it, and whatever changes its score."""
    return {
        damage.target
        for damage, reactions, _ in scored
        if reactions.get(key, "none") != "none"
        or (damage.target.is_capture and damage.target.name == check.loaded.output)
    }


def _worth_listing(targets: set[Target], read: set[Target]) -> Iterable[Target]:
    """Few entries need to check their lookups, or the arguments of a function whose result is captured."""
    captures = {target.name for target in targets if target.is_capture}
    others = (one for one in targets - read if one.kind != "lookup")
    return (one for one in others if one.kind != "action" or one.name not in captures)


def _miss(damage: Damage) -> Miss:
    wrong = plain.cut(damage.wrong.change, _SHOWN) or plain.brief(damage.wrong.value, _SHOWN)
    return Miss(damage.kind, damage.target, wrong)


def _weakness(subject: Subject, caught: int, missed: list[Damage], targets: set[Target]) -> Weakness:
    right = missed[0].right
    answer = plain.brief(right, _SHOWN) if missed[0].target.is_capture else plain.cut(str(right[0]), _SHOWN)
    outputs = {target.name for target in targets if target.kind in ("output", "action")}
    stronger = stronger_evaluators(missed, names_output=len(outputs) > 1)
    return Weakness(subject, caught, list(map(_miss, missed)), answer, stronger)


def _unread_reply(targets: Iterable[Target], read: set[Target]) -> set[Target]:
    """Damage counts only where an evaluator looks, except that the reply always counts."""
    outputs = {target for target in targets if target.kind == "output"}
    if outputs & read:
        return set()
    return outputs or (set() if read else {target for target in targets if target.kind != "lookup"})


def _verdict(reactions: Iterable[_Reaction]) -> Verdict:
    found = set(reactions)
    return "caught" if "caught" in found else "errors" if "errors" in found else "missed"
