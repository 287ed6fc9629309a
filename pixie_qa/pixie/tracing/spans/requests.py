"""Makes a trace of each request in a set of spans, and joins the requests of a conversation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pixie import files, plain, redaction
from pixie.errors import FileFormatError, MechanicalError, did_you_mean, listing
from pixie.model.events import Event, WrapEvent
from pixie.model.rows import ErrorInfo
from pixie.plain import UNSET, Json
from pixie.tracing.files import Trace, joined
from pixie.tracing.record import conversation_key
from pixie.tracing.spans.conventions import Span
from pixie.tracing.spans.messages import ToolUse
from pixie.tracing.spans.otlp import read_spans

_NO_CONTENT = "with no content in the spans"
_NO_AI = "with no LLM or agent span"
_UNFINISHED = "ending in a tool call, with no answer"
_CAPTURE_CONTENT = (
    "Have the instrumentor capture it: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, or include_content=True "
    "in pydantic-ai, or turn off OpenInference's OPENINFERENCE_HIDE_*. If it goes to logs, export those too."
)


@dataclass(slots=True)
class _Request:
    """The spans that have one trace id."""

    path: Path
    spans: dict[str, Span] = field(default_factory=lambda: defaultdict(Span))


class SpanFiles:
    """Gathers spans, which may come in any order and from several files.

    `names` maps a tool's or a retriever's name to its wrap's. An empty name leaves it out.
    """

    def __init__(self, names: Mapping[str, str], *, takes_failures: bool = False) -> None:
        self._names = names
        self._takes_failures = takes_failures
        self._requests: dict[str, _Request] = {}
        self._left_out: Counter[str] = Counter()
        self._remarks: Counter[str] = Counter()
        self._has_entries = False
        self._seen_names: dict[str, None] = {}

    def read(self, path: Path) -> None:
        for raw in read_spans(path):
            if (request := self._requests.get(raw.trace_id)) is None:
                request = self._requests[raw.trace_id] = _Request(path)
            request.spans[raw.id].take(raw)

    def traces(self, source: Path, on_error: Callable[[MechanicalError], None]) -> Iterator[Trace]:
        """Yield the traces in the order in which they began. If there is none, `on_error` is told why."""
        chats: dict[tuple[str, str], list[tuple[list[Span], Path]]] = defaultdict(list)
        for trace_id, request in self._requests.items():
            named = (span.conversation for span in _by_start(request.spans) if span.conversation)
            chat = next(named, None)
            if spans := _outside_tools(request.spans):
                chats[("chat", chat) if chat else ("trace", trace_id)].append((spans, request.path))
            else:
                self._left_out[_NO_AI] += 1
        self._requests.clear()
        for requests in chats.values():
            requests.sort(key=lambda request: request[0][0].started)
        for key in sorted(chats, key=lambda key: chats[key][0][0][0].started):
            if turns := self._turns(chats.pop(key)):
                self._has_entries = True
                turns[0].conversation = conversation_key(key[1]) if turns[1:] else None
                yield joined(turns)
        if not self._has_entries:
            fix = "Export the spans of an app that is instrumented in the GenAI or OpenInference conventions."
            cause = f"{files.shown(source)}: no request can become an entry: {self._reasons() or 'it has no spans'}"
            on_error(FileFormatError(cause, _CAPTURE_CONTENT if self._left_out[_NO_CONTENT] else fix))

    def notes(self) -> list[str]:
        notes = [f"{remark} ({count:,})" for remark, count in self._remarks.items()]
        if reasons := self._reasons():
            notes.append(
                f"Requests left out: {reasons}. {_CAPTURE_CONTENT * (_NO_CONTENT in reasons)}".strip()
            )
        if names := dict.fromkeys(filter(None, (self._names.get(name, name) for name in self._seen_names))):
            notes.append(
                f"The app needs a wrapped input named {listing(map(repr, names), 20)}. "
                "--map NAME=WRAP gives another name, and --map NAME= leaves one out."
            )
        if self._has_entries:
            notes.append(
                "Spans lack the requests as they were sent, so these entries have no recording. `pixie test --llm record` "
                "makes one. If the wording then differs, use `pixie dataset accept` or an evaluator such as Factuality."
            )
        for name in (name for name in self._names if name not in self._seen_names):
            notes.append(
                f"--map {name}: no tool or retriever has this name. {did_you_mean(name, self._seen_names)}"
            )
        return notes

    def _reasons(self) -> str:
        return "; ".join(f"{count:,} {reason}" for reason, count in self._left_out.most_common())

    def _turns(self, requests: list[tuple[list[Span], Path]]) -> list[Trace]:
        """Return a conversation's turns up to the first that cannot be used, on which the later ones rest."""
        turns: list[Trace] = []
        for done, (spans, path) in enumerate(requests, 1):
            turn = self._trace(spans, path, is_first=not turns)
            if isinstance(turn, Trace):
                turns.append(turn)
            else:
                self._left_out[turn] += 1
            # Without a span around them, each LLM call of one turn is a request of its own.
            if turn.error if isinstance(turn, Trace) else turn != _UNFINISHED:
                if later := len(requests) - done:
                    self._left_out["later in the same conversation"] += later
                break
        return turns

    def _trace(self, spans: list[Span], path: Path, *, is_first: bool) -> Trace | str:
        """Return the request's trace, or the reason why it has none."""
        talking = [span for span in spans if span.kind in ("agent", "llm")]
        if not talking:
            return _NO_AI
        calls = [span for span in talking if span.kind == "llm"]
        last_root = [span for span in talking if span.is_root][-1:] or talking[-1:]
        asked = next((span for span in (talking[0], *calls[:1]) if span.input is not UNSET), None)
        answer = next((span.output for span in (*last_root, *calls[-1:]) if span.output is not UNSET), UNSET)
        raises = last_root[0].raises
        if asked is None:
            return "with a file and no text" if talking[0].has_media else _NO_CONTENT
        if raises and not self._takes_failures:
            return "that failed, for which --expected can give the right answer"
        if answer is UNSET and not raises:
            return _UNFINISHED if calls and calls[-1].asks_for_tool else _NO_CONTENT
        if asked.has_media:
            self._remarks["Images and files in a user's message were left out"] += 1
        if asked.has_history and is_first:
            self._remarks[
                "Earlier messages were left out, since no request of that conversation id has them"
            ] += 1
        events: list[Event] = list(self._inputs(spans, calls))
        events.append(_clean(WrapEvent(name="output", purpose="output", data=answer)))
        error = ErrorInfo(raises["type"], raises["message"]) if raises else None
        return Trace(path, _without_secrets(asked.input), events, error=error, started_at="")

    def _inputs(self, spans: list[Span], calls: list[Span]) -> Iterator[WrapEvent]:
        in_messages = max((call.tool_uses for call in calls), key=len, default=[])
        uses = [_tool_use(span, in_messages) for span in spans if span.kind in ("tool", "retriever")]
        # An instrumentor of only the LLM's client has no span for a tool, but the messages show its calls.
        with_spans = {use.name for use in uses}
        for use in uses + [use for use in in_messages if use.name not in with_spans]:
            self._seen_names[use.name] = None
            if not (name := self._names.get(use.name, use.name)):
                continue
            if use.result is UNSET and not use.raises:
                self._remarks[f"Calls of {use.name!r} were left out, since the spans lack the result"] += 1
                continue
            args = use.arguments if isinstance(use.arguments, dict) else {}
            data = UNSET if use.raises else use.result
            yield _clean(WrapEvent(name=name, purpose="input", args=args, data=data, raises=use.raises))


