"""The subcommands of `pixie dataset`."""

import csv
import json
import os
import re

import pytest

from pixie.datasets.reading import read_dataset
from support.project import Project, read_jsonl

ECHO = """
import time

def run(text):
    if text == "boom":
        raise ValueError("no forecast")
    if text == "miss":
        return pixie.wrap(None, purpose="input", name="city")
    time.sleep(0.2 if text == "slow" else 0)
    return text
"""


def dataset(project, *args, **env):
    return project.pixie("dataset", *args, **env)


def entries_of(project, file):
    return list(read_dataset(project.root / "pixie_qa/datasets" / file).entries())


def cases(*tasks, expectation="x"):
    return [{"id": task, "input_data": task, "expectation": expectation} for task in tasks]


def test_the_quick_gate_works_as_typed_after_init(tmp_path):
    project = Project(tmp_path, workspace=False)
    project.pixie("init")
    added = dataset(project, "add", "weather", "погода в Париже завтра", "--expected", "Париж")
    assert "still the sample" in added.stderr
    dataset(
        project,
        "add",
        "weather",
        "five-day forecast for SF",
        "--expected",
        "LA",
        "--rubric",
        "Gives five days",
    )
    assert dataset(project, "list", "weather").stdout.count("not run") == 2
    ran = dataset(project, "run", "weather")
    assert (
        ran.stdout
        == "  ✓ погода в Париже завтра\n  ✗ five-day forecast for SF\n\nscore: 1/2 passed (substring)\n"
    )
    assert (ran.code, "still the sample" in ran.stderr) == (1, True)
    project.test("sample")
    listed = dataset(project, "list", "weather", "--json").json["entries"]
    assert listed[1] == {
        "id": entries_of(project, "weather.json")[1].id,
        "task": "five-day forecast for SF",
        "expected": "LA",
        "rubric": "Gives five days",
        "actual": "Hello guest, you asked: five-day forecast for SF",
        "status": "failed",
    }
    assert [(row["name"], row["entries"]) for row in dataset(project, "list", "--json").json["datasets"]] == [
        ("sample", 1),
        ("weather", 2),
    ]
    project.write("pixie_qa/run_app.py", "open('imported', 'w')")
    assert dataset(project, "add", "weather", "more", "--expected", "x").stderr == ""
    dataset(project, "list", "weather")
    dataset(project, "export", "weather", "weather-eval.jsonl")
    assert "Париж" in (tmp_path / "weather-eval.jsonl").read_text("utf-8")
    assert read_jsonl(tmp_path / "weather-eval.jsonl")[1].items() >= listed[1].items()
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["main", " ", "--expected", "x"], "the task is blank"),
        (["main", "q", "--expected", "\t"], "--expected is blank"),
        (["new", "q"], "--expected is missing"),
        (["new"], "either a task or --trace"),
        (["../x", "q", "--expected", "x"], "cannot be a dataset's name"),
        (["main", "q", "--expected", "x", "--runnable", "other.py:run"], "runs app.py:run"),
    ],
)
def test_a_refused_add_writes_nothing(project, args, said):
    path = project.dataset([])
    before, result = path.read_bytes(), dataset(project, "add", *args)
    assert (result.code, said in result.stderr) == (2, True)
    assert (path.read_bytes(), list(project.root.rglob("*.json"))) == (before, [path])


def test_run_keeps_the_datasets_order_and_gives_errors_their_own_mark(project):
    project.app(ECHO)
    project.dataset(cases("slow", "boom", "miss", "\x1b[2Jslow", expectation="slow"), evaluators=["Contains"])
    result = dataset(project, "run", "main")
    assert result.stdout.splitlines() == [
        "  ✓ slow",
        "  ! boom",
        "      ValueError: no forecast",
        "  ⚠ miss",
        "      WrapRegistryMissError: name='city'; the entry has no eval_input",
        "  ✓ \\x1b[2Jslow",
        "",
        "score: 2/4 passed (substring), 1 app error, 1 mechanical error",
    ]
    assert (result.code, '{"name": "city"' in result.stderr) == (2, True)
    ours, theirs = dataset(project, "run", "main", "--json"), project.test()
    assert (ours.code, ours.json.keys(), ours.entries) == (theirs.code, theirs.json.keys(), theirs.entries)
    assert "Did you mean 'main'" in dataset(project, "run", "mian", "--json").errors[0]["fix"]


