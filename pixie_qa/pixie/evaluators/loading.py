"""Loading the evaluators that a dataset names, and turning whatever one returns or raises into a row."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

from pixie import plain
from pixie.errors import EvaluatorError, MechanicalError, did_you_mean
from pixie.evaluators import registry
from pixie.evaluators.evaluable import Evaluable, Evaluation, changed
from pixie.evaluators.protocol import Evaluator, Execution
from pixie.model.compared import Compared
from pixie.model.dataset import Case, Entry, EvaluatorSpec
from pixie.model.results import OWN_MIN_SCORE, TrialInfo, TurnInfo
from pixie.model.rows import ErrorRow, PendingGrade, Row, Score, error_row
from pixie.project import Project
from pixie.settings import Settings
from pixie.usercode import tracebacks
from pixie.usercode.failures import concurrency_failure
from pixie.usercode.references import resolve
from pixie.values.snapshot import snapshot
from pixie.wrapping.signatures import is_async, signature_of

_SCORE_FIX = "Return pixie.Evaluation(score, reasoning) with a score from 0 to 1, a bool, or such a number."
_PLAIN_SCORES = frozenset((float, bool, int))


@dataclass(frozen=True, slots=True)
class LoadedEvaluator:
    """The rest of pixie sees every evaluator in this form, whether it is a built-in, a package's or a function."""

    spec: EvaluatorSpec
    name: str
    min_score: float
    call: Callable[[Evaluable], object] = lambda evaluable: None
    declared: Evaluator = field(default_factory=Evaluator)
    is_async: bool = False
    error: MechanicalError | None = None
    """If it could not be loaded, this says why, and it is never called."""
    turn: int | None = None
    """It scores this turn of a conversation, or else the entry as a whole."""

    @property
    def is_graded_later(self) -> bool:
        return self.declared.grading_criteria is not None

    @property
    def is_instant(self) -> bool:
        """Tell whether `score_now` can stand in for a call with a thread, a time limit and a scope."""
        return self.declared.execution == "instant" or self.is_graded_later

    @property
    def output(self) -> str | None:
        return self.declared.output or self.spec.output

    def missing_expectation(self, case: Case) -> EvaluatorError | None:
        """Return the error to report if this entry or turn lacks an expectation that it needs."""
        if case.expectation is not plain.UNSET or not self.declared.needs_expectation(
            case.eval_metadata or {}
        ):
            return None
        return EvaluatorError(
            f"{self.name} has nothing to compare with; it needs {self.declared.needs}",
            'Add "expectation" to the entry, or give it another evaluator.',
        )

    def view(self, evaluable: Evaluable) -> Evaluable:
        """Return the Evaluable to pass to this evaluator. A guarded one sees only the capture picked for it."""
        execution, picked = self.declared.execution, self.spec.output
        if self.turn is None and evaluable.place is not None and self.declared.reads_last_turn:
            last = evaluable.turns[-1]
            evaluable = changed(
                last, expectation=evaluable.expectation, eval_metadata=evaluable.eval_metadata
            )
        if picked is not None:
            evaluable.output(picked)  # This raises if there is no such capture.
            evaluable = _with_picked(evaluable, picked, hides_others=execution == "guarded")
        if execution == "instant":  # These run one at a time, so they can share one object.
            evaluable.llm_calls_were_read = False
            return evaluable
        return evaluable.copy() if execution == "guarded" else changed(evaluable)

    def score_now(self, evaluable: Evaluable) -> Row:
        if (criteria := self.declared.grading_criteria) is not None:
            return PendingGrade(self.name, criteria=criteria, turn=self.turn)
        try:
            view = self.view(evaluable)
            return self.score_of(self.call(view), view)
        except (Exception, SystemExit) as error:
            return self.failure(error)

    def score_of(self, returned: Any, view: Evaluable) -> Score:
        """Turn what the evaluator returned into a row, or raise if it is no score or a pass that cannot stand."""
        score: Any
        if isinstance(returned, Evaluation):
            score, reasoning, details = returned.score, str(returned.reasoning or ""), returned.details
        else:
            score, reasoning, details = returned, f"Returned {returned!r:.80}.", None
        if type(score) not in _PLAIN_SCORES and getattr(score, "shape", None) == ():  # It is a numpy scalar.
            score = score.item()
        is_number = type(score) in _PLAIN_SCORES or isinstance(score, numbers.Real)
        if not is_number or not 0 <= score <= 1:
            shown = plain.cut(repr(score), 80)
            raise EvaluatorError(f"{self.name} gave {shown} as a score", _SCORE_FIX, cause="unusable score")
        if score and score >= self.min_score:
            self.declared.confirm_pass(self.name, view)
        details = snapshot(details).value if details else None
        if self.turn is None and view.place is not None and view.place.turn is not None:
            reasoning = f"It read the last turn, {view.place.turn}. {reasoning}"
        return Score(
            self.name, float(score), reasoning, details, compared=self._compared(view), turn=self.turn
        )

    def _compared(self, view: Evaluable) -> list[Compared] | None:
        try:
            compared = self.declared.compared(view)
        except EvaluatorError:  # A subclass of a built-in may score an entry that lacks what that needs.
            return None
        return compared and [
            one if one.value is plain.UNSET else replace(one, value=snapshot(one.value).value)
            for one in compared
        ]

    def failure(self, error: BaseException) -> ErrorRow:
        return error_row(_as_mechanical(error, f"{self.name} raised"), self.name, turn=self.turn)


