"""Other tools' files become entries, and what does not fit is kept and listed."""

import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pixie
from pixie.datasets import exports
from pixie.datasets.importers import registry
from pixie.datasets.importers.cases import GRADED_LATER, literal
from pixie.datasets.reading import dataset_from
from pixie.datasets.tabular.spool import Spool
from pixie.datasets.tabular.tables import Table
from pixie.errors import MechanicalError
from support.evaluables import case
from support.project import REPOSITORY

SAMPLES = REPOSITORY / "tests/fixtures/importers"


def converted(path):
    table = Table(path)
    source = registry.format_of(table)
    found = registry.convert(source, Spool(source.read(table)), ())
    found = SimpleNamespace(rows=list(found.rows), notes=found.notes, **found.header)
    document = {"runnable": "a.py:run", "evaluators": found.evaluators, "entries": found.rows}
    for entry in dataset_from(document, path).entries():
        for spec in entry.evaluators:  # A built-in checks its arguments when it is built.
            getattr(pixie, spec.use.removeprefix("pixie:"))(**spec.arguments)
    return found


@pytest.fixture
def read(tmp_path):
    def read(name, content, **others):
        for other, text in {name: content, **others}.items():
            (tmp_path / other).write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
        return converted(tmp_path / name)

    return read


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_deepevals_goldens(suffix):
    found = converted(SAMPLES / f"deepeval.{suffix}")
    criteria = ["Names the city", "This does not happen: Asks for a card"]
    calls = [{"name": "book", "arguments": {"city": "Zürich"}}]
    assert found.rows == [
        {
            "id": "peru",
            "input_data": "Capital of Peru?",
            "expectation": "Lima",
            "eval_metadata": {"context": ["Lima is.", "Cusco was."]},
        },
        {
            "description": "Uses a tool",
            "input_data": 'Book "Zürich", please',
            "expectation": "Booked",
            "eval_metadata": {"level": 2},
            "evaluators": [
                "...",
                {"use": "Rubric", "with": {"criteria": criteria}},
                {"use": "ToolCalls", "with": {"calls": calls, "order": "any"}},
            ],
        },
    ]
    assert "does not say how to score 2 of its cases, so Contains does" in found.notes[-1]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_deepevals_conversations(suffix):
    [row] = converted(SAMPLES / f"deepeval-chat.{suffix}").rows
    user = {"goal": "Get a refund for order 17", "persona": "Impatient"}
    assert row["turns"] == [{"input_data": "Hello"}, {"simulate": user}]
    assert row["evaluators"] == [{"use": "Rubric", "with": {"criteria": ["The refund is granted"]}}]
    assert row["eval_metadata"]["turns"][1] == {"role": "assistant", "content": "Hi"}


def test_goldens_with_the_header_in_words_and_pasted_from_a_code_block(read):
    found = read("t.csv", "```csv\nInput,Expected Output\na,b\n```\n")
    assert found.rows == [{"input_data": "a", "expectation": "b"}]


def test_inspects_choices_reach_the_app_and_a_letter_has_to_be_the_whole_answer():
    found = converted(SAMPLES / "inspect.jsonl")
    assert found.rows[0] == {
        "id": "1",
        "input_data": {"input": "Capital of Peru?", "choices": ["Cusco", "Lima"]},
        "expectation": "B",
        "eval_metadata": {"level": 1},
    }
    assert found.evaluators == ["AnswerExactMatch"]
    assert found.rows[1]["evaluators"][0]["use"] == GRADED_LATER


def test_messages_become_text_only_if_every_input_is_one_from_the_user(read):
    first, second = converted(SAMPLES / "openai-evals.jsonl").rows
    assert [message["role"] for message in first["input_data"]] == ["system", "user"]
    assert (second["expectation"], second["eval_metadata"]) == (["Kyiv", "Kiev"], {"source": "atlas"})
    found = read("t.jsonl", {"input": second["input_data"], "ideal": "no"})
    assert found.rows == [{"input_data": "Capital of Ukraine?", "expectation": "no"}]
    assert found.evaluators == [{"use": "Contains", "with": {"words": True}}]


def test_pydantic_evals_checks_of_an_agent():
    [row] = converted(SAMPLES / "pydantic-evals-agent.json").rows
    assert [(spec["use"], spec["with"].get("name", spec["with"])) for spec in row["evaluators"]] == [
        ("Rubric", {"criteria": "Is polite"}),
        (GRADED_LATER, "LLMJudge"),
        ("ToolCalls", {"calls": ["search", "book"], "order": "any"}),
        ("ToolCalls", {"calls": ["search"], "order": "exact"}),
        ("ToolCalls", {"calls": ["search", "book"], "order": "exact"}),
        (GRADED_LATER, "TrajectoryMatch"),
        ("Budget", {"llm_calls": 3}),
    ]
    assert row["evaluators"][2]["name"] == "tools"


