"""Finding the provider that reads a request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from pixie import plugins
from pixie.llm.http import HttpRequest
from pixie.llm.providers.anthropic import Anthropic
from pixie.llm.providers.bedrock import BedrockConverse, BedrockInvoke
from pixie.llm.providers.gemini import Gemini
from pixie.llm.providers.ollama import Ollama
from pixie.llm.providers.openai_chat import OpenAIChat
from pixie.llm.providers.openai_responses import OpenAIResponses
from pixie.llm.providers.other import OtherEndpoints, UnreadEndpoints
from pixie.llm.providers.protocol import Endpoint, Provider
from pixie.llm.providers.vendors import vendor_of
from pixie.model.exchanges import Request

BUILT_IN: tuple[Provider, ...] = (
    BedrockConverse(),
    BedrockInvoke(),
    Anthropic(),
    OpenAIChat(),
    OpenAIResponses(),
    Gemini(),
    Ollama(),
)
_LAST_RESORT: tuple[Provider, ...] = (UnreadEndpoints(), OtherEndpoints())
_VERTEX_PLACE = re.compile(r"/projects/[^/]+/locations/[^/]+(?=/)")


class Route(NamedTuple):
    provider: Provider
    endpoint: Endpoint


def has_route(method: str, path: str) -> bool:
    """Whether such a request may be an LLM call."""
    return any(_routes_to(method, path))


def route_of(request: Request, sent: HttpRequest | None = None) -> Route | None:
    """`sent` shows whether it goes to a vendor. A recorded request did, or it would not have been recorded."""
    body = request["body"]
    for route in _routes_to(request["method"], request["path"]):
        has_keys = all(any(key in body for key in keys.split("|")) for keys in route.endpoint.request_keys)
        if has_keys and (not route.endpoint.needs_vendor or sent is None or vendor_of(sent)):
            return route
    return None


@lru_cache(maxsize=256)
def comparable_path(path: str) -> str:
    """Return the path without what differs between machines and clients: a Vertex project and region, and quoting."""
    return _VERTEX_PLACE.sub("", unquote(path))


def _routes_to(method: str, path: str) -> Iterator[Route]:
    """Other packages' providers are loaded only for a request that no built-in one reads."""
    yield from _built_in_routes(method, path)
    yield from _further_routes(method, path)


@lru_cache(maxsize=256)
def _built_in_routes(method: str, path: str) -> list[Route]:
    return _routes(BUILT_IN, method, path)


@lru_cache(maxsize=256)
def _further_routes(method: str, path: str) -> list[Route]:
    return _routes([*_installed(), *_LAST_RESORT], method, path)


@cache
def _installed() -> list[Provider]:
    return [plugins.load("providers", name)() for name in plugins.installed("providers")]


def _routes(providers: Iterable[Provider], method: str, path: str) -> list[Route]:
    return [
        Route(provider, endpoint)
        for provider in providers
        for endpoint in provider.endpoints
        if re.fullmatch(endpoint.method, method) and re.search(f"(?:{endpoint.path})/*$", unquote(path))
    ]
