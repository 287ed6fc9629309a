"""What every transport does with a request that may be an LLM call."""

from __future__ import annotations

import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from urllib.parse import unquote, urljoin, urlsplit

from pixie.llm.call import CallInProgress, begin, is_candidate
from pixie.llm.http import DamagedBodyError, HttpRequest, HttpResponse
from pixie.scopes.scope import running_scope
from pixie.transports.compression import decompress

_REDIRECTS = (301, 302, 303, 307, 308)

_being_sent: ContextVar[Exchange | None] = ContextVar("pixie_being_sent", default=None)
# Every client follows a redirect in the thread or task that got it.
_redirected: ContextVar[Exchange | None] = ContextVar("pixie_redirected", default=None)


def may_be_call(method: str, host: str, path: str) -> bool:
    """Whether to read the request's body and pass it to `start`. The path is percent-decoded."""
    # One client may send through another, as httpx does through aiohttp. The outer one has the call.
    if (outer := _being_sent.get()) is not None and outer.is_being_sent:
        return False
    if (redirected := _redirected.get()) is not None:
        if redirected.leads_to == (running_scope(), host.lower(), path):
            return True
        _redirected.set(None)
    return is_candidate(method, path)


def start(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> Exchange | None:
    """Follow a request that `may_be_call` has just accepted. Return None if it is not an LLM call after all."""
    if (redirected := _redirected.get()) is not None:
        _redirected.set(None)
        redirected.url = url
        return redirected
    sent = to_http_request(method, url, headers, body)
    # A WebSocket cannot be recorded, so it is left to the network rule.
    call = None if sent is None or "upgrade" in sent.headers else begin(sent)
    return None if call is None else Exchange(call, url)


def to_http_request(
    method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes
) -> HttpRequest | None:
    """Return None if the body cannot be decompressed."""
    named = by_lower_name(headers)
    try:
        body = decompress(named.get("content-encoding", ""), ValueError, [body], True)
    except DamagedBodyError:
        return None
    return HttpRequest(method, url, *host_and_path(url), named, body)


def host_and_path(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.hostname or "", unquote(parts.path) or "/"


def by_lower_name(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        named[name] = f"{named[name]}, {value}" if name in named else value
    return named


class Exchange:
    """An LLM call on its way through a client, with any redirects that it follows."""

    def __init__(self, call: CallInProgress, url: str) -> None:
        self.call = call
        self.url = url
        self.is_being_sent = False
        self.leads_to: tuple[object, str, str] | None = None
        """After a redirect: the scope, host and path of the request that will carry the call on."""

    def answer(self) -> HttpResponse | None:
        """Return what pixie answers, or None if the request should go out. It may raise a RecordedTransportError."""
        if self.leads_to:
            return None
        with closing(self.call.pauses_to_decide(None)) as pauses:
            for seconds in pauses:
                time.sleep(seconds)
        return self.call.answer

    async def answer_async(self) -> HttpResponse | None:
        import asyncio

        if self.leads_to:
            return None
        try:
            task = asyncio.current_task()
        except RuntimeError:  # The client runs on another library, such as trio.
            return self.answer()
        with closing(self.call.pauses_to_decide(task)) as pauses:
            for seconds in pauses:
                await asyncio.sleep(seconds)
        return self.call.answer

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Other transports and the network rule leave this block alone. An exception ends the call."""
        token = _being_sent.set(self)
        self.is_being_sent = True
        try:
            with self.call.sending():
                yield
        finally:
            self.is_being_sent = False  # A task that was started in the block still has the variable set.
            _being_sent.reset(token)

    def responded(
        self, status: int, headers: Mapping[str, str], decoding_error: Callable[[str], Exception] | None
    ) -> bool:
        """Return whether the body is the call's reply, which that of a redirect is not.

        `decoding_error` makes the client's error for a body that cannot be decompressed. It is None if the
        client has decompressed the body by the time that pixie sees it.
        """
        encoding = headers.get("content-encoding", "") if decoding_error else ""
        self.call.responded(status, headers, partial(decompress, encoding, decoding_error or ValueError))
        if status not in _REDIRECTS or not (location := headers.get("location")):
            return True
        try:
            self.leads_to = (running_scope(), *host_and_path(urljoin(self.url, location)))
        except ValueError:  # No client can follow such a location.
            return True
        _redirected.set(self)
        return False

    def copied(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Let the body pass to the app as it arrives, and give the call a copy."""
        with self.call.reading():
            for chunk in chunks:
                self.call.received(chunk)
                yield chunk

    async def copied_async(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        with self.call.reading():
            async for chunk in chunks:
                self.call.received(chunk)
                yield chunk

    def closed(self) -> None:
        """The app has closed the response. That changes nothing if it had read to the end."""
        self.call.finish(is_whole=False)
