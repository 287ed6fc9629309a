"""`pixie audit --faults`, and entries that state an LLM fault."""

import pytest

from support.llm_server import Reply
from support.project import cases


@pytest.fixture
def project(project):
    """On a loaded machine, the default time limit could take a slow entry for a hang."""
    pixie = project.pixie
    project.pixie = lambda *words: pixie(*words[:1], "--timeout", 120, *words[1:])
    return project


REFUNDING = """
import time, uuid
from pathlib import Path

import openai

client = openai.OpenAI()

@pixie.wrap(purpose="output", name="refund")
def refund(order, key):
    with open("ledger", "a") as ledger:
        ledger.write("refunded\\n")
    return {"receipt": 5}

def confirm(receipt):
    asked = [{"role": "user", "content": f"Confirm {receipt}"}]
    return client.chat.completions.create(model="m", messages=asked).choices[0].message.content

@pixie.wrap(purpose="output", name="reply")
def answer(order):
    for attempt in range(3):
        try:
            return confirm(refund(order, uuid.uuid4().hex)["receipt"])
        except openai.APIError:
            time.sleep(200)
    return "Sorry"

def run(order):
    answer(order)
"""


def outcomes(audit):
    return {one["id"]: group for group in audit.json["groups"] for one in group["faults"]}


def test_a_retry_that_refunds_twice_is_found_and_becomes_a_test(project, llm):
    project.app(REFUNDING)
    project.env, llm.answer = llm.env, "Refunded."
    checks = [{"use": "Contains", "output": "reply"}]
    project.dataset([{"id": "a", "input_data": 17, "expectation": "Refunded"}], evaluators=checks)
    assert project.test("--llm", "record").code == 0
    audit = project.pixie("audit", "--faults", "--json")
    assert audit.code == 1
    assert {name: group["outcome"] for name, group in outcomes(audit).items()} == {
        "main/a/llm-1-rate-limit": "recovered",
        "main/a/llm-1-server-error": "recovered",
        "main/a/llm-1-empty-reply": "other_answer",
        "main/a/llm-1-rate-limit-always": "repeated_action",
        "main/a/llm-1-server-error-always": "repeated_action",
    }
    assert "refund ran more than once at app.py:24 (2 faults)" in audit.stderr

    assert project.pixie("audit", "--add", "main/a/llm-1-server-error-always").code == 0
    project.app(REFUNDING.replace("200", "0"))
    failing = project.test("--llm", "replay", "-k", "always")
    assert failing.statuses == ["failed"] and "refund 3 of 1" in failing.stderr
    project.app(REFUNDING.replace("time.sleep(200)", "break"))
    assert project.test("--llm", "replay", "-k", "always").code == 0
    assert ((project.root / "ledger").read_text(), len(llm.requests)) == ("refunded\n", 1)


LOOKING_UP = """
import asyncio, time

@pixie.wrap(purpose="input", name="order")
def order(number) -> dict:
    raise AssertionError("the real lookup ran")

@pixie.wrap(purpose="output", name="page")
def page(text):
    open("paged", "w").close()

async def run(style):
    deadline = time.monotonic() + 3000
    while True:
        try:
            return order(17)["item"]
        except TimeoutError:
            if style == "careless":
                raise
            if style == "deadline" and time.monotonic() > deadline:
                page("help")
                return "Try later."
            await asyncio.sleep(100 if style == "deadline" else 0)
"""


def test_broken_inputs_show_crashes_hangs_and_fallbacks(project):
    project.app(LOOKING_UP)
    calls = [{"args": {"number": 17}, "value": {"item": "lamp"}}]
    entries = [
        {"id": one, "input_data": one, "expectation": "lamp"} for one in ("careless", "deadline", "endless")
    ]
    project.dataset(entries, eval_input=[{"name": "order", "calls": calls}])
    assert project.test().code == 0
    audit = project.pixie("audit", "--faults", "--json")
    found = {name[5:]: (one["outcome"], one["cause"], one["line"]) for name, one in outcomes(audit).items()}
    assert audit.code == 1
    assert found["careless/input-order-1-timeout"] == ("crashed", "TimeoutError", "app.py:17")
    assert found["careless/input-order-1-empty"] == ("crashed", "KeyError", "app.py:17")
    assert found["deadline/input-order-1-timeout"][0] == "recovered"
    assert found["deadline/input-order-1-timeout-always"][0] == "other_answer"
    assert found["endless/input-order-1-timeout-always"][::2] == ("hung", "app.py:17")
    assert not (project.root / "paged").exists()

    assert project.pixie("audit", "--faults", "-k", "careless").code == 0
    assert project.pixie("audit", "--faults", "-k", "careless", "--fail-on-crash").code == 1
    assert project.pixie("audit", "--add", "main/careless/input-order-1-timeout").code == 0
    assert project.test("-k", "timeout").statuses == ["app_error"]


