"""Replies that were paid for are kept, a miss says what recording would cost, and a cap stops a run."""

import itertools
import json
import shutil
import subprocess
from contextlib import closing

import pytest

from support.apps import echoes, recordings
from support.cluster import Cluster
from support.judging import grading
from support.llm_server import Reply, last_text
from support.project import cases

# The standard library's client starts far quicker than an SDK.
CLIENT = """
import gzip, json, os, urllib.request

def request(text):
    system = {"role": "system", "content": os.environ.get("PROMPT", "Be brief.")}
    return {"model": os.environ.get("MODEL", "gpt-4o"), "messages": [system, {"role": "user", "content": text}]}

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

def ask(text):
    with urllib.request.urlopen(URL, json.dumps(request(text)).encode()) as reply:
        body = gzip.open(reply) if reply.headers["content-encoding"] else reply
        return json.load(body)["choices"][0]["message"]["content"]
"""
PRICE = 0.000075
"""What the loopback server's 10 tokens in and 5 out cost with gpt-4o."""


@pytest.fixture
def app(project, llm):
    project.env = llm.env
    return lambda source="def run(text): return ask(text)": project.app(CLIENT + source)


def numbered(llm):
    numbers = itertools.count()
    llm.answer = lambda body: f"reply {next(numbers)}"


def outputs(result, trials):
    return [result.stored("eval-output.jsonl", trial)[0]["value"] for trial in range(trials)]


def error_types(result):
    return {error["type"] for error in result.errors}


def test_calls_before_a_bug_are_paid_for_once_and_replay_does_not_see_them(project, llm, app):
    app("def run(text):\n    ask('first')\n    return [ask(text)][int(os.environ.get('BUG', 0))]")
    project.dataset(echoes("a", "b"))
    assert project.test("--llm", "auto", BUG=1).statuses == ["app_error"] * 2
    assert recordings(project) == {} and len(llm.requests) == 4
    assert error_types(project.test("--llm", "replay")) == {"RecordingMissError"}
    mended = project.test("--llm", "auto")
    assert mended.code == 0 and len(llm.requests) == 4
    assert "4 calls had no recording and got a reply that an earlier run paid for" in mended.json["notes"][0]
    shutil.rmtree(project.root / "pixie_qa/.replies")
    assert project.test("--llm", "replay").code == 0


def test_going_back_to_a_prompt_that_someone_else_recorded_is_free(project, llm, app):
    numbered(llm)
    app()
    project.dataset(cases("a"))
    project.test("--llm", "record", PIXIE_REPLY_STORE_MB=0)
    assert not (project.root / "pixie_qa/.replies").exists()
    assert outputs(project.test("--llm", "auto", PROMPT="Be kind."), 1) == ["reply 1"]
    assert outputs(project.test("--llm", "auto"), 1) == ["reply 0"] and len(llm.requests) == 2
    assert outputs(project.test("--llm", "record", PROMPT="Be kind."), 1) == ["reply 2"]


def test_a_live_run_keeps_each_sample_apart_redacted_and_out_of_git(project, llm, app):
    numbers, secret = itertools.count(), "s3cr3t-Value-0123456789"
    llm.answer = lambda body: f"{next(numbers)} {secret}"
    app("def run(text): return [ask('same').split()[0] for _ in range(2)]")
    project.dataset(cases("a", "b"))
    live = outputs(project.test("--repeat", 2, SHOP_API_KEY=secret), 4)
    assert len({*itertools.chain(*live)}) == 8
    assert outputs(project.test("--repeat", 2, "--llm", "auto"), 4) == live and len(llm.requests) == 8
    assert not any(secret in path.read_text() for path in (project.root / "pixie_qa/.replies").iterdir())
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    listed = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=project.root, text=True)
    assert "recordings" in listed and ".replies" not in listed


def test_a_failed_reply_is_asked_for_again(project, llm, app):
    app()
    project.dataset(cases("429", "500"))
    llm.answer = lambda body: Reply(status=int(last_text(body)))
    assert project.test("--llm", "auto").statuses == ["app_error"] * 2
    llm.answer = "ok"
    assert project.test("--llm", "auto").code == 0 and len(llm.requests) == 4


def test_a_miss_shows_each_change_once_and_estimates_the_bill(project, llm, app):
    app("""
def run(text):
    ask("unchanged")
    verb, shout = os.environ.get("VERB", "Answer"), os.environ.get("SHOUT") == text
    return ask(f"{verb} {text}, {'NOW' if shout else 'now'}") and ask("last") and "ok"
""")
    project.dataset(cases("a", "b", "c"))
    project.dataset(cases("d"), "other.json")
    project.test("--llm", "record")
    project.dataset(cases("d", "new"), "other.json")
    missed = project.test("--llm", "replay", VERB="Explain", SHOUT="c")
    assert missed.stderr.count("differs at") == 2 and "main, other" in missed.stderr
    estimate = missed.json["recording_estimate"]
    assert (estimate["entries"], estimate["calls"], estimate["cost"]) == (4, 8, pytest.approx(8 * PRICE))
    changed, new = missed.json["notes"]
    assert "4 entries" in changed and "Estimate" in changed and "8 calls, $0.00060, about" in changed
    assert "no recording" in new and "(new)" in new