def test_rubrics_count_only_with_judge(project, llm):
    project.env = llm.env
    project.app(ECHO)
    plain, judged = cases("x1", "x2")
    project.dataset(
        [plain, judged | {"eval_metadata": {"rubric": "Gives five days"}}], evaluators=["Contains"]
    )
    assert (dataset(project, "run", "main").code, llm.requests) == (0, [])
    llm.answer = json.dumps({"criterion_1": {"reasoning": "It gives none.", "grade": "not_met"}})
    result = dataset(project, "run", "main", "--judge")
    assert (result.code, result.stdout) == (1, "  ✓ x1\n  ✗ x2\n\nscore: 1/2 passed (substring + rubric)\n")
    assert ["Gives five days" in json.dumps(request) for request in llm.requests] == [True]


def test_list_shows_no_verdict_for_an_entry_that_has_changed_since(project):
    project.app(ECHO)
    same, reworded, moved = cases("x", "xx", "xxx")
    project.dataset([same, reworded, moved], evaluators=["Contains"])
    project.test()
    project.dataset(
        [same, reworded | {"expectation": "y"}, moved | {"input_data": "z"}], evaluators=["Contains"]
    )
    listed = dataset(project, "list", "main", "--json").json["entries"]
    assert [(row["status"], row["actual"]) for row in listed] == [("passed", "x"), (None, "xx"), (None, None)]


@pytest.mark.parametrize("file", ["out.jsonl", "out.csv"])
def test_export_then_import_gives_the_same_entries(project, file):
    rows = [
        {"input_data": "=cmd()", "expectation": "@x", "eval_metadata": {"rubric": "+1", "team": "a"}},
        {"input_data": {"n": 1}, "expectation": None, "tags": ["t"], "evaluators": ["...", "Regex"]},
        {
            "id": 7,
            "input_data": "q",
            "eval_input": [{"name": "db", "calls": [{"args": {"k": 1}, "value": 2}]}],
        },
    ]
    shared = [{"name": "locale", "value": "en"}]
    project.dataset(
        rows, evaluators=[{"use": "ExactMatch", "min_score": 1}], eval_input=shared, stub=["mail"], timeout=9
    )
    assert dataset(project, "export", "main", file).code == 0
    assert dataset(project, "import", "copy", file).code == 0
    original = entries_of(project, "main.json")
    assert entries_of(project, "copy.json") == original
    main, copy = (
        read_dataset(project.root / f"pixie_qa/datasets/{name}.json").header for name in ("main", "copy")
    )
    assert copy.model_copy(update={"name": "main"}) == main
    assert (
        "0 entries into pixie_qa/datasets/copy.json; 3 already there"
        in dataset(project, "import", "copy", file).stdout
    )
    project.dataset([], "other.json", evaluators=["Contains"])
    dataset(project, "import", "other", file)
    for moved, entry in zip(entries_of(project, "other.json"), original, strict=True):
        assert (moved.evaluators, moved.eval_input, moved.stub) == (
            entry.evaluators,
            shared + entry.eval_input,
            ("mail",),
        )
    if file.endswith("csv"):
        cells = [cell for row in csv.reader((project.root / file).read_text().splitlines()) for cell in row]
        assert "'=cmd()" in cells
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_export_never_overwrites_a_datasets_entries(project):
    project.dataset("cases.jsonl")
    path = project.write("pixie_qa/datasets/cases.jsonl", '{"input_data": 1}')
    assert dataset(project, "export", "main", path).code == 2
    assert path.read_text() == '{"input_data": 1}'


