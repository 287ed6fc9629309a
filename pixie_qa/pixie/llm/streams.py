"""Putting a streamed reply together into the body that the same call would have had unstreamed."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from pixie.llm.replies import json_or_text

Body = dict[str, Any]


def anthropic_message(events: list[Body]) -> Body:
    message: Body = {"usage": {}}
    blocks: dict[int, Body] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        match event.get("type"):
            case "message_start":
                message |= event["message"]
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                for key in event["delta"].keys() & {"text", "partial_json"}:
                    pieces[event["index"], key].append(event["delta"][key])
            case "message_delta":
                counted = {
                    key: count for key, count in (event.get("usage") or {}).items() if count is not None
                }
                message |= {**event["delta"], "usage": (message["usage"] or {}) | counted}
            case "error":
                message["error"] = event["error"]
    for (index, key), texts in pieces.items():
        block = blocks.setdefault(index, {"type": "text"})
        if key == "text":
            block["text"] = block.get("text", "") + "".join(texts)
        elif arguments := "".join(texts):
            block["input"] = json_or_text(arguments)
    return message | {"content": list(blocks.values())}


def chat_completion(chunks: list[Body]) -> Body:
    body: Body = {}
    texts: dict[int, list[str]] = defaultdict(list)
    calls: dict[int, dict[Any, Body]] = defaultdict(dict)
    finish_reasons: dict[int, str | None] = {}
    for chunk in chunks:
        body |= {key: chunk[key] for key in ("model", "usage", "error") if chunk.get(key)}
        for choice in chunk.get("choices") or ():
            index, delta = choice.get("index") or 0, choice.get("delta") or {}
            finish_reasons[index] = choice.get("finish_reason") or finish_reasons.get(index)
            texts[index].append(delta.get("content") or delta.get("refusal") or choice.get("text") or "")
            for part in delta.get("tool_calls") or ():
                place = part.get("id") if part.get("index") is None else part["index"]
                call = calls[index].setdefault(place, {"name": "", "arguments": []})
                function = part.get("function") or {}
                call["id"] = part.get("id") or call.get("id")
                call["name"] = call["name"] or function.get("name") or ""
                call["arguments"].append(function.get("arguments") or "")
    choices = [
        {
            "finish_reason": finish_reason,
            "message": {
                "role": "assistant",
                "content": "".join(texts[index]),
                "tool_calls": [
                    {
                        "id": call["id"],
                        "function": {"name": call["name"], "arguments": "".join(call["arguments"])},
                    }
                    for call in calls[index].values()
                ],
            },
        }
        for index, finish_reason in finish_reasons.items()
    ]
    return body | {"choices": choices}


def response(events: list[Body]) -> Body:
    body: Body = {}
    texts: list[str] = []
    for event in events:
        if event.get("type") == "response.output_text.delta":
            texts.append(event["delta"])
        elif event.get("type") == "error" or event.get("error"):
            body["error"] = event.get("error") or event
        elif isinstance(event.get("response"), dict):
            body = dict(event["response"])
    if not body.get("output") and texts:  # the stream ended before the event that repeats it all
        body["output"] = [{"type": "message", "role": "assistant", "content": "".join(texts)}]
    return body
