"""Servers that take part in a test through the middleware. All of them are the tests' own, on loopback."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from pixie.remote import channel, header
from pixie.remote.handle import ScopeHandle
from support.apps import assert_all_passed
from support.project import REPOSITORY, Project, environment, read_jsonl

TOKEN = "a-secret-for-these-tests"

SERVER = """
import asyncio, json, queue, socket, sys, threading, time
import pixie

@pixie.wrap(purpose="input", name="number")
def number():
    open("real-call", "w").close()
    return 7

def work(delay=0):
    time.sleep(delay)
    return pixie.wrap(number(), purpose="output", name="answer")

def chunks():
    time.sleep(0.05)
    yield str(work())

@pixie.wrap(purpose="output", name="answer")
def endless():
    while True:
        yield "tick"
        time.sleep(0.01)

STREAMS = {"stream": chunks, "endless": endless}
jobs = queue.Queue()
def worker():
    while done := jobs.get():
        try:
            work()
        except Exception:
            pass
        done.set()
threading.Thread(target=worker, daemon=True).start()

def respond(way, headers):
    if way == "plain": work()
    if way == "thread": threading.Thread(target=work, args=[0.2]).start()
    if way == "forever": threading.Thread(target=work, args=[600], daemon=True).start()
    if way == "queue":
        jobs.put(done := threading.Event())
        done.wait()
    if way == "llm":
        import openai
        openai.OpenAI(api_key="k").chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        work()
    return json.dumps(dict(headers))

def asgi(wrapped=True):
    from fastapi import BackgroundTasks, FastAPI, Request
    from fastapi.responses import PlainTextResponse, StreamingResponse
    app, tasks = FastAPI(), []
    if wrapped:
        app.add_middleware(pixie.ASGIMiddleware)

    @app.get("/task")
    async def task():
        async def later():
            await asyncio.sleep(0.2)
            work()
        tasks.append(asyncio.create_task(later()))

    @app.get("/{way}")
    def any_way(way: str, request: Request, background: BackgroundTasks):
        if way in STREAMS: return StreamingResponse(STREAMS[way]())
        if way == "background": background.add_task(work, 0.2)
        return PlainTextResponse(respond(way, request.headers))
    return app

def wsgi():
    from flask import Flask, request
    app = Flask("server")
    app.wsgi_app = pixie.WSGIMiddleware(app.wsgi_app)
    app.get("/<way>")(lambda way: STREAMS[way]() if way in STREAMS else respond(way, request.headers))
    return app

def listen(kind):
    if kind == "wsgi":
        from werkzeug.serving import make_server
        server = make_server("127.0.0.1", 0, wsgi(), threaded=True)
        return server.server_port, server.serve_forever
    import uvicorn
    sock = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(asgi(kind == "asgi"), log_level="critical"))
    return sock.getsockname()[1], lambda: server.run([sock])

if __name__ == "__main__":
    port, serve = listen(sys.argv[1])
    print(port, flush=True)
    serve()
"""

APP = """
import asyncio, importlib, os, subprocess, sys, threading, urllib.request

async def with_aiohttp(url):
    async with importlib.import_module("aiohttp").ClientSession() as session:
        return await (await session.get(url)).text()

class App(pixie.Runnable):
    child = None

    def setup(self):
        where, _, kind = os.environ["SERVER"].partition(" ")
        if where == "child":
            self.child = subprocess.Popen([sys.executable, "server.py", kind], stdout=subprocess.PIPE)
            where = int(self.child.stdout.readline())
        elif where == "thread":
            where, serve = importlib.import_module("server").listen(kind)
            threading.Thread(target=serve, daemon=True).start()
        self.url = f"http://127.0.0.1:{where}/"
        urllib.request.urlopen(self.url + "health").read()

    def run(self, how):
        client, way = how.split()
        url = self.url + way
        if client == "urllib": text = urllib.request.urlopen(url).read().decode()
        elif client == "aiohttp": text = asyncio.run(with_aiohttp(url))
        elif client == "async": text = asyncio.run(importlib.import_module("httpx").AsyncClient().get(url)).text
        elif client == "child":
            text = subprocess.check_output([sys.executable, "-c", f"import urllib.request as u; u.urlopen({url!r}).read()"])
        else: text = importlib.import_module(client).get(url).text
        pixie.wrap(text, purpose="state", name="response")

    def teardown(self):
        if self.child:
            self.child.kill()
