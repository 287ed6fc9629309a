"""Putting a variant's model in place of the one that the app asks for, in any wire format."""

from __future__ import annotations

import re
from dataclasses import replace
from urllib.parse import quote, unquote, urlsplit

from pixie import plain
from pixie.errors import MechanicalError
from pixie.llm import reading, requests
from pixie.llm.http import HttpRequest
from pixie.llm.providers import registry
from pixie.model.chat import is_chat

# These match the model in a path of Bedrock, of Gemini or Vertex AI, and of Azure.
_IN_PATH = re.compile(
    r"(?<=/model/).+(?=/(converse|invoke)[a-z-]*/*$)"
    r"|(?<=/models/)[^/]+?(?=(:|%3A)\w+/*$)"
    r"|(?<=/deployments/)[^/]+(?=/)"
)


class ModelSwapError(MechanicalError):
    """A chat call names its model in a way that pixie cannot change."""


def with_model(sent: HttpRequest, model: str) -> HttpRequest | None:
    """Return the request as the app would send it for this model, or None if it needs no change or is no chat call."""
    request = requests.to_request(sent)
    route = registry.route_of(request, sent)
    if route is None or not is_chat(route.endpoint.operation, reading.read_request(route, request).model):
        return None
    url, body = urlsplit(sent.url), sent.body
    # Gemini's SDK accepts a name with or without `models/`, and Vertex AI's versions follow an @.
    in_path = quote(model.removeprefix("models/"), safe="@")
    path, is_in_path = _IN_PATH.subn(lambda _: in_path, url.path, count=1)
    # A server may have one model, or the request a stored prompt, so that the body need not name any.
    may_leave_it_out = route.provider.name == "openai" and not is_in_path
    is_in_body = "model" in request["body"] or may_leave_it_out
    if not (is_in_path or is_in_body) or (is_in_body and not body.lstrip().startswith(b"{")):
        raise ModelSwapError(
            f"the model cannot be swapped for {model} in a call to {sent.host}{sent.path}",
            "Have the app read its model from a variable, and set that under the variant's env.",
        )
    if is_in_body and request["body"].get("model") != model:
        body = plain.to_bytes(plain.dumps(request["body"] | {"model": model}))
    if (path, body) == (url.path, sent.body):
        return None
    return replace(sent, url=url._replace(path=path).geturl(), path=unquote(path), body=body)