@pytest.mark.parametrize(
    ("cell", "evaluator"),
    [
        ("grade:Is kind", {"use": "Rubric", "with": {"criteria": "Is kind"}}),
        ("model-graded-closedqa:Is kind", {"use": "ClosedQA", "with": {"criteria": "Is kind"}}),
        ("factuality:Lima", {"use": "Factuality", "min_score": 0.4}),
        ("context-faithfulness(0.9)", {"use": "Faithfulness", "min_score": 0.9}),
        ("latency(1500)", {"use": "Budget", "with": {"seconds": 1.5}}),
        ("cost(0)", {"use": "Budget", "with": {"cost": 0}}),
        ("moderation", "Moderation"),
        (
            "similar:Lima",
            {
                "use": "EmbeddingSimilarity",
                "with": {"model": "openai:text-embedding-3-large"},
                "min_score": 0.8,
            },
        ),
    ],
)
def test_promptfoos_judges_and_limits(read, cell, evaluator):
    assert read("t.csv", f"query,context,__expected\nq,c,{cell}").rows[0]["evaluators"] == [evaluator]


@pytest.mark.parametrize(
    "check",
    [
        {"type": "javascript", "value": "output.length < 5"},
        {"type": "python", "value": "file://missing.py"},
        {"type": "contains", "value": "file://make.js"},
        {"type": "contains", "value": "a", "transform": "output.text"},
        {"type": "contains", "value": "{{ q | upper }}"},
        {"type": "contains", "value": "{{ unknown }}"},
        {"type": "contains", "value": " "},
        {"type": "contains-any", "value": '"a, b'},
        {"type": "not-contains-all", "value": ["a", "b"]},
        {"type": "regex", "value": r"\p{L}"},
        {"type": "is-json", "value": {"format": "email"}},
        {"type": "not-llm-rubric", "value": "Is rude"},
        {"type": "llm-rubric", "value": "Is kind", "rubricPrompt": "Say yes"},
        {"type": "similar", "value": "a", "provider": "other"},
        {"type": "assert-set", "threshold": 0.5, "assert": [{"type": "is-json"}]},
        {"type": "new-in-a-later-version"},
    ],
)
def test_a_promptfoo_check_that_does_not_fit_is_kept_whole_and_listed(read, check):
    found = read("t.yaml", [{"vars": {"q": "a"}, "assert": [check]}] * 2)
    [left] = found.rows[0]["evaluators"]
    assert left["use"] == GRADED_LATER
    assert json.loads(left["with"]["criteria"].partition(": ")[2]) == check
    assert check["type"] in found.notes[1] and found.notes[1].endswith("t.yaml, row 1, row 2)")


def test_a_promptfoo_configuration_brings_in_the_files_that_it_names(read):
    found = read(
        "config.yaml",
        {"defaultTest": "file://default.yaml", "tests": ["file://t-*.yaml"]},
        **{
            "default.yaml": {
                "vars": "file://vars.json",
                "assert": [{"type": "equals", "value": "file://a.txt"}],
            },
            "vars.json": {"name": "Ada"},
            "t-1.yaml": [{"vars": {"q": "file://a.txt"}, "asserts": [1], "threshold": 0.5}],
            "t-2.yaml": {"vars": {"q": "Hi {{name}}"}, "metadata": {"level": 1}},
            "a.txt": "Text\n",
        },
    )
    assert [row["input_data"] for row in found.rows] == [{"name": "Ada", "q": q} for q in ("Text", "Hi Ada")]
    assert [row["eval_metadata"] for row in found.rows] == [{"asserts": [1]}, {"level": 1}]
    assert found.rows[1]["expectation"] == "Text"
    assert "'asserts' is not used" in found.notes[1] and "threshold is not used" in found.notes[2]


def test_a_check_on_a_variable_that_could_not_be_filled_in_is_left_pending(read):
    variables = {"q": "Read {{doc}}", "doc": "file://a.txt", "secret": "file://make.py"}
    test = {"vars": variables, "assert": [{"type": "not-contains", "value": "{{secret}}"}]}
    found = read("t.yaml", [test], **{"a.txt": "this"})
    assert found.rows[0]["input_data"] == variables | {"q": "Read this", "doc": "this"}
    assert found.rows[0]["evaluators"][0]["use"] == GRADED_LATER
    assert "the variable 'secret'" in found.notes[1]


