"""The client of aiohttp.

A request passes three steps: connecting, sending, and reading the response's head. A replayed call is given a
connection that leads nowhere, so that aiohttp still builds the response, and middlewares and traces still run.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

from pixie.llm.http import HttpResponse, RecordedTransportError
from pixie.transports import failures, http1, model_swap
from pixie.transports.exchange import Exchange, by_lower_name, may_be_call, start
from pixie.transports.outgoing import watch

Method = Callable[..., Awaitable[Any]]
Pieces = AsyncIterator[tuple[bytes, bool]]
"""The pieces of a body, each with whether it ends a chunk."""


def connect(original: Method) -> Method:
    """Replace `BaseConnector.connect`, which each request and each redirect passes after any middleware."""

    async def connect_unless_answered(connector: Any, req: Any, *args: Any, **options: Any) -> Any:
        req._pixie_call = req._pixie_answer = None  # A middleware may send one request twice.
        if (exchange := await _start(req)) is None:
            return await original(connector, req, *args, **options)
        try:
            req._pixie_answer = await exchange.answer_async()
        except RecordedTransportError as error:
            # It is raised later, since aiohttp would take any timeout here for one of connecting.
            req._pixie_answer = error
        if req._pixie_answer is not None:
            return _connection_to_nowhere(connector, req)
        req._pixie_call = exchange
        with exchange.sending():
            try:
                return await original(connector, req, *args, **options)
            except TimeoutError:
                timeout = sys.modules["aiohttp"].ConnectionTimeoutError  # This is what the app will get.
                exchange.call.finish(timeout(f"Connection timeout to host {req.url.with_query(None)}"))
                raise

    return connect_unless_answered


def request_send(original: Method) -> Method:
    """Replace `ClientRequest.send`."""

    async def send(request: Any, *args: Any, **options: Any) -> Any:
        exchange, answer = getattr(request, "_pixie_call", None), getattr(request, "_pixie_answer", None)
        url = request.url
        outgoing = None if exchange or answer else watch(url.host or "", url.port, request.method, url.path)
        if outgoing is not None:
            request.headers.update(outgoing.headers)  # Each redirect builds its request anew.
        with exchange.sending() if exchange else nullcontext():
            response = await original(request, *args, **options)
        response._pixie_request = (outgoing, exchange, answer, partial(_client_error, request))
        return response

    return send


def response_start(original: Method) -> Method:
    """Replace `ClientResponse.start`, which reads the status and the headers."""

    async def start_reading(response: Any, connection: Any) -> Any:
        outgoing, exchange, answer, client_error = vars(response).pop("_pixie_request", [None] * 4)
        protocol = connection.protocol
        if isinstance(answer, RecordedTransportError):
            raise client_error(answer)
        if answer:
            protocol.data_received(http1.head_of(answer))
        with exchange.sending() if exchange else nullcontext():
            started = await original(response, connection)
        if outgoing:
            outgoing.answered(response.headers)
        elif answer:
            _read_from(_replayed(answer, protocol, client_error), response, lambda: None)
        elif exchange:
            _copy_body(exchange, response, protocol)
        return started

    return start_reading


def set_response_params(original: Callable[..., None]) -> Callable[..., None]:
    """Replace `ResponseHandler.set_response_params`, which alone is told whether to decompress the body."""

    def set_params(protocol: Any, **options: Any) -> None:
        protocol._pixie_decompresses = options.get("auto_decompress", True)
        original(protocol, **options)

    return set_params


async def _start(request: Any) -> Exchange | None:
    if not may_be_call(request.method, request.url.raw_host or "", request.url.path):
        return None
    headers = by_lower_name(request.headers.items())
    if request.compress:  # aiohttp compresses the body later, as it writes it.
        headers.pop("content-encoding", None)
    return start(*model_swap.for_aiohttp(request, headers, await _whole_body(request)))


async def _whole_body(request: Any) -> bytes:
    """Read the body, and leave the same bytes in its place: a file or a generator can be read only once."""
    payload, written = request.body, _Written()
    if not hasattr(payload, "write"):
        return bytes(payload or b"")
    await payload.write(written)
    body, in_memory = b"".join(written), sys.modules["aiohttp"].BytesPayload
    if not isinstance(payload, in_memory):
        copy = in_memory(memoryview(body), content_type=payload.content_type)
        if hasattr(request, "_body"):  # Since aiohttp 3.12, a request closes its payload.
            await payload.close()
            request._body = copy
        else:
            request.body = copy
    return body


class _Written(list[bytes]):
    async def write(self, chunk: bytes, **_: Any) -> None:
        self.append(bytes(chunk))


def _connection_to_nowhere(connector: Any, request: Any) -> Any:
    """The replayed head says that the connection closes, which keeps it out of the connector's pool."""
    loop = asyncio.get_running_loop()
    protocol = sys.modules["aiohttp.client_proto"].ResponseHandler(loop)
    protocol.connection_made(_NoTransport())
    return sys.modules["aiohttp.connector"].Connection(connector, request.connection_key, protocol, loop)


