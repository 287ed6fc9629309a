"""What an entry's threads and tasks do after `run()` has returned is never lost."""

import socket

import pytest

from support.project import cases

APP = """
import _thread, asyncio, contextlib, os, queue, socket, threading, time
from concurrent.futures import ThreadPoolExecutor
may_go, is_done, pool, jobs = threading.Event(), threading.Event(), ThreadPoolExecutor(), queue.Queue()

@pixie.wrap(purpose="output", name="refund")
def refund():
    pass

def connect():
    socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).close()

def when_let(action):
    may_go.wait(120)
    with contextlib.suppress(Exception):
        action()
    is_done.set()

def let_go():
    may_go.set()
    return is_done.wait(60)

def scoring(evaluable):
    return let_go()

def serve():
    while True:
        when_let(jobs.get())

class App:
    def run(self, how):
        if how == "soon": threading.Timer(0.05, refund).start()
        if how == "thread": threading.Thread(target=when_let, args=[refund], daemon=True).start()
        if how == "lasting": threading.Thread(target=when_let, args=[refund]).start()
        if how == "pool": pool.submit(when_let, refund)
        if how == "connect": threading.Thread(target=when_let, args=[connect], daemon=True).start()
        if how == "raw": _thread.start_new_thread(when_let, (connect,))
        if how == "worker": threading.Thread(target=serve, daemon=True).start()
        if how == "two-jobs": threading.Thread(target=lambda: [when_let(jobs.get()) for _ in "12"], daemon=True).start()
        if how.startswith("job-"): is_done.clear(); jobs.put(refund); let_go()
        if how == "job": jobs.put(refund)
        if how in ("job", "let-go"): let_go()
        for thread in threading.enumerate() if how == "let-go" else ():
            if "when_let" in thread.name: thread.join()
        if how == "let-go": pool.shutdown()
        return pixie.wrap("ok", purpose="output", name="answer")

    def teardown(self):
        if os.environ.get("IN_TEARDOWN"): let_go()
"""
ANSWER = [{"use": "ExactMatch", "output": "answer"}]
NO_REFUND = [{"use": "WrapCalls", "with": {"calls": None, "forbidden": ["refund"]}}]


def leaving(project, first, *others, evaluators=NO_REFUND):
    project.app(APP)
    others = cases(*others, evaluators=ANSWER)
    project.dataset([*cases(first), *others], runnable="app.py:App", evaluators=evaluators)


def test_an_entry_waits_for_its_own_thread(project):
    leaving(project, "soon")
    assert project.test().statuses == ["failed"]


@pytest.mark.parametrize("how", ["thread", "pool"])
def test_the_next_entry_does_not_take_over_a_late_call(project, how):
    leaving(project, how, "let-go")
    result = project.test("--concurrency", 1)
    assert result.code == 2, result.stderr
    assert f"the entry {how!r} left running reached wrap(name='refund')" in result.errors[0]["message"]


def test_the_next_entry_does_not_take_over_a_tasks_late_call(project):
    project.app("""
        import asyncio
        may_go, tasks = asyncio.Event(), []

        async def later():
            await may_go.wait()
            pixie.wrap(lambda: None, purpose="output", name="refund")()

        async def run(how):
            if tasks:
                may_go.set()
                await tasks[0]
            else:
                tasks.append(asyncio.create_task(later()))
            return "ok"
    """)
    project.dataset(cases("first", "second"))
    result = project.test("--concurrency", 1)
    assert result.code == 2 and "the entry 'first' left running reached" in result.errors[0]["message"]


@pytest.mark.parametrize(("how", "concurrency"), [("thread", 1), ("connect", 4)])
def test_late_work_is_not_lost_in_the_next_dataset(project, how, concurrency):
    leaving(project, how)
    project.dataset(cases("let-go"), "second.json", runnable="app.py:App", evaluators=ANSWER)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = project.test("--hermetic", "--concurrency", concurrency, PORT=listener.getsockname()[1])
    assert result.code == 2 and f"the entry {how!r}" in result.errors[0]["message"], result.stderr


def test_teardown_does_not_take_over_a_late_call(project):
    leaving(project, "thread")
    result = project.test(IN_TEARDOWN=1)
    assert result.code == 2 and "the entry 'thread' left running reached" in result.errors[0]["message"]


def test_a_late_call_between_entries_names_its_entry(project):
    leaving(project, "thread", evaluators=["app.py:scoring"])
    result = project.test()
    assert result.code == 2 and "the entry 'thread'" in result.errors[0]["message"]


@pytest.mark.parametrize("how", ["connect", "raw"])
def test_a_late_connection_that_is_refused_breaks_the_run(project, how):
    leaving(project, how, evaluators=["app.py:scoring"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = project.test("--hermetic", PORT=listener.getsockname()[1])
    assert result.code == 2 and result.errors[0]["type"] == "NetworkRefusedError", result.stderr
    assert f"the entry {how!r}" in result.errors[0]["message"]


def test_a_thread_that_would_go_on_after_the_run_breaks_it(project):
    leaving(project, "lasting")
    result = project.test()
    assert result.code == 2 and "the entry 'lasting' left when_let() running" in result.errors[0]["message"]


def test_a_worker_that_an_entry_starts_may_serve_the_next_one(project):
    leaving(project, "worker", "job")
    result = project.test("--concurrency", 1)
    assert result.code == 0, result.stderr
    assert "refund" in [row["name"] for row in result.stored("eval-output.jsonl", 1)]


def test_a_worker_that_served_several_entries_may_end_before_the_run_does(project):
    leaving(project, "two-jobs", "job-1", "job-2")
    result = project.test("--concurrency", 1)
    assert result.code == 0, result.stderr
