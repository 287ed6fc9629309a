"""Giving the app a failed or a damaged reply in place of one of its LLM calls."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING, Any

from pixie.errors import MechanicalError
from pixie.llm.recordings import RecordingMissError
from pixie.llm.recordings.matching import Matcher
from pixie.model.exchanges import Reply, Request, TransportFailure
from pixie.model.faults import INJECTED, FaultKind, LlmFault
from pixie.plain import Json

if TYPE_CHECKING:
    from pixie.llm.recordings.file import Recording

_ERRORS = {
    "rate_limit": (429, "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException"),
    "server_error": (500, "api_error", "INTERNAL", "InternalServerException"),
}
_DROPPED = TransportFailure(type="RemoteProtocolError", message=f"the connection was cut, {INJECTED}")
_TEXT_KEYS = ("content", "text", "response", "generation", "outputText", "output_text")
_CARRIES_CONTENT = re.compile(r"content_?block|response\.\w+\.", re.I)
_NO_TOOL_NOW = {"tool_calls": "stop", "function_call": "stop", "tool_use": "end_turn"}


class FaultError(MechanicalError):
    """An entry's `llm_fault` could not be applied."""


class FaultyCalls:
    """Stands in front of the app's recorded calls. A damaged reply is never recorded.

    An app that starts over sends its earlier requests again, so each of those gets the reply that it had before.
    """

    def __init__(self, fault: LlmFault, calls: Any, recording: Recording | None) -> None:
        self.mode = "record" if calls is None or calls.mode == "live" else calls.mode
        self._fault, self._calls, self._recording = fault, calls, recording
        self._matcher = recording.matcher if recording else Matcher()
        self._requests = self._failures = 0
        self._failing: tuple[str, Reply] | None = None
        self._given: dict[str, Reply] = {}
        self._lock = threading.Lock()

    def find(self, request: Request, server: str | None = None) -> Reply | None:
        key, fault = self._matcher.key(request), self._fault
        with self._lock:
            self._requests += 1
            if self._requests == fault.call:
                self._failing = key, self._failure(key, request, server)
            if self._failing and self._failing[0] == key:
                self._failures += 1
                if fault.times == "always" or self._failures <= fault.times:
                    return self._failing[1]
                if self._failures == fault.times + 1 and key in self._given:
                    return self._given[key]
            return self._sound_reply(key, request, server)

    def keep(self, request: Request, reply: Reply, server: str | None = None) -> None:
        if self._calls is not None:
            self._calls.keep(request, reply, server)

    def unused_error(self) -> FaultError | None:
        if self._failing:
            return None
        return FaultError(
            f'"llm_fault" is for call {self._fault.call}, and the app made {self._requests}',
            'Correct "call", or look for a cache that answers in the model\'s place.',
        )

    def _sound_reply(self, key: str, request: Request, server: str | None) -> Reply | None:
        try:
            reply: Reply | None = self._calls.find(request, server) if self._calls else None
        except RecordingMissError:
            if key not in self._given:
                raise
            reply = None
        if reply is not None:
            self._given[key] = reply
        return self._given.get(key)

    def _failure(self, key: str, request: Request, server: str | None) -> Reply:
        kind = self._fault.kind
        try:
            sound = self._sound_reply(key, request, server)
        except RecordingMissError:
            if kind in ("empty_reply", "broken_tool_arguments"):
                raise
            sound = None  # A call that always fails was never recorded.
        if sound is None and self._recording is not None:
            recorded = self._recording.stored.calls.get("app", [])
            sound = next((one["reply"] for one in recorded[self._fault.call - 1 :]), None)
        return damaged(kind, sound)


def damaged(kind: FaultKind, reply: Reply | None) -> Reply:
    if kind in _ERRORS:
        return _error_reply(*_ERRORS[kind])
    if kind == "cut_stream":
        if reply is None or "events" not in reply:
            return Reply(raises=_DROPPED)
        return reply | {
            "events": reply["events"][: len(reply["events"]) // 2],
            "raises": _DROPPED,
            "unclosed": True,
        }
    if reply is None:
        raise FaultError(
            f"the fault {kind} damages a recorded reply, and this call has none",
            'Record the entry without "llm_fault" first: pixie test --llm auto',
        )
    change = _emptied if kind == "empty_reply" else _with_broken_arguments
    result = reply.copy()
    if "json" in reply:
        result["json"] = change(reply["json"])
    if "events" in reply:
        kept = (one for one in reply["events"] if kind != "empty_reply" or not _carries_content(one))
        result["events"] = [one | {"data": change(one["data"])} for one in kept]
    if result == reply:
        lacks = "text" if kind == "empty_reply" else "tool call with arguments"
        raise FaultError(
            f"the fault {kind} changes nothing, since the reply has no {lacks}", 'Correct "call".'
        )
    return result


def _error_reply(status: int, kind: str, google_status: str, aws_type: str) -> Reply:
    """Each SDK finds its own keys here. The headers let it retry as it would, but at once."""
    message = f"{kind}, {INJECTED}"
    error = {"type": kind, "message": message, "code": status, "status": google_status}
    return Reply(
        status=status,
        content_type="application/json",
        headers={"x-should-retry": "true", "retry-after-ms": "1", "x-amzn-errortype": aws_type},
        json={"type": "error", "error": error, "message": message},
    )


def _carries_content(event: Json) -> bool:
    named = event["data"].get("type") if isinstance(event["data"], dict) else None
    return bool(_CARRIES_CONTENT.match(str(event.get("event") or named)))


def _emptied(value: Json, key: str = "") -> Json:
    if isinstance(value, dict):
        return {name: _emptied(item, name) for name, item in value.items() if name not in _NO_TOOL_NOW}
    if isinstance(value, list):
        if key == "parts":
            return [{"text": ""}]
        return [] if key in ("content", "output") else list(map(_emptied, value))
    if isinstance(value, str) and key in _TEXT_KEYS:
        return ""
    return _NO_TOOL_NOW.get(value, value) if isinstance(value, str) and "reason" in key.lower() else value


def _with_broken_arguments(value: Json, parent: str = "") -> Json:
    """Arguments that come as text are no longer JSON. Those that come as an object are missing."""
    if isinstance(value, list):
        return [_with_broken_arguments(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    kind, keys = str(value.get("type")), ["arguments", "args", "partial_json"]
    keys += ["input"] if kind == "tool_use" or parent == "toolUse" else []
    keys += ["delta"] if kind.endswith("arguments.delta") else []
    inner = {
        key: item if key == "tools" else _with_broken_arguments(item, key) for key, item in value.items()
    }
    return inner | {key: _broken(key, value[key]) for key in keys if key in value}


def _broken(key: str, arguments: Json) -> Json:
    if isinstance(arguments, str):  # Anthropic's SDK completes cut JSON, so it is given none.
        return "" if key == "partial_json" else arguments.replace("}", "")
    return {} if isinstance(arguments, dict) else arguments
