"""The result of one entry, the same whether it has just run or was read from disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from pixie.model import codec
from pixie.model.captures import NamedData, scored_output, value_named
from pixie.model.codec import always
from pixie.model.events import Connection, Event, llm_calls_in
from pixie.model.forecast import Forecast
from pixie.model.rows import PendingGrade, Row, Score
from pixie.model.usage import Usage, usage_by_role
from pixie.plain import UNSET, Json, JsonObject

Status = Literal["passed", "failed", "pending", "app_error", "mechanical_error"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "pending", "app_error", "mechanical_error")
UserStop = Literal["goal_met", "gave_up", "max_turns", "ended"]
OWN_MIN_SCORE = 0.5
"""The default pass mark of an evaluator that the user wrote."""
_RANK: dict[Status, int] = {"passed": 0, "pending": 1, "failed": 2, "app_error": 3, "mechanical_error": 4}


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_RANK.__getitem__)


@dataclass(frozen=True)
class Unwrapped:
    """An address that was reached outside any wrap, and the line that reached it."""

    address: str
    where: str


@dataclass(kw_only=True)
class Traffic:
    """What some events amount to, kept beside them so that a summary need not read them."""

    usage: dict[str, Usage] = field(default_factory=dict)
    unwrapped: list[Unwrapped] = field(default_factory=list)

    def note_traffic(self, events: list[Event]) -> None:
        self.usage = usage_by_role(llm_calls_in(events))
        outside = (
            one for one in events if isinstance(one, Connection) and one.type == "network" and not one.wrapped
        )
        self.unwrapped = list(dict.fromkeys(Unwrapped(one.address, one.where) for one in outside))


@dataclass(kw_only=True)
class Checks:
    """What an entry, or a turn of a conversation, was held to. Dicts are by evaluator name."""

    __pydantic_config__ = codec.keys(camel_case=True)

    min_scores: dict[str, float] = field(default_factory=dict)
    graded_later: list[str] = field(default_factory=list)
    scored_outputs: dict[str, str] = field(default_factory=dict)
    """The capture that an evaluator was given, if it was given only one."""
    expectation: Json = UNSET
    expectation_roles: dict[str, str] = field(default_factory=dict)
    """What an evaluator takes the expectation for, if that is not the right output."""
    eval_metadata: JsonObject | None = None


@dataclass(kw_only=True)
class TurnInfo(Checks):
    step: int = always(0)
    """A step is an item of the entry's `turns`. This is the position of the one that it came from."""
    reply: list[str] = field(default_factory=list)
    """The names of the captures that the user sees."""
    duration_ms: float = always(0.0)
    simulated: bool = False
    user_stopped: UserStop | None = None
    """Why the simulated user said no more after this turn. `ended` means that a function returned None."""


@dataclass(kw_only=True)
class TrialInfo(Checks, Traffic):
    """How an entry was run and what it was held to: the content of config.json."""

    id: str
    description: str | None = always(None)
    evaluators: list[str] = always([])
    """Their references, as the dataset gives them."""
    min_scores: dict[str, float] = field()
    """In a conversation this and `min_means` also have the evaluators of its turns."""
    min_means: dict[str, float] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    duration_ms: float = always(0.0)
    trial: int = 0
    state_rows: list[int] = field(default_factory=list)
    """The positions of the captures that are state."""
    unread_inputs: list[str] = field(default_factory=list)
    unused_calls: int = 0
    """How many of its recorded LLM calls the app did not make."""
    to_record: Forecast | None = None
    """After a miss in replay, what recording it again would take. It has no calls if there is no recording."""
    input_hash: str = ""
    scoring_hash: str = ""
    turns: list[TurnInfo] = field(default_factory=list)
    """It is empty unless the entry is a conversation."""
    only_in_turns: list[str] = field(default_factory=list)
    """The evaluators that scored turns, and not the conversation as a whole."""
    read_last_turn: list[str] = field(default_factory=list)
    """Those of the whole conversation's evaluators that were given only its last turn."""

    def checks_of(self, turn: int | None) -> Checks:
        return self.turns[turn - 1] if turn is not None and 0 < turn <= len(self.turns) else self

    def expected_rows(self) -> list[tuple[str, int | None]]:
        """List the evaluator and the turn of each row that a trial without an error has, in order."""
        of_turns = [(name, n) for n, turn in enumerate(self.turns, 1) for name in turn.min_scores]
        return [*of_turns, *((name, None) for name in self.min_scores if name not in self.only_in_turns)]


@dataclass(slots=True)
class Turn:
    """What went into and came out of one call of the app's `run()`."""

    inputs: list[NamedData] = field(default_factory=list)
    outputs: list[NamedData] = field(default_factory=list)
    """Outputs and state, in the order of their capture."""
    events: list[Event] = field(default_factory=list)
    printed: str = ""

    def messages(self, input_data: Json, reply_names: list[str]) -> list[JsonObject]:
        """Return the turn as a chat shows it. The reply is made of the captures named in `TurnInfo.reply`."""
        if len(reply_names) == 1:
            reply = value_named(self.outputs, reply_names[0])
        else:
            reply = scored_output([item for item in self.outputs if item.name in reply_names])
        return [
            {"role": "user", "content": input_data},
            {"role": "assistant", "content": "" if reply is UNSET else reply},
        ]