def _with_picked(evaluable: Evaluable, picked: str, *, hides_others: bool) -> Evaluable:
    outputs = [one for one in evaluable.eval_output if one.name == picked or not hides_others]
    if place := evaluable.place:
        place = replace(
            place, turns=[_with_picked(one, picked, hides_others=hides_others) for one in place.turns]
        )
    return changed(evaluable, selected=picked, eval_output=outputs, place=place)


class EvaluatorSet:
    """This holds an entry's evaluators under distinct names. Entries with the same evaluators share one."""

    def __init__(self, evaluators: list[LoadedEvaluator]) -> None:
        named: dict[str, LoadedEvaluator] = {}
        for one in evaluators:
            name, uses = one.name, 1
            while name in named:
                uses += 1
                name = f"{one.name} ({uses})"
            named[name] = replace(one, name=name)
        self.members = list(named.values())
        self._by_turn: dict[int, list[LoadedEvaluator]] = {}
        self.is_instant = all(one.is_instant for one in evaluators)
        self.errors = [error_row(one.error, one.name) for one in self.members if one.error]
        self._references = [one.spec.use for one in evaluators]
        self._min_scores = {name: one.min_score for name, one in named.items()}
        self.min_means = {
            name: mean for name, one in named.items() if (mean := one.spec.min_mean) is not None
        }
        self._graded_later = [name for name, one in named.items() if one.is_graded_later]
        self._scored_outputs = {name: one.output for name, one in named.items() if one.output}
        self._roles = self._expectation_roles({})

    def for_turn(self, turn: int) -> list[LoadedEvaluator]:
        if turn not in self._by_turn:
            self._by_turn[turn] = [replace(one, turn=turn) for one in self.members]
        return self._by_turn[turn]

    def describe(self, entry: Entry) -> TrialInfo:
        """Return the part of a trial's info that the dataset decides."""
        return TrialInfo(
            id=entry.id,
            description=entry.description,
            evaluators=self._references,
            min_scores=self._min_scores,
            min_means=self.min_means,
            graded_later=self._graded_later,
            scored_outputs=self._scored_outputs,
            expectation=entry.expectation,
            expectation_roles=self._roles_in(entry),
            eval_metadata=entry.eval_metadata,
            tags=list(entry.tags),
        )

    def describe_turn(self, turn: Case, info: TurnInfo) -> None:
        """Fill in what the dataset holds a turn to."""
        info.min_scores, info.graded_later = self._min_scores, self._graded_later
        info.scored_outputs, info.expectation_roles = self._scored_outputs, self._roles_in(turn)
        info.expectation, info.eval_metadata = turn.expectation, turn.eval_metadata

    def _roles_in(self, case: Case) -> dict[str, str]:
        return self._expectation_roles(case.eval_metadata) if case.eval_metadata else self._roles

    def _expectation_roles(self, metadata: plain.JsonObject) -> dict[str, str]:
        return {one.name: role for one in self.members if (role := one.declared.expectation_role(metadata))}


def unloaded_evaluator(spec: EvaluatorSpec, settings: Settings) -> LoadedEvaluator:
    """Return as much as the dataset alone says, for a trial that ends before its evaluators are loaded."""
    mark = _chosen_mark(spec, settings, OWN_MIN_SCORE)
    return LoadedEvaluator(spec, spec.name or spec.use.rpartition(":")[2], mark)


