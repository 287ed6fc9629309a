"""The LLM judges and EmbeddingSimilarity, through the real SDKs against a loopback server."""

import importlib.util
import signal
import sys

import pytest

from pixie.evaluators.registry import BUILTINS
from support.judging import grading
from support.llm_server import Reply, last_text
from support.project import finish, wait_until

JUDGES = [
    name for name, module in BUILTINS.items() if module in ("judges.general", "judges.criteria", "judges.rag")
]
FULL = {"criteria": "Is kind.", "rubric": ["Is kind."], "context": "It is 6 March."}
ECHO = "def run(text):\n    return text"


@pytest.fixture(autouse=True)
def _pointed_at_the_server(llm, project, monkeypatch):
    for name, value in llm.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.root)
    project.env = llm.env
    llm.answer = grading(0)


def test_a_missing_key_is_found_before_any_entry_runs(project, llm):
    project.env = llm.urls | {"HOME": project.root}
    project.app("def run(text):\n    open('ran', 'w').close()\n    return text")
    project.dataset(
        [{"input_data": "x"}], evaluators=["Humor", {"use": "Humor", "with": {"model": "openai:x"}}]
    )
    result = project.test()
    assert (result.code, (project.root / "ran").exists()) == (2, False)
    assert "ANTHROPIC_API_KEY is not set" in result.stderr
    assert "OPENAI_API_KEY is not set" in result.stderr


def test_five_passes_and_five_outages(project, llm):
    llm.answer = lambda body: Reply(status=503) if "down" in last_text(body) else grading(0)(body)
    project.app(ECHO)
    project.dataset(
        [{"input_data": f"{state} {n}"} for state in ("up", "down") for n in range(5)], evaluators=["Humor"]
    )
    result = project.test()
    assert (result.code, result.statuses) == (2, ["passed"] * 5 + ["mechanical_error"] * 5)
    assert "5 of 10 scored" in result.stderr


def test_a_replayed_run_needs_no_key_and_waits_for_no_rate_limit(project, llm):
    project.app(ECHO)
    project.write("checks.py", "import pixie\ntone = pixie.create_llm_evaluator('Tone', '{eval_output}')")
    checks = [{"use": name, "min_score": 0.5} for name in (*JUDGES, "checks.py:tone")]
    checks.append({"use": "EmbeddingSimilarity", "with": {"model": "openai:e"}, "min_score": 0.5})
    entries = [
        {"input_data": f"Answer {n}.", "expectation": "answer", "eval_metadata": FULL} for n in range(3)
    ]
    project.dataset(entries[:2], evaluators=checks)
    recorded = project.test("--llm", "record")
    assert recorded.code == 0, recorded.text
    llm.requests.clear()
    project.env = llm.urls | {"PIXIE_RATE_LIMIT_RPM": 1, "HOME": project.root}
    replayed = project.test("--llm", "replay", "--hermetic")
    assert [entry["evaluations"] for entry in replayed.entries] == [
        e["evaluations"] for e in recorded.entries
    ]
    assert not llm.requests

    # The one live call uses up the minute, and those that are recorded still go ahead.
    project.dataset([entries[2] | {"evaluators": ["Humor"]}, *entries[:2]], evaluators=checks)
    assert project.test("--llm", "replay").errors[0]["type"] == "RecordingMissError"
    assert project.test("--llm", "auto", "--concurrency", 1).code == 0
    assert len(llm.requests) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_does_not_wait_for_a_judge(project, llm):
    llm.answer = Reply(before=llm.closing.wait)
    project.app(ECHO)
    project.dataset([{"input_data": "x"}], evaluators=["Humor"])
    process = project.start("test")
    wait_until(lambda: llm.requests)
    process.send_signal(signal.SIGINT)
    assert finish(process, 60).code == 130


def test_local_embeddings_name_their_extra(project):
    project.write("fastembed.py", "raise ModuleNotFoundError('fastembed')")
    project.app(ECHO)
    project.dataset(
        [{"input_data": "x", "expectation": "x"}],
        evaluators=[{"use": "EmbeddingSimilarity", "min_score": 0.8}],
    )
    assert "pip install fastembed" in project.test().errors[0]["fix"]


