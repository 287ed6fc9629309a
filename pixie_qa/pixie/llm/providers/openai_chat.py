"""OpenAI's chat completions, completions and embeddings, which many other servers copy and bend."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from pixie import plain
from pixie.llm.providers.anthropic import read_blocks, stated_cost
from pixie.llm.providers.messages import as_list, count, message, text_of, tool_call
from pixie.llm.providers.protocol import Answer, Charge, Endpoint, Prompt
from pixie.llm.streams import json_or_text
from pixie.model.exchanges import Request
from pixie.plain import Json, JsonObject


class OpenAIChat:
    name = "openai"
    endpoints = (
        Endpoint("/chat/completions", "chat", "choices", ("messages",), "chat"),
        Endpoint("/completions", "completions", "choices", ("model", "prompt"), "chat"),
        Endpoint("/embeddings", "embeddings", "data", ("model", "input"), "embeddings"),
        Endpoint("/deployments/[^/]+/embeddings", "embeddings", "data", ("input",), "embeddings"),
    )

    def read_request(self, request: Request) -> Prompt:
        body = request["body"]
        given = as_list(body.get("messages") or body.get("input") or body.get("prompt"))
        return Prompt(
            model=body.get("model"),
            messages=[one for item in given for one in read_message(item)],
            tools=[tool.get("function", tool) for tool in body.get("tools") or body.get("functions") or ()],
            streamed=bool(body.get("stream")),
        )

    def read_reply(self, body: JsonObject) -> Answer:
        answer = answer_with_usage(body)
        for choice in body.get("choices") or ():
            answer.messages += read_message(choice.get("message") or {"content": choice.get("text")})
            answer.finish_reason = answer.finish_reason or choice.get("finish_reason")
        return answer

    def join_stream(self, events: list[JsonObject]) -> JsonObject:
        body: JsonObject = {}
        choices: dict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
        for event in events:
            given = event.get("choices") or ()
            # Moonshot puts the usage into a choice, and Groq under a key of its own.
            for holder in (*given, event.get("x_groq") or {}, event):
                body |= {
                    key: holder[key] for key in ("model", "usage", "error", "service_tier") if holder.get(key)
                }
            for choice in given:
                choices[choice.get("index") or 0].add(choice)
        return body | {"choices": [choice.whole() for choice in choices.values()]}


@dataclass
class _StreamedCall:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        return isinstance(json_or_text("".join(self.arguments)), dict)


class _StreamedChoice:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[_StreamedCall] = []
        self._finish_reason: str | None = None

    def add(self, choice: JsonObject) -> None:
        delta = choice.get("delta") or choice.get("message") or {}
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        content = delta.get("content") or delta.get("refusal") or choice.get("text")
        said = read_blocks("assistant", content)[-1]
        self._texts.append(said["content"])
        self._thinking.append(_thinking(delta) or said.get("thinking", ""))
        for part in (*said.get("tool_calls", ()), *_calls(delta)):
            name, arguments = _name_and_arguments(part)
            call = self._call_for(part.get("index"), part.get("id") or None, name, arguments)
            call.id = call.id or part.get("id")
            if name and name != call.name:  # Some servers repeat the name, and some send it in pieces.
                call.name += name
            call.arguments.append("" if arguments is None else plain.as_text(arguments))

    def _call_for(
        self, index: int | None, call_id: str | None, name: str | None, arguments: Json
    ) -> _StreamedCall:
        """Servers leave out the index or the id, give every call the same one, or give every piece a new id."""
        at_index = [call for call in self._calls if index is None or call.index == index]
        call = next((call for call in reversed(at_index) if call_id and call.id == call_id), None)
        if call is None and at_index and not (name and call_id and at_index[-1].id):
            call = at_index[-1]
        if call is None:
            self._calls.append(call := _StreamedCall(index, call_id))
        elif (str(arguments).startswith("{") or (name and name != call.name)) and call.is_whole():
            self._calls.append(call := _StreamedCall(index, call_id, name or call.name))
        return call

    def whole(self) -> JsonObject:
        calls = [
            {"id": call.id, "name": call.name, "arguments": "".join(call.arguments)} for call in self._calls
        ]
        said = {"content": "".join(self._texts), "thinking": "".join(self._thinking), "tool_calls": calls}
        return {"finish_reason": self._finish_reason, "message": said}


def answer_with_usage(body: JsonObject) -> Answer:
    answer, usage = Answer(model=body.get("model")), body.get("usage") or {}
    keys = ("prompt_tokens", "completion_tokens")
    input_key, output_key = (
        keys if usage.get("prompt_tokens") is not None else ("input_tokens", "output_tokens")
    )
    sent = usage.get(input_key)
    if sent is None and usage.get("total_tokens"):  # some embedders and rerankers give nothing else
        sent = usage["total_tokens"] - count(usage, "completion_tokens", "output_tokens")
    if isinstance(sent, int):
        # Gemini and xAI count thinking in the total alone, and bill it as output.
        written = max(count(usage, output_key), count(usage, "total_tokens") - sent)
        answer.input_tokens, answer.output_tokens, answer.billed = sent, written, stated_cost(usage)
        context = {"service_tier": body["service_tier"]} if body.get("service_tier") else {}
        # The price list knows one pair of names for each endpoint, whichever pair this server uses.
        counts = {
            "prompt_tokens": sent,
            "input_tokens": sent,
            "completion_tokens": written,
            "output_tokens": written,
        }
        answer.charges = [Charge({"usage": usage | counts}, answer.model, context)]
    return answer


def read_message(item: Json) -> list[JsonObject]:
    if not isinstance(item, dict):
        return [message("user", plain.as_text(item))]
    # Some compatible servers put Anthropic's blocks into the content.
    *results, said = read_blocks(item.get("role") or "assistant", item.get("content") or item.get("refusal"))
    if thinking := _thinking(item):
        said["thinking"] = thinking
    for call in _calls(item):
        name, arguments = _name_and_arguments(call)
        if not name:
            raise ValueError("a tool call has no name")
        said.setdefault("tool_calls", []).append(tool_call(call.get("id"), name, arguments))
    if "tool_call_id" in item:
        said["tool_call_id"] = item["tool_call_id"]
    return [*results, said]


def _thinking(item: JsonObject) -> str:
    return text_of(item.get("reasoning_content") or item.get("reasoning") or item.get("thinking"))


def _calls(item: JsonObject) -> list[JsonObject]:
    """`function_call` is the older form of the same, and some servers send a call in both."""
    return as_list(item.get("tool_calls") or item.get("function_call") or None)


def _name_and_arguments(call: JsonObject) -> tuple[str | None, Json]:
    function = call.get("function") or call.get("custom") or call
    return function.get("name"), function.get("arguments", function.get("input"))
