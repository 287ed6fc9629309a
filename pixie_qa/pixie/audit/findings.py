"""What an audit found. Users' values in it are cut short, so that a large suite gives a small result."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from pixie.analysis.gate import BROKEN, FAILED, PASSED, PENDING
from pixie.audit.damage import Target
from pixie.model.rows import ErrorInfo, ErrorRow
from pixie.plain import JsonObject

Verdict = Literal["caught", "missed", "errors"]
Outcome = Literal["repeated_action", "hung", "crashed", "other_answer", "recovered", "needs_llm", "not_tried"]


class Subject(NamedTuple):
    dataset: str
    entry: str
    turn: int | None = None

    def __str__(self) -> str:
        return f"{self.dataset}/{self.entry}" + (f" (turn {self.turn})" if self.turn else "")


@dataclass(slots=True)
class Share:
    caught: int = 0
    missed: int = 0
    errors: int = 0

    def add(self, verdict: Verdict) -> None:
        setattr(self, verdict, getattr(self, verdict) + 1)

    @property
    def value(self) -> float | None:
        return self.caught / (self.caught + self.missed) if self.caught or self.missed else None


class Miss(NamedTuple):
    kind: str
    target: Target
    wrong: str
    """What changed, or else the wrong value."""


@dataclass(slots=True)
class Weakness:
    """An entry or a turn that let damage through."""

    subject: Subject
    caught: int
    misses: list[Miss]
    answer: str
    """The right value of the first miss's target."""
    stronger: list[JsonObject]
    """Evaluators to add."""
    fails_audit: bool = False


@dataclass(slots=True)
class EvaluatorFailure:
    """This is one damage on which an evaluator gave an error, with how often it gave that error in all."""

    evaluator: str
    error: ErrorInfo
    subject: Subject
    damage: Miss
    count: int = 1


@dataclass(kw_only=True)
class Audit:
    test_id: str
    arguments: list[str] = field(default_factory=list)
    """What `pixie audit --add` needs in order to find the same again."""
    entries: int = 0
    """How many were audited."""
    not_audited: dict[str, list[Subject]] = field(default_factory=lambda: defaultdict(list))
    """They are grouped by the reason."""
    errors: list[ErrorRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        raise NotImplementedError

    @property
    def cannot_tell(self) -> bool:
        return not self.entries

    @property
    def exit_code(self) -> int:
        if self.errors:
            return BROKEN
        return FAILED if self.has_failed else PENDING if self.cannot_tell else PASSED


@dataclass(kw_only=True)
class ChecksAudit(Audit):
    seed: int = 0
    min_caught: float | None = None
    left_out_judges: bool = False
    """Whether an audited entry also has an evaluator that did not run."""
    total: Share = field(default_factory=Share)
    by_dataset: dict[str, Share] = field(default_factory=lambda: defaultdict(Share))
    by_evaluator: dict[str, Share] = field(default_factory=lambda: defaultdict(Share))
    by_kind: dict[str, Share] = field(default_factory=lambda: defaultdict(Share))
    weaknesses: list[Weakness] = field(default_factory=list)
    """Those that fail the audit come first, and then those that missed the most."""
    unread: Counter[tuple[str, Target]] = field(default_factory=Counter)
    """For a dataset's name and a target, in how many entries no evaluator reacted to any damage of it."""
    evaluator_failures: dict[tuple[str, str, str], EvaluatorFailure] = field(default_factory=dict)
    """They are listed by the evaluator, and by the type and the cause of its error."""

    def add_failure(self, failure: EvaluatorFailure) -> None:
        """Keep the example that is first by name, since entries finish in any order."""
        cause = (failure.evaluator, failure.error.type, failure.error.cause or failure.error.message)
        if known := self.evaluator_failures.get(cause):
            failure = replace(min(known, failure, key=lambda one: one.subject), count=known.count + 1)
        self.evaluator_failures[cause] = failure

    @property
    def is_below_minimum(self) -> bool:
        return self.min_caught is not None and (self.total.value or 0.0) < self.min_caught

    @property
    def has_failed(self) -> bool:
        return self.is_below_minimum or any(weakness.fails_audit for weakness in self.weaknesses)


class FaultResult(NamedTuple):
    subject: Subject
    fault: str
    """What was broken, in words."""
    id: str
    """`pixie audit --add` takes this."""
    detail: str = ""


class Cause(NamedTuple):
    outcome: Outcome
    cause: str = ""
    line: str = ""


@dataclass(kw_only=True)
class FaultsAudit(Audit):
    fail_on_crash: bool = False
    results: dict[Cause, list[FaultResult]] = field(default_factory=lambda: defaultdict(list))

    def count(self, *outcomes: Outcome) -> int:
        return sum(len(found) for cause, found in self.results.items() if cause.outcome in outcomes)

    @property
    def has_failed(self) -> bool:
        return bool(self.count("repeated_action", "hung") or (self.fail_on_crash and self.count("crashed")))

    @property
    def cannot_tell(self) -> bool:
        """A fault that could not be tried may be one that the app would not survive."""
        return super().cannot_tell or bool(self.count("not_tried"))
