"""Reads and writes a trace file: a `kwargs` line, the events in order, and an `error` line if the run failed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from pixie import files, plain, redaction
from pixie.errors import FileFormatError, MechanicalError
from pixie.model import codec
from pixie.model.codec import always
from pixie.model.events import Event, EventLines, LlmCall, Purpose, WrapEvent, wraps_in
from pixie.model.rows import ErrorInfo
from pixie.plain import UNSET, Json, JsonObject
from pixie.tracing.exchanges import ExchangeLines

SHARED_FILE = "_setup.jsonl"
"""In a folder of traces, this holds the events of import, setup and teardown once for all of them."""
_RECORD_AGAIN = "Correct that line, or record the trace again with `pixie trace`."
_OWN_KEYS = ("recorded_at", "conversation", "conversation_id")
"""These join and order a conversation's parts, so a user's pattern for digits must not touch them."""
_CAPTURED = ("value", "data", "args", "raises", "tool_calls", "output_messages")


class UnusableTraceError(MechanicalError):
    """The trace cannot become an entry that the app would pass."""


@dataclass(kw_only=True, eq=False)
class NextTurn(Event):
    """The events after this one belong to a conversation's next turn, whose `input_data` is `value`."""

    type: str = always("turn")
    value: Json


@dataclass
class Trace:
    path: Path
    input_data: Json = UNSET
    """It is UNSET if the file has no `kwargs` line, like the trace of a stored result."""
    events: list[Event] = field(default_factory=list)
    runnable: str | None = None
    error: ErrorInfo | None = None
    """What ended the run, if it failed."""
    conversation: str | None = None
    """If the run is a conversation or a part of one, this is the same in all of its parts."""
    conversation_id: str | None = None
    """What `pixie.conversation().id` was in this run. A test gives the app another."""
    started_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))

    def turns(self) -> list[Trace]:
        """Return a trace for each call of the app. Only the last can have failed."""
        turns = [replace(self, events=[], error=None)]
        for event in self.events:
            if isinstance(event, NextTurn):
                turns.append(replace(self, input_data=event.value, events=[], error=None))
            else:
                turns[-1].events.append(event)
        turns[-1].error = self.error
        return turns

    def reached(self, *purposes: Purpose, shared: bool = False) -> list[WrapEvent]:
        """Return the wraps that a test reaches: those of the entry, or with `shared` those of import, setup and teardown."""
        return [one for one in wraps_in(self.events, *purposes) if not one.nested and one.shared == shared]

    def unreplayable(self) -> dict[str, MechanicalError]:
        """Return, by name, an error for each input that a test could not give the app again."""
        events = self.reached("input", shared=True) + self.reached("input")
        return {
            event.name: self.unusable(f"the input {event.name!r} cannot be replayed: {why[0]}", why[1])
            for event in events
            if (why := _why_unreplayable(event))
        }

    def unusable(self, cause: str, fix: str) -> MechanicalError:
        return UnusableTraceError(f"{files.shown(self.path)}: {cause}", fix)


def joined(parts: list[Trace]) -> Trace:
    """Return one trace of a conversation's parts, which are given in order. It ends with the first that failed."""
    whole = replace(parts[0], events=list(parts[0].events))
    for part in parts[1:]:
        if whole.error is None:
            whole.events += [NextTurn(value=part.input_data), *part.events]
            whole.error = part.error
    return whole


def _why_unreplayable(event: WrapEvent) -> tuple[str, str] | None:
    """Return the cause and the fix if a test could not give the app this input again."""
    if event.unreplayable:
        fix = (
            "Wrap the data that the app takes from it instead, or use pixie.register_type. Then record again."
        )
        return event.unreplayable, fix
    if event.data is UNSET and not event.raises:
        fix = "Wrap the function that sets the time limit or waits for the call, and record again."
        return "its call was cancelled, or had not finished when the run ended", fix
    return None


