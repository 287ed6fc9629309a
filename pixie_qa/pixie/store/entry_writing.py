"""This module turns a trial into the files of its folder."""

from __future__ import annotations

from pixie import json_bytes, media, plain, redaction
from pixie.model import codec
from pixie.model.captures import NamedData
from pixie.model.events import EventLines
from pixie.model.results import TrialResult
from pixie.plain import Json, JsonObject
from pixie.store import run_files
from pixie.store.layout import CONFIG, EVALUATIONS, INPUTS, OUTPUTS, PRINTED, TRACE

_LONG_TRACE = 10_000
# These keys of each file's lines hold what the app was given or gave. Losing a secret there marks the line.
_CAPTURED = {
    CONFIG: ("expectation",),
    INPUTS: ("value",),
    OUTPUTS: ("value",),
    TRACE: ("data", "args", "tool_calls", "output_messages"),
}


def to_files(trial: TrialResult, kept: run_files.RunFiles) -> dict[str, bytes]:
    evidence = trial.evidence
    lines = {
        CONFIG: [codec.encode(trial.info)],
        INPUTS: named_values(evidence.inputs),
        OUTPUTS: named_values(evidence.outputs),
        EVALUATIONS: list(map(codec.encode, trial.rows)),
    }
    if evidence.events:
        lines[TRACE] = list(map(EventLines().line, evidence.events))
    is_packed = (
        media.NamedFile.any_exist
    )  # A dataset's files are moved out first, so that none is written as JSON.
    contents, text = _encoded(lines := kept.packed(lines) if is_packed else lines)
    if not redaction.is_free_of(text, run_files.HINT):
        if not is_packed and kept.may_change(text) and (packed := kept.packed(lines)) != lines:
            contents, text = _encoded(lines := packed)
        if redaction.may_hold_secret(text.decode()):
            known: dict[int, Json] = {}
            contents = {name: to_jsonl(lines[name], *_CAPTURED.get(name, ()), known=known) for name in lines}
    if evidence.printed:
        contents[PRINTED] = plain.to_bytes(redaction.redact_text(evidence.printed))
    return contents


def named_values(items: list[NamedData]) -> list[JsonObject]:
    if items and items[0].turn is not None:
        return [{"turn": item.turn, "name": item.name, "value": item.value} for item in items]
    return [{"name": item.name, "value": item.value} for item in items]


def _encoded(lines: dict[str, list[JsonObject]]) -> tuple[dict[str, bytes], bytes]:
    """Return each file's content before redaction, and the text to search for secrets and files."""
    searched = contents = {name: json_bytes.jsonl(objects) for name, objects in lines.items()}
    # Searching is the slowest step for a large input, so its copy in the trace is left out.
    if len(contents.get(TRACE, b"")) > _LONG_TRACE:
        given = {id(line["value"]) for line in lines[INPUTS]}
        rest = [line | {"data": None} if id(line.get("data")) in given else line for line in lines[TRACE]]
        searched = contents | {TRACE: json_bytes.dumps(rest)}
    return contents, b"".join(searched.values())


def to_jsonl(lines: list[JsonObject], *captured: str, known: dict[int, Json] | None = None) -> bytes:
    """Write the lines without their secrets. `redaction.redacted_row` explains the other arguments."""

    def written(line: JsonObject) -> bytes:
        text = json_bytes.dumps(line)
        if redaction.may_hold_secret(text.decode()):
            text = json_bytes.dumps(redaction.redacted_row(line, *captured, known=known))
        return text + b"\n"

    return b"".join(map(written, lines))
