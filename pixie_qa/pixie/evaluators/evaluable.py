"""An evaluator is given an Evaluable, and returns an Evaluation."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Self, cast

from pixie import plain
from pixie.errors import EvaluatorError, listing
from pixie.model import codec
from pixie.model.captures import NamedData as NamedData
from pixie.model.captures import scored_output, value_named
from pixie.model.events import Event, LlmCall, WrapEvent, are_all_wraps
from pixie.model.usage import Usage
from pixie.plain import Json, JsonObject

if TYPE_CHECKING:
    from pixie.model.dataset import Case
    from pixie.model.results import Turn


@dataclass(slots=True)
class Evaluation:
    """An evaluator returns this: a `score` from 0 to 1, the `reasoning` for it, and `details` to store as JSON.

    A score outside that range is reported as a mechanical error.
    """

    score: float
    reasoning: str = ""
    details: JsonObject = field(default_factory=dict)

    def __await__(self) -> Generator[None, None, Self]:
        """Let `await evaluator(evaluable)` work whether the evaluator is sync or async."""
        yield from ()
        return self


@dataclass(slots=True)
class Place:
    """This is where an Evaluable stands in a conversation. All of that conversation's Evaluables share the list."""

    messages: list[JsonObject]
    turn: int | None = None
    """Turns count from 1. It is None for the whole conversation."""
    turns: Sequence[Evaluable] = ()
    """Only the whole conversation has these."""
    goal: str | None = None
    """This is what its simulated users wanted."""


@dataclass(kw_only=True)
class Evaluable:
    """An evaluator is given this record of one run of one entry. All values in it are plain JSON.

    To call an evaluator directly, build one with the fields that it reads. `expectation` is `pixie.UNSET` if the
    entry has none.
    """

    eval_input: list[NamedData] = field(default_factory=list)
    """This holds `input_data`, and then the injected values."""
    eval_output: list[NamedData] = field(default_factory=list)
    """This holds outputs and state, in the order of their capture."""
    expectation: Json = plain.UNSET
    eval_metadata: JsonObject = field(default_factory=dict)
    description: str | None = None
    trace: list[JsonObject] = field(default_factory=list)
    """This holds the app's wrap events and LLM calls, as the lines of `trace.jsonl`."""
    duration: float = 0.0
    """`run()` took this many seconds."""
    selected: str | None = None
    """The dataset picked this capture for the evaluator, with `output`."""
    llm_calls_were_read: bool = field(default=False, init=False, compare=False, repr=False)
    """Once this is set, a passing score may depend on there being no other LLM calls."""
    place: Place | None = field(default=None, compare=False, repr=False)
    """It is None unless the entry is a conversation."""
    _sources = cast("_Sources | None", None)  # An annotation would make it a field.

    def __getstate__(self) -> JsonObject:
        """A pickle has the fields that were not yet made, and not what they are made from."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @property
    def is_conversation(self) -> bool:
        """Tell whether this is a whole conversation, and not one turn or an entry without `turns`."""
        return self.place is not None and self.place.turn is None

    @property
    def turns(self) -> list[Evaluable]:
        """List an Evaluable for each turn of a conversation. Anything else is its own only turn."""
        if self.place is None or not self.is_conversation:
            return [self]
        return list(self.place.turns)

    @property
    def messages(self) -> list[JsonObject]:
        """List what was said up to the end of this turn or conversation, each with `role` and `content`."""
        if self.place is None:
            return [
                {"role": "user", "content": self.input()},
                {"role": "assistant", "content": self.output()},
            ]
        said: list[JsonObject] = plain.copy(self.place.messages[: self.place.turn and 2 * self.place.turn])
        return said

    def output(self, name: str | None = None) -> Json:
        """Return the capture called `name`, or a list if there were several, or raise EvaluatorError if none.

        Without a name, return what built-ins score: the capture that the dataset picked, else the only output, else
        all outputs by name.
        """
        name = name or self.selected
        value = scored_output(self.eval_output, name)
        if value is plain.UNSET:
            names = listing(dict.fromkeys(item.name for item in self.eval_output)) or "nothing"
            raise EvaluatorError(
                f"no capture is named {name!r}; the app captured {names}"
                if name
                else f"no output was captured, only the state {names}",
                'Wrap the answer with purpose="output", or pick a capture with {"use": …, "output": NAME}.',
            )
        return value

    def input(self, name: str = "input_data") -> Json:
        """Return the input called `name`, or a list if it answered several calls, or raise EvaluatorError if none."""
        value = value_named(self.eval_input, name)
        if value is plain.UNSET:
            names = listing(dict.fromkeys(item.name for item in self.eval_input))
            raise EvaluatorError(
                f"no input is named {name!r}; the entry has {names}", "Use one of those names."
            )
        return value

    @property
    def wrap_calls(self) -> list[JsonObject]:
        """List the calls of wrapped callables, each with `name`, `purpose`, `args`, and `data` or `raises`."""
        return [event for event in self.trace if event["type"] == "wrap" and "args" in event]

    @property
    def llm_calls(self) -> list[JsonObject]:
        """List the app's requests to a model, as `llm_span` events."""
        self.llm_calls_were_read = True
        return [event for event in self.trace if event["type"] == "llm_span"]

    @property
    def tool_calls(self) -> list[JsonObject]:
        """List the tools that the LLM called, each with `name` and `arguments`."""
        return [call for span in self.llm_calls for call in span.get("tool_calls", ())]

    @property
    def usage(self) -> Usage:
        """Add up the app's LLM calls, with their tokens and cost."""
        usage = Usage()
        for span in self.llm_calls:
            usage.add_call(codec.decode(LlmCall, span))
        return usage

    @property
    def tokens(self) -> int:
        """Count the input and output tokens of the app's LLM calls."""
        return self.usage.tokens

    @property
    def traffic(self) -> list[JsonObject]:
        """List the LLM calls and the connections in the trace, as pixie saw them. Do not change these."""
        if (sources := self._sources) is None:
            return [event for event in self.trace if event["type"] != "wrap"]
        return [] if are_all_wraps(sources.events) else _lines(sources.events, without=WrapEvent)

    def copy(self) -> Evaluable:
        """Return a copy that shares no mutable value with this one, which must not change afterwards."""
        twin = object.__new__(Evaluable)
        twin.eval_output, twin.expectation = _copied(self.eval_output), plain.copy(self.expectation)
        twin.eval_metadata = plain.copy(self.eval_metadata)
        twin.description, twin.duration, twin.selected = self.description, self.duration, self.selected
        twin.place = place = self.place
        if place is not None and place.turns:
            twin.place = replace(place, turns=[turn.copy() for turn in place.turns])
        if (sources := self._sources) is not None:
            twin._sources = _Sources(sources.events, sources.read_inputs, are_copied=True)
        if "eval_input" in (made := vars(self)):
            twin.eval_input = _copied(self.eval_input)
        if "trace" in made:
            twin.trace = plain.copy(self.trace)
        return twin