def load_evaluator(spec: EvaluatorSpec, project: Project, settings: Settings) -> LoadedEvaluator:
    """Find, build and prepare an evaluator. If that fails, the result carries the error."""
    unloaded = unloaded_evaluator(spec, settings)
    try:
        is_reference = ":" in spec.use or spec.use.endswith(".py")
        found = resolve(spec.use, project, EvaluatorError) if is_reference else registry.find(spec.use)
        evaluator, call = _build(found, spec)
        declared = _declared_by(evaluator, spec)
        mark = _chosen_mark(spec, settings, declared.default_min_score)
        declared.prepare(settings)
    except (Exception, SystemExit) as error:
        return replace(unloaded, error=_as_mechanical(error, f"building {spec.use} raised"))
    own_name = getattr(evaluator, "name", None)
    name = spec.name or (isinstance(own_name, str) and own_name) or unloaded.name
    return LoadedEvaluator(spec, name, mark, call, declared, is_async(call))


def _chosen_mark(spec: EvaluatorSpec, settings: Settings, default: float | None) -> float:
    """Return the pass mark that applies. An evaluator that is held to a mean fails no single entry."""
    for mark in (spec.min_score, None if spec.min_mean is None else 0.0, settings.min_score, default):
        if mark is not None:
            return mark
    raise EvaluatorError(
        f"{spec.use} needs a pass mark, since a right answer need not score 1",
        f'Write {{"use": "{spec.use}", "min_score": 0.8}} to hold each entry to a mark, '
        'or "min_mean" to hold the dataset\'s mean to one.',
    )


def _build(found: object, spec: EvaluatorSpec) -> tuple[object, Callable[[Evaluable], object]]:
    """Return the evaluator and the way to call it, given a function, an instance, a class or a factory."""
    if callable(found) and (isinstance(found, type) or _is_factory(found, spec.arguments)):
        _check_arguments(found, spec)
        found = found(**spec.arguments)
    elif callable(found) and spec.arguments:
        _check_arguments(found, spec, None)
        return found, partial(found, **spec.arguments)
    if not callable(found):
        raise EvaluatorError(
            f"{spec.use} gives a {type(found).__name__}, which is not callable",
            "Name a function that takes an Evaluable, a class whose instances do, or a factory of either.",
        )
    return found, found


def _declared_by(evaluator: object, spec: EvaluatorSpec) -> Evaluator:
    """Return what the evaluator declares. A callable that is no Evaluator can declare only `checks_absence`."""
    if not isinstance(evaluator, Evaluator):
        defaults = Evaluator()
        defaults.checks_absence = getattr(evaluator, "checks_absence", None)
        return defaults
    ruled_out = "instant" if is_async(evaluator) else "self_limited"
    if evaluator.execution == ruled_out or evaluator.execution not in get_args(Execution):
        raise EvaluatorError(
            f"{spec.use} cannot have execution={evaluator.execution!r}",
            'Use "guarded", "instant" with a sync __call__, or "self_limited" with an async one.',
        )
    return evaluator


def _is_factory(function: object, arguments: plain.JsonObject) -> bool:
    """Tell whether the function has no parameter left for an Evaluable once `with` is applied."""
    return not any(
        parameter.kind is parameter.VAR_POSITIONAL
        or (
            parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
            and parameter.default is parameter.empty
            and parameter.name not in arguments
        )
        for parameter in signature_of(function).parameters.values()
    )


def _check_arguments(function: object, spec: EvaluatorSpec, *positional: None) -> None:
    signature = signature_of(function)
    try:
        signature.bind(*positional, **spec.arguments)
    except TypeError as error:
        unknown = next((name for name in spec.arguments if name not in signature.parameters), None)
        hint = did_you_mean(unknown, signature.parameters) if unknown else ""
        fix = f'{hint} Arguments go in {{"use": "{spec.use}", "with": {{…}}}}.'
        raise EvaluatorError(f"{spec.use}: {error}", fix.strip()) from None


def _as_mechanical(error: BaseException, doing: str) -> MechanicalError:
    if isinstance(error, MechanicalError):
        return error
    place = tracebacks.place(error)
    return concurrency_failure(error) or EvaluatorError(
        f"{doing} {tracebacks.headline(error)}",
        f"Correct the evaluator at {place}." if place else "Check the evaluator's arguments and the entry.",
        detail=tracebacks.describe(error),
        cause=f"{type(error).__name__} at {place}" if place else "",
    )