def joined(turns: list[Turn]) -> Turn:
    if len(turns) == 1:
        return turns[0]
    whole = Turn([], [], [], "".join([turn.printed for turn in turns]))
    for turn in turns:
        whole.inputs += turn.inputs
        whole.outputs += turn.outputs
        whole.events += turn.events
    return whole


@dataclass(slots=True)
class TrialResult:
    """One run of one entry."""

    dataset: int
    index: int
    """Its place among its dataset's trials, by which the store finds it."""
    info: TrialInfo
    rows: list[Row]
    source: list[Turn] | Callable[[], list[Turn]]
    """Its turns, or a function that reads them, since most reports never need them."""

    @property
    def turns(self) -> list[Turn]:
        return self.source if isinstance(self.source, list) else self.source()

    @property
    def evidence(self) -> Turn:
        """All of its turns as one."""
        return joined(self.turns)

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def messages(self) -> list[JsonObject]:
        """The messages of a conversation, each with `role` and `content`. Other entries have none."""
        pairs = zip(self.turns, self.info.turns, strict=False)
        return [one for turn, info in pairs for one in turn.messages(turn.inputs[0].value, info.reply)]

    def checks_of(self, row: Row) -> Checks:
        return self.info.checks_of(row.turn)

    def evidence_of(self, evaluator: str | None, turn: int | None = None) -> Turn:
        """Return what this evaluator was given: one turn, or all of them as one."""
        turns = self.turns
        if turn is not None and 0 < turn <= len(turns):
            return turns[turn - 1]
        return turns[-1] if evaluator in self.info.read_last_turn else joined(turns)

    def actual(self, evaluator: str | None = None, turn: int | None = None) -> Json:
        """Return the output as this evaluator was given it, or UNSET."""
        picked = self.info.checks_of(turn).scored_outputs.get(evaluator or "")
        return scored_output(self.evidence_of(evaluator, turn).outputs, picked)

    def min_score(self, row: Row) -> float:
        checks = self.info if row.turn is None else self.info.checks_of(row.turn)
        return checks.min_scores.get(row.evaluator or "", OWN_MIN_SCORE)

    def row_status(self, row: Row) -> Status:
        if isinstance(row, Score):  # No mark is above 1.
            return "passed" if row.score == 1 or row.score >= self.min_score(row) else "failed"
        if isinstance(row, PendingGrade):
            return "pending"
        return "app_error" if row.kind == "app" else "mechanical_error"

    @property
    def status(self) -> Status:
        rows = self.rows
        return self.row_status(rows[0]) if len(rows) == 1 else worst(map(self.row_status, rows))


@dataclass(slots=True)
class EntryResult:
    """An entry's trials, in order. It passes when they all do."""

    dataset_name: str
    trials: list[TrialResult]
    status: Status = field(init=False)

    def __post_init__(self) -> None:
        self.status = self.trials[0].status if len(self.trials) == 1 else worst(t.status for t in self.trials)

    @property
    def info(self) -> TrialInfo:
        """The first trial's, which has what the dataset says of the entry."""
        return self.trials[0].info

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def description(self) -> str | None:
        return self.info.description

    @property
    def seconds(self) -> float:
        """The time spent in `run()`, over all trials."""
        return sum([trial.info.duration_ms for trial in self.trials]) / 1000

    @property
    def worst_trial(self) -> TrialResult:
        """The first trial that ended as the entry did, which is the one to show."""
        return next(trial for trial in self.trials if trial.status == self.status)

    def scores(self) -> dict[str, float]:
        """Return each evaluator's mean over the trials and turns that it scored."""
        scores: dict[str, list[float]] = {}
        for trial in self.trials:
            for row in trial.rows:
                if isinstance(row, Score):
                    scores.setdefault(row.evaluator, []).append(row.score)
        return {name: sum(values) / len(values) for name, values in scores.items()}


class TrialGrouper:
    """Gathers trials, which come in any order, into entries."""

    def __init__(self, dataset_name: str, repeat: int) -> None:
        self._dataset_name = dataset_name
        self._repeat = repeat
        self._waiting: dict[str, list[TrialResult]] = {}

    def add(self, trial: TrialResult) -> EntryResult | None:
        """Return the trial's entry if it now has all of its trials."""
        if self._repeat == 1:
            return EntryResult(self._dataset_name, [trial])
        trials = self._waiting.setdefault(trial.id, [])
        trials.append(trial)
        if len(trials) < self._repeat:
            return None
        del self._waiting[trial.id]
        return EntryResult(self._dataset_name, sorted(trials, key=lambda one: one.info.trial))
