"""Swapping a variant's model into each client's request, before that is recorded, replayed or sent.

Each function is given a request that may be an LLM call. It changes nothing unless the running scope is the app's
and has a model to swap in.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from pixie.llm.http import HttpRequest
from pixie.llm.providers import registry
from pixie.scopes.scope import running_scope
from pixie.transports import http1
from pixie.transports.exchange import host_and_path, may_be_call, to_http_request

_Parts = tuple[str, str, Iterable[tuple[str, str]], bytes]
"""A request's method, URL, headers and body."""
# These describe the old body. The new one is sent whole and uncompressed.
_OF_BODY = ("content-length", "content-encoding", "transfer-encoding")


def _model() -> str | None:
    scope = running_scope()
    return scope.swapped_model if scope is not None and scope.role == "app" else None


def _swapped(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> HttpRequest | None:
    if (model := _model()) is None or (scope := running_scope()) is None:
        return None
    from pixie.llm.model_swap import ModelSwapError, with_model

    sent = to_http_request(method, url, headers, body)
    try:
        swapped = sent and with_model(sent, model)
    except ModelSwapError as error:
        raise scope.fail(error) from None
    if swapped is None:
        return None
    kept = {name: value for name, value in swapped.headers.items() if name not in _OF_BODY}
    return replace(swapped, headers=kept | {"content-length": str(len(swapped.body))})


def for_httpx(httpx: Any, request: Any, body: bytes) -> Any:
    if not _model() or not (new := _swapped(request.method, str(request.url), request.headers.items(), body)):
        return request
    return httpx.Request(
        new.method, new.url, headers=new.headers, content=new.body, extensions=request.extensions
    )


def for_lm15(request: Any) -> Any:
    if not _model() or not may_be_call(request.method, *host_and_path(request.url)):
        return request
    if (new := _swapped(request.method, request.url, request.headers, request.body or b"")) is None:
        return request
    headers = [(name, value) for name, value in request.headers if name.lower() not in _OF_BODY]
    return replace(request, url=new.url, headers=headers, body=new.body)


def for_aiohttp(request: Any, headers: Mapping[str, str], body: bytes) -> _Parts:
    """Change the request in place, and return it as it now is."""
    if (new := _swapped(request.method, str(request.url), headers.items(), body)) is None:
        return request.method, str(request.url), headers.items(), body
    for name in _OF_BODY:
        request.headers.popall(name, None)
    request.headers["Content-Length"] = str(len(new.body))
    request.compress, request.chunked = None, None
    request.url = request.original_url = type(request.url)(new.url, encoded=True)
    payload = sys.modules["aiohttp"].BytesPayload(new.body, content_type=headers.get("content-type"))
    setattr(request, "_body" if hasattr(request, "_body") else "body", payload)
    return new.method, new.url, new.headers.items(), new.body


def for_http_client(
    method: str, url: str, headers: Mapping[str, str], body: bytes, written: bytearray
) -> _Parts:
    """Change the bytes that were `written` for the socket in place, and return the request as they now have it."""
    if (new := _swapped(method, url, headers.items(), body)) is None:
        return method, url, headers.items(), body
    old_path, new_path = (urlsplit(one).path.encode() for one in (url, new.url))
    first_line = bytes(written).partition(b"\r\n")[0].replace(old_path, new_path, 1)
    written[:] = first_line + b"\r\n" + http1.header_lines(dict(new.headers)) + b"\r\n" + new.body
    return method, new.url, new.headers.items(), new.body


def add_aws_signature(original: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """Replace botocore's `add_auth`. A signature covers the path and the body, so it signs what will really go out."""

    def sign(signer: Any, request: Any) -> None:
        new = None
        is_candidate = _model() and registry.has_route(request.method, host_and_path(request.url)[1])
        if is_candidate and isinstance(body := request.body, bytes | bytearray | str):
            content = body.encode() if isinstance(body, str) else bytes(body)
            headers = ((name, str(value)) for name, value in request.headers.items())
            new = _swapped(request.method, request.url, headers, content)
        if new is None:
            return original(signer, request)
        url, data, length = request.url, request.data, request.headers.get("content-length")
        request.url, request.data = new.url, new.body
        with suppress(KeyError):
            request.headers.replace_header("content-length", new.headers["content-length"])
        try:
            return original(signer, request)
        finally:
            request.url, request.data = url, data
            with suppress(KeyError):
                request.headers.replace_header("content-length", length)

    return sign
