"""`pixie audit` on damaged answers."""

import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from support.browser import browser  # noqa: F401
from support.llm_server import Reply, last_text
from support.project import environment

SHOP = """
ANSWERS = {
    "when": "Order 17 is due on March 6 with DHL.",
    "cost": {"total": 54.5, "paid": True, "note": "It was paid by card."},
    "hello": "Hello there!",
    "none": None,
}

@pixie.wrap(purpose="output", name="refund")
def refund(order):
    raise AssertionError("the real refund ran")

def run(question):
    pixie.wrap("orders", purpose="state", name="route")
    if question == "refund":
        refund(17)
    pixie.wrap(ANSWERS.get(question, "Done, it is refunded."), purpose="output", name="reply")
"""
WHEN = "Order 17 is due on March 6 with DHL."
COST = {"total": 54.5, "paid": True, "note": "It was paid by card."}


def entry(question, **keys):
    return {"id": question, "input_data": question, **keys}


def files_of(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_an_exact_match_suite_catches_everything_and_nothing_is_written(project):
    project.app(SHOP)
    refunded = {"refund": {"order": 17}, "reply": "Done, it is refunded."}
    expected = {"when": WHEN, "cost": COST, "none": None, "refund": refunded}
    project.dataset([entry(name, expectation=value) for name, value in expected.items()], stub=["refund"])
    assert project.test().code == 0
    project.app("raise AssertionError('the app was imported')")
    before = files_of(project)
    audit = project.pixie("audit", "--json", "--min-caught", 1)
    assert (audit.code, audit.json["share"], audit.json["entries"]) == (0, 1, 4)
    assert len(audit.json["damage"]) == 12
    assert audit.json["unread"] == [{"dataset": "main", "kind": "state", "name": "route", "entries": 4}]
    assert files_of(project) == before


def test_weak_checks_are_flagged_in_every_report_and_one_command_mends_them(project):
    project.app(SHOP)
    project.write("checks.py", "def fine(evaluable):\n    return True\n")
    entries = [
        entry("when", expectation="lawsuit", evaluators=["NotContains"]),
        entry("hello", evaluators=["checks.py:fine"]),
        entry("refund", expectation="refunded", evaluators=[{"use": "Contains", "output": "reply"}]),
        entry("cost", expectation="wrong"),
    ]
    project.dataset(entries, stub=["refund"])
    project.test()
    audit = project.pixie("audit", "--json", "--markdown", "a.md", "--html", "a.html")
    found = audit.json
    assert audit.code == 1
    assert [one["id"] for one in found["caught_nothing"]] == ["main/when", "main/hello"]
    assert found["caught_nothing"][0]["passed"][0] == {"damage": "empty", "in": "reply", "wrong": '""'}
    assert {"dataset": "main", "kind": "action", "name": "refund", "entries": 1} in found["unread"]
    assert [(one["entry"], one["reason"]) for one in found["not_audited"]] == [
        ("cost", "it does not pass as it is")
    ]
    for shown in (audit.stderr, *((project.root / name).read_text("utf-8") for name in ("a.md", "a.html"))):
        assert "Nothing can fail these" in shown and "pixie audit --add main/when" in shown
        assert "fine passed every wrong answer" in shown

    assert project.pixie("audit", "--add", "main/when").code == 0
    again = project.pixie("audit", "--json", "-k", "when", "--markdown", "a.md")
    assert (again.code, again.json["share"], again.json["entries"]) == (0, 1, 1)
    assert project.pixie("audit", "-k", "refund", "--min-caught", 0.99).code == 1


def test_an_evaluators_error_is_neither_caught_nor_missed(project):
    project.app(SHOP)
    project.write("checks.py", "def total(evaluable):\n    return evaluable.output()['total'] == 54.5\n")
    project.dataset([entry("cost")], evaluators=["checks.py:total"])
    project.test()
    audit = project.pixie("audit", "--json")
    damage = by_name(audit.json["damage"])
    (failure,) = audit.json["evaluator_errors"]
    assert (failure["evaluator"], failure["count"]) == ("total", audit.json["errors_in_scoring"])
    assert all(said in audit.stderr for said in ("KeyError", "checks.py:2", "main/cost, empty: {}"))
    assert damage["empty"] == {"name": "empty", "share": None, "caught": 0, "missed": 0, "errors": 1}
    assert (damage["changed number"]["share"], damage["flipped field"]["share"]) == (1, 0)


def test_each_turn_of_a_conversation_is_audited(project):
    project.app(SHOP)
    turns = [{"input_data": "hello"}, {"input_data": "when", "expectation": WHEN}]
    weak = [
        {"input_data": "when", "expectation": WHEN},
        {"input_data": "hello", "expectation": "bye", "evaluators": ["NotContains"]},
    ]
    project.dataset([{"id": "greeted", "turns": turns}, {"id": "weak", "turns": weak}])
    project.test()
    audit = project.pixie("audit", "--json")
    assert audit.code == 1
    assert [(one["entry"], one["turn"]) for one in audit.json["caught_nothing"]] == [
        ("weak", 2),
        ("greeted", 1),
    ]
    assert project.pixie("audit", "-k", "greeted").code == 0
    assert project.pixie("audit", "--add", "main/greeted").code == 0
    assert project.pixie("audit", "-k", "greeted", "--min-caught", 1).code == 0


def test_judges_are_left_out_until_asked_for_and_then_capped(project, llm):
    project.app(SHOP)
    project.env = llm.env
    project.write(
        "checks.py",
        """
        import json, os, urllib.request

        def judge(evaluable):
            body = {"model": "m", "messages": [{"role": "user", "content": evaluable.output()}]}
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            reply = urllib.request.urlopen(url, json.dumps(body).encode())
            return json.load(reply)["choices"][0]["message"]["content"] == "good"
        """,
    )
    llm.answer = lambda body: Reply("good" if "March" in last_text(body) else "bad", encoding=None)
    project.dataset([entry("when")], evaluators=["checks.py:judge"])
    assert project.test().code == 0
    audit = project.pixie("audit", "--json")
    assert (audit.code, len(llm.requests)) == (3, 1)
    assert "--judges" in audit.json["not_audited"][0]["reason"]

    capped = project.pixie("audit", "--judges", "--max-calls", 2)
    assert (capped.code, len(llm.requests)) == (2, 3)
    judged = project.pixie("audit", "--judges", "--json")
    assert "Estimate for the judges: 7 calls" in judged.stderr
    assert by_name(judged.json["evaluators"])["judge"]["share"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "no runs are stored"),
        (("--min-caught", 80), "For 80%, give 0.8"),
        (("--faults", "--llm", "record"), "Give replay or auto"),
    ],
)
def test_a_wrong_request_is_explained(project, arguments, message):
    refused = project.pixie("audit", "--json", *arguments)
    assert (refused.code, refused.json["exit_code"]) == (2, 2)
    assert message in refused.stderr


