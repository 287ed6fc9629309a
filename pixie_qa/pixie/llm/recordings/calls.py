"""The recorded calls of one owner, such as the app or a judge: finding a request's reply, and keeping a new one."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pixie import files, plain, redaction
from pixie.errors import ForgottenResponseError, MechanicalError
from pixie.llm import reading, replies
from pixie.llm.providers.registry import route_of
from pixie.llm.recordings import misses
from pixie.llm.recordings.matching import Matcher
from pixie.llm.recordings.packing import SHARED_KEYS, is_conversation
from pixie.llm.recordings.unused_calls import LiveCall, described, not_replaced
from pixie.llm.reply_store import ReplyStore, Sample, TrialKey
from pixie.model.exchanges import Exchange, Reply, Request
from pixie.model.repeats import Repeats
from pixie.plain import Json

_RECORD_AGAIN = "pixie test --llm auto records what is missing; --llm record records everything afresh."


class RecordingMissError(MechanicalError):
    """Replay has no recording of a request."""


class UnusedRecordingError(MechanicalError):
    """The app did not make an LLM call that was recorded."""


class PaidReplies(NamedTuple):
    """Where one trial's replies are kept apart from its recording."""

    store: ReplyStore
    trial: TrialKey


class RecordedCalls:
    """Requests and replies are plain JSON, so `find` and `keep` can serve another process."""

    def __init__(
        self,
        read: Callable[[], list[Exchange]],
        path: Path,
        mode: str,
        matcher: Matcher,
        owner: str,
        paid: PaidReplies | None,
    ) -> None:
        self.mode = mode
        self.has_missed = False
        self.played: list[Exchange] = []
        """The calls of this run, both replayed and live."""
        self.live: list[LiveCall] = []
        """The calls that are new to the recording. Some may have been answered from the reply store."""
        self._owner, self._paid = owner, paid
        self._server: str | None = None
        """Where the latest of those was addressed to."""
        self._reused: set[int] = set()
        self._answered: Counter[str] = Counter()
        """How many times each request has had an answer in this run, by key."""
        self._read = read
        self._path = path
        self._matcher = matcher
        self._played_in_order = 0
        """So many of the first stored calls were played before any key was needed."""
        self._by_key: dict[str, deque[Exchange]] | None = None
        self._failed: dict[str, Exchange] = {}
        self._sent_items = Repeats()
        self._redacted_items: list[Json] = []
        self._lock = threading.RLock()

    @cached_property
    def _stored(self) -> list[Exchange]:
        return self._read()

    @property
    def _unplayed(self) -> dict[str, deque[Exchange]]:
        """The stored calls that are left, by key. A key whose calls are used up stays, with none."""
        if self._by_key is None:
            by_key: dict[str, deque[Exchange]] = defaultdict(deque)
            for place, exchange in enumerate(self._stored):
                waiting = by_key[key := self._matcher.key(exchange["request"])]
                if place >= self._played_in_order:
                    waiting.append(exchange)
                else:
                    self._answered[key] += 1
            self._by_key = dict(by_key)
        return self._by_key

    @property
    def has_new(self) -> bool:
        return not all(call.failed_as_before for call in self.live)

    def find(self, request: Request, server: str | None = None) -> Reply | None:
        """Return the next recorded reply to this request, or None if the request should be sent.

        In `auto`, a reply that `server` gave in an earlier run will do too, and goes into the recording.
        """
        if self.mode == "record":
            return None
        with self._lock:
            if exchange := self._next_if_equal(request):
                return exchange["reply"]
            key = self._matcher.key_among(request, self._unplayed)
            waiting = self._unplayed.get(key)
            if self.mode == "auto" and (not waiting or waiting[0]["reply"].get("failed")):
                if reply := self._reuse(request, key, server):
                    return reply
                self._refuse_to_continue_a_replay(request)
                return None
            if waiting:
                self.played.append(exchange := waiting.popleft())
                if exchange["reply"].get("failed"):
                    self._failed[key] = exchange
                else:
                    self._answered[key] += 1
                return exchange["reply"]
            if key in self._failed:  # the app's retries fail as they did then
                return self._failed[key]["reply"]
            self.has_missed = True
            raise self._miss(request, is_used_up=key in self._unplayed)

    def keep(self, request: Request, reply: Reply, server: str | None = None) -> None:
        """`server` is given if the reply is also fit for the reply store."""
        with self._lock:
            key = self._matcher.key_among(request, self._unplayed)
            number = self._answered[key]
            exchange = self._add(request, key, reply)
            if self._paid is not None and server is not None:
                self._server = server
                self._paid.store.keep(
                    Sample(self._paid.trial, self._owner, server, key, number), exchange["reply"]
                )

    def save_replaced(self) -> None:
        """Put the recorded answers to requests that were not made in the reply store, before the file loses them."""
        if self._paid is None or self._server is None:
            return
        for key, waiting in self._unplayed.items():
            answers = () if self._answered[key] else filter(_is_reusable, waiting)
            for number, exchange in enumerate(answers):
                request = exchange["request"]
                if request.get("options", {}) is None:  # Format 1 did not record them, so today's stand in.
                    request = request | {"options": self.live[-1].new["request"].get("options", {})}
                sample = Sample(
                    self._paid.trial, self._owner, self._server, self._matcher.key(request), number
                )
                self._paid.store.keep(sample, replies.redacted(exchange["reply"]))

    def unused(self) -> list[Exchange]:
        """Return the recorded calls that this run neither made nor replaced."""
        if self._by_key is None:
            return self._stored[self._played_in_order :]
        unplayed = [exchange for waiting in self._by_key.values() for exchange in waiting]
        # The number of polls differs from run to run.
        if any(call.new["request"]["method"] == "GET" for call in self.live):
            unplayed = [exchange for exchange in unplayed if exchange["request"]["method"] != "GET"]
        return not_replaced(unplayed, self.live) if self.live else unplayed

    def unused_error(self) -> UnusedRecordingError | None:
        """In replay every recorded call has to be made. In the other modes, the owner has to make some call."""
        if self.mode != "replay" and self.played:
            return None
        # A call that the app gave up on was part of a race, which may now be won before it starts.
        unused = [one for one in self.unused() if "status" in one["reply"] or "raises" in one["reply"]]
        if not unused:
            return None
        cause = "did not make every recorded LLM call" if self.played else "made no LLM call"
        return UnusedRecordingError(
            f"the app {cause}, and left {len(unused):,} unused in {files.shown(self._path)}",
            "Look for an exception that the app swallows, a missing key, or a cache that answers in the model's "
            "place. If the call is gone on purpose, run again with --prune.",
            detail="\n".join(map(described, unused[:3])),
            cause=cause,
        )

    def lost_a_good_reply(self) -> bool:
        """Whether a request failed that has a recorded answer, as when the app rides out an outage."""
        return self.mode == "record" and any(
            not exchange["reply"].get("failed")
            for key in self._failed
            for exchange in self._unplayed.get(key, ())
        )

    def _reuse(self, request: Request, key: str, server: str | None) -> Reply | None:
        if self._paid is None or server is None:
            return None
        reply = self._paid.store.find(Sample(self._paid.trial, self._owner, server, key, self._answered[key]))
        if reply is None:
            return None
        self._server = server
        exchange = self._add(request, key, reply)
        self._reused.add(id(exchange))
        return reply | {"reused": True}

    def _add(self, request: Request, key: str, reply: Reply) -> Exchange:
        exchange: Exchange = {"request": self._redacted(request), "reply": replies.redacted(reply)}
        waiting = self._unplayed.get(key)
        replaces_one = waiting and (not reply.get("failed") or waiting[0]["reply"].get("failed"))
        if retried := self._failed.pop(key, None):  # only the last attempt is worth replaying
            retried.update(exchange)
            exchange = retried
            earlier = next(call for call in self.live if call.new is retried)
            self.live = [call for call in self.live if call is not earlier]
            old = earlier.old
        else:
            self.played.append(exchange)
            old = None
        self.live.append(LiveCall(exchange, old or (waiting.popleft() if waiting and replaces_one else None)))
        if reply.get("failed"):
            self._failed[key] = exchange
        else:
            self._answered[key] += 1
        return exchange

    def _next_if_equal(self, request: Request) -> Exchange | None:
        """Most replays send the very same requests in the same order, and comparing is far quicker than a key."""
        if self._by_key is not None or self._played_in_order == len(self._stored):
            return None
        exchange = self._stored[self._played_in_order]
        recorded = exchange["request"]
        if recorded != (request if recorded.get("options", {}) is not None else {**request, "options": None}):
            return None
        if exchange["reply"].get("failed") or not plain.same(_newest(recorded), _newest(request)):
            return None
        self._played_in_order += 1
        self.played.append(exchange)
        return exchange

    def _redacted(self, request: Request) -> Request:
        """Each message is redacted and held once, however many requests repeat it."""
        body = request["body"]
        lists = [key for key, value in body.items() if is_conversation(key, value)]
        clean: Request = redaction.redact({**request, "body": body | dict.fromkeys(lists)})
        for key in lists:
            numbers = self._sent_items.numbered(body[key])
            self._redacted_items += redaction.redact(self._sent_items.items[len(self._redacted_items) :], key)
            clean["body"][key] = [self._redacted_items[number] for number in numbers]
        return clean

    def _refuse_to_continue_a_replay(self, request: Request) -> None:
        earlier, live = request["body"].get("previous_response_id"), {id(call.new) for call in self.live}
        live -= self._reused
        if earlier and any(
            earlier in plain.leaves(one["reply"]) for one in self.played if id(one) not in live
        ):
            raise ForgottenResponseError(
                f"a new request continues the replayed response {earlier}, which the server may have forgotten",
                "Record it afresh with --llm record.",
            )

    def _miss(self, request: Request, *, is_used_up: bool) -> RecordingMissError:
        place = files.shown(self._path)
        if not self._stored:
            return RecordingMissError(
                f"no recording of this LLM call in {place}", _RECORD_AGAIN, cause="no recording"
            )
        if is_used_up:
            cause = "the same request was sent more often than it was recorded"
            return RecordingMissError(f"{cause} in {place}", _RECORD_AGAIN, cause=cause)
        unplayed = [exchange for waiting in self._unplayed.values() for exchange in waiting]
        recorded = [exchange["request"] for exchange in unplayed or self._stored]
        first, detail, rules, change = misses.explain(request, recorded, self._matcher)
        fix = f"If the change is meant, {_RECORD_AGAIN}"
        if rules:
            pasted = plain.dumps([*self._matcher.rules, *rules])
            fix = f'Only a date, a time or an id differs. Add to the dataset: "llm_ignore": {pasted}'
        message = f"an LLM request differs at {first} from its nearest recording in {place}"
        return RecordingMissError(message, fix, detail=detail, cause=change)


def _is_reusable(exchange: Exchange) -> bool:
    route, reply = route_of(exchange["request"]), exchange["reply"]
    return route is not None and reading.is_reusable(route, reply, reading.read_reply(route, reply))


def _newest(request: Request) -> list[Json]:
    """Return the settings and the last message, which are worth the slower comparison that tells 1 from true."""
    body = request["body"]
    return [
        value[-1:] if type(value) is list else value for key, value in body.items() if key not in SHARED_KEYS
    ]
