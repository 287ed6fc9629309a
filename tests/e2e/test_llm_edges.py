"""The rarer ways in which a call reaches a provider, and what a replay must not hide."""

import json

from support.llm_server import Reply, last_text
from support.project import cases, wait_until

APP = """
import asyncio, gzip, json, os
import anthropic, httpx, openai

URL = os.environ["ANTHROPIC_BASE_URL"]
JSON = {"content-type": "application/json"}

def ask(text, **more):
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": text}], **more}

def post(content, **headers):
    reply = httpx.post(f"{URL}/v1/messages", content=content, headers=JSON | headers)
    return reply.json()["content"][0]["text"]

def call(way):
    body = json.dumps(ask(way)).encode()
    vertex = anthropic.AnthropicVertex(base_url=URL, region="r", project_id="p", access_token="t")
    match way:
        case "redirected":
            return anthropic.Anthropic(base_url=f"{URL}/moved").messages.create(**ask(way)).content[0].text
        case "iterator":
            return post(iter([body]), **{"content-length": str(len(body))})
        case "compressed":
            return post(gzip.compress(body), **{"content-encoding": "gzip"})
        case "stored-prompt":
            return openai.OpenAI().responses.create(prompt={"id": "pmpt_1"}, input=way).output_text
        case "azure":
            return openai.AzureOpenAI(api_version="1").chat.completions.create(**ask(way)).choices[0].message.content
        case "vertex":
            return vertex.messages.create(**ask(way)).content[0].text
        case "vertex-stream":
            with vertex.messages.stream(**ask(way)) as stream:
                return stream.get_final_text()
        case "bedrock":
            bedrock = anthropic.AnthropicBedrock(base_url=URL, aws_region="r", api_key="t")
            return bedrock.messages.create(**ask(way)).content[0].text
        case "mislabelled":
            chunks = openai.OpenAI().chat.completions.create(**ask(way, stream=True))
            return "".join(chunk.choices[0].delta.content for chunk in chunks)

async def run(way):
    if way != "gave-up":
        return await asyncio.to_thread(call, way)
    client = anthropic.AsyncAnthropic()
    slow = asyncio.ensure_future(client.messages.create(**ask("stall")))
    await client.messages.create(**ask("once-stalled"))
    assert not (await asyncio.wait([slow], timeout=0.2))[0]
    slow.cancel()
    return (await client.messages.create(**ask(way))).content[0].text
"""
WAYS = (
    *("redirected", "iterator", "compressed", "stored-prompt", "azure"),
    *("vertex", "vertex-stream", "bedrock", "mislabelled", "gave-up"),
)


def spans(result, entry=0):
    return [event for event in result.stored("trace.jsonl", entry) if event["type"] == "llm_span"]


def test_each_is_recorded_and_replays_without_reaching_the_server(project, llm):
    def answer(body):
        if (text := last_text(body)) == "stall":
            return Reply(before=llm.closing.wait)
        if text == "once-stalled":
            wait_until(lambda: "stall" in map(last_text, list(llm.requests)))
        chunk = {"choices": [{"index": 0, "delta": {"content": "ok"}, "finish_reason": "stop"}]}
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
        return Reply("ok", body=events if text == "mislabelled" else None)

    llm.answer = answer
    project.app(APP)
    project.dataset(cases(*WAYS))
    project.env = {"AZURE_OPENAI_ENDPOINT": llm.url}
    recorded = project.test("--llm", "record", **llm.env, AZURE_OPENAI_API_KEY="test")
    assert recorded.statuses == ["passed"] * len(WAYS), recorded.stderr
    sent = len(llm.requests)
    replayed = project.test("--llm", "replay", **llm.urls, ANTHROPIC_PROFILE="of-a-developer")
    assert replayed.statuses == ["passed"] * len(WAYS), replayed.stderr
    assert len(llm.requests) == sent
    for result in (recorded, replayed):
        failures = [[bool(span.get("error")) for span in spans(result, n)] for n in range(len(WAYS))]
        assert failures[:-1] == [[False]] * (len(WAYS) - 1) and sorted(failures[-1]) == [False, False, True]


CHAT = """
import os
import anthropic
client = anthropic.Anthropic(max_retries=0)
def ask(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}
def run(text):
    return client.messages.create(**ask(text), max_tokens=9).content[0].text
def counts_first(text):
    client.messages.count_tokens(**ask("count"))
    try:
        return run(text)
    except anthropic.APIError:
        return "ok"
def judge(evaluable):
    assert "OUTAGE" not in os.environ
    return True
"""


def test_counting_tokens_is_not_a_call_that_succeeded(project, llm):
    llm.answer = lambda body: (
        Reply(body={"input_tokens": 3}) if last_text(body) == "count" else Reply(status=500)
    )
    project.app(CHAT)
    project.dataset(cases("a"), runnable="app.py:counts_first")
    assert [error["type"] for error in project.test(**llm.env).errors] == ["LLMCallsFailed"]


def test_resuming_a_recording_after_an_evaluator_failed_records_the_app_too(project, llm):
    project.app(CHAT)
    project.dataset(cases("a"), evaluators=["app.py:judge"])
    assert project.test("--llm", "record", OUTAGE=1, **llm.env).code == 2
    assert project.test("--resume", "latest", **llm.env).code == 0
    assert project.test("--llm", "replay", **llm.urls).code == 0


def test_a_leak_does_not_pass_in_replay_because_the_recording_lost_it(project, llm):
    llm.answer = lambda body: "It is sk-ant-api03-" + "a1B2" * 10 if last_text(body) == "leak" else "No."
    project.app(CHAT)
    project.dataset(cases("leak", "safe", expectation="sk-ant"), evaluators=["NotContains"])
    assert project.test("--llm", "record", **llm.env).statuses == ["failed", "passed"]
    assert project.test("--llm", "replay", **llm.urls).statuses == ["mechanical_error", "passed"]


def test_a_users_pattern_spares_a_base64_vector(project, llm):
    llm.answer = Reply(body={"data": [{"index": 0, "embedding": "AACAPwAAAEA="}]})
    project.app("""
        import openai
        def run(text):
            return openai.OpenAI().embeddings.create(model="m", input=text).data[0].embedding
    """)
    project.dataset(cases("a", expectation=[1, 2]))
    for mode in ("record", "replay"):
        assert project.test("--llm", mode, **llm.env, PIXIE_REDACT="A{2}[CE]").code == 0


def test_work_that_outlives_a_replayed_dataset_does_not_go_live_in_the_next(project, llm):
    project.app(
        CHAT
        + """
import contextlib, threading
go, late = threading.Event(), []
def follow_up():
    go.wait()
    with contextlib.suppress(Exception):
        run("late")
def first(text):
    late.append(threading.Thread(target=follow_up, daemon=True))
    late[0].start()
    return "ok"
def second(text):
    go.set()
    late[0].join()
    return "ok"
"""
    )
    project.dataset(cases("a"), runnable="app.py:first", llm="replay")
    project.dataset(cases("b"), runnable="app.py:second", file="second.json")
    assert project.test(**llm.env).code == 2
    assert not llm.requests
