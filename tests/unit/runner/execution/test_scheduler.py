"""The scheduler, with a real session, loop and threads. Entries wait for each other, and not for the clock."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest

import pixie
from pixie.runner.execution import scheduler, sync_calls
from pixie.runner.jobs import NOT_YET
from pixie.scopes.scope import runtime

SHORT = 0.3
"""A timeout for entries that never end."""


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(scheduler, "GRACE", 0.2)


async def answer(_):
    return "ok"


async def for_ever():
    await asyncio.Event().wait()


def passed(names):
    return dict.fromkeys(names, "passed")


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_exactly_as_many_entries_run_at_once_as_the_concurrency_allows(local, concurrency, is_async):
    together, unfinished = threading.Barrier(concurrency, timeout=30), []

    def run(_):
        together.wait()
        return "ok"

    async def run_async(name):
        return await asyncio.to_thread(run, name)

    def jobs():
        for taken, job in enumerate(local.jobs, 1):
            unfinished.append(taken - len(local.results))
            yield job

    local.plan(run_async if is_async else run, "abcdef", concurrency=concurrency)
    local.run(jobs())
    assert local.statuses == passed("abcdef")
    assert max(unfinished) == concurrency


def test_no_jobs_is_a_finished_run(local):
    local.plan(answer)
    outcome = local.run([])
    assert (local.results, outcome.errors, outcome.was_blocked) == ({}, [], False)


def test_stop_starts_no_more_entries_and_lets_those_under_way_finish(local):
    stopped = asyncio.Event()

    async def run(name):
        if name == "b":
            await stopped.wait()
        return "ok"

    local.plan(run, "abcd", concurrency=2)
    local.run(finished=lambda _: (local.scheduler.stop(), stopped.set()))
    assert local.statuses == passed("ab")


def test_a_job_that_comes_later_starts_when_the_scheduler_is_woken(local, monkeypatch):
    monkeypatch.setattr(scheduler.watchdog, "TICK", 3600)  # so that only wake() can start it
    arrived, deadline = threading.Event(), time.monotonic() + 30

    def arrive():
        arrived.set()
        local.scheduler.wake()

    def jobs():
        threading.Thread(target=arrive).start()
        yield NOT_YET
        assert arrived.is_set()
        yield from local.jobs

    local.threads.on_poll = lambda: time.monotonic() > deadline and pytest.fail("it was never woken")
    local.plan(answer)
    local.run(jobs())
    assert local.statuses == passed("a")


def test_a_failure_to_store_a_result_ends_the_run_with_that_error(local):
    def full_disk(_):
        raise OSError("no space left")

    outer = runtime.on_unowned_work
    local.plan(answer, "abc", concurrency=1)
    with pytest.raises(OSError, match="no space left"):
        local.run(finished=full_disk)
    assert "c" not in local.results
    assert (runtime.on_unowned_work, runtime.fallback_scope) == (outer, None)


def test_an_exception_fails_only_its_own_entry(local):
    local.plan(lambda name: {"a": "ok", "c": "wrong"}[name], "abc")
    local.run()
    assert local.statuses == {"a": "passed", "b": "app_error", "c": "failed"}
    assert local.error("b").type == "KeyError"


def test_an_async_entry_times_out_where_it_waits_and_frees_its_place(local):
    cancelled = []

    async def run(name):
        try:
            return await (for_ever() if name == "a" else answer(name))
        except asyncio.CancelledError:
            cancelled.append(name)
            return "ok"  # too late to count

    local.plan(run, "ab", concurrency=1, timeout=SHORT)
    outcome = local.run()
    assert local.statuses == {"a": "app_error", "b": "passed"}
    assert (local.error("a").type, local.error("a").message) == ("TimeoutError", "timed out after 0.3 s")
    assert "in for_ever" in local.error("a").detail
    assert cancelled == ["a"] and not outcome.was_blocked


def test_a_sync_entry_times_out_where_it_waits_and_the_rest_run(local, hang):
    def stuck_here(name):
        if name != "c":
            hang()
        return "ok"

    local.plan(stuck_here, "abc", concurrency=2, timeout=1)
    assert not local.run().was_blocked
    assert local.statuses == {"a": "app_error", "b": "app_error", "c": "passed"}
    assert "in stuck_here" in local.error("a").detail


def test_the_run_is_blocked_when_the_only_thread_never_comes_back(local, hang, short_grace):
    local.plan(lambda _: hang(), "ab", concurrency=1, timeout=SHORT)
    home = local.threads.home
    assert local.run().was_blocked
    assert local.statuses == {"a": "app_error"}
    assert local.threads.home is not home


def test_the_run_goes_on_when_the_only_thread_comes_back_late(local, monkeypatch):
    monkeypatch.setattr(scheduler, "GRACE", 30)
    reported = threading.Event()
    local.plan(lambda _: reported.wait(30) and "ok", "ab", concurrency=1, timeout=1)
    assert not local.run(finished=lambda _: reported.set()).was_blocked
    assert local.statuses == {"a": "app_error", "b": "passed"}


def test_time_in_which_another_entry_holds_the_loop_is_excused(local, monkeypatch):
    monkeypatch.setattr(scheduler, "GRACE", 30)
    released = asyncio.Event()

    async def run(name):
        if name == "holds":
            time.sleep(1.1)
            released.set()
        await released.wait()
        return "ok"

    local.plan(run, ["waits", "holds"], concurrency=2, timeout=1)
    assert not local.run().was_blocked
    assert local.statuses == {"waits": "passed", "holds": "app_error"}
    assert local.error("holds").message == "timed out after 1 s"


def test_slow_storing_is_not_taken_for_a_blocked_loop(local, short_grace):
    local.plan(answer, "ab", concurrency=1, timeout=SHORT)
    outcome = local.run(finished=lambda result: time.sleep(1 if result.id == "a" else 0))
    assert local.statuses == passed("ab") and not outcome.was_blocked


def test_an_entry_that_blocks_the_loop_for_good_is_the_one_blamed(local, hang, short_grace):
    async def run(name):
        await for_ever() if name == "waits" else hang()

    local.plan(run, ["waits", "blocks", "later"], concurrency=2, timeout=SHORT)
    outcome = local.run()
    assert outcome.was_blocked and outcome.errors == []
    assert local.statuses == {"blocks": "app_error"}
    assert local.error("blocks").message == "timed out after 0.3 s, blocking the event loop"
    assert "hang()" in local.error("blocks").detail


def test_an_evaluator_that_blocks_the_loop_is_an_error_of_the_dataset(local, hang, short_grace):
    async def blocks(_):
        hang()

    local.threads.loop.set_exception_handler(lambda *_: None)  # It is left behind with a task still pending.
    local.plan(answer, evaluator=blocks, timeout=SHORT)
    outcome = local.run()
    [row] = outcome.errors
    assert outcome.was_blocked and local.results == {}
    assert "blocked the event loop" in row.error.message and "in blocks" in row.error.detail


def test_an_evaluator_has_a_time_limit_too(local):
    async def slow(_):
        await for_ever()

    local.plan(answer, evaluator=slow, timeout=SHORT)
    local.run()
    assert local.statuses == {"a": "mechanical_error"}
    assert "did not finish in 0.3 s" in local.error("a").message


def test_an_entry_is_not_waited_for_after_a_mechanical_error(local, monkeypatch):
    monkeypatch.setattr(scheduler, "BROKEN_SECONDS", 0.01)
    retried_to_the_end = []

    async def run(_):
        with suppress(pixie.MechanicalError):
            pixie.wrap(0, purpose="input", name="absent")
        await asyncio.sleep(20)
        retried_to_the_end.append(True)

    local.plan(run)
    local.run()
    assert local.statuses == {"a": "mechanical_error"} and "absent" in local.error("a").message
    assert not retried_to_the_end


def test_work_outside_every_entry_fails_those_that_are_running(local, monkeypatch):
    monkeypatch.setattr(scheduler, "STRANDED_SECONDS", 0.01)

    async def run(name):
        if name == "b":
            runtime.on_unowned_work(pixie.MechanicalError("a queue worker read an input", "Bind it."))
        await for_ever()

    local.plan(run, "abc", concurrency=2)
    assert local.run().errors == []
    assert [local.error(name).message for name in "abc"] == ["a queue worker read an input"] * 3


def test_work_outside_every_entry_is_one_error_of_the_dataset_if_none_is_running(local):
    local.plan(answer, "ab", concurrency=1)
    outcome = local.run(
        finished=lambda _: runtime.on_unowned_work(pixie.MechanicalError("stray", "Bind it."))
    )
    assert local.statuses == passed("ab")
    assert [row.error.message for row in outcome.errors] == ["stray"]


def test_the_app_runs_ahead_of_a_slow_evaluator_but_only_so_far(local, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_UNSCORED", 3)
    unscored, far_ahead = [], asyncio.Event()

    async def run(_):
        unscored.append(len(unscored) + 1 - len(local.results))
        if unscored[-1] == 3:
            far_ahead.set()
        return "ok"

    async def slow(_):
        await far_ahead.wait()
        await asyncio.sleep(0.01)
        return 1.0

    local.plan(run, "abcdefgh", evaluator=slow, concurrency=1, timeout=10)
    local.run()
    assert local.statuses == passed("abcdefgh")
    assert max(unscored) == 3


def test_an_interrupt_keeps_unscored_outputs_and_drops_running_entries(local):
    async def run(name):
        if name == "running":
            local.threads.interrupt()
            await for_ever()
        return "paid for"

    async def slow(_):
        await for_ever()

    local.plan(run, ["unscored", "running", "waiting"], evaluator=slow, concurrency=1)
    assert not local.run().was_blocked
    assert local.statuses == {"unscored": "mechanical_error"}
    assert local.results["unscored"].actual() == "paid for"
    assert local.error("unscored").message == "the output was not scored: the run was interrupted"
    assert "--resume" in local.error("unscored").fix


def test_an_interrupt_ends_a_blocked_run_and_blames_nothing(local, hang, short_grace):
    async def run(_):
        local.threads.interrupt()
        hang()

    local.plan(run)
    outcome = local.run()
    assert (local.results, outcome.errors, outcome.was_blocked) == ({}, [], True)


def test_an_app_that_cancels_every_task_costs_only_the_scores_under_way(local):
    scoring = asyncio.Event()

    async def run(name):
        if name == "cancels":
            await scoring.wait()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
        return name

    async def slow_at_first(evaluable):
        if evaluable.output() == "first":
            scoring.set()
            await for_ever()
        return 1.0

    local.plan(run, ["first", "cancels", "last"], evaluator=slow_at_first, concurrency=1)
    local.run()
    assert local.statuses == {"first": "mechanical_error", "cancels": "passed", "last": "passed"}
    assert local.error("first").message == "the output was not scored: the app cancelled its task"


def test_the_app_is_not_run_for_an_entry_whose_evaluator_cannot_be_loaded(local):
    ran = []
    unscorable = {"id": "b", "input_data": "b", "evaluators": ["absent.py:check"]}
    local.plan(lambda name: ran.append(name) or "ok", ["a", unscorable])
    local.run()
    assert local.statuses == {"a": "passed", "b": "mechanical_error"}
    assert ran == ["a"]


def test_waiting_for_work_that_the_app_left_does_not_count_towards_the_timeout(local):
    tasks = []

    async def heartbeat():
        await for_ever()

    async def run(_):
        tasks.append(asyncio.create_task(heartbeat()))
        return "ok"

    local.plan(run, timeout=0.8)  # The wait is for 1 s.
    local.run()
    assert local.statuses == passed("a")


def test_an_evaluator_that_was_quick_and_then_blocks_holds_up_no_other_entry(local, monkeypatch):
    monkeypatch.setattr(sync_calls, "_QUICK_SECONDS", 60)
    others_are_stored = threading.Event()

    async def run(name):
        return name

    def check(evaluable):
        return evaluable.output() != "c" or others_are_stored.wait(60)

    local.plan(run, "abcd", evaluator=check)
    local.run(finished=lambda _: len(local.results) == 3 and others_are_stored.set())
    assert local.statuses == passed("abcd")
