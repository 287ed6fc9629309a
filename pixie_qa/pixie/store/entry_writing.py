"""This module turns a trial into the files of its folder."""

from __future__ import annotations

import orjson

from pixie import media, plain, redaction
from pixie.model import codec
from pixie.model.captures import NamedData
from pixie.model.events import EventLines
from pixie.model.results import TrialResult
from pixie.plain import JsonObject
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
    # A dataset's files are moved out first, so that none is written as JSON.
    has_named_files = media.NamedFile.any_exist
    lines = kept.packed(lines) if has_named_files else lines
    contents = _without_redacting(lines, None if has_named_files else kept) or {
        name: to_jsonl(lines[name], *_CAPTURED.get(name, ())) for name in lines
    }
    if evidence.printed:
        contents[PRINTED] = plain.to_bytes(redaction.redact_text(evidence.printed))
    return contents


def named_values(items: list[NamedData]) -> list[JsonObject]:
    if items and items[0].turn is not None:
        return [{"turn": item.turn, "name": item.name, "value": item.value} for item in items]
    return [{"name": item.name, "value": item.value} for item in items]


def _without_redacting(
    lines: dict[str, list[JsonObject]], kept: run_files.RunFiles | None
) -> dict[str, bytes] | None:
    """This is far quicker than `to_jsonl`. It returns None if there may be a secret, or a value that orjson refuses.

    Any files in `lines` are first moved to `kept`.
    """
    try:
        contents = {name: b"\n".join([*map(orjson.dumps, objects), b""]) for name, objects in lines.items()}
    except TypeError:
        contents = {}
    searched = contents
    if len(contents.get(TRACE, b"")) > _LONG_TRACE:
        searched = contents | {TRACE: _trace_without_inputs(lines)}
    text = b"".join(searched.values())
    if contents and redaction.is_free_of(text, run_files.HINT):
        return contents
    if kept and (not contents or kept.may_change(text)) and (packed := kept.packed(lines)) != lines:
        lines.update(packed)
        return _without_redacting(lines, None)
    return None if not contents or redaction.may_hold_secret(text.decode()) else contents


def _trace_without_inputs(lines: dict[str, list[JsonObject]]) -> bytes:
    """Searching for secrets is the slowest step for a large input, so its copy in the trace is left out."""
    given = {id(line["value"]) for line in lines[INPUTS]}
    return orjson.dumps(
        [line | {"data": None} if id(line.get("data")) in given else line for line in lines[TRACE]]
    )


def to_jsonl(lines: list[JsonObject], *captured: str) -> bytes:
    """Write the lines without their secrets, and mark each that lost one from under the `captured` keys."""
    return plain.to_bytes("".join([redaction.redacted_line(line, *captured) for line in lines]))
