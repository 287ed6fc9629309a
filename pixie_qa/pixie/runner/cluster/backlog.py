"""Which jobs are still to run and who holds each, so that none is lost or counted twice."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from itertools import chain, islice

from pixie.runner.trial import Job

ATTEMPTS = 3
"""A job's last attempt runs alone in its process, so that only the one that kills it is blamed."""

Hand = dict[int, Job]
"""The jobs that one process holds, by index."""


class Backlog:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._fresh = iter(jobs)
        self._next: deque[Job] = deque(islice(self._fresh, 1))
        """Jobs that came back, and one fresh one unless there are no more."""
        self._suspects: deque[Job] = deque()
        self._losses: Counter[int] = Counter()
        self._held = 0

    @property
    def is_done(self) -> bool:
        return not (self._next or self._suspects or self._held)

    def deal(self, hand: Hand, count: int) -> list[Job]:
        """Up to `count` more jobs for this hand. With none, it should ask again when something changes."""
        if len(hand) == 1 and self._is_last_attempt(next(iter(hand))):
            return []
        if self._suspects:
            jobs = [] if hand else [self._suspects.popleft()]
        else:
            self._next.extend(islice(self._fresh, max(0, count + 1 - len(self._next))))
            jobs = [self._next.popleft() for _ in range(min(count, len(self._next)))]
        hand.update((job.index, job) for job in jobs)
        self._held += len(jobs)
        return jobs

    def settle(self, hand: Hand, index: int) -> None:
        del hand[index]
        self._losses.pop(index, None)
        self._held -= 1

    def take_back(self, hand: Hand, indexes: Iterable[int]) -> None:
        for index in sorted(indexes, reverse=True):
            (self._suspects if self._is_last_attempt(index) else self._next).appendleft(hand.pop(index))
            self._held -= 1

    def lose(self, hand: Hand, *, is_final: bool = False) -> list[Job]:
        """The hand's process died. Returns the job to give up on, if it is now known to be the cause.

        `is_final` is for a loss too slow to go through three times: it leaves one attempt at most.
        """
        if len(hand) == 1 and (is_final or self._is_last_attempt(next(iter(hand)))):
            (job,) = hand.values()
            self.settle(hand, job.index)
            return [job]
        for index in hand:
            self._losses[index] += ATTEMPTS if is_final else 1
        self.take_back(hand, list(hand))
        return []

    def rest(self) -> Iterable[Job]:
        """Every job that nobody holds, which is then no longer to run."""
        rest = chain(self._suspects, self._next, self._fresh)
        self._suspects, self._next, self._fresh = deque(), deque(), iter(())
        return rest

    def _is_last_attempt(self, index: int) -> bool:
        return self._losses[index] >= ATTEMPTS - 1
