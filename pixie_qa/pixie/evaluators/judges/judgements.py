"""This asks a model for a judgement that fits a schema, and accepts nothing else."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from pixie import redaction
from pixie.evaluators.judges import attachments
from pixie.evaluators.judges.endpoints import Endpoint, JudgeError
from pixie.evaluators.quoting import brief
from pixie.media import Media
from pixie.plain import Json, JsonObject

Schema = JsonObject
_Send = Callable[[str, JsonObject], Awaitable[Any]]
# Anthropic demands a limit, and a model's thinking counts toward it.
ANTHROPIC_MAX_TOKENS = 16_000
_EXPECTED_REPLY_TOKENS = 400
_CODE_BLOCK = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
# Some servers leave a model's thinking at the start of its text.
_THINKING = re.compile(r"\A\s*<(think|thinking|thought|reasoning)>.*?</\1>", re.DOTALL)
_CUT_OFF = ("max_tokens", "length", "model_context_window_exceeded")
_REFUSED = ("refusal", "content_filter")
_OTHER_MODEL = (
    "Choose a model and an endpoint that support JSON-schema output, with PIXIE_JUDGE_MODEL or model=."
)


class Answer(NamedTuple):
    text: str
    stop: str | None
    stop_details: str = ""


def record(properties: dict[str, Schema]) -> Schema:
    """Return an object's schema in the strict form that both providers enforce. A model writes the keys in order."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def explained(name: str, schema: Schema) -> Schema:
    """Claude may take a field named `reasoning` for an attempt to extract its thinking, and refuse."""
    return record({"explanation": {"type": "string"}, name: schema})


def graded(grades: Iterable[str]) -> Schema:
    return explained("grade", {"type": "string", "enum": [*grades]})


async def ask(
    endpoint: Endpoint,
    system: str,
    prompt: str,
    schema: Schema,
    max_tokens: int | None,
    attached: Sequence[Media] = (),
    earlier: Sequence[JsonObject] = (),
) -> Json:
    """Return the model's judgement, which fits the schema. `earlier` has the messages that come before the prompt."""
    estimate = (
        len("".join([system, prompt, *(message["content"] for message in earlier)]).encode()) // 3
        + _EXPECTED_REPLY_TOKENS
        + attachments.TOKENS_EACH * len(attached)
    )
    messages = [*earlier, {"role": "user", "content": attachments.content(endpoint, prompt, attached)}]
    asking = _ask_anthropic if endpoint.provider == "anthropic" else _ask_openai
    send = partial(endpoint.request, estimated_tokens=estimate)
    try:
        answer = await asking(send, system, messages, schema, max_tokens)
    except (AttributeError, LookupError, TypeError):  # The SDKs pass on whatever came with a 200.
        fix = f"Check that {endpoint.url_setting} is that of the API."
        raise unusable(endpoint, "sent a reply that holds no message", fix) from None
    _require_finished(endpoint, answer)
    text = _THINKING.sub("", answer.text)
    block = _CODE_BLOCK.fullmatch(text.strip())  # A server that ignores the schema may send one.
    try:
        judgement = json.loads(block[1] if block else text, object_pairs_hook=_each_key_once)
    except json.JSONDecodeError:
        problem = "answered in prose, not with a JSON verdict" if text.strip() else "sent an empty answer"
        raise unusable(endpoint, problem, _OTHER_MODEL, text) from None
    except (ValueError, RecursionError) as problem:
        raise unusable(endpoint, "gave an unusable verdict", _OTHER_MODEL, text, str(problem)) from None
    judgement = _respelled(judgement, schema)
    if error := best_match(Draft202012Validator(schema).iter_errors(judgement)):
        why = f"at {error.json_path}, {redaction.redact_text(error.message)[:200]}"
        raise unusable(endpoint, "gave an unusable verdict", _OTHER_MODEL, text, why)
    return judgement


def _require_finished(endpoint: Endpoint, answer: Answer) -> None:
    """A reply that stopped for one of these reasons is no verdict, even if its text reads as one."""
    text, stop, details = answer
    if stop in _CUT_OFF:
        fix = "Raise the evaluator's max_tokens, or give it less text to judge."
        raise unusable(endpoint, f"was cut off at its token limit ({stop})", fix, text)
    if stop in _REFUSED:
        fix = "Choose another model with model=, or grade by hand."
        if "reasoning_extraction" in details:
            fix = "Have your prompt or criteria ask for a short explanation, not for the model's reasoning."
        raise unusable(endpoint, "refused to judge", fix, text, details)
    if stop == "schema_enforcement_failed":
        fix = "Try again with pixie rescore. If it recurs, check that your prompt asks for no other form of reply."
        raise unusable(endpoint, f"could not fit its verdict to the schema ({stop})", fix, text)


def _respelled(value: Json, schema: Schema) -> Json:
    """Accept a grade in any letter case, and `reasoning` for `explanation`."""
    if isinstance(value, str):
        return {grade.casefold(): grade for grade in schema.get("enum", ())}.get(value.casefold(), value)
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    if "explanation" not in value:
        value = {"explanation" if key == "reasoning" else key: item for key, item in value.items()}
    return {key: _respelled(item, schema["properties"].get(key, {})) for key, item in value.items()}


def _each_key_once(pairs: list[tuple[str, Json]]) -> JsonObject:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key has two values")
    return found


def unusable(endpoint: Endpoint, problem: str, fix: str, answer: Json = "", why: str = "") -> JudgeError:
    if endpoint.settings.llm in ("replay", "auto"):
        fix += " If this answer was replayed, --llm record asks again."
    cause = f"the judge {endpoint.model} {problem}"
    detail = f"it answered: {brief(answer, 600)}" if answer else ""
    return JudgeError(f"{cause}: {why}" if why else cause, fix, detail=detail, cause=cause)


async def _ask_anthropic(
    send: _Send, system: str, messages: list[Json], schema: Schema, max_tokens: int | None
) -> Answer:
    # This does not force a tool call, because models that think refuse that.
    body = {
        "max_tokens": max_tokens or ANTHROPIC_MAX_TOKENS,
        "system": system,
        "messages": messages,
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    }
    reply = await send("messages.create", body)
    text = "".join(block.text for block in reply.content if block.type == "text")
    details = getattr(reply, "stop_details", None)
    said = {name: part for name in ("category", "explanation") if (part := getattr(details, name, None))}
    return Answer(text, reply.stop_reason, brief(said, 600) if said else "")


async def _ask_openai(
    send: _Send, system: str, messages: list[Json], schema: Schema, max_tokens: int | None
) -> Answer:
    body = {
        "messages": [{"role": "system", "content": system}, *messages],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": schema},
        },
        **({"max_completion_tokens": max_tokens} if max_tokens else {}),
    }
    choice = (await send("chat.completions.create", body)).choices[0]
    stop, _, details = (choice.finish_reason or "").partition(": ")  # Gemini: "content_filter: SAFETY"
    content = getattr(choice.message, "content", None) or ""
    if refusal := getattr(choice.message, "refusal", None) or _parts(content, "refusal"):
        return Answer(str(refusal), "refusal")
    return Answer(content if isinstance(content, str) else _parts(content, "text"), stop, details)


def _parts(content: Json, kind: str) -> str:
    """Join the parts of one kind. Some servers send a list of parts, with the thinking first, in place of a text."""
    return "".join(part[kind] for part in content if isinstance(part, dict) and part.get("type") == kind)
