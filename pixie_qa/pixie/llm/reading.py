"""Reading a request and its reply with their provider, and telling whether the call failed or was read in full."""

from __future__ import annotations

from dataclasses import dataclass, field

from pixie import plain
from pixie.llm.providers import Answer, Prompt, message
from pixie.llm.providers.registry import Route
from pixie.llm.streams import json_or_text
from pixie.model.exchanges import FREE_OPERATIONS, Reply, Request
from pixie.plain import JsonObject

_UNEXPECTED_SHAPE = (AttributeError, KeyError, TypeError, IndexError, ValueError)
_UNREADABLE = "pixie could not read the reply"


@dataclass
class ReadReply:
    answer: Answer = field(default_factory=Answer)
    body: JsonObject = field(default_factory=dict)
    """The reply's JSON. For a stream, it is the events joined."""
    error: str | None = None
    """Why the call failed, if it did."""
    incomplete: str | None = None
    """Why the model may have done more than `answer` shows."""

    @property
    def tool_calls(self) -> list[JsonObject]:
        return [call for said in self.answer.messages for call in said.get("tool_calls", ())]


def read_request(route: Route, request: Request) -> Prompt:
    try:
        return route.provider.read_request(request)
    except _UNEXPECTED_SHAPE:  # the server will most likely refuse it
        body = request["body"]
        whole = message("user", plain.dumps(body))
        return Prompt(model=body.get("model"), messages=[whole], streamed=bool(body.get("stream")))


def read_reply(route: Route, reply: Reply) -> ReadReply:
    read, answer_key = ReadReply(), route.endpoint.answer_key
    try:
        read.body = _body(route, reply)
        headers = reply.get("headers")
        read.answer = route.provider.read_reply(
            read.body | {"http_headers": headers} if headers else read.body
        )
    except _UNEXPECTED_SHAPE:
        # The app may well have read what pixie could not.
        if _is_success(reply) and "raises" not in reply and not read.body.get("error"):
            return ReadReply(incomplete=_UNREADABLE)
        read.incomplete = _UNREADABLE if "status" in reply and _is_success(reply) else None
    if route.endpoint.operation in FREE_OPERATIONS:
        read.answer.input_tokens = read.answer.output_tokens = read.answer.billed = 0
    error = _failure(reply, read)
    if answer_key is not None:
        has_answer = any(read.body.get(key) is not None for key in answer_key.split("|"))
        error = error or _failure_in_body(reply, read, has_answer)
        read.incomplete = _what_is_missing(reply, read, has_answer, has_failed=bool(error)) or read.incomplete
    read.error = error and plain.cut(error, 500)
    return read


def is_reusable(route: Route, reply: Reply, read: ReadReply) -> bool:
    """Whether this is a whole answer that was paid for, and not the state of a file or a job on the server."""
    is_whole = not (read.error or read.answer.is_pending or reply.get("unread_rest"))
    return is_whole and route.endpoint.method == "POST" and route.endpoint.operation not in FREE_OPERATIONS


def _body(route: Route, reply: Reply) -> JsonObject:
    if "events" in reply:
        # Only the name of an AWS event says what it is, so a provider gets it as boto3 gives it to the app.
        is_named = reply.get("framing") == "aws"
        events = [
            {event["event"]: event["data"]} if is_named and "event" in event else event["data"]
            for event in reply["events"]
            if isinstance(event["data"], dict)
        ]
        return route.provider.join_stream(events)
    body = reply.get("json") or json_or_text(reply.get("text", ""))
    if isinstance(body, list) and body and not _is_success(reply):  # Google puts a stream's error in a list.
        body = body[0]
    return body if isinstance(body, dict) else {}


def _is_success(reply: Reply) -> bool:
    return 200 <= reply.get("status", 200) < 300


def _stated_error(body: JsonObject) -> object:
    stated = body.get("error")
    return (stated.get("message") or stated) if isinstance(stated, dict) else stated


def _failure(reply: Reply, read: ReadReply) -> str | None:
    if "raises" in reply:
        return f"{reply['raises']['type']}: {reply['raises']['message']}".removesuffix(": ")
    if "status" not in reply:
        return "no reply had come when the app stopped waiting"
    if _is_success(reply):
        return None
    stated = _stated_error(read.body) or read.body.get("message") or read.body.get("Message")
    return f"HTTP {reply['status']}: {stated or reply.get('text', '')}".removesuffix(": ")


def _failure_in_body(reply: Reply, read: ReadReply, has_answer: bool) -> str | None:
    if stated := _stated_error(read.body):
        return str(stated)
    if read.answer.is_pending or reply.get("unread_rest"):
        return None
    if "events" in reply:
        is_done = read.answer.finish_reason or any(
            event["data"] == "[DONE]" for event in reply["events"][-1:]
        )
        return None if is_done else "the stream ended before the reply did"
    return None if has_answer else "the reply holds no answer"


def _what_is_missing(reply: Reply, read: ReadReply, has_answer: bool, *, has_failed: bool) -> str | None:
    if not _is_success(reply) or ("raises" in reply and "status" not in reply):
        return None
    if read.answer.is_pending:
        return "the app did not fetch the end of a response that ran in the background"
    if reply.get("unread_rest") and not read.answer.finish_reason:
        return "the app did not read the reply to its end"
    if "events" not in reply:
        has_body = any(map(reply.get, ("json", "text", "base64")))
        return _UNREADABLE if has_body and not has_answer and not read.body.get("error") else None
    if any(
        isinstance(event["data"], str) and event["data"] not in ("", "[DONE]") for event in reply["events"]
    ):
        return _UNREADABLE
    if has_failed:
        return "the reply broke off"
    return None if read.answer.finish_reason or read.answer.messages else _UNREADABLE
