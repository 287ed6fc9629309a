"""An entry that is made from a trace never acts, and compares all of a call that is data."""

import json
import sys

import pytest

from support.apps import ASKING
from support.llm_server import Reply
from support.project import cases


def traced(project, input_data="ada"):
    project.write("in.json", json.dumps(input_data))
    assert (
        project.pixie("trace", "--runnable", "app.py:run", "--input", "in.json", "--output", "t.jsonl").code
        == 0
    )
    return project.pixie("dataset", "add", "main", "--trace", "t.jsonl")


def entry_of(project):
    (entry,) = json.loads((project.root / "pixie_qa/datasets/main.json").read_text())["entries"]
    return entry


ACTING = """
import dataclasses, os, pathlib
acted = pathlib.Path("acted.txt")
log = acted.open("a", buffering=1)

@dataclasses.dataclass
class Ticket:
    number: int

@pixie.wrap(purpose="output", name="email")
def send_email(to: str) -> None:
    log.write(pixie.wrap(lambda: "footer", purpose="input", name="footer")())

@pixie.wrap(purpose="output", name="ticket")
def file_ticket(text):
    with acted.open("a") as file:
        file.write(text)
    return Ticket(7)

@pixie.wrap(purpose="output", name="reply")
def render(ticket):
    return f"Ticket {ticket.number} is open"

def run(name):
    send_email(os.environ.get("TO", name))
    render(file_ticket("late"))
"""


def test_outputs_that_may_act_are_stubbed_and_their_arguments_expected(project):
    project.app(ACTING)
    assert "A test will not run 'email', 'ticket'" in traced(project).stderr
    entry, acted = entry_of(project), (project.root / "acted.txt").read_text()
    assert entry["expectation"] == {
        "email": {"to": "ada"},
        "ticket": {"text": "late"},
        "reply": "Ticket 7 is open",
    }
    assert "eval_input" not in entry
    assert project.test().statuses == ["passed"]
    assert project.test(TO="someone else").statuses == ["failed"]
    assert (project.root / "acted.txt").read_text() == acted


AGENT = """
import json

@pixie.wrap(purpose="output", name="pay_back")
def refund(order):
    assert "REAL" in os.environ
    return "refunded"

@pixie.wrap(purpose="input", name="stock")
def stock():
    return 3

def run(text):
    results = [refund(**json.loads(call["function"]["arguments"])) for call in complete(text)["tool_calls"]]
    pixie.wrap(ask(f"{results[0]}, {stock()} left"), purpose="output", name="reply")
"""


def test_a_tool_is_stubbed_with_its_recorded_result_and_is_optional(project, llm):
    llm.answer = lambda body: Reply(body["messages"][-1]["content"], [("refund", {"order": 17})])
    project.app(ASKING + AGENT)
    project.env = llm.env | {"REAL": 1}
    traced(project)
    entry = entry_of(project)
    assert entry["stub"] == [{"name": "pay_back", "value": "refunded", "optional": True}]
    assert entry["eval_input"][0]["optional"] is True
    project.env = llm.env
    assert project.test().statuses == ["passed"]
    assert llm.requests[-1]["messages"][-1]["content"] == "refunded, 3 left"


def test_an_output_that_acts_and_holds_the_apps_work_is_refused(project):
    project.app("""
    @pixie.wrap(purpose="output", name="handle")
    def run(name):
        open("sent.txt", "w").close()
        return pixie.wrap(name, purpose="output", name="reply")
    """)
    added = traced(project)
    assert added.code == 2 and "the output 'handle' changed a file" in added.stderr


def test_a_stub_answers_like_an_input_also_in_a_child_process(project):
    project.app("""
    import multiprocessing

    @pixie.wrap(purpose="output", name="charge")
    def charge(card):
        raise SystemExit("it ran")

    def pay(card):
        try:
            said = charge(card)
        except TimeoutError as error:
            said = str(error)
        pixie.wrap(said, purpose="output", name="said")

    def run(card):
        child = multiprocessing.get_context("spawn").Process(target=pay, args=[card])
        child.start()
        child.join()
    """)
    answers = [
        {"args": {"card": "good"}, "value": "ok"},
        {"raises": {"type": "TimeoutError", "message": "ok"}},
    ]
    evaluators = [{"use": "ExactMatch", "output": "said"}]
    project.dataset(cases("good", "slow"), stub=[{"name": "charge", "calls": answers}], evaluators=evaluators)
    assert project.test().statuses == ["passed"] * 2


