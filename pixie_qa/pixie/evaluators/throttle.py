"""Holding judges to a number of calls at once, and to a number of requests and tokens a minute."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from pixie.clock import monotonic

WINDOW_SECONDS = 60.0
_POLL_SECONDS = 0.25
_semaphores: dict[tuple[asyncio.AbstractEventLoop, object], asyncio.Semaphore] = {}


def slots(purpose: object, count: int) -> asyncio.Semaphore:
    """The running loop's semaphore for this purpose. One cannot be shared between loops."""
    key = (asyncio.get_running_loop(), (purpose, count))
    if key not in _semaphores:
        for known in list(_semaphores):
            if known[0].is_closed():
                _semaphores.pop(known, None)
        _semaphores[key] = asyncio.Semaphore(count)
    return _semaphores[key]


@dataclass(slots=True)
class Ticket:
    sent_at: float
    tokens: int
    """An estimate, until the reply says how many it took."""


class RateLimit:
    """A sliding window, shared by every thread and loop of the process."""

    def __init__(
        self, requests: int | None, tokens: int | None, clock: Callable[[], float] = monotonic
    ) -> None:
        self._requests = requests
        self._tokens = tokens
        self._clock = clock
        self._sent: deque[Ticket] = deque()
        self._lock = threading.Lock()

    async def admit(self, tokens: int) -> Ticket:
        async with slots(self, 1):  # in turn, or small requests would keep a large one waiting
            while (ticket := self.try_admit(tokens)) is None:
                await asyncio.sleep(_POLL_SECONDS)  # room also comes from estimates that are corrected
            return ticket

    def try_admit(self, tokens: int) -> Ticket | None:
        """A request that is larger than the whole limit goes when it has the window to itself."""
        with self._lock:
            now, sent = self._clock(), self._sent
            while sent and sent[0].sent_at <= now - WINDOW_SECONDS:
                sent.popleft()
            if self._requests and len(sent) >= self._requests:
                return None
            if self._tokens and sent and sum(ticket.tokens for ticket in sent) + tokens > self._tokens:
                return None
            sent.append(Ticket(now, tokens))
            return sent[-1]


@cache
def rate_limit(provider: str, requests: int | None, tokens: int | None) -> RateLimit:
    """Each provider counts for itself."""
    return RateLimit(requests, tokens)
