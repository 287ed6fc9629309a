"""Quick calls share a thread. Here every call counts as quick, so that the sharing does not depend on the clock."""

import asyncio
import threading
from contextvars import Context, ContextVar

import pytest

from pixie.runner.execution import sync_calls
from pixie.runner.execution.app_threads import AppThreads


@pytest.fixture
def together(monkeypatch):
    """It asks for all of its functions in one pass of the loop, after a quick call, and returns what they gave."""
    monkeypatch.setattr(sync_calls, "_QUICK_SECONDS", 60)
    threads = AppThreads()
    calls = sync_calls.SyncCalls(threads)

    async def ask(functions):
        await calls.call(int)
        return await asyncio.gather(*map(calls.call, functions), return_exceptions=True)

    yield lambda *functions: threads.supervise(lambda: threads.run_loop(ask(functions), Context()), bool)
    threads.close()


def test_quick_calls_share_a_thread_but_not_a_context_or_a_failure(together, monkeypatch):
    monkeypatch.setattr(sync_calls, "_WAIT_SECONDS", 60)
    variable = ContextVar("variable", default="unset")
    first, _, failure, seen, last = together(
        threading.get_ident, lambda: variable.set("set"), lambda: 1 / 0, variable.get, threading.get_ident
    )
    assert (first, type(failure), seen) == (last, ZeroDivisionError, "unset")


def test_calls_that_turn_out_to_block_still_run_at_once(together):
    barrier = threading.Barrier(4, timeout=30)
    quick, *places = together(int, *[barrier.wait] * 4)
    assert (quick, sorted(places)) == (0, [0, 1, 2, 3])