def test_an_agent_audits_through_mcp(project):
    project.app(SHOP)
    project.dataset([entry("when", expectation="lawsuit")], evaluators=["NotContains"])
    project.test()
    server = StdioServerParameters(
        command=sys.executable, args=["-P", "-m", "pixie", "mcp"], env=environment(), cwd=project.root
    )

    async def work():
        with anyio.fail_after(240):
            async with Client(server) as client:
                first = await client.call_tool("audit_run", {})
                part = await client.call_tool("audit_run", {"part": "caught_nothing/0/id"})
                added = await client.call_tool("add_finding", {"finding": part.structured_content["value"]})
                return first.structured_content, added.structured_content

    audit, added = anyio.run(work)
    assert (audit["exit_code"], added["exit_code"]) == (1, 0)
    assert "March" in (project.root / "pixie_qa/datasets/main.json").read_text()


def test_the_page_shows_an_answer_as_text(project, browser):  # noqa: F811
    project.app("def run(question):\n    return '<img src=x onerror=alert(1)>'")
    project.dataset([entry("<b>id</b>", expectation="lawsuit")], evaluators=["NotContains"])
    project.test()
    project.pixie("audit", "--html", "a.html")
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto((project.root / "a.html").as_uri())
    page.click("#theme")
    assert (errors, page.locator("html").get_attribute("data-theme")) == ([], "dark")
    shown = page.locator(".problem").first.inner_text()
    assert "main/<b>id</b>: caught 0 of" in shown and "<img src=x onerror=alert(1)>" in shown