def test_local_embeddings(project):
    """It downloads the model, so it runs only where the extra is installed."""
    if not importlib.util.find_spec("fastembed"):
        pytest.skip("needs the embeddings extra")
    project.app(ECHO)
    texts = ["Your parcel will arrive on Friday.", "Bananas are rich in potassium."]
    entries = [{"input_data": text, "expectation": "The package gets delivered Friday."} for text in texts]
    project.dataset(entries, evaluators=["EmbeddingSimilarity"])
    assert project.test().statuses == project.test("--hermetic").statuses == ["passed", "failed"]


@pytest.mark.parametrize("client", ["None", "anthropic.Anthropic()", "openai.AsyncOpenAI()"])
def test_a_retry_that_would_pass_the_timeout_is_not_waited_for(project, llm, monkeypatch, client):
    send = llm.RequestHandlerClass.send_header
    monkeypatch.setattr(
        llm.RequestHandlerClass,
        "send_header",
        lambda self, *header: send(self, *(("retry-after", "50") if "retry" in header[0] else header)),
    )
    llm.answer = Reply("slow down", status=429)
    project.app(f"import anthropic, openai\njudge = pixie.Humor(client={client})\n{ECHO}")
    project.dataset([{"input_data": "a"}], evaluators=["app.py:judge"])
    assert "HTTP 429" in project.test("--timeout", "30").errors[0]["message"]
    assert len(llm.requests) == 1


# Each client has its credential and its URL spelt out, so that no SDK goes looking for either.
BEDROCK = "aws_region='us-east-1', base_url=URL"
VERTEX = "region='global', project_id='acme', access_token=KEY, base_url=URL + '/v1'"
ROUTES = {
    "bedrock": (f"anthropic.AnthropicBedrock(api_key=KEY, {BEDROCK})", "us.anthropic.claude-v1:0"),
    "bedrock-async": (f"anthropic.AsyncAnthropicBedrock(api_key=KEY, {BEDROCK})", "anthropic.claude"),
    "vertex": (f"anthropic.AnthropicVertex({VERTEX})", "claude@20260101"),
    "vertex-gemini": (
        "openai.OpenAI(api_key=KEY, base_url=URL + '/v1/projects/acme/locations/global/endpoints/openapi')",
        "google/gemini",
    ),
}


def records_and_replays(project, llm, env, key_variable):
    project.env = env | {"AWS_EC2_METADATA_DISABLED": "true", "HOME": project.root}
    recorded = project.test("--llm", "record", **{key_variable: "own-key"})
    assert recorded.statuses == ["passed"], recorded.text
    (headers,) = llm.request_headers
    assert "own-key" in {name.lower(): value for name, value in headers.items()}["authorization"]
    llm.close()
    replayed = project.test("--llm", "replay", "--hermetic")
    assert replayed.entries[0]["evaluations"] == recorded.entries[0]["evaluations"], replayed.text
    assert replayed.json["usage"]["judge"]["replayed"] == 1


@pytest.mark.parametrize(("client", "model"), ROUTES.values(), ids=ROUTES)
def test_judging_on_a_cloud(client, model, project, llm):
    project.app(ECHO)
    project.write(
        "checks.py",
        "import os, anthropic, openai, pixie\n"
        f"URL, KEY = {llm.url!r}, os.environ.get('CLOUD_KEY') or 'pixie-replay'\n"
        f"def judge():\n    return pixie.Humor(client={client}, model={model!r})",
    )
    project.dataset([{"input_data": "x"}], evaluators=["checks.py:judge"])
    records_and_replays(project, llm, {}, "CLOUD_KEY")


@pytest.mark.parametrize(("path", "model"), [("/v1beta/openai/", "gemini-flash"), ("/v1", "gpt-oss:20b")])
def test_judging_with_gemini_or_ollama(path, model, project, llm):
    project.app(ECHO)
    project.dataset([{"input_data": "x"}], evaluators=["Humor"])
    env = {"OPENAI_BASE_URL": llm.url + path, "PIXIE_JUDGE_MODEL": f"openai:{model}"}
    records_and_replays(project, llm, env, "OPENAI_API_KEY")
    assert llm.requests[0]["model"] == model
