"""A trace as a JSONL file: a `kwargs` line, the events in order, and an `error` line if the run failed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pixie import files, plain
from pixie.errors import FileFormatError
from pixie.instrument import redaction

FORMAT_VERSION = 1
PURPOSES = ("input", "output", "state")
Event = dict[str, Any]

_RECORD_AGAIN = "Correct that line, or record the trace again with `pixie trace`."
_WRAP_KEYS: dict[str, tuple[Any, str]] = {
    "args": (dict, "an object"),
    "raises": (dict, "an object"),
    "data_type": (str | dict, "a type's name or shape"),
}


@dataclass
class Trace:
    path: Path
    input_data: Any = plain.UNSET
    """UNSET if the file has no `kwargs` line, like the trace of a stored result."""
    events: list[Event] = field(default_factory=list)
    """Wrap events, LLM calls and any others. Those of import, setup and teardown are marked `shared`."""
    runnable: str | None = None
    error: dict[str, Any] | None = None
    """The `type` and `message` of what ended the run, if it failed."""

    def wraps(self, *purposes: str) -> Iterator[Event]:
        return (event for event in self.events if event["type"] == "wrap" and event["purpose"] in purposes)


def write_trace(trace: Trace) -> None:
    """Without secrets, and whole or not at all."""
    head = {
        "type": "kwargs",
        "value": trace.input_data,
        "format_version": FORMAT_VERSION,
        "recorded_at": datetime.now(UTC).isoformat(timespec="seconds"),
        **({"runnable": trace.runnable} if trace.runnable else {}),
    }
    rows = [head, *trace.events, *([{"type": "error", "error": trace.error}] if trace.error else [])]
    lines = (redaction.redacted_line(row, "value", "data", "args", "output_messages") for row in rows)
    files.write_atomically(trace.path, "".join(lines))


def read_trace(path: Path) -> Trace:
    trace = Trace(path)
    for number, row in files.read_jsonl(path):
        place = f"{files.shown(path)}, line {number}"
        _check(row, place)
        if row["type"] == "kwargs":
            if trace.input_data is not plain.UNSET:
                raise FileFormatError(f"{place}: a second run starts here", "Keep one run in each file.")
            trace.input_data, trace.runnable = row["value"], row.get("runnable")
        elif row["type"] == "error":
            trace.error = row["error"]
        else:
            trace.events.append(row)
    if trace.input_data is plain.UNSET and not trace.events:
        raise FileFormatError(
            f"{files.shown(path)}, line 1: the trace is empty", "Record it again with `pixie trace`."
        )
    return trace


def _check(row: Any, place: str) -> None:
    if not isinstance(row, dict) or not isinstance(row.get("type"), str):
        raise FileFormatError(
            f'{place}: not an event of a trace, which is an object with a "type"', _RECORD_AGAIN
        )
    if plain.too_deep(row, 2 * plain.MAX_DEPTH + 5):  # a shape is twice as deep as its value
        raise files.nested_too_deep(place)
    version = row.get("format_version", FORMAT_VERSION)
    if type(version) is not int or version > FORMAT_VERSION:
        raise FileFormatError(
            f"{place}: the trace has format {plain.brief(version)}, and this pixie reads up to {FORMAT_VERSION}",
            "Upgrade pixie.",
        )
    if problem := _problem(row):
        raise FileFormatError(f"{place}: {problem}", _RECORD_AGAIN)


def _problem(row: Event) -> str | None:
    """Lines of other types are kept unread, so that a later version can add some."""
    if row["type"] == "kwargs" and "value" not in row:
        return 'the kwargs line has no "value"'
    if row["type"] == "error" and not (isinstance(row.get("error"), dict) and "type" in row["error"]):
        return 'the error line has no "error" with a "type"'
    if row["type"] != "wrap":
        return None
    if not isinstance(row.get("name"), str) or not row["name"]:
        return 'the wrap event has no "name"'
    if row.get("purpose") not in PURPOSES:
        return f'"purpose" is {plain.brief(row.get("purpose"))}, not input, output or state'
    for key, (kind, wanted) in _WRAP_KEYS.items():
        if key in row and not isinstance(row[key], kind):
            return f'"{key}" is {plain.brief(row[key], 40)}, not {wanted}'
    return None