def test_import_reads_cares_exports(project):
    rows = [
        {"task": "погода", "expected": "Париж", "rubric": "", "actual": None, "status": "pending"},
        {"task": "forecast", "expected": "SF", "rubric": "Five days", "actual": "x", "status": "fail"},
    ]
    project.write("care.jsonl", "\n".join(map(json.dumps, rows)))
    assert dataset(project, "import", "care", "care.jsonl").code == 0
    found = [(one.input_data, one.expectation, one.eval_metadata) for one in entries_of(project, "care.json")]
    assert found == [("погода", "Париж", None), ("forecast", "SF", {"rubric": "Five days"})]


def test_import_copies_a_table_or_a_benchmark_block(project):
    project.write("t.csv", "q,a,level\n" + "".join(f"q{n},a{n},easy\n" for n in range(10)))
    mapping = ["--map", "q_ls=q", "--map", "gt_ls=a", "--map", "level=level"]
    options = ["--shuffle", "--limit", 2, "--runnable", "app.py:run", "--evaluator", "TokenF1"]
    assert dataset(project, "import", "nq.yaml", "t.csv", *mapping, *options).code == 0
    project.write("parameter.yaml", "benchmark: {path: t.csv, key_map: {q_ls: q, gt_ls: a}, limit: 5}")
    assert dataset(project, "import", "nq", "parameter.yaml", "--limit", 1).code == 0
    found = [
        (e.input_data, e.expectation, e.eval_metadata, e.evaluators[0].use)
        for e in entries_of(project, "nq.yaml")
    ]
    assert found == [
        ("q7", ["a7"], {"level": "easy"}, "TokenF1"),
        ("q3", ["a3"], {"level": "easy"}, "TokenF1"),
        ("q0", ["a0"], None, "TokenF1"),
    ]
    refused = dataset(project, "import", "none", "t.csv")
    assert (refused.code, "it has q, a, level" in refused.stderr) == (2, True)
    assert not (project.root / "pixie_qa/datasets/none.json").exists()


def test_add_takes_traces_once_and_goes_on_past_a_broken_one(project):
    project.app("""
        greeting = pixie.wrap(lambda: "Hi", purpose="input", name="greeting")()

        def run(name):
            return f"{greeting} {pixie.wrap(str.upper, purpose='input', name='db')(name)}"
    """)
    for name in ("ada", "bo"):
        project.write("in.json", json.dumps(name))
        project.pixie(
            "trace", "--runnable", "app.py:run", "--input", "in.json", "--output", f"traces/{name}.jsonl"
        )
    assert "added 1 entry" in dataset(project, "add", "real", "--trace", "traces/ada.jsonl").stdout
    project.write("traces/aa.jsonl", "{oops")
    result = dataset(project, "add", "real", "--trace", "traces")
    assert "added 1 entry to pixie_qa/datasets/real.json; 1 already there" in result.stdout
    assert (result.code, "aa.jsonl, line 1" in result.stderr) == (2, True)
    assert project.test().statuses == ["passed", "passed"]


def test_accept_updates_json_yaml_and_jsonl_datasets(project):
    project.app(ECHO)
    rows = [*cases("new", expectation="old"), *cases("passes", expectation="pass"), {"input_data": "unset"}]
    project.dataset(rows, "a.json", evaluators=["Contains"])
    project.dataset("b.jsonl", "b.json", evaluators=["Contains"])
    project.write("pixie_qa/datasets/b.jsonl", "\n".join(map(json.dumps, rows)))
    lines = "".join(f"  - {json.dumps(row)}  # kept\n" for row in rows)
    yaml = project.write(
        "pixie_qa/datasets/c.yaml", f"runnable: app.py:run\nevaluators: [Contains]\nentries:\n{lines}"
    )
    project.test()
    shown = dataset(project, "accept", "latest", "--dry-run").stdout
    assert ('  - "old"\n  + "new"' in shown, '"old"' in yaml.read_text()) == (True, True)
    assert "accepted 6 outputs" in dataset(project, "accept", "latest").stdout
    for file in ("a.json", "b.json", "c.yaml"):
        assert [entry.expectation for entry in entries_of(project, file)] == ["new", "pass", "unset"]
    assert yaml.read_text().count("# kept") == 3
    assert "accepted 3 outputs" in dataset(project, "accept", "latest", "--entry", "passes").stdout
    assert dataset(project, "accept", "latest", "--entry", "nobody").code == 2
    assert project.test().code == 0


