"""Other tools' datasets, workbooks and UTF-16 files, through the real command."""

import csv
import json

import openpyxl
import pytest

from support.project import REPOSITORY

SAMPLES = REPOSITORY / "tests/fixtures/importers"
ECHO = "def run(given):\n    return given\n"


def imported(project, name, file, *flags):
    result = project.pixie("dataset", "import", name, file, "--runnable", "app.py:run", *flags)
    assert result.code == 0, result.text
    return result


def entries_of(project, name):
    return json.loads((project.root / f"pixie_qa/datasets/{name}.json").read_text("utf-8"))["entries"]


def test_promptfoos_tests_get_the_verdicts_that_promptfoo_gave(project):
    project.app("def run(given):\n    return given['text']\n")
    assert "read as promptfoo's tests" in imported(project, "echo", SAMPLES / "promptfoo-echo.yaml").stderr
    verdicts = [[entry["description"], entry["status"]] for entry in project.test().entries]
    theirs = json.loads((SAMPLES / "promptfoo-verdicts.json").read_text())
    assert verdicts == [[name, "passed" if passed else "failed"] for name, passed in theirs]


def test_a_check_with_no_equivalent_is_listed_and_keeps_its_entry_from_passing(project):
    project.app(ECHO)
    result = imported(project, "echo", SAMPLES / "pydantic-evals.yaml")
    assert "pending grade: IsInstance (" in result.stderr and "cases[6])" in result.stderr
    assert {entry["id"]: entry["status"] for entry in project.test().entries} == {
        "equal": "passed",
        "unequal": "failed",
        "exact-case": "failed",
        "any-case": "passed",
        "fields": "passed",
        "two-values": "failed",
        "type": "pending",
    }
    [pending] = project.pixie("grade", "--json").json["pending"]
    assert pending["evaluator"] == "IsInstance" and '{"IsInstance": "str"}' in pending["criteria"]


def test_a_second_import_adds_only_the_tests_whose_checks_are_new(project):
    project.write("t.csv", "task,expected,__expected\nHi,,contains:H\n")
    imported(project, "t", "t.csv")
    project.write("t.csv", "task,expected,__expected\nHi,,contains:i\nHi,,contains:H\n")
    assert "1 already there" in imported(project, "t", "t.csv").stdout
    assert [entry["evaluators"][0]["with"]["pattern"] for entry in entries_of(project, "t")] == ["H", "i"]


def test_a_chosen_evaluator_scores_every_row_and_a_limit_takes_a_sample(project):
    imported(project, "t", SAMPLES / "promptfoo-echo.csv", "--evaluator", "Security", "--limit", 1)
    dataset = json.loads((project.root / "pixie_qa/datasets/t.json").read_text())
    assert dataset["evaluators"] == ["Security"]
    [(shared, own)] = [entry["evaluators"] for entry in dataset["entries"]]
    assert (shared, own["name"]) == ("...", "icontains")


def test_files_that_powershell_wrote_as_utf16_work_like_any_other(project):
    project.app("import os\ndef run(given):\n    return given + os.environ['MARK']\n")
    project.write(".env", "MARK=é\r\n".encode("utf-16"))
    project.write("in.json", '"ü"\r\n'.encode("utf-16"))
    dataset = project.dataset([{"input_data": "ü", "expectation": "üé"}])
    dataset.write_text(dataset.read_text(), "utf-16")
    project.write("baseline.json", project.test().stdout.encode("utf-16"))
    project.write("more.txt", "question\tgolden_answers\r\nя, ты\tя, тыé\r\n".encode("utf-16"))
    imported(project, "main", "more.txt", "--evaluator", "Contains")
    assert "я, ты" in dataset.read_text("utf-16")
    result = project.test("--baseline", "baseline.json")
    assert (result.code, result.statuses) == (0, ["passed", "passed"])
    traced = project.pixie("trace", "--runnable", "app.py:run", "--input", "in.json", "--output", "t.jsonl")
    assert traced.code == 0 and "üé" in (project.root / "t.jsonl").read_text("utf-8")


CONVERSATIONS = [
    {
        "id": "refund",
        "eval_input": [{"name": "profile", "value": 1}],
        "turns": [
            {"input_data": "=Where is\r\nmy order? ", "expectation": "6 March"},
            {"input_data": None, "simulate": None, "eval_input": [{"name": "order", "value": {}}]},
            {"input_data": {"text": "Cancel"}, "eval_metadata": {"rubric": "Kind"}, "evaluators": ["Rubric"]},
            {"simulate": {"goal": "Get a refund", "persona": "Short", "max_turns": 5}},
            {"simulate": "users.py:angry"},
            {"simulate": {"use": "users.py:angry", "goal": None}},
        ],
        "evaluators": ["GoalReached"],
    },
    {"id": "a", "turns": [{"input_data": "Hi", "expectation": "Hello"}]},
    {"id": "b", "turns": [{"input_data": "Hi", "expectation": "Good day"}]},
    {"id": "list", "input_data": ["Hi"], "expectation": "Hello"},
]


@pytest.mark.parametrize("file", ["out.jsonl", "out.csv", "out.tsv", "out.xlsx"])
def test_conversations_come_back_from_an_export_as_they_were(project, file):
    project.dataset(CONVERSATIONS, reply="text")
    assert project.pixie("dataset", "export", "main", file.replace(".xlsx", ".csv")).code == 0
    if file.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in csv.reader((project.root / "out.csv").read_text("utf-8-sig").splitlines()):
            book.active.append(row)
        book.save(project.root / file)
    imported(project, "copy", file)
    copy = json.loads((project.root / "pixie_qa/datasets/copy.json").read_text())
    assert (copy["entries"], copy["reply"]) == (CONVERSATIONS, "text")


def test_edits_to_a_conversations_task_are_imported_or_refused(project):
    project.dataset(CONVERSATIONS[:3])
    project.pixie("dataset", "export", "main", "out.jsonl")
    text = (project.root / "out.jsonl").read_text()
    project.write("out.jsonl", text.replace("Get a refund", "Get a voucher").replace("Good day", "Hey"))
    assert "1 already there" in imported(project, "main", "out.jsonl").stdout
    first, second = entries_of(project, "main")[3:]
    assert first["turns"][3]["simulate"]["goal"] == "Get a voucher"
    assert second["turns"] == [{"input_data": "Hi", "expectation": "Hey"}]
    project.write("out.jsonl", text.replace('["Hi"]', '["Hi", "More"]'))
    result = project.pixie("dataset", "import", "main", "out.jsonl")
    assert result.code == 2 and "line 2: the task is not a list with an item for each" in result.stderr