def test_a_promptfoo_sheet_as_people_save_it(read):
    clean = read("a.csv", "q,__expected1,__metadata:t[]\nHi,hi,a\n").rows
    assert clean == [
        {"input_data": "Hi", "expectation": "hi", "eval_metadata": {"t": ["a"]}, "evaluators": ["ExactMatch"]}
    ]
    assert read("b.csv", "\ufeffMy tests\n\n__EXPECTED1;q;__Metadata:t[]\r\n;;\r\n hi ;Hi;a").rows == clean


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.yaml", {"tests": "file://t.yaml", "x": 1}, "t.yaml: holds a configuration"),
        ("t.yaml", [{"vars": {}}, "file://t.yaml"], "name each other in a circle"),
        ("t.yaml", {"tests": "file://make.py:tests"}, "tests: make.py:tests is code"),
        ("t.yaml", {"tests": "file://gone.csv"}, "gone.csv: No such file"),
        ("t.yaml", {"tests": [{"assert": [{"value": 1}]}]}, "tests[0].assert[0]: 'type' is missing"),
        ("t.yaml", {"tests": [{"assert": [{"$ref": "#/gone"}]}]}, "#/gone points to nothing"),
        ("t.yaml", [{"vars": {key: list("0123456789") for key in "abcdef"}}], "more than 100,000 cases"),
        ("t.yaml", {"cases": [{"name": "a"}]}, "cases[0]: 'inputs' is missing"),
        ("t.yaml", {"cases": [{"inputs": 1, "evaluators": [1]}]}, "cases[0]: an evaluator is neither"),
        ("t.csv", "q,q,__expected\na,b,c", "two columns are named 'q'"),
        ("t.csv", "input,target\n,a", "line 2: the input is empty"),
        ("t.jsonl", '{"input": "a", "ideal": "b"}\n[]', "line 2: the row is not an object"),
        ("t.json", [{"input": "a", "context": 1}], "row 1, context: 1 cannot be used"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(read, name, content, said):
    with pytest.raises(MechanicalError, match=re.escape(said)):
        read(name, content)


def test_a_check_is_never_taken_for_a_gold_answer(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("q,__expected\na,Note: plain\nb,icontains:morgen\n")
    block = {"path": path, "key_map": {"q_ls": "q", "gt_ls": "__expected"}}
    assert pixie.get_data(block | {"limit": 1})["gt_ls"] == [["Note: plain"]]
    with pytest.raises(MechanicalError, match=r"line 3: .* is one of promptfoo's checks"):
        pixie.get_data(block)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(r"\.^$*+?{}[]|()-#& a1" + "\n", min_size=1))
def test_a_literal_pattern_matches_its_text(text):
    assert re.fullmatch(literal(text), text)


def test_a_mistake_in_an_exports_entry_cell_is_left_for_the_check_of_the_entry(tmp_path):
    path = tmp_path / "t.tsv"
    path.write_text('task\texpected\trubric\tentry\na\tb\tkind\t{"eval_metadata": "x", "json_cells": 1}')
    assert list(exports.read_export(Table(path)).rows) == [
        {"input_data": "a", "eval_metadata": "x", "expectation": "b"}
    ]


def test_another_datasets_evaluators_go_only_to_the_scored_parts_of_a_conversation():
    row = {"turns": [{"input_data": "a"}, {"input_data": "b", "expectation": "c"}]}
    moved = exports.adapt_to_header(row, {"evaluators": ["ExactMatch"]}, {"evaluators": ["Contains"]})
    assert moved == {"turns": [row["turns"][0], row["turns"][1] | {"evaluators": ["ExactMatch"]}]}
    with pytest.raises(MechanicalError, match="reply"):
        exports.adapt_to_header(row, {"reply": "text"}, {})


@pytest.mark.parametrize(
    ("pattern", "output", "passes"),
    [
        ("^yes$", "yes", True),
        ("^yes$", "yes\n", False),
        (r"[$]\d\$(?<last>x)", "$1$x", True),
        (r"\d", "٣", False),
        ("(?i)yes", "YES", None),
        (r"\Ayes", "yes", None),
        ("ab{,2}", "a", None),
    ],
)
def test_a_pattern_passes_what_javascript_does_or_is_left_pending(read, pattern, output, passes):
    [row] = read("t.json", [{"vars": {"q": "x"}, "assert": [{"type": "regex", "value": pattern}]}]).rows
    [check] = row["evaluators"]
    found = None if check["use"] == GRADED_LATER else bool(re.search(check["with"]["pattern"], output))
    assert found is passes


@pytest.mark.parametrize(
    ("cell", "output", "passes"),
    [
        ("not-contains:error", {"error": "timeout"}, False),
        ("not-icontains:ERROR", {"error": "timeout"}, False),
        ("not-icontains-any:a,null", {"city": None}, False),
        ("not-regex:^.*error", [{"error": 1}], False),
        ('not-equals:{"a":1}', {"a": 1}, False),
        ("starts-with:Hello", {"reply": "Hello"}, False),
        ("regex:^yes$", ["yes", "no"], False),
        ('{"a":1}', {"a": 2}, False),
        ('{"a":1}', {"a": 1}, True),
        ('icontains:"CITY":"zürich"', {"city": "Zürich"}, True),
        ("icontains:42", "1420", True),
        ("not-contains:error", {"city": "Lima"}, True),
    ],
)
def test_a_text_check_reads_a_structure_as_promptfoo_does(read, cell, output, passes):
    [check] = read("t.tsv", f"q\t__expected\nx\t{cell}").rows[0]["evaluators"]
    assert getattr(pixie, check["use"])(**check["with"])(case(output)).score == passes


def test_a_letter_has_to_be_the_whole_answer_even_among_longer_ones(read):
    found = read("t.json", [{"input": "Capital?", "target": "Lima"}, {"input": "A or B?", "target": "A"}])
    assert [row.get("evaluators") for row in found.rows] == [None, ["AnswerExactMatch"]]
