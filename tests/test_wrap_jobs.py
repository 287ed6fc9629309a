"""An entry or a recording waits for what the app gave `pixie.bind`."""

import subprocess
import sys

import pytest

from pixie import bind
from pixie.instrument import jobs
from support.project import environment, read_jsonl
from support.scopes import entry

WORKER = """
    import asyncio, queue, threading, time

    jobs = queue.Queue()
    who = pixie.wrap(lambda: "real", purpose="input", name="who")

    def serve():
        while True:
            if asyncio.iscoroutine(result := jobs.get()()):
                asyncio.run(result)

    threading.Thread(target=serve, daemon=True).start()

    def plain():
        time.sleep(0.05)
        pixie.wrap(who(), purpose="output", name="late")

    async def coroutine():
        await asyncio.sleep(0.05)
        plain()

    def run(kind):
        jobs.put(pixie.bind({"plain": plain, "async": coroutine, "lambda": lambda: coroutine()}[kind]))
"""


def entries(*kinds):
    return [
        {"input_data": kind, "eval_input": [{"name": "who", "value": f"n{n}"}], "expectation": f"n{n}"}
        for n, kind in enumerate(kinds)
    ]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_an_entry_waits_for_its_bound_jobs(project, concurrency):
    project.app(WORKER)
    project.dataset(entries(*["plain", "async", "lambda"] * 2))
    result = project.test("--concurrency", concurrency)
    assert (result.code, result.statuses) == (0, ["passed"] * 6), result.text


def test_it_waits_for_those_of_a_server_in_another_process(project):
    project.app(WORKER)
    project.write(
        "server.py",
        """
        import app, pixie
        from wsgiref.simple_server import make_server

        def answer(environ, start):
            app.run("plain")
            start("204 No Content", [])
            return []

        server = make_server("127.0.0.1", 0, pixie.WSGIMiddleware(answer))
        print(server.server_port, flush=True)
        server.serve_forever()
        """,
    )
    project.write(
        "client.py",
        """
        import subprocess, sys, urllib.request

        class Client:
            def setup(self):
                self.server = subprocess.Popen([sys.executable, "server.py"], stdout=subprocess.PIPE)
                self.port = int(self.server.stdout.readline())

            def run(self, _):
                urllib.request.urlopen(f"http://127.0.0.1:{self.port}").read()

            def teardown(self):
                self.server.kill()
        """,
    )
    project.dataset(entries("", "", ""), runnable="client.py:Client")
    result = project.test()
    assert (result.code, result.statuses) == (0, ["passed"] * 3), result.text


def test_a_recording_has_its_job_without_holding_up_the_request(project):
    project.app(WORKER)
    source = """
import app, pixie, threading, time
gate = threading.Event()
with pixie.record("traces", input_data="x") as recording:
    app.jobs.put(pixie.bind(lambda: (gate.wait(), app.plain())))
gate.set()
while recording.path is None:
    time.sleep(0.01)
with pixie.record("unfinished", input_data="x"):
    app.jobs.put(pixie.bind(threading.Event().wait))
"""
    subprocess.run(
        [sys.executable, "-c", source], cwd=project.root, env=environment(), check=True, timeout=120
    )
    (trace,) = (project.root / "traces").iterdir()
    assert [row.get("name") for row in read_jsonl(trace)] == [None, "who", "late"]
    assert len(list((project.root / "unfinished").iterdir())) == 1  # written as the process exits


def test_a_job_that_never_starts_is_given_up(monkeypatch):
    monkeypatch.setattr(jobs, "GRACE", 3600)
    with entry() as scope:
        kept = bind(print)
        assert scope.has_jobs_to_wait_for()
        del kept
        assert not scope.has_jobs_to_wait_for()
    monkeypatch.setattr(jobs, "GRACE", 0)
    with entry() as scope:
        kept = bind(print)
        assert not scope.has_jobs_to_wait_for() and kept


def test_a_job_is_waited_for_behind_earlier_ones_only(monkeypatch):
    monkeypatch.setattr(jobs, "GRACE", 50)
    now = [0]
    monkeypatch.setattr(jobs, "monotonic", lambda: now[0])

    def still_waits():
        now[0] += 100
        return scope.has_jobs_to_wait_for()

    with entry():
        earlier = bind(still_waits)
        with entry() as scope:
            kept = bind(print)
            assert still_waits() and earlier()
            with entry():
                assert not bind(still_waits)() and kept
