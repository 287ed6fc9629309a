"""One LLM call: its event in the trace, and its way to or from the recording."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

from pixie.clock import perf_counter
from pixie.errors import MechanicalError
from pixie.llm import background, cap, keys, prices, reading, replies, requests
from pixie.llm.http import DamagedBodyError, Decompress, HttpRequest, HttpResponse, RecordedTransportError
from pixie.llm.permit import POLL_SECONDS, Permit, bill_of, keeper_of
from pixie.llm.providers import registry, vendors
from pixie.llm.reading import ReadReply
from pixie.llm.recordings import RecordingMissError
from pixie.log import log
from pixie.model.events import LlmCall
from pixie.model.exchanges import Reply, Request
from pixie.scopes import effects
from pixie.scopes.scope import Scope, current, enclosing, running_scope, runtime, scope_for

_PATIENCE_SECONDS = 10.0
_RECORD_AGAIN = "Record it again: pixie test --llm record"


def is_candidate(method: str, path: str) -> bool:
    """Whether a request may be an LLM call that pixie has to see. It costs little, and needs no body."""
    return _is_watched() and registry.has_route(method, path)


def _is_watched() -> bool:
    """Outside any entry a call is still seen if it must not go live, or not go uncounted."""
    if running_scope() is not None or ((keys.replaying or cap.active) and not runtime.is_bystander()):
        return True
    ended = current.get()
    return ended is not None and (ended.abandoned or _uses_recordings(ended))


def _uses_recordings(scope: Scope) -> bool:
    return scope.recorded_calls is not None and scope.recorded_calls.mode != "live"


def begin(sent: HttpRequest) -> CallInProgress | None:
    """Start to follow a candidate. Return None if its body and its headers show that it is not an LLM call."""
    request = requests.to_request(sent)
    if (route := registry.route_of(request, sent)) is None:
        return None
    scope = scope_for("an LLM call")
    return None if scope is None else CallInProgress(scope, route, sent, request)


class CallInProgress:
    """A transport first sleeps through `pauses_to_decide`, and then gives the app the `answer`.

    If there is none, it sends the request inside `sending`, and passes what comes back to `responded`, `received`
    and `finish`.
    """

    answer: HttpResponse | None = None
    """The recorded response or a refusal, if the request must not go out."""
    _permit: Permit | None = None

    def __init__(self, scope: Scope, route: registry.Route, sent: HttpRequest, request: Request) -> None:
        self._scope = scope
        self._route = route
        self._sent = sent
        self._request = request
        self._server = urlsplit(sent.url).netloc.rpartition("@")[2]
        self._response: tuple[int, Mapping[str, str], Decompress] | None = None
        self._chunks: list[bytes] = []
        self._is_finished = False
        self._started = perf_counter()
        prompt = reading.read_request(route, request)
        self._event = LlmCall(
            role=scope.role,
            provider=_provider_name(route, sent),
            operation=route.endpoint.operation,
            request_model=prompt.model,
            streamed=prompt.streamed,
            input_messages=prompt.messages,
            tool_definitions=prompt.tools,
            nested=enclosing.get() == "input",
            request=dict(request) if scope.mode == "record" else None,
        )
        effects.note_enclosing_outputs(self._event)
        # A call inside a real input is not made again once the dataset has that input's answer.
        self._recorded_calls = None if self._event.nested else scope.recorded_calls

    def pauses_to_decide(self, task: object) -> Generator[float, None, None]:
        """Set `answer` or start the live call. Yield the seconds of each pause, so that async clients can wait too.

        `task` is the asyncio task that makes the call, if the client is async.
        Raise a RecordedTransportError if the client failed on this call when it was recorded.
        """
        calls = self._recorded_calls
        try:
            reply: Reply | None = calls.find(self._request, self._server) if calls else None
            yield from self._start_live(task) if reply is None else self._replay(reply)
        except MechanicalError as error:
            self.answer = _refusal(error if self._scope.ended else self._scope.fail(error))

    def _start_live(self, task: object) -> Iterator[float]:
        keys.refuse_placeholder(self._sent)
        if (keeper := keeper_of(self._scope)) is not None:
            self._permit = permit = Permit(keeper, self._scope, self._event, task)
            try:
                while not permit.is_granted():
                    yield POLL_SECONDS
            except BaseException:  # The cap has refused the call, or the app has cancelled it.
                self._settle("nothing")
                raise
        self._started = perf_counter()
        self._scope.add(self._event)
        self._scope.at_end.append(lambda: self.finish(is_whole=False))

    def _replay(self, reply: Reply) -> Iterator[float]:
        self._describe(reply, reading.read_reply(self._route, reply))
        self._event.replayed, self._event.redacted = True, reply.get("redacted", False)
        self._event.reused = reply.get("reused", False)
        self._scope.add(self._event)
        if keys.is_refusal(reply):  # An earlier release recorded these.
            self._scope.fail(RecordingMissError(f"the recorded reply is {self._event.error}", _RECORD_AGAIN))
        if "status" in reply:
            self.answer = _response(reply, _replayed_chunks(reply, self._scope))
            return
        _raise_recorded_failure(reply)
        # The app gave up on this call when it was recorded, and gets the time to do so again.
        yield reply.get("duration_ms", 0) / 1000 + _PATIENCE_SECONDS
        raise RecordingMissError("the app waited for a reply that it gave up on when recorded", _RECORD_AGAIN)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """The network rule leaves the connections made in this block alone. An exception ends the call."""
        token = enclosing.set("input" if enclosing.get() == "input" else "llm")
        try:
            yield
        except BaseException as error:
            self.finish(error)
            raise
        finally:
            enclosing.reset(token)

    def responded(self, status: int, headers: Mapping[str, str], decompress: Decompress) -> None:
        self._response = (status, headers, decompress)

    def received(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Finish the call when this block, which reads the whole body, ends in any way."""
        try:
            yield
        except BaseException as error:
            self.finish(error)
            raise
        self.finish()

    def finish(self, error: BaseException | None = None, *, is_whole: bool = True) -> None:
        """`is_whole` is False when the app stopped reading before the end. Only the first call counts."""
        if self._is_finished:
            return
        self._is_finished = True
        try:
            self._keep(self._live_reply(error, is_whole))
        except Exception as problem:  # watching must never break the app
            self._event.incomplete = f"pixie could not read the reply: {problem}"
            self._settle("uncounted")
            if _uses_recordings(self._scope):
                self._scope.fail(
                    RecordingMissError("an LLM reply could not be recorded", detail=repr(problem))
                )
            log("warning", "an LLM reply could not be read", error=repr(problem))
        self._scope.settle(self._event)
        # The scope holds this call until it ends, and a conversation's requests add up.
        del self._sent, self._request

    def _live_reply(self, error: BaseException | None, is_whole: bool) -> Reply:
        reply = Reply()
        if self._response is not None:
            status, headers, decompress = self._response
            chunks, self._chunks = self._chunks, []
            try:
                body = decompress(chunks, is_whole and error is None)
            except DamagedBodyError as damage:
                body, error = b"", damage.__cause__
            reply = replies.to_reply(status, headers, body, is_streamed=self._event.streamed)
        if isinstance(error, Exception):
            reply["raises"] = {"type": type(error).__name__, "message": str(error)}
        elif error is not None or not is_whole:
            reply["unread_rest"] = True
        reply["duration_ms"] = round((perf_counter() - self._started) * 1000)
        return reply

    def _keep(self, reply: Reply) -> None:
        read = reading.read_reply(self._route, reply)
        if read.answer.finish_reason:  # SDKs close a stream at its last event
            reply.pop("unread_rest", None)
        if read.answer.input_tokens is not None:
            reply["cost"] = prices.cost_of(
                self._route, self._sent.url, self._event.request_model, read.answer
            )
        if read.error:
            reply["failed"] = True
        self._describe(reply, read)
        if keys.is_refusal(reply):
            if self._scope.network is not None:  # a unit test may be about this very reply
                self._scope.fail(keys.refused_key_error(self._sent, str(read.error)))
        elif self._recorded_calls:
            is_reusable = reading.is_reusable(self._route, reply, read)
            self._recorded_calls.keep(self._request, reply, self._server if is_reusable else None)
        elif self._event.request:
            self._event.reply = dict(reply)
        self._settle(bill_of(self._event, reply, read))

    def _settle(self, bill: cap.Bill) -> None:
        permit, self._permit = self._permit, None
        if permit is not None:
            permit.settle(bill)

    def _describe(self, reply: Reply, read: ReadReply) -> None:
        event, answer = self._event, read.answer
        event.response_model, event.finish_reason = answer.model, answer.finish_reason or None
        event.output_messages, event.tool_calls = answer.messages, read.tool_calls
        event.input_tokens, event.output_tokens = answer.input_tokens, answer.output_tokens
        event.error, event.incomplete = read.error, read.incomplete
        event.cost, event.duration_ms = reply.get("cost"), reply.get("duration_ms", 0)
        if answer.id:
            background.count_once(self._scope, event, answer, is_fetched=self._route.endpoint.needs_vendor)