def test_accept_refuses_what_would_make_a_wrong_expectation(project):
    project.app("""
        def run(text):
            pixie.wrap("Bearer abc123def456ghi789" if text == "secret" else text, purpose="output", name="reply")
            if text == "boom":
                raise ValueError("after half an answer")

        def outage(evaluable):
            raise ConnectionError
    """)
    rows = [
        *cases("secret", "boom", "changed", "gone", "good"),
        {"id": "leak", "input_data": "x y", "expectation": "x", "evaluators": ["NotContains"]},
        {"id": "blank", "input_data": " ", "expectation": "x", "evaluators": ["Contains"]},
        {
            "id": "unjudged",
            "input_data": "x y",
            "expectation": "x",
            "evaluators": ["Contains", "app.py:outage"],
        },
    ]
    project.dataset(rows)
    project.test()
    rows[2]["input_data"] = "other"
    project.dataset([row for row in rows if row["id"] != "gone"])
    result = dataset(project, "accept", "latest")
    assert (result.code, result.stdout.splitlines()[-1]) == (1, "accepted 1 output, 7 not accepted")
    for said in (
        "redacted",
        "ended in ValueError",
        "inputs have changed",
        "no longer in",
        "NotContains",
        "as text to look for",
    ):
        assert said in result.stdout
    assert [entry.expectation for entry in entries_of(project, "main.json")] == [
        "x",
        "x",
        "x",
        "good",
        "x",
        "x",
        "x",
    ]


def test_validate_reports_every_problem_and_runs_nothing(project):
    project.app("""
        class App(pixie.Runnable[int]):
            def setup(self):
                open("ran", "w")

            def run(self, number: int):
                open("ran", "w")
    """)
    fine = {"input_data": 1, "evaluators": [{"use": "Contains", "with": {"text": "1"}}, "ValidJSON"]}
    project.dataset([fine], "good.json", runnable="app.py:App")
    assert dataset(project, "validate").code == 0
    rows = [{"input_data": 1, "expected": 1}, *cases("word"), {"id": "bare", "input_data": 2}]
    project.dataset([*rows, fine | {"evaluators": ["Contanis"]}], runnable="app.py:App")
    project.dataset(cases("a"), "lost.json", runnable="app.py:Ap", evaluators=["checks.py:polite"])
    project.write("pixie_qa/datasets/broken.yaml", "a: [")
    result = dataset(project, "validate")
    assert (result.code, result.stdout) == (2, "  ✓ good: 1 entry\n\n7 problems\n")
    for said in (
        "'expectation'?",
        "entry word: input_data",
        "entry bare",
        "'Contains'?",
        "has no Ap",
        "checks.py",
        "YAML",
    ):
        assert said in result.stderr
    assert not (project.root / "ran").exists()
    assert project.runs() == []