def test_a_capped_run_is_finished_by_resume_with_no_call_paid_twice(project, llm, app):
    app("def run(text): return ask('first') and ask(text)")
    project.dataset(echoes("a", "b", "c"))
    stopped = project.test("--llm", "auto", "--max-calls", 3, "--concurrency", 1)
    assert (stopped.code, len(llm.requests), stopped.json["not_run"]) == (2, 3, 1)
    assert stopped.statuses == ["passed", "mechanical_error"] and "--resume" in stopped.json["notes"][-1]
    resumed = project.test("--resume", "latest")
    assert (resumed.code, len(llm.requests), len(recordings(project))) == (0, 6, 3)


def test_dataset_run_takes_the_caps(project, llm, app):
    app()
    project.dataset(echoes("a"))
    for flag in ("--max-calls", "--max-cost"):
        result = project.pixie("dataset", "run", "main", flag, 0)
        assert (result.code, f"because {flag} 0" in result.stderr, llm.requests) == (2, True, [])


@pytest.mark.parametrize("flag", [("--max-calls", 5), ("--max-cost", 5 * PRICE)])
def test_agents_that_loop_and_catch_the_refusal_are_stopped_exactly(project, llm, app, flag):
    app("""
import asyncio, httpx
client = httpx.AsyncClient()
async def loop(text):
    while True:
        await client.post(URL, json=request(text))
async def run(text):
    await asyncio.gather(*(loop(text) for _ in range(4)))
""")
    project.dataset(cases("a", "b", "c"))
    result = project.test(*flag)
    assert (result.code, len(llm.requests), error_types(result)) == (2, 5, {"CapReachedError"})


def test_an_unknown_price_is_an_error_after_one_call(project, llm, app):
    app()
    project.dataset(echoes("a"))
    project.env = llm.env | {"MODEL": "house-model"}
    result = project.test("--max-cost", 5)
    assert (result.code, result.statuses, error_types(result)) == (2, ["passed"], {"UnknownCostError"})
    assert "house-model" in result.errors[0]["message"] and "--max-calls" in result.errors[0]["fix"]
    project.dataset(echoes("a", "b"))
    assert project.test("--resume", "latest", "--max-cost", "inf").code == 0
    assert project.test("--resume", "latest").code == 0


def test_children_judges_and_simulated_users_share_the_cap_and_the_store(project, llm, app):
    app("""
import subprocess, sys
def run(text):
    return subprocess.check_output([sys.executable, "-c", "import app; print(app.ask('child'))"], text=True)
def user(messages):
    return None if messages else ask("user")
def judge(evaluable):
    return pixie.Evaluation(1.0, ask("judge"))
""")
    turns = [{"simulate": {"use": "app.py:user", "max_turns": 1}}]
    project.dataset([{"id": "a", "turns": turns}], evaluators=["app.py:judge"], llm="auto")
    for asked in ("user", "child"):
        result = project.test("--max-calls", 1)
        assert (result.code, error_types(result)) == (2, {"CapReachedError"}), result.text
        assert last_text(llm.requests[-1]) == asked
    assert project.test("--max-calls", 0).code == 2
    assert project.test("--resume", "latest", "--max-calls", 1).code == 0 and len(llm.requests) == 3
    [recording] = recordings(project).values()
    assert len(json.loads(recording)["calls"]) == 3


def test_a_capped_rescore_keeps_every_output_for_the_next(project, llm, app):
    app("def run(text): return text")
    project.dataset(cases("a", "b", "c"))
    project.test()
    llm.answer = grading(0)
    project.dataset(cases("a", "b", "c"), evaluators=["Factuality"])
    rescore = ("rescore", "latest", "--llm", "auto", "--max-calls", 2, "--json")
    first = project.pixie(*rescore)
    assert first.code == 2 and len(first.entries) == 3 and "rescore again" in first.errors[0]["fix"]
    assert project.pixie(*rescore).code != 2 and len(llm.requests) == 3


def test_workers_on_other_machines_share_the_cap_and_the_store(project, llm, app, tmp_path):
    app("def run(text): return ask('first') and ask('second') and ask(text)")
    project.dataset(echoes("a", "b", "c"))
    with closing(Cluster(tmp_path / "cluster")) as cluster:
        cluster.add_workers(2, **llm.env)
        stopped = project.test("--scheduler", cluster.address, "--llm", "auto", "--max-calls", 5)
        assert (stopped.code, len(llm.requests), error_types(stopped)) == (2, 5, {"CapReachedError"})
        assert project.test("--resume", "latest").code == 0 and len(llm.requests) == 9