class _NoTransport(asyncio.Transport):
    def is_closing(self) -> bool:
        return False

    def _ignore(self, *_: Any) -> None:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = _ignore  # type: ignore[assignment]


def _client_error(request: Any, error: RecordedTransportError) -> Exception:
    aiohttp = sys.modules["aiohttp"]
    kind = failures.class_of(error, aiohttp.ClientConnectionError, "aiohttp.client_exceptions", "builtins")
    if issubclass(kind, aiohttp.ClientConnectorError):
        return failures.rebuilt(error, kind, request.connection_key, OSError(None, str(error)))
    if issubclass(kind, aiohttp.ClientResponseError):
        return failures.rebuilt(error, kind, request.request_info, ())
    return failures.rebuilt(error, kind)


async def _replayed(
    answer: HttpResponse, protocol: Any, client_error: Callable[[RecordedTransportError], Exception]
) -> Pieces:
    with failures.raised_as(client_error):
        for chunk in answer.chunks:
            yield chunk, True
    protocol.data_received(http1.LAST_CHUNK)  # At this, aiohttp closes the response.


def _copy_body(exchange: Exchange, response: Any, protocol: Any) -> None:
    async def arriving(content: Any) -> Pieces:
        with exchange.call.reading():
            async for data, ends_chunk in content.iter_chunks():
                exchange.call.received(data)
                if content.at_eof():  # The app may know the length, and never ask for more.
                    exchange.call.finish()
                yield data, ends_chunk

    decoding_error = None if protocol._pixie_decompresses else sys.modules["aiohttp"].ClientPayloadError
    if not exchange.responded(response.status, by_lower_name(response.headers.items()), decoding_error):
        return
    if response.content.at_eof():
        exchange.call.finish()
    else:
        _read_from(arriving(response.content), response, exchange.closed)


def _read_from(pieces: Pieces, response: Any, on_close: Callable[[], None]) -> None:
    if not response.content.at_eof():  # A response such as a 204 has no body.
        response.content = _reader_class()(pieces, response.content, on_close)


@cache
def _reader_class() -> Any:
    """Make the class on first use, because this module is loaded while aiohttp is still being imported."""
    from aiohttp import StreamReader

    class PullingReader(StreamReader):
        """Takes the next piece only when the app waits for one, so pixie knows how far the app has read."""

        def __init__(self, pieces: Pieces, inner: Any, on_close: Callable[[], None]) -> None:
            super().__init__(_NoFlowControl(), inner.get_read_buffer_limits()[0])  # type: ignore[arg-type]
            self._pieces, self._inner, self._on_close = pieces, inner, on_close
            self._next: asyncio.Future[tuple[bytes, bool] | None] | None = None
            self.begin_http_chunk_receiving()

        async def _wait(self, func_name: str) -> None:
            # An app may cancel a read and then read on, which must not end the generator.
            if self._next is None:
                self._next = asyncio.ensure_future(anext(self._pieces, None))
                # If the app reads no more, a later error is not one that it has failed to handle.
                self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.wait([self._next])
            arrived, self._next = self._next, None
            if error := self._exception or arrived.exception():
                self._exception = error
                raise error
            if (piece := arrived.result()) is None:
                self.feed_eof()
                return
            self.feed_data(piece[0])
            if piece[1]:
                self.end_http_chunk_receiving()

        async def wait_eof(self) -> None:
            while not self.is_eof():
                await self._wait("wait_eof")

        def set_exception(self, *args: Any, **options: Any) -> None:
            """A response tells its content in this way that it has been closed."""
            self._on_close()
            if self._next:
                self._next.cancel()
            self._inner.set_exception(*args, **options)
            super().set_exception(*args, **options)

    return PullingReader


class _NoFlowControl:
    """The reader that aiohttp made still pauses the socket, so the one in front of it must not."""

    _reading_paused = False

    def pause_reading(self, **_: Any) -> None:
        pass

    resume_reading = pause_reading