def test_validate_asks_each_evaluator_whether_it_needs_an_expectation(project):
    project.env = {"PIXIE_LLM": "replay"}
    project.app("""
        run = lambda text: text
        greets = pixie.Contains(text="hello")
        polite = pixie.create_llm_evaluator("polite", "Is {eval_output} polite?")
        close = pixie.create_llm_evaluator("close", "Is {eval_output} like {expectation}?")
    """)
    forbids = {"use": "ToolCalls", "with": {"forbidden": ["rm"]}}
    needless = ["app.py:greets", "app.py:polite", forbids, "Regex", "Humor", "Summary", "AnswerRelevancy"]
    needy = ["app.py:close", "Contains", "WrapCalls", "MRR", "Translation", "Battle", "AnswerCorrectness"]
    project.dataset([{"input_data": "a", "eval_metadata": {"pattern": "a"}}], evaluators=needless + needy)
    named = re.findall(r"(\w+) has nothing to compare with", dataset(project, "validate").stderr)
    assert named == [name.rpartition(":")[2] for name in needy]


def test_a_limit_does_not_hide_a_broken_entry_before_it(project):
    project.app(ECHO)
    project.dataset([{"input_data": "a", "expected": "b"}, *cases("x", "y")])
    result = project.test("--limit", 1)
    assert (result.code, "unknown key 'expected'" in result.stderr) == (2, True)


def test_a_text_on_the_command_line_is_kept_as_it_was_given(project):
    project.dataset([])
    texts = ["*", "~ costs $$5, 100%% of %PATH% and $PATH"]
    assert dataset(project, "add", "main", texts[0], "--expected", texts[1]).code == 0
    (entry,) = dataset(project, "list", "main", "--json").json["entries"]
    assert [entry["task"], entry["expected"]] == texts


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_datasets_in_a_linked_folder_run_once(project, tmp_path):
    project.app(ECHO)
    folder = project.dataset(cases("x")).parent
    project.dataset(cases("wrong"), "team/theirs.json")
    (folder / "team").symlink_to((folder / "team").rename(tmp_path / "team"))
    (folder / "loop").symlink_to(folder)
    assert project.test().statuses == ["passed", "failed"]


def test_null_evaluators_are_the_datasets_own(project):
    project.app(ECHO)
    project.dataset([cases("x")[0] | {"evaluators": None}])
    assert project.test().code == 0


def test_an_import_keeps_the_pass_mark_of_its_source(project):
    project.app(ECHO)
    keys = {"evaluators": ["LevenshteinMatch"]}
    project.dataset(cases("abcd", expectation="abcx"), "strict.json", min_score=0.9, **keys)
    project.dataset(cases("wxyz", expectation="wxyy"), min_score=0.5, **keys)
    dataset(project, "export", "strict", "strict.csv")
    dataset(project, "import", "main", "strict.csv")
    assert project.test("main").statuses == ["passed", "failed"]


def test_accept_writes_nothing_that_would_make_the_dataset_unreadable(project):
    project.app("def run(text): return {'py/object': 'shop.Order'}")
    before = (path := project.dataset(cases("a"))).read_text()
    project.test()
    result = dataset(project, "accept", "latest")
    assert (result.code, "pickled" in result.stdout, path.read_text()) == (1, True, before)


def test_an_accepted_output_cannot_name_a_file(project):
    project.app("def run(text): return {'$file': '../../app.py'}")
    project.dataset(cases("a"))
    project.test()
    dataset(project, "accept", "latest")
    assert project.test().statuses == ["passed"]


def test_yaml_loses_no_key_and_keeps_a_hex_code_as_text(project):
    start = "runnable: app.py:run\nevaluators: [Contains]\nentries:\n- input_data: "
    project.write("pixie_qa/datasets/code.yaml", start + "0x1F")
    project.write("pixie_qa/datasets/keys.yaml", start + "{1: a, '1': b}")
    assert entries_of(project, "code.yaml")[0].input_data == "0x1F"
    assert "given twice" in dataset(project, "list", "keys").stderr


def test_accept_does_not_overwrite_an_expectation_edited_since_the_run(project):
    project.app(ECHO)
    project.dataset(cases("a"))
    project.test()
    before = (path := project.dataset(cases("a", expectation="carefully worded"))).read_text()
    result = dataset(project, "accept", "latest")
    assert (result.code, "has been edited" in result.stdout, path.read_text()) == (1, True, before)