def test_an_app_that_never_returns_has_hung(project):
    project.app(LOOKING_UP.replace("raise\n", "await asyncio.Event().wait()\n"))
    given = [{"name": "order", "value": {"item": "lamp"}}]
    turns = [
        {"input_data": "careless", "eval_input": given},
        {"input_data": "careless", "expectation": "lamp"},
    ]
    project.dataset([{"id": "a", "turns": turns}])
    assert project.test().code == 0
    audit = project.pixie("audit", "--faults", "--json", "--timeout", 6)
    hung = outcomes(audit)["main/a/input-order-2-timeout"]
    assert (audit.code, hung["outcome"], hung["line"]) == (1, "hung", "app.py:20")
    assert [one["turn"] for one in hung["faults"]] == [1, 2]


ACTING = """
import sqlite3

def act(name):
    with open("acted", "a") as file:
        file.write(name)

@pixie.wrap(purpose="input", name="order")
def order():
    raise AssertionError("the real lookup ran")

@pixie.wrap(purpose="output", name="announce")
def announce():
    act("announce")

@pixie.wrap(purpose="state", name="remember")
def remember():
    sqlite3.connect("acted").close()

@pixie.wrap(purpose="output", name="mail")
def mail():
    act(order())

async def charge():
    act("charge")

class App:
    def setup(self):
        announce()

    async def run(self, way):
        if way == "state":
            remember()
        elif way == "input-inside":
            mail()
        elif way == "coroutine":
            await pixie.wrap(charge(), purpose="output", name="charge")
        pixie.wrap(order(), purpose="output", name="reply")
"""
ORDER = [{"name": "order", "value": "lamp"}]
CHECKS_REPLY = [{"use": "Contains", "output": "reply"}]


def test_an_action_that_cannot_be_stubbed_is_stopped_before_it_happens(project):
    project.app(ACTING)
    entries = cases("state", "input-inside", "coroutine", "harmless", expectation="lamp")
    project.dataset(entries, runnable="app.py:App", eval_input=ORDER, evaluators=CHECKS_REPLY)
    assert project.test("--concurrency", 1).code == 0
    (project.root / "acted").unlink()
    audit = project.pixie("audit", "--faults", "--json").json
    reasons = {one["entry"]: one["reason"] for one in audit["not_audited"]}
    assert (audit["entries"], set(reasons)) == (1, {"state", "input-inside", "coroutine"})
    assert reasons["state"].startswith("app.py:19 would have opened a database inside a wrapped state")
    assert not (project.root / "acted").exists()


CHATTING = """
@pixie.wrap(purpose="input", name="order")
def order():
    raise AssertionError("the real lookup ran")

@pixie.wrap(purpose="output", name="page")
def page():
    open("paged", "w").close()

@pixie.wrap(purpose="output", name="reply")
def reply(text):
    return text or order()

def run(way):
    if way == "inside":
        return reply("")
    for attempt in range(2):
        try:
            return reply(f"{way}: {order()}")
        except TimeoutError:
            if way == "paging":
                page()
    reply("Sorry")
"""


def test_the_same_apology_in_each_turn_is_no_repeated_action(project):
    project.app(CHATTING)
    turns = [{"input_data": one, "expectation": "lamp"} for one in ("first", "second")]
    project.dataset([{"id": "a", "turns": turns}], eval_input=ORDER, evaluators=CHECKS_REPLY)
    assert project.test().code == 0
    audit = project.pixie("audit", "--faults", "--json")
    assert (audit.code, outcomes(audit)["main/a/input-order-1-timeout-always"]["outcome"]) == (
        0,
        "other_answer",
    )


def test_a_callable_that_one_entry_needs_unstubbed_changes_no_other_entrys_outcome(project):
    project.app(CHATTING)
    project.dataset(cases("inside", "outside", expectation="lamp"), eval_input=ORDER, evaluators=CHECKS_REPLY)
    assert project.test().code == 0
    found = outcomes(project.pixie("audit", "--faults", "--json"))
    assert found["main/outside/input-order-1-timeout"]["outcome"] == "recovered"


def test_an_added_entry_stubs_and_limits_an_action_that_only_its_fault_leads_to(project):
    project.app(CHATTING)
    project.dataset(cases("paging", expectation="lamp"), eval_input=ORDER, evaluators=CHECKS_REPLY)
    assert project.test().code == 0
    assert project.pixie("audit", "--add", "main/paging/input-order-1-timeout-always").code == 0
    added = project.test("-k", "always")
    assert added.statuses == ["failed"] and "page 2 of 1" in added.stderr
    assert not (project.root / "paged").exists()


