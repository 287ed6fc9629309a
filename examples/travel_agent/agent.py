"""One round of tool calls, then an answer. The model chooses the tool and its arguments."""

import inspect
import json
import os

from openai import AsyncOpenAI

from examples.travel_agent.tools import TOOLS

MODEL = os.environ.get("EXAMPLE_MODEL", "SmolLM2-1.7B-Instruct")
ANSWER_PROMPT = (
    "You are a travel assistant. Answer in one sentence, using only the facts in the tool response."
)


def definition(tool) -> dict:
    names = list(inspect.signature(tool).parameters)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    return {
        "type": "function",
        "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema},
    }


async def answer(client: AsyncOpenAI, question: str) -> str:
    async def complete(messages: list, **options):
        reply = await client.chat.completions.create(
            model=MODEL, messages=messages, temperature=0, max_tokens=100, **options
        )
        return reply.choices[0].message

    messages: list = [{"role": "user", "content": question}]
    chosen = await complete(
        messages, tools=[definition(tool) for tool in TOOLS.values()], tool_choice="required"
    )
    if not chosen.tool_calls:
        return chosen.content or ""
    messages.append({"role": "assistant", "tool_calls": [call.model_dump() for call in chosen.tool_calls]})
    for call in chosen.tool_calls:
        result = TOOLS[call.function.name](**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return (await complete([{"role": "system", "content": ANSWER_PROMPT}, *messages])).content or ""
