"""What happens inside an app while it is tested or recorded: the lines of a trace."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, Self

from pixie.model import codec
from pixie.model.codec import always
from pixie.model.repeats import Repeats
from pixie.plain import UNSET, Json, JsonObject

Purpose = Literal["input", "output", "state"]
PURPOSES: tuple[Purpose, ...] = ("input", "output", "state")
StreamKind = Literal["stream", "async_stream", "cursor"]
Role = Literal["app", "judge", "user"]
_REPEATED = ("input_messages", "tool_definitions")
"""These lists of an LLM call mostly repeat those of the call before it."""
_SAME_DATA = "@same_data"


@dataclass(kw_only=True, eq=False)
class Event:
    """An event of a kind that this release does not know has this class, and keeps its keys."""

    __pydantic_config__ = codec.keys()

    type: str
    at_ms: float | None = None
    """When it started, counted from the start of its entry."""
    turn: int | None = None
    """The turn of a conversation that it belongs to, from 1."""
    nested: bool = False
    """It happened inside a wrapped input, so a test never gets to it."""
    shared: bool = False
    """It happened while the app was imported, set up or torn down."""
    within: list[str] = field(default_factory=list)
    """The names of the output callables that were being recorded around it."""
    redacted: bool = False

    def is_final(self) -> bool:
        return False

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


@dataclass(kw_only=True, eq=False)
class RecordedValue:
    """A recorded value, with what it takes to rebuild it."""

    __pydantic_config__ = codec.keys()

    data: Json = UNSET
    data_type: str | JsonObject | None = None
    unreplayable: str | None = None
    """Why the value cannot be rebuilt, if it cannot."""


@dataclass(kw_only=True, eq=False)
class WrapEvent(Event, RecordedValue):
    """A value or a call that passed through `pixie.wrap`."""

    type: str = always("wrap")
    name: str
    purpose: Purpose
    description: str | None = None
    args: JsonObject | None = None
    """The call's arguments by name. It is None for a wrapped value."""
    not_compared: list[str] = field(default_factory=list)
    """The arguments that are left out of `args` because they are not data."""
    raises: JsonObject | None = None
    stream: StreamKind | None = None
    awaited: bool | None = None
    """Whether the call gave a coroutine, where its signature would say otherwise."""
    stubbed: bool = False
    called: bool = False
    """The dataset had no answer to this input, so `--inputs auto` used the real one."""
    returned: bool = False
    """It is the runnable's return value, which stands in for a wrapped output."""
    effect: str | None = None
    """What a recorded output callable did outside the process."""
    result: RecordedValue | None = None
    """What a stub of this output callable has to give, where `data` does not say all of it."""
    duration_ms: float | None = None

    def is_final(self) -> bool:
        return self.data is not UNSET and self.stream is None


@dataclass(kw_only=True, eq=False)
class LlmCall(Event):
    """One request to a model, and its reply. Messages and tool calls have the form in docs/formats.md."""

    type: str = always("llm_span")
    role: Role = always("app")
    provider: str | None = always(None)
    operation: str | None = always(None)
    request_model: Json = always(None)
    response_model: Json = always(None)
    streamed: bool = always(False)
    replayed: bool = always(False)
    reused: bool = False
    """It was replayed from the local reply store, and not from a recording."""
    input_messages: list[Json] = always([])
    output_messages: list[Json] = always([])
    tool_definitions: list[Json] = always([])
    tool_calls: list[Json] = always([])
    finish_reason: Json = always(None)
    input_tokens: int | None = always(None)
    output_tokens: int | None = always(None)
    cost: float | None = always(None)
    """In US dollars."""
    duration_ms: float | None = always(None)
    error: str | None = None
    incomplete: str | None = None
    """Why the model may have done more than this event shows."""
    evaluator: str | None = None
    """The name of the evaluator that made the call, if one did."""
    request: JsonObject | None = None
    """The `Request` as it went over HTTP. Only a trace has this and `reply`, which become an entry's recording."""
    reply: JsonObject | None = None
    phase: str | None = None
    """In a trace, the phase that made a shared call, such as `setup`."""

    def share_objects_with(self, earlier: LlmCall) -> None:
        """Hold the earlier call's messages and tools where they are equal, so that memory has each once."""
        pairs = [(getattr(self, key), getattr(earlier, key)) for key in _REPEATED]
        if self.request and earlier.request:
            before = earlier.request["body"]
            pairs += [(part, before.get(key)) for key, part in self.request["body"].items()]
        for mine, theirs in (pair for pair in pairs if type(pair[0]) is type(pair[1]) is list):
            for place, (item, same) in enumerate(zip(mine, theirs, strict=False)):
                if item == same:
                    mine[place] = same