def _replayed_chunks(reply: Reply, scope: Scope) -> Iterator[bytes]:
    yield from replies.to_chunks(reply)
    _raise_recorded_failure(reply)
    if reply.get("unread_rest"):
        message = "the app read further into a streamed reply than when it was recorded"
        raise scope.fail(RecordingMissError(message, _RECORD_AGAIN))


def _provider_name(route: registry.Route, sent: HttpRequest) -> str:
    if sent.host == "openrouter.ai":
        return "openrouter"
    return (route.endpoint.needs_vendor and vendors.vendor_of(sent)) or route.provider.name


def _raise_recorded_failure(reply: Reply) -> None:
    if failure := reply.get("raises"):
        raise RecordedTransportError(failure["type"], failure["message"])


def _refusal(error: MechanicalError) -> HttpResponse:
    """This is a response, because SDKs retry an exception from the transport but never a 400."""
    message = f"pixie: {error.message}"
    # botocore looks for the message at the top, and the other SDKs under `error`.
    body = {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": message},
        "message": message,
    }
    reply = Reply(status=400, content_type="application/json", json=body)
    return _response(reply, replies.to_chunks(reply))


def _response(reply: Reply, chunks: Iterable[bytes]) -> HttpResponse:
    headers = {"x-should-retry": "false", **reply.get("headers", {})}
    if content_type := reply.get("content_type"):
        headers["content-type"] = content_type
    return HttpResponse(reply["status"], headers, chunks)
