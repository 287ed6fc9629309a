"""Properties of the parsers of what users type: references, `.env`, settings and stored JSON."""

import json
import sys

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pixie import files
from pixie.env_file import read_env_file
from pixie.errors import FileFormatError, MechanicalError, RunnableError
from pixie.llm.recordings.file import read_recording
from pixie.llm.recordings.matching import Matcher
from pixie.project import Project
from pixie.settings import Settings, as_list, checked
from pixie.store.entry_reading import read_trial
from pixie.usercode.references import resolve

seeded = settings(
    derandomize=True,
    max_examples=200,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def joined(*parts, most=8):
    return st.lists(st.sampled_from(parts), max_size=most).map("".join)


def json_of(*words):
    keys = st.sampled_from(words)
    return st.recursive(
        st.none() | st.sampled_from([0, 1, 0.5, 200, True]) | keys,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=10,
    )


@pytest.fixture
def importable(project, monkeypatch):
    project.write("fuzzed/bot.py", "class Bot:\n    run = 'found'")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Project(project.root.resolve())
    for name in ("fuzzed", "fuzzed.bot"):
        sys.modules.pop(name, None)


@seeded
@given(
    joined("fuzzed", "bot", "bot.py", "/", "\\", ".", ":", " ", "\0", "é", "\ud800", "*", "x" * 300, most=5),
    st.sampled_from([".py:", "fuzzed/bot.py:", "fuzzed.bot:", ":", ""]),
    joined("Bot", "run", ".", ":", " ", "()", "\0", most=3),
)
def test_any_reference_resolves_or_is_refused_with_the_form(importable, start, middle, end):
    try:
        found = resolve(start + middle + end, importable, RunnableError)
    except RunnableError as error:
        assert "file.py:Name" in error.fix
    else:
        bot = sys.modules["fuzzed.bot"]
        assert found in ("found", bot.Bot, bot)


def test_a_module_and_its_file_give_one_object(importable):
    by_module = resolve("fuzzed.bot:Bot", importable, RunnableError)
    assert by_module is resolve("fuzzed/bot.py:Bot", importable, RunnableError)


@seeded
@given(joined("./", "fuzzed/../", ".\\", most=3), st.sampled_from(["/", "\\", "//", "/./"]))
def test_every_spelling_of_a_path_is_the_one_module(importable, start, separator):
    found = resolve(f"{start}fuzzed{separator}bot.py:Bot", importable, RunnableError)
    assert found is sys.modules["fuzzed.bot"].Bot


@seeded
@given(
    joined("PIXIE_LLM", "pixie_llm", "A", "=", "replay", "'", '"', "#", " ", "\n", "\r\n", "export ", "${A}")
)
@example("pixie_llm='replay'")
def test_any_env_file_is_read_or_refused_with_its_line(tmp_path, text):
    (path := tmp_path / ".env").write_bytes(text.encode())
    try:
        values = read_env_file(path)
    except FileFormatError as error:
        assert ".env, line " in error.message
    else:
        assert "pixie_llm" not in values and all(isinstance(value, str) for value in values.values())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@seeded
@given(
    st.sampled_from(list(Settings.model_fields)),
    joined("[", "]", '"', ",", "1", "-", ".", "nan", "a", "(", "{9999999999}", most=5),
)
@example("redact", "a{9999999999}")
@example("llm_ignore", "a{9999999999}")
def test_any_setting_is_valid_or_refused_by_name(key, text):
    try:
        value = as_list(key, text) if key in ("llm_ignore", "allow_hosts", "redact") else text
        Matcher(Settings.model_validate(checked({key: value}, "{key}")).llm_ignore)
    except MechanicalError as error:
        assert key in error.message.lower()


@seeded
@given(
    st.lists(json_of("evaluator", "score", "status", "pending", "error", "type", "message", "E"), max_size=3)
)
@example([{"evaluator": "E", "score": 1}])
def test_edited_evaluations_pass_only_with_a_passing_score(tmp_path, rows):
    (tmp_path / "config.json").write_text('{"id": "a", "minScores": {"E": 0.5}}')
    (tmp_path / "evaluations.jsonl").write_text("\n".join(map(json.dumps, rows)))
    if read_trial(tmp_path, 0, 0).status == "passed":
        assert any(row["evaluator"] == "E" and row.get("score", 0) >= 0.5 for row in rows)


@seeded
@given(json_of("status", "raises", "type", "message", "events", "data", "json", "unread_rest"))
@example({"status": 200, "json": {}})
def test_an_edited_recording_replays_or_is_named(tmp_path, reply):
    request = {"method": "POST", "path": "/v1/messages", "body": {}}
    document = {"formatVersion": 1, "calls": {"app": [{"request": request, "reply": reply}]}}
    (tmp_path / "a.json").write_text(json.dumps(document))
    try:
        found = read_recording(tmp_path / "a.json").calls["app"][0]["reply"]
    except FileFormatError as error:
        assert "a.json" in error.message
    else:
        assert found == reply and found.keys() & {"status", "raises", "unread_rest"}


@pytest.mark.parametrize("depth", [301, 900, 10_000])
def test_stored_json_that_is_too_deep_to_walk_is_refused(depth):
    with pytest.raises(FileFormatError, match="nested"):
        files.parse_json("[" * depth + "]" * depth, "a.json")
