"""Secrets stay out of traces, entries, results and reports."""

import json

import pytest

from support.credentials import KEYS, TAIL, VARIABLES
from support.project import read_jsonl


@pytest.fixture(autouse=True)
def _with_secret_variables(project):
    project.env |= VARIABLES


APP = f"""
    import os, httpx2, pydantic

    class Settings(pydantic.BaseModel):
        vault: pydantic.SecretStr

    def fetch(token, headers):
        return httpx2.Response(200, json={{"echo": token}}, headers={{"set-cookie": "sid=c00kie-value"}})

    def run(case):
        token = os.environ["SHOP_TOKEN"]
        settings = pixie.wrap(lambda: Settings(vault="v4ult-value"), purpose="input", name="settings")()
        headers = {{"Authorization": "Basic b4sic-value"}}
        reply = pixie.wrap(fetch, purpose="input", name="fetch")(token, headers)
        chunks = pixie.wrap(iter([token[:5], token[5:]]), purpose="input", name="chunks")
        said = [token, {KEYS[1]!r}, settings.vault.get_secret_value(), reply.json()["echo"], "".join(chunks)]
        print(*said)
        if case == "raises":
            raise ValueError(said)
        if case == "misses":
            pixie.wrap(fetch, purpose="input", name="fetch")(token, {{**headers, "more": 1}})
        pixie.wrap({{"said": " ".join(said), "to": "ada@shop.test", "db": "postgres"}}, purpose="output", name="out")
"""
LEAKS = ["t0ken", "-of-this", "-of-another", TAIL[:8], "v4ult", "b4sic", "c00kie", "ada@"]


def test_no_trace_entry_result_or_report_holds_a_secret_and_replay_matches_elsewhere(project):
    app = project.app(APP)
    project.write("pyproject.toml", "[tool.pixie]\nredact = ['\\w+@shop\\.test']")
    project.write("in.json", '"fine"')
    command = "trace --runnable app.py:run --input in.json --output t.jsonl"
    results = [project.pixie(*command.split(), SHOP_TOKEN="t0ken-of-this-machine")]
    results.append(project.pixie("format", "--input", "t.jsonl", "--output", "entry.json"))
    recorded = json.loads((project.root / "entry.json").read_text())
    assert recorded["expectation"]["db"] == "postgres"
    assert all(event["redacted"] for event in read_jsonl(project.root / "t.jsonl")[1:])
    assert "removed from the input 'settings', 'fetch', 'chunks'" in results[1].stderr

    others = [recorded | {"id": case, "input_data": case} for case in ("raises", "misses")]
    project.dataset([recorded, recorded | {"id": "differs", "expectation": {"said": ""}}, *others])
    reports = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    results.append(project.test("-v", *reports, SHOP_TOKEN="t0ken-of-another-machine"))
    assert results[-1].statuses == ["passed", "failed", "app_error", "mechanical_error"], results[-1].stderr
    assert results[-1].stored("eval-output.jsonl")[0]["redacted"]

    own = {app, *project.root.glob("__pycache__/app.*.pyc")}
    stored = [path for path in project.root.rglob("*") if path.is_file() and path not in own]
    everything = {path: path.read_text("utf-8", "replace") for path in stored} | dict(
        enumerate(one.text for one in results)
    )
    assert [(place, leak) for place, text in everything.items() for leak in LEAKS if leak in text] == []


def test_a_trace_that_was_written_with_its_secrets_loses_them_on_the_way_to_a_dataset(project):
    rows = [
        {"type": "kwargs", "value": KEYS[0]},
        {"type": "wrap", "name": "a", "purpose": "output", "data": "Ada"},
    ]
    project.write("t.jsonl", "\n".join(map(json.dumps, rows)))
    result = project.pixie("format", "--input", "t.jsonl", "--output", "entry.json", PIXIE_REDACT="Ada")
    written = json.loads((project.root / "entry.json").read_text())
    assert written["input_data"] == written["expectation"] == "[redacted]"
    assert "removed from input_data" in result.stderr and "removed from the output 'a'" in result.stderr


def test_a_wrap_s_own_name_can_mark_its_value_as_a_secret(project):
    project.app("""
        @pixie.wrap(purpose="input", name="api_key")
        def from_vault():
            return "Xq7horse" + "93z"
        def run(_):
            pixie.wrap("k9" + "Zp2w", purpose="state", name="password")
            pixie.wrap("Battery" + "77staple", purpose="output", name="new_password")
            pixie.wrap(f"Signed in with {from_vault()}", purpose="output", name="reply")
    """)
    project.write("in.json", '"sign in"')
    shown = project.pixie("trace", "--runnable", "app.py:run", "--input", "in.json", "--output", "t.jsonl")
    entry = {
        "input_data": "",
        "eval_input": [{"name": "api_key", "value": "Injected55key"}],
        "expectation": "no",
    }
    project.dataset([entry])
    failed = project.pixie("test", "-v")
    stored = [project.root / "t.jsonl", *project.root.glob("pixie_qa/results/**/*.json*")]
    everything = "".join([shown.stdout, failed.stdout, *(path.read_text() for path in stored)])
    assert "Signed in with [redacted]" in failed.stdout
    assert not [
        one for one in ("Xq7horse93z", "k9Zp2w", "Battery77staple", "Injected55key") if one in everything
    ]


@pytest.mark.parametrize("quoting", ["quote", "quote_plus"])
def test_a_secret_that_the_app_quotes_into_a_prompt_is_not_recorded_and_replays(project, llm, quoting):
    project.app(f"""
        import os, httpx, urllib.parse

        def run(case):
            key = pixie.wrap(lambda: os.environ["SHOP_TOKEN"], purpose="input", name="key")()
            link = pixie.wrap("https://shop.test/a b?token=R4nd0m4chine9&page=2", purpose="input", name="link")
            quoted = [urllib.parse.{quoting}(one) for one in (key, os.environ["SHOP_TOKEN"], link)]
            body = {{"model": "m", "messages": [{{"role": "user", "content": " /go?to=".join(quoted)}}]}}
            httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).raise_for_status()
            return "ok"
    """)
    project.env = llm.env | {"SHOP_TOKEN": "t0k/en+of this=m4chine"}
    project.write("in.json", '"go"')
    project.pixie("trace", "--runnable", "app.py:run", "--input", "in.json", "--output", "t.jsonl")
    project.pixie("dataset", "add", "main", "--trace", "t.jsonl", "--runnable", "app.py:run")
    stored = list(project.root.rglob("*.json*"))
    assert any("recordings" in path.parts for path in stored)
    assert [path for path in stored if "m4chine" in path.read_text("utf-8")] == []
    replayed = project.test("--llm", "replay", SHOP_TOKEN="an0ther/t0k+en of=ours")
    assert replayed.statuses == ["passed"], replayed.stderr