@dataclass(kw_only=True, eq=False)
class Connection(Event):
    """Traffic that is neither a wrap's nor an LLM call. Its type is `server` if the app's own server took part."""

    type: str = always("network")
    address: str
    where: str
    """The line of the user's code that made it."""
    request: str | None = None
    """The method and the path of an HTTP request."""
    wrapped: bool = False
    """It was made inside a wrapped output or state."""


_ONLY_WRAPS = frozenset((WrapEvent,))
_CLASSES: dict[object, type[Event]] = {
    "wrap": WrapEvent,
    "llm_span": LlmCall,
    "network": Connection,
    "server": Connection,
}


def decode_event(stored: Json) -> Event:
    kind = stored.get("type") if isinstance(stored, dict) else None
    return codec.decode(_CLASSES.get(kind, Event) if isinstance(kind, str) else Event, stored)


class EventLines:
    """It turns the events of one file into lines or back, in order. A message or a tool is in the file once."""

    def __init__(self) -> None:
        self._repeats: dict[str, Repeats] = defaultdict(Repeats)
        self._last_data: dict[str, Json] = {}
        """By name, the data of the latest wrap that had any. Each turn of a conversation may read it again."""

    def line(self, event: Event) -> JsonObject:
        line = codec.encode(event)
        if type(event) is not WrapEvent:
            for key in _REPEATED if type(event) is LlmCall else ():
                line[key] = self._repeats[key].packed(line[key])
        elif event.turn and (data := event.data) is not UNSET:
            if self._last_data.get(event.name, UNSET) is not data:
                self._last_data[event.name] = data
            elif _is_worth_referring_to(data):
                del line["data"]
                line[_SAME_DATA] = True
        return line

    def event(self, line: Json) -> Event:
        event = decode_event(line)
        if event.turn and type(event) is WrapEvent:
            if vars(event).pop(_SAME_DATA, False):
                if event.name not in self._last_data:
                    raise codec.DecodeError(f'"{_SAME_DATA}" follows no wrap named {event.name!r}')
                event.data = self._last_data[event.name]
            elif event.data is not UNSET:
                self._last_data[event.name] = event.data
        for key in _REPEATED if type(event) is LlmCall else ():
            try:
                setattr(event, key, self._repeats[key].unpacked(getattr(event, key)))
            except ValueError as problem:
                raise codec.DecodeError(f'in "{key}", {problem}') from None
        return event


def _is_worth_referring_to(data: Json) -> bool:
    return isinstance(data, dict | list) or (isinstance(data, str) and len(data) > 200)


def wraps_in(events: list[Event], *purposes: Purpose) -> list[WrapEvent]:
    """Return the wrap events, or only those with one of these purposes."""
    purposes = purposes or PURPOSES
    return [event for event in events if type(event) is WrapEvent and event.purpose in purposes]


def are_all_wraps(events: list[Event]) -> bool:
    return _ONLY_WRAPS.issuperset(map(type, events))


def llm_calls_in(events: list[Event]) -> list[LlmCall]:
    return [event for event in events if type(event) is LlmCall]