CONFIGURED = """
import dataclasses, os, sqlite3

class Deps:
    def __init__(self):
        self.customer_id, self.db = int(os.environ.get("CUSTOMER", 7)), sqlite3.connect(":memory:")

@dataclasses.dataclass
class Config:
    system: str
    on_token: object
    deps: Deps

@pixie.wrap(purpose="input", name="answer")
def answer(config, connection):
    return "ok"

def run(text):
    return answer(Config(os.environ.get("SYSTEM", "Be helpful and short."), print, Deps()), Deps().db)
"""


def test_only_the_part_of_an_argument_that_is_not_data_is_left_out(project):
    project.app(CONFIGURED)
    said = " ".join(traced(project).stderr.split())
    assert "connection of 'answer', config.on_token of 'answer', config.deps.db of 'answer'" in said
    assert project.test().code == 0
    detail = project.test(SYSTEM="Be rude and short.", CUSTOMER=8).errors[0]["detail"]
    assert detail.split("\n") == [
        "config.system",
        '  recorded: "Be helpful and short."',
        '  now:      "Be rude and short."',
        "config.deps.customer_id",
        "  recorded: 7",
        "  now:      8",
    ]


def test_of_pydantic_ais_context_the_apps_own_deps_are_compared(project):
    project.app("""
    import dataclasses, os
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.models.test import TestModel

    @dataclasses.dataclass
    class Deps:
        customer_id: int

    agent = Agent(TestModel(), deps_type=Deps)

    @agent.tool
    @pixie.wrap(purpose="input", name="balance")
    def balance(context: RunContext[Deps]) -> int:
        return 12

    async def run(text):
        return (await agent.run(text, deps=Deps(int(os.environ.get("CUSTOMER", 7))))).output
    """)
    traced(project)
    assert project.test().code == 0
    assert "context.deps.customer_id" in project.test(CUSTOMER=8).errors[0]["detail"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated lazily from Python 3.14")
def test_a_type_that_only_type_checkers_see_hides_no_signature(project):
    project.app("""
    from typing import TYPE_CHECKING
    if TYPE_CHECKING:
        from shop import Customer

    @pixie.wrap(purpose="output", name="delete")
    def delete(customer: Customer, hard: bool) -> Customer: ...

    def check(run: Customer) -> bool:
        return True

    def run(text: Customer):
        delete(text, True)
    """)
    forbidding = {
        "use": "WrapCalls",
        "with": {"forbidden": [{"name": "delete", "arguments": {"hard": True}}]},
    }
    project.dataset(cases("a"), evaluators=[forbidding, "app.py:check"])
    assert [row["score"] for row in project.test().entries[0]["evaluations"]] == [0, 1]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="InterpreterPoolExecutor is new in Python 3.14")
def test_an_entry_follows_its_work_into_a_subinterpreter(project):
    project.write(
        "work.py",
        """
    import pixie

    def look_up(key):
        return pixie.wrap(lambda key: "real", purpose="input", name="value")(key)
    """,
    )
    project.app("""
    from concurrent.futures import InterpreterPoolExecutor
    import sys, work

    def run(text):
        with InterpreterPoolExecutor(1, initializer=exec, initargs=(f"import sys; sys.path[:] = {sys.path}",)) as pool:
            return pool.submit(work.look_up, text).result() if text == "wrap" else pool.submit(str.lower, "OK").result()
    """)
    project.dataset(cases("plain") + cases("wrap", eval_input=[{"name": "value", "value": "ok"}]))
    result = project.test()
    assert result.statuses == ["passed"] * 2, result.stderr


def test_a_returned_reply_is_scored_beside_an_action(project):
    project.app("""
        import os
        @pixie.wrap(purpose="output", name="sms")
        def notify(text):
            open("sent", "a").close()
        def run(_):
            notify("See you on 11 February")
            return os.environ.get("REPLY", "It is on 11 February.")
    """)
    project.write("in.json", '"when"')
    project.pixie("trace", "--runnable", "app.py:run", "--input", "in.json", "--output", "t.jsonl")
    project.pixie("dataset", "add", "exact", "--trace", "t.jsonl")
    project.dataset(
        [{"input_data": "when", "expectation": "11 February"}], evaluators=["Contains"], stub=["sms"]
    )
    assert project.test().statuses == ["passed", "passed"]
    wrong = project.test(REPLY="WRONG")
    assert wrong.statuses == ["failed", "failed"] and "A stub's arguments do" in wrong.stderr


def test_a_returned_reply_is_scored_beside_an_action_that_has_no_stub(project):
    project.app("""
        @pixie.wrap(purpose="output", name="sms")
        def notify(text):
            pass
        def run(reply):
            notify(reply)
            return reply
    """)
    entries = [{"input_data": reply, "expectation": "idiot"} for reply in ("Hello", "You idiot")]
    project.dataset(entries, evaluators=["NotContains"])
    assert project.test().statuses == ["passed", "failed"]
