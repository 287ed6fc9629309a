"""Variants, labels, and comparing more than two runs."""

import json
import os
import re
import signal

import pytest

from support.llm_server import Reply
from support.project import cases, finish, wait_until

VARIANTS = """
[tool.pixie.variants]
good = {env = {SKILL = 9}}
lucky = {env = {SKILL = "1"}}
told = {eval_input = {bonus = 9}}
idle = {env = {UNREAD = "1"}}
small = {model = "claude-haiku-4-5"}
absent = {model = "absent"}
"""
QUIZ = """
import os, pathlib
SKILL = int(os.environ.get("SKILL", 0))

def run(number):
    if SKILL and number == "8" and pathlib.Path("trouble").exists():
        pixie.wrap(0, purpose="input", name="absent")
    return "ok" if int(number) < SKILL + pixie.wrap(0, purpose="input", name="bonus") else "no"
"""
CHAT = """
import json, os, subprocess, sys, urllib.request

def post(path, **body):
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode())
    return json.load(urllib.request.urlopen(request))

def ask(text):
    return post("/messages", model="claude-opus-4-1", messages=[{"role": "user", "content": text}])["content"][0]["text"]

def run(text):
    if text == "child":
        return subprocess.check_output([sys.executable, "-c", "import app; print(app.ask('child'))"], text=True).strip()
    post("/embeddings", model="embedder", input=[text])
    return ask(text)

def judged(evaluable):
    return float(ask("judge") == "claude-opus-4-1")
"""


@pytest.fixture
def quiz(project):
    project.write("pyproject.toml", VARIANTS)
    project.app(QUIZ)
    project.dataset(cases(*"012345678"), eval_input=[{"name": "bonus", "value": 0}])
    return project


@pytest.fixture
def chat(project, llm):
    project.write("pyproject.toml", VARIANTS)
    project.app(CHAT)
    project.dataset(cases("here", "child"), evaluators=["app.py:judged"])
    project.env = llm.env
    llm.answer = lambda body: Reply(
        body["model"], status=404 if body["model"] == "absent" else 200, encoding=None
    )
    return project


def test_variants_are_runs_of_their_own_in_one_table(quiz):
    flags = (
        "--variant",
        "good",
        "--variant",
        "idle",
        "--markdown",
        "t.md",
        "--html",
        "t.html",
        "--junit",
        "j.xml",
    )
    result = quiz.pixie("test", *flags)
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.code == 1
    assert "ExactMatch as is 9 0.00" in rows
    assert any(row.startswith("good 9 1.00 +1.00") and row.endswith("0.008 better") for row in rows)
    assert "note: idle: every output is the same" in result.stdout
    assert rows[-1].startswith("Best: good")
    assert all("Best: good" in (quiz.root / name).read_text("utf-8") for name in ("t.md", "t.html"))
    assert 'failures="9"' in (quiz.root / "j.xml").read_text("utf-8")
    listed = quiz.pixie("runs", "--keep", 1, "--json").json["runs"]
    assert [run["label"] for run in listed] == ["idle", "good", None]
    assert quiz.pixie("report", "--json").json["test_id"] == listed[2]["test_id"]
    again = quiz.pixie("compare", "good", "latest", "idle", "--json")
    assert (again.code, again.json["winner"]) == (1, listed[1]["test_id"])
    assert [run["name"] for run in again.json["runs"]] == ["good", listed[2]["test_id"], "idle"]


def test_variants_get_the_last_failures_of_the_app_as_it_is(quiz):
    quiz.test("--label", "first try", SKILL=7)
    for _ in range(2):  # The second time, a variant's passes must not count as the app's.
        found = quiz.test("--last-failed", "--variant", "told", SKILL=7).json
        assert [(run["trials"], run["counts"]["passed"]) for run in found["runs"]] == [(2, 0), (2, 2)]
    assert (found["verdict"], found["exit_code"]) == ("no_difference", 1)
    assert quiz.pixie("report", "first try", "--json").json["counts"]["passed"] == 7
    rescored = quiz.pixie("rescore", "told", "--json")
    assert (rescored.code, quiz.pixie("runs", "--json").json["runs"][0]["variant"]) == (0, "told")


def test_a_broken_variant_exits_2_and_is_resumed_as_that_variant(quiz):
    trouble = quiz.write("trouble", "")
    result = quiz.test("--variant", "good")
    assert (result.code, result.json["verdict"]) == (2, "broken")
    trouble.unlink()
    resumed = quiz.test("--resume", "good", "--force")
    assert (resumed.code, resumed.json["test_id"]) == (0, result.json["runs"][1]["test_id"])