def write_trace(trace: Trace) -> None:
    """Write the trace without its secrets, whole or not at all."""
    head = {
        "type": "kwargs",
        "value": trace.input_data,
        "format_version": codec.VERSIONS["trace"],
        **({"runnable": trace.runnable} if trace.runnable else {}),
    }
    own = zip(_OWN_KEYS, (trace.started_at, trace.conversation, trace.conversation_id), strict=True)
    lines = [_line(head, {key: value for key, value in own if value})]
    event_lines, exchange_lines = EventLines(), ExchangeLines()
    for event in trace.events:
        row = _join_split_secrets(event_lines.line(event))
        lines.append(_line(row, exchange_lines.packed(_take_exchange(row))))
    if trace.error:
        lines.append(_line({"type": "error", "error": codec.encode(trace.error)}, {}))
    files.write_output(trace.path, "".join(lines))


def _line(row: JsonObject, clean: JsonObject) -> str:
    """Return the line for a row, which is redacted here, and for the keys of `clean`, which need not be."""
    return plain.dumps(_redacted(row) | clean) + "\n"


def _redacted(row: JsonObject) -> JsonObject:
    return redaction.redacted_row(row, *_CAPTURED) if redaction.may_hold_secret(plain.dumps(row)) else row


def _take_exchange(row: JsonObject) -> JsonObject:
    """Remove an LLM call's `request` and `reply` from its row, and return them."""
    return {key: row.pop(key) for key in ("request", "reply") if key in row and row["type"] == "llm_span"}


def _join_split_secrets(event: JsonObject) -> JsonObject:
    """Join the chunks of a stream if a secret is split over them, since it would not be found in any one chunk."""
    chunks = event.get("data")
    if "stream" not in event or not isinstance(chunks, list) or not all(type(one) is str for one in chunks):
        return event
    whole = "".join(chunks)
    clean = redaction.redact_text(whole)
    is_split = clean != whole and clean != "".join(redaction.redact(chunks))
    return event | {"data": [whole]} if is_split else event


@dataclass
class _FirstLine:
    value: Json
    runnable: str | None = None
    conversation: str | None = None
    conversation_id: str | None = None
    recorded_at: str = ""


def read_trace(path: Path, *, first_line_only: bool = False) -> Trace:
    trace, lines, exchanges = Trace(path), EventLines(), ExchangeLines()
    for number, row in files.read_jsonl(path):
        place = f"{files.shown(path)}, line {number}"
        if plain.too_deep(row, 2 * plain.MAX_DEPTH + 5):  # A shape is twice as deep as its value.
            raise files.nested_too_deep(place)
        try:
            _add_line(trace, lines, exchanges, row, place)
        except codec.DecodeError as problem:
            raise FileFormatError(f"{place}: {problem}", _RECORD_AGAIN) from None
        if first_line_only:
            return trace
    if trace.input_data is UNSET and not trace.events:
        raise FileFormatError(
            f"{files.shown(path)}, line 1: the trace is empty", "Record it again with `pixie trace`."
        )
    return trace


def _add_line(trace: Trace, lines: EventLines, exchanges: ExchangeLines, row: Json, place: str) -> None:
    if not isinstance(row, dict) or not isinstance(row.get("type"), str):
        raise codec.DecodeError('not an event of a trace, which is an object with a "type"')
    codec.check_version("trace", row.get("format_version"), place)
    exchange = _take_exchange(row)  # It is redacted again as it becomes a recording.
    own = {key: row[key] for key in _OWN_KEYS if key in row}
    # pixie-qa's traces were never redacted, and the user may have added a pattern since recording.
    row = _redacted(row)
    if row["type"] == "kwargs":
        if trace.input_data is not UNSET:
            raise FileFormatError(f"{place}: a second run starts here", "Keep one run in each file.")
        first = codec.decode(_FirstLine, row | own)
        trace.input_data, trace.runnable = first.value, first.runnable
        trace.conversation_id = first.conversation_id
        trace.conversation, trace.started_at = first.conversation, first.recorded_at
    elif row["type"] == "turn":
        trace.events.append(codec.decode(NextTurn, row))
    elif row["type"] == "error":
        trace.error = codec.decode(ErrorInfo, row.get("error"))
    elif "purpose" in row and row["type"] != "wrap":
        raise codec.DecodeError(f'"type" is {plain.brief(row["type"])}, not "wrap"')
    else:
        trace.events.append(event := lines.event(row))
        if exchange and isinstance(event, LlmCall):
            event.request, event.reply = exchanges.unpacked(exchange)