def _by_start(spans: Mapping[str, Span]) -> list[Span]:
    return sorted(spans.values(), key=lambda span: span.started)


def _outside_tools(spans: Mapping[str, Span]) -> list[Span]:
    """Return the spans of a known kind in order, without those inside a tool, which a test never reaches."""
    children: dict[str | None, list[str]] = defaultdict(list)
    for span_id, span in spans.items():
        children[span.parent_id if span.parent_id in spans else None].append(span_id)
    found: dict[str, Span] = {}
    waiting = [(span_id, True) for span_id in children[None]]
    while waiting:
        span_id, is_root = waiting.pop()
        span = spans[span_id]
        if span.kind:
            found[span_id], span.is_root = span, is_root
        if span.kind not in ("tool", "retriever"):
            waiting += [(child, is_root and not span.kind) for child in children[span_id]]
    return _by_start(found)


def _tool_use(span: Span, in_messages: list[ToolUse]) -> ToolUse:
    arguments = span.input
    if not isinstance(arguments, dict):  # LangChain gives a lone argument without its name.
        named = (
            use.arguments for use in in_messages if use.name == span.name and type(use.arguments) is dict
        )
        arguments = next((one for one in named if list(one.values()) == [span.input]), UNSET)
    return ToolUse(span.name, arguments, span.output, raises=span.raises)


def _without_secrets(value: Json) -> Json:
    is_suspect = value is not UNSET and redaction.may_hold_secret(plain.dumps(value))
    return redaction.redact(value) if is_suspect else value


def _clean(event: WrapEvent) -> WrapEvent:
    before = event.data
    event.args, event.data, event.raises = map(_without_secrets, (event.args, event.data, event.raises))
    event.redacted = event.data != before
    return event