"""
CLIENTS = ["urllib", "requests", "httpx", "httpx2", "async", "aiohttp", "child"]


@pytest.fixture
def project(project):
    project.write("server.py", SERVER)
    project.app(APP)
    return project


@contextmanager
def serving(project, kind, **env):
    """A server that was started apart from the test."""
    command = [sys.executable, "server.py", kind]
    with subprocess.Popen(
        command, cwd=project.root, env=environment(**env), stdout=subprocess.PIPE
    ) as process:
        try:
            port = project.env["SERVER"] = int(process.stdout.readline())
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.kill()


def asking(project, requests):
    entries = [
        {"input_data": how, "eval_input": [{"name": "number", "value": 100 + n}], "expectation": 100 + n}
        for n, how in enumerate(requests)
    ]
    project.dataset(entries, runnable="app.py:App")


def every_request(kind):
    ways = ["stream", "thread", *(["background", "task"] if kind == "asgi" else [])]
    return [f"{client} plain" for client in CLIENTS] + [f"httpx {way}" for way in ways]


@pytest.mark.parametrize("kind", ["asgi", "wsgi"])
def test_a_server_with_the_token_takes_part(project, kind):
    asking(project, every_request(kind))
    with serving(project, kind, PIXIE_REMOTE_TOKEN=TOKEN) as url:
        result = project.test(PIXIE_REMOTE_TOKEN=TOKEN)
        assert_all_passed(project, result)
        for index in range(len(result.entries)):
            assert "network" not in {event["type"] for event in result.stored("trace.jsonl", index)}
        received = {row["name"]: row["value"] for row in result.stored("eval-output.jsonl")}["response"]
        mark = httpx.Headers(json.loads(received))["x-pixie-entry"]
        assert TOKEN not in received and "REDACTED" not in received

        # The header is of no use once its entry has ended, and other requests are served as ever.
        assert httpx.get(url + "plain", headers={"x-pixie-entry": mark}).status_code == 503
        assert not (project.root / "real-call").exists()
        assert "x-pixie-entry" not in httpx.get(url + "plain").headers
        assert (project.root / "real-call").exists()


@pytest.mark.parametrize("server", ["thread asgi", "thread wsgi", "child asgi", "child wsgi"])
def test_a_server_that_setup_starts_needs_no_token(project, server):
    asking(project, every_request(server.split()[1]))
    assert_all_passed(project, project.test(SERVER=server))


def test_a_test_client_needs_no_middleware(project):
    project.app("""
        import asyncio, httpx, server
        from fastapi.testclient import TestClient
        class App(pixie.Runnable):
            def setup(self):
                self.client = TestClient(app := server.asgi(wrapped=False)).__enter__()
                self.transport = httpx.ASGITransport(app)
            async def run(self, how):
                if how == "client": await asyncio.to_thread(self.client.get, "/background")
                else: await httpx.AsyncClient(transport=self.transport).get("http://app/background")
            def teardown(self):
                self.client.__exit__(None, None, None)
    """)
    asking(project, ["client", "transport"] * 4)
    assert_all_passed(project, project.test("--hermetic"))


def test_the_address_for_servers_to_call_back_can_be_set(project):
    asking(project, ["httpx plain"])
    project.env["PIXIE_REMOTE_TOKEN"] = TOKEN
    with serving(project, "wsgi", PIXIE_REMOTE_TOKEN=TOKEN):
        result = project.test(PIXIE_REMOTE_ADDRESS="localhost")
        assert_all_passed(project, result)
        assert '"localhost ' in result.stored("eval-output.jsonl")[-1]["value"]
        assert "Write host or host:port" in project.test(PIXIE_REMOTE_ADDRESS="http://localhost").stderr


def test_a_stream_that_the_client_leaves_early_keeps_what_was_sent(project):
    project.app("""
        import asyncio, httpx, os
        def run(_):
            with httpx.stream("GET", f"http://127.0.0.1:{os.environ['SERVER']}/endless") as response:
                next(response.iter_bytes())
    """)
    project.dataset([{"input_data": "", "expectation": "tick"}], evaluators=["Contains"])
    for kind in ("asgi", "wsgi"):
        with serving(project, kind, PIXIE_REMOTE_TOKEN=TOKEN):
            assert_all_passed(project, project.test(PIXIE_REMOTE_TOKEN=TOKEN))


@pytest.mark.parametrize("server", ["thread bare", "child bare"])
def test_a_server_that_setup_starts_without_the_middleware_is_an_error(project, server):
    asking(project, ["httpx plain"])
    result = project.test(SERVER=server)
    assert [error["type"] for error in result.errors] == ["WrapOutsideEntryError"]
    assert not (project.root / "real-call").exists()


@pytest.mark.parametrize(
    ("kind", "servers", "tests", "said"),
    [
        ("asgi", "another", TOKEN, "does not share this test's PIXIE_REMOTE_TOKEN"),
        ("wsgi", TOKEN, "", "does not share this test's PIXIE_REMOTE_TOKEN"),
        ("asgi", "", TOKEN, "did not take part"),
        ("bare", TOKEN, TOKEN, "did not take part"),
    ],
)
def test_a_server_that_took_no_part_is_an_error(project, kind, servers, tests, said):
    asking(project, ["httpx plain"])
    with serving(project, kind, PIXIE_REMOTE_TOKEN=servers):
        result = project.test(PIXIE_REMOTE_TOKEN=tests)
    assert result.statuses == ["mechanical_error"] and said in result.errors[0]["message"], result.text


@pytest.mark.parametrize("kind", ["asgi", "wsgi"])
@pytest.mark.parametrize("token", ["", TOKEN])
def test_a_header_without_the_servers_secret_makes_it_do_nothing(project, kind, token):
    with (
        socket.create_server(("127.0.0.1", 0)) as ours,
        serving(project, kind, PIXIE_REMOTE_TOKEN=token) as url,
    ):
        handle = ScopeHandle("127.0.0.1", ours.getsockname()[1], "", "id")
        claim = header.write(handle, [])
        unsigned = f"{claim} {channel.sign('', f'request {claim}')}"
        for mark in (header.write(handle, ["another"]), unsigned, claim, "x", b"\xff \xfe x y"):
            response = httpx.get(url + "plain", headers={"x-pixie-entry": mark})
            assert response.status_code == 200
            assert response.headers.get("x-pixie-entry") == ("refused" if token else None)
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


def test_only_the_users_own_servers_are_told_of_the_entry(project):
    # The test's server stands in as a proxy, and the names under .test are never looked up.
    project.app("""
        import http.client, os, socket, threading
        def run(host):
            with socket.create_server(("127.0.0.1", 0)) as proxy:
                client = http.client.HTTPConnection(*proxy.getsockname())
                client.request("GET", f"http://{host}/")
                return "x-pixie-entry" in proxy.accept()[0].recv(9999).decode()
    """)
    told = {"localhost": True, "mine.test": True, "allowed.test": False, "other.test": False}
    entries = [{"input_data": host, "expectation": expected} for host, expected in told.items()]
    project.dataset(entries, allow_hosts=["allowed.test"])
    assert_all_passed(project, project.test(PIXIE_REMOTE_TOKEN=TOKEN, PIXIE_REMOTE_HOSTS="mine.test"))


def test_work_that_no_request_accounts_for_is_never_lost_or_real(project):
    with serving(project, "asgi", PIXIE_REMOTE_TOKEN=TOKEN):
        asking(project, ["httpx queue"])
        result = project.test(PIXIE_REMOTE_TOKEN=TOKEN)
        assert [error["type"] for error in result.errors] == ["WrapOutsideEntryError"]
        assert_all_passed(project, project.test("--concurrency", 1, PIXIE_REMOTE_TOKEN=TOKEN))
        asking(project, ["httpx forever"])
        assert "left work() running" in project.test(PIXIE_REMOTE_TOKEN=TOKEN).errors[0]["message"]


def test_a_servers_llm_calls_are_recorded_replayed_and_traced(project, llm):
    asking(project, ["httpx llm"])
    project.env["PIXIE_REMOTE_TOKEN"] = TOKEN
    with serving(project, "asgi", PIXIE_REMOTE_TOKEN=TOKEN, **llm.env):
        assert_all_passed(project, project.test("--llm", "record"))
        result = project.test("--llm", "replay")
        assert_all_passed(project, result)
        assert len(llm.requests) == 1
        assert [
            event["replayed"] for event in result.stored("trace.jsonl") if event["type"] == "llm_span"
        ] == [True]
        project.write("in.json", '"httpx background"')
        project.pixie("trace", "--runnable", "app.py:App", "--input", "in.json", "--output", "t.jsonl")
    events = read_jsonl(project.root / "t.jsonl")
    assert [event["data"] for event in events if event.get("name") in ("number", "answer")] == [7, 7]


def test_a_servers_llm_calls_get_the_variants_model(project, llm):
    asking(project, ["urllib llm"])
    project.write("pyproject.toml", '[tool.pixie.variants]\nsmall = {model = "tiny"}')
    with serving(project, "wsgi", PIXIE_REMOTE_TOKEN=TOKEN, **llm.env):
        project.test("--variant", "small", PIXIE_REMOTE_TOKEN=TOKEN)
    assert [body["model"] for body in llm.requests] == ["m", "tiny"]


def test_in_production_the_middleware_loads_and_patches_nothing(project):
    code = """
import sys, pixie
pixie.WSGIMiddleware(lambda *_: [])({"HTTP_X_PIXIE_ENTRY": "127.0.0.1 1 id signature"}, None)
print(sorted({"socket", "threading", "pixie.patches.table"} & sys.modules.keys() - before))
"""
    command = [sys.executable, "-c", f"import sys; before = set(sys.modules){code}"]
    assert subprocess.check_output(command, env=environment(), text=True).strip() == "[]"


def test_the_travel_agent_passes_on_its_recordings_with_no_key(tmp_path):
    examples = REPOSITORY / "examples"
    shutil.copytree(examples, tmp_path / "examples", ignore=shutil.ignore_patterns("results"))
    result = Project(tmp_path, workspace=False).test("agent", "--hermetic", PIXIE_ROOT="examples/qa")
    assert result.statuses == ["passed"] * 3, result.text
