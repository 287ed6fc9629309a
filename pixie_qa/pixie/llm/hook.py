"""The one place where LLM traffic is seen: the method of httpx and httpx2 that every request passes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pixie.errors import MechanicalError
from pixie.instrument.imports import when_imported
from pixie.instrument.scope import enclosing

if TYPE_CHECKING:
    from pixie.llm.call import Call

SEND = "_send_single_request"
# A request to one of these is the test calling the app, whatever its path looks like.
_IN_PROCESS_TRANSPORTS = ("ASGITransport", "WSGITransport", "_TestClientTransport")


@cache
def install() -> None:
    for name in ("httpx", "httpx2"):
        when_imported(name, _patch)


def _patch(httpx: ModuleType) -> None:
    from pixie.llm.call import begin

    if not hasattr(httpx.Client, SEND) or not hasattr(httpx.AsyncClient, SEND):
        raise MechanicalError(
            f"{httpx.__name__} {httpx.__version__} has no Client.{SEND}, so LLM calls cannot be seen",
            f"Upgrade pixie, or install an earlier {httpx.__name__}.",
        )
    send, send_async = getattr(httpx.Client, SEND), getattr(httpx.AsyncClient, SEND)
    if getattr(send, "_sees_llm_calls", False):  # one library under both names
        return

    def call_for(client: Any, request: Any) -> Call | None:
        if request.method != "POST":
            return None
        in_process = type(client._transport_for_url(request.url)).__name__ in _IN_PROCESS_TRANSPORTS
        return None if in_process else begin(httpx, request)

    @wraps(send)
    def seen(client: Any, request: Any) -> Any:
        if (call := call_for(client, request)) is None:
            return send(client, request)
        if (answer := call.answer_without_sending()) is not None:
            return answer
        with _sending(call):
            return call.watch(send(client, request))

    @wraps(send_async)
    async def seen_async(client: Any, request: Any) -> Any:
        if (call := call_for(client, request)) is None:
            return await send_async(client, request)
        if (answer := call.answer_without_sending()) is not None:
            return answer
        with _sending(call):
            return call.watch(await send_async(client, request))

    vars(seen)["_sees_llm_calls"] = True
    setattr(httpx.Client, SEND, seen)
    setattr(httpx.AsyncClient, SEND, seen_async)


@contextmanager
def _sending(call: Call) -> Iterator[None]:
    token = enclosing.set("input" if enclosing.get() == "input" else "llm")
    try:
        yield
    except BaseException as error:
        call.finish(error)
        raise
    finally:
        enclosing.reset(token)