STREAMING = """
import json

import openai

client = openai.OpenAI()

def run(question):
    facts = pixie.wrap("", purpose="input", name="facts")
    asked = [{"role": "user", "content": question + facts}]
    chunks = client.chat.completions.create(model="m", messages=asked, stream=True)
    calls = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    return json.loads("".join(call.function.arguments for call in calls) or "{}").get("city", "nowhere")
"""


def test_keeping_a_paid_reply_is_not_taken_for_an_action_of_the_app(project, llm):
    project.app(STREAMING.replace("def run", '@pixie.wrap(purpose="output", name="city")\ndef run'))
    project.env, llm.answer = llm.env, Reply(tool_calls=[("go", {"city": "Oslo"})])
    project.dataset(cases("Where?", expectation="Oslo"), eval_input=[{"name": "facts", "value": " North."}])
    assert project.test().code == 0
    found = outcomes(project.pixie("audit", "--faults", "--json", "--llm", "auto"))
    assert found["main/Where?/input-facts-1-empty"]["outcome"] == "recovered"


def test_an_app_without_recordings_needs_auto_and_pays_once_for_each_request(project, llm):
    project.app(STREAMING)
    project.env, llm.answer = (
        llm.env | {"PIXIE_REPLY_STORE_MB": 0},
        Reply(tool_calls=[("go", {"city": "Oslo"})]),
    )
    given = {
        "input_data": "Where?",
        "expectation": "Oslo",
        "eval_input": [{"name": "facts", "value": " North."}],
    }
    project.dataset([{"id": "a", **given}])
    assert project.test().code == 0
    assert "needs --llm auto" in project.pixie("audit", "--faults").stdout
    found = outcomes(project.pixie("audit", "--faults", "--json", "--llm", "auto"))
    assert found["main/a/llm-1-cut-stream"]["outcome"] == "crashed"
    assert found["main/a/llm-1-broken-tool-arguments"]["cause"] == "JSONDecodeError"
    assert found["main/a/llm-1-empty-reply"]["faults"][0]["detail"] == 'output: "nowhere"'
    assert len(llm.requests) == 3  # The test, the undisturbed trial, and the prompt without facts.
    assert not (project.root / "pixie_qa/recordings").exists()

    faults = {
        "retried": "rate_limit",
        "unreached": {"kind": "server_error", "call": 2},
        "unrecorded": "empty_reply",
    }
    project.dataset([{"id": name, **given, "llm_fault": fault} for name, fault in faults.items()])
    stated = project.test("--llm", "auto")
    assert stated.statuses == ["passed", "mechanical_error", "mechanical_error"]
    assert [error["type"] for error in stated.errors] == ["FaultError", "FaultError"]
    assert project.test("--llm", "replay", "-k", "retried").code == 0


STRAYING = """
import contextlib, sys, threading, time

is_hanging = threading.Event()

@pixie.wrap(purpose="input", name="order")
def order():
    raise AssertionError("the real lookup ran")

def refresh(times):
    is_hanging.wait()
    for _ in range(times):
        with contextlib.suppress(Exception):
            order()
        time.sleep(0.01)

def run(style):
    try:
        found = order()
    except TimeoutError:
        if style == "later":
            threading.Thread(target=refresh, args=[sys.maxsize], daemon=True).start()
            return "Try later."
        is_hanging.set()
        threading.Event().wait()
    if found and style == "once":
        threading.Thread(target=refresh, args=[1], daemon=True).start()
    return found
"""


@pytest.mark.parametrize("styles", [("later", "waiting"), ("once",)])
def test_a_thread_that_another_trial_left_running_does_not_hide_a_hang(project, styles):
    project.app(STRAYING)
    project.dataset(cases(*styles, expectation="lamp"), eval_input=ORDER)
    assert project.test().code == 0
    audit = project.pixie("audit", "--faults", "--json", "--timeout", 3)
    assert (audit.code, outcomes(audit)[f"main/{styles[-1]}/input-order-1-timeout"]["outcome"]) == (1, "hung")


def test_a_fault_that_could_not_be_tried_is_no_pass(project):
    project.app("""
        import functools

        @functools.cache
        def run(_):
            return pixie.wrap("", purpose="input", name="order")
    """)
    project.dataset(cases("cached", expectation="lamp"), eval_input=ORDER)
    assert project.test().code == 0
    audit = project.pixie("audit", "--faults", "--json", "--markdown", "a.md", "--html", "a.html")
    assert (audit.code, audit.json["counts"]["not_tried"]) == (3, 2)
    added = project.pixie("audit", "--add", "main/cached/input-order-1-timeout")
    assert (added.code, "behind a cache" in added.stderr) == (2, True)