def test_a_variant_that_has_no_effect_is_a_broken_set_up(quiz):
    assert "no chat call of the app was answered" in quiz.test("--variant", "small").stderr
    quiz.app("import os\nos.environ['SKILL'] = '9'\n" + QUIZ)
    result = quiz.test("--variant", "lucky")
    assert (result.code, "the app overwrote SKILL" in result.stderr) == (2, True)
    runs = len(quiz.runs())
    quiz.dataset(cases("0"), eval_input=[{"name": "bonuses", "value": 0}])
    result = quiz.test("--variant", "good", "--variant", "told")
    assert (result.code, result.errors[0]["fix"], len(quiz.runs())) == (2, "Did you mean 'bonuses'?", runs)


def test_real_inputs_are_not_called_for_a_variant_whose_answers_could_not_be_added(quiz):
    result = quiz.test("--variant", "good", "--variant", "told", "--inputs", "auto")
    assert (result.code, quiz.runs()) == (2, [])
    assert "whose inputs the variant told replaces" in result.errors[0]["message"]


def test_only_the_apps_chat_calls_get_the_model_and_each_variant_has_its_recordings(chat, llm):
    recorded = chat.test("--variant", "small", "--llm", "record")
    assert [run["models"] for run in recorded.json["runs"]] == [["claude-opus-4-1"], ["claude-haiku-4-5"]]
    swapped = [body["messages"][0]["content"] for body in llm.requests if body["model"] == "claude-haiku-4-5"]
    assert (recorded.code, sorted(swapped)) == (0, ["child", "here"])
    sent = len(llm.requests)
    assert chat.test("--llm", "replay", "--prune").code == 0
    replayed = chat.test("--variant", "small", "--llm", "replay")
    assert (replayed.code, len(llm.requests)) == (0, sent)
    assert replayed.json["comparisons"][0]["replayed"] is False
    chat.write("small.json", chat.pixie("report", "small", "--json").stdout.encode())
    gated = chat.pixie("compare", "small.json", "latest", "--max-cost-increase", 0.5)
    assert (gated.code, "Over the limit: cost rose" in gated.stdout) == (1, True)
    assert chat.pixie("compare", "latest", "small", "--max-cost-increase", 0).code == 0


def test_a_model_that_the_provider_lacks_is_a_broken_set_up(chat):
    result = chat.test("--variant", "absent", "-k", "here")
    assert (result.code, "asks for absent, but no chat call" in result.stderr) == (2, True)


def test_a_replayed_call_counts_at_the_time_that_it_took(chat):
    chat.test("--llm", "record", "-k", "here")
    chat.test("--llm", "replay", "-k", "here")
    path = chat.root / "pixie_qa/recordings/main/here.json"
    path.write_text(re.sub(r'"duration_ms": \d+', '"duration_ms": 900000', path.read_text("utf-8")), "utf-8")
    chat.test("--llm", "replay", "-k", "here")
    result = chat.pixie("compare", "--max-latency-increase", 1, "--json")
    (gate,) = result.json["gates"]
    assert (result.code, gate["state"], 1800 <= gate["new"] < 2700) == (1, "failed", True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to handle")
def test_stopping_the_command_stops_its_run_and_starts_no_variant(quiz):
    quiz.app(
        "import asyncio, pathlib\nasync def run(_):\n    pathlib.Path('began').touch()\n    await asyncio.sleep(200)"
    )
    process = quiz.start("test", "--variant", "good")
    wait_until((quiz.root / "began").exists)
    process.send_signal(signal.SIGTERM)
    assert finish(process).code == 143
    (run,) = quiz.runs()
    assert json.loads((run / "meta.json").read_text("utf-8"))["stopped"] == "interrupted"


def test_each_http_client_sends_the_variants_model(chat, llm):
    chat.app("""
        import gzip, json, os
        import aiohttp, httpx, requests

        URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

        async def run(way):
            body = {"model": "m", "messages": [{"role": "user", "content": f"{way} é"}]}
            if way == "aiohttp":
                async with aiohttp.ClientSession() as session, session.post(URL, json=body) as reply:
                    await reply.json()
            elif way == "httpx-async":
                async with httpx.AsyncClient() as client:
                    await client.post(URL, json=body)
            elif way == "httpx":
                httpx.post(URL, json=body)
            else:
                requests.post(URL, gzip.compress(json.dumps(body).encode()), headers={"Content-Encoding": "gzip"})
            return "ok"
    """)
    ways = ["aiohttp", "httpx", "httpx-async", "requests"]
    chat.dataset(cases(*ways))
    assert chat.test("--variant", "small", "--concurrency", 1).code == 0
    sent = [(body["model"], body["messages"][0]["content"]) for body in llm.requests[4:]]
    assert sent == [("claude-haiku-4-5", f"{way} é") for way in ways]


def test_a_cap_covers_the_app_and_its_variants_together(chat, llm):
    result = chat.test("--variant", "small", "-k", "here", "--max-calls", 4)
    assert (result.code, len(llm.requests)) == (2, 4)
    assert "because --max-calls 4 was reached" in result.stderr
    assert chat.test("--resume", "small").code == 0