@dataclass(slots=True)
class _Sources:
    """Most evaluators read neither `trace` nor `eval_input`, so each is made from this when it is first read."""

    events: list[Event]
    read_inputs: Callable[[], list[NamedData]]
    are_copied: bool = False

    def trace(self) -> list[JsonObject]:
        lines = _lines(self.events)
        return plain.copy(lines) if self.are_copied else lines

    def eval_input(self) -> list[NamedData]:
        return _copied(self.read_inputs()) if self.are_copied else self.read_inputs()


class _MadeWhenRead:
    """Python asks this only while the Evaluable has no value of its own under the name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, evaluable: Evaluable | None, owner: type) -> object:
        if evaluable is None:
            return self
        return vars(evaluable).setdefault(self._name, getattr(evaluable._sources, self._name)())


for _name in ("trace", "eval_input"):
    setattr(Evaluable, _name, _MadeWhenRead(_name))


def _lines(events: list[Event], without: type | None = None) -> list[JsonObject]:
    """Evaluators are not shown what judges, simulated users and real inputs did."""
    of_app = (one for one in events if getattr(one, "role", "app") == "app" and not one.nested)
    return [codec.encode(one) for one in of_app if type(one) is not without]


def _copied(items: list[NamedData]) -> list[NamedData]:
    return [NamedData(item.name, plain.copy(item.value), item.purpose, turn=item.turn) for item in items]


def changed(evaluable: Evaluable, **values: object) -> Evaluable:
    """Work like `dataclasses.replace`, but make no field that has not been read."""
    twin = object.__new__(Evaluable)
    vars(twin).update(vars(evaluable), llm_calls_were_read=False, **values)
    return twin


def evaluable_of(
    case: Case,
    turn: Turn,
    duration: float,
    description: str | None = None,
    read_inputs: Callable[[], list[NamedData]] | None = None,
) -> Evaluable:
    """Return the view that evaluators have of a turn. `read_inputs` gives its inputs, if `turn` has only some."""
    evaluable = object.__new__(Evaluable)
    evaluable.eval_output, evaluable.expectation = turn.outputs, case.expectation
    evaluable.eval_metadata = case.eval_metadata or {}
    evaluable.description, evaluable.duration = description, duration
    evaluable._sources = _Sources(turn.events, read_inputs or turn.inputs.copy)
    return evaluable
