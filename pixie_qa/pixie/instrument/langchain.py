"""LangChain's objects that carry ids and bookkeeping of one run, known without importing it."""

from __future__ import annotations

import sys
from typing import Any

_CONFIG_KEYS = frozenset(
    (
        "tags",
        "metadata",
        "callbacks",
        "run_name",
        "max_concurrency",
        "recursion_limit",
        "configurable",
        "run_id",
    )
)
_NOT_SAID = ("tool_use", "tool_call", "function_call", "thinking", "redacted_thinking", "reasoning")


def message_class() -> Any:
    """None unless the app has loaded it."""
    return getattr(sys.modules.get("langchain_core.messages.base"), "BaseMessage", None)


def is_message(value: Any) -> bool:
    base = message_class()
    return base is not None and issubclass(type(value), base)


def essence(message: Any) -> dict[str, Any]:
    """Who said what. The rest differs in every run, and text evaluators would find words in it."""
    content = message.content
    if isinstance(content, list):
        blocks = [{"type": "text", "text": one} if isinstance(one, str) else one for one in content]
        blocks = [block for block in blocks if block.get("type") not in _NOT_SAID]
        is_text = all(block.get("type") == "text" for block in blocks)
        content = "".join(block.get("text", "") for block in blocks) if is_text else blocks
    said = {"type": getattr(message, "role", message.type), "content": content}
    if calls := getattr(message, "tool_calls", None):
        said["tool_calls"] = [{"name": call["name"], "args": call["args"]} for call in calls]
    return said


def alone(message: Any) -> Any:
    """A message that is a whole output, or a chunk of one, is its text. A chunk's tool calls are mere fragments."""
    said = essence(message)
    return said if "tool_calls" in said and not said["type"].endswith("Chunk") else said["content"]


def to_message(value: Any) -> Any:
    """`BaseMessage` alone would not pick the subclass that a hand-written `type` or `role` names."""
    if is_message(value):
        return value
    try:
        return sys.modules["langchain_core.messages"].convert_to_messages([value])[0]
    except Exception as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def is_run_config(value: Any) -> bool:
    """The `RunnableConfig` that tools, retrievers and nodes are handed."""
    is_marked = type(value) is dict and ("callbacks" in value or "configurable" in value)
    return is_marked and value.keys() <= _CONFIG_KEYS and "langchain_core" in sys.modules
