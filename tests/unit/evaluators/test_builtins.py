"""The built-in evaluators that need no model."""

import socket
import sys

import pytest

import pixie
from pixie.evaluators.builtin import pairing, patterns, rouge, schemas
from support.evaluables import case, refused, score

ANSWER_METRICS = [
    "AnswerAccuracy",
    "AnswerExactMatch",
    "AnswerCoverage",
    "AnswerSetMatch",
    "TokenF1",
    "Rouge",
]
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
RANKING_METRICS = ["RecallAtK", "PrecisionAtK", "NDCG", "MRR", "MAP"]
TEXT = ["ExactMatch", "Contains", "NotContains", "Regex", "LevenshteinMatch", "NumericDiff", "JSONDiff"]


@pytest.mark.parametrize("name", [*TEXT, "ListContains", *ANSWER_METRICS, *RANKING_METRICS])
def test_a_missing_expectation_or_output_is_an_error(name):
    with refused("needs an expectation"):
        getattr(pixie, name)()(case(["x"]))
    with refused("no capture is named 'other'"):
        getattr(pixie, name)(output="other")(case(["x"], ["x"] if name == "ListContains" else "1"))


@pytest.mark.parametrize("blank", ["", " \n", [], [""], None])
@pytest.mark.parametrize("name", ["Contains", "NotContains", *ANSWER_METRICS])
def test_a_blank_expectation_never_matches_everything(name, blank):
    with refused(f"{name} needs"):
        getattr(pixie, name)()(case("anything", blank))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Regex", {"pattern": "("}, "cannot be used"),
        ("Regex", {"pattern": ""}, "needs a pattern"),
        ("Regex", {"pattern": "((a{1000}){1000}){1000}"}, "repeats"),
        ("Regex", {"pattern": "a", "absent": "false"}, "absent='false'"),
        ("ValidJSON", {"schema": {"type": "text"}}, r"not valid at \$.type"),
        ("ValidJSON", {"schema": {"pattern": "("}}, "cannot be used"),
        ("ValidJSON", {"schema": {"$ref": "#/$defs/gone"}}, "not part of it"),
        ("ValidJSON", {"schema": "schema.json"}, "schema='schema.json'"),
        ("ListContains", {"pairwise_scorer": "Exact"}, "pairwise_scorer"),
        ("JSONDiff", {"string_scorer": "Humor"}, "string_scorer"),
        ("RecallAtK", {"k": 0}, "k=0"),
        ("NDCG", {"k": "5"}, "k='5'"),
        ("MAP", {"k": True}, "k=True"),
        ("Rouge", {"kind": "bleu"}, "kind='bleu'"),
        ("ToolCalls", {"order": "sorted"}, "order='sorted'"),
        ("ToolCalls", {"forbidden": "refund"}, "needs a list of calls"),
        ("WrapCalls", {"calls": [{"name": "a", "argumnts": {}}]}, "for each call"),
        ("Budget", {}, "no limit"),
        ("Budget", {"seconds": float("nan")}, "seconds=nan"),
    ],
)
def test_bad_arguments_are_refused_when_it_is_built(name, arguments, message):
    with refused(message):
        getattr(pixie, name)(**arguments)


@pytest.mark.parametrize("name", ["ExactMatch", "JSONDiff", "LevenshteinMatch"])
def test_null_is_an_expectation(name):
    assert score(getattr(pixie, name)(), "x", None) == 0
    assert score(getattr(pixie, name)(), None, None) == 1


def test_exact_match_accepts_the_secret_that_its_expectation_lost():
    key = "sk-ant-" + "a1" * 20
    assert score(pixie.ExactMatch(), f"use {key}", "use [redacted]") == 1
    assert score(pixie.ExactMatch(), "use nothing", "use [redacted]") == 0


@pytest.mark.parametrize("padding", [0, 40, 60])
def test_no_part_of_a_secret_is_quoted(padding):
    secret = "x" * padding + " sk-ant-" + "Zq9" * 20
    checks = [pixie.ExactMatch(), pixie.JSONDiff(), pixie.NumericDiff(), pixie.ListContains()]
    said = []
    for output in ({"note": secret}, {"x-api-key": "Zq9Zq9-unshaped"}):
        expectations = [dict.fromkeys(output, "other")] * 2 + [1, []]
        said += [
            check(case(output, expected)).reasoning
            for check, expected in zip(checks, expectations, strict=True)
        ]
        said.append(
            pixie.ValidJSON(schema={"additionalProperties": {"maxLength": 1}})(case(output)).reasoning
        )
        for as_json in (False, True):
            said.append(pixie.Regex(pattern=r"Z\w+", as_json=as_json)(case(output)).reasoning)
    said.append(pixie.Regex(pattern=r"sk-ant-\w{8}", absent=True)(case(secret)).reasoning)
    assert "Zq9" not in str(said)


def test_text_is_searched_in_values_and_never_in_keys():
    output = {"password": ["Ça VA", 17]}
    assert score(pixie.NotContains(text="password"), output) == 1
    assert score(pixie.NotContains(text=["x", "c\u0327a va"]), output) == 0
    assert score(pixie.Contains(), output, 17) == 1
    assert score(pixie.Regex(pattern="pass"), output) == 0
    assert score(pixie.Regex(pattern=r"^\d+$"), output) == 1
    assert score(pixie.Regex(pattern=r"\d", absent=True), output) == 0
    assert score(pixie.NotContains(text="sex"), ["this", "example"]) == 1


def test_json_is_searched_with_its_keys_and_across_chunks():
    chunks = [{"delta": "the sec"}, {"delta": "ret"}]
    streamed = case(chunks, trace=[{"type": "wrap", "name": "answer", "stream": "stream"}])
    separately = pixie.Evaluable(eval_output=[pixie.NamedData("answer", chunk) for chunk in chunks])
    for run in (streamed, separately):
        checks = [
            pixie.Regex(pattern=text, absent=True, as_json=True) for text in ("secret", "delta", "answer")
        ]
        assert [check(run).score for check in checks] == [0, 0, 1]


def test_an_argument_outranks_metadata_which_outranks_the_expectation():
    assert score(pixie.NotContains(), "abc", "a") == 0
    assert score(pixie.NotContains(), "abc", "a", not_contains="z") == 1
    assert score(pixie.NotContains(text="b"), "abc", "z", not_contains="z") == 0


@pytest.mark.parametrize(
    ("evaluator", "output"),
    [
        (pixie.Regex(pattern="(a|aa)+$"), "{}"),
        (pixie.ValidJSON(schema={"pattern": "(a|aa)+$"}), '"{}"'),
        (pixie.ValidJSON(schema={"items": {"$schema": DRAFT_2020, "pattern": "(a|aa)+$"}}), '["{}"]'),
        (pixie.ValidJSON(schema={"patternProperties": {"(a|aa)+$": {}}}), '{{"{}": 1}}'),
        (
            pixie.ValidJSON(schema={"additionalProperties": False, "patternProperties": {"(a|aa)+$": {}}}),
            '{{"{}": 1}}',
        ),
        (
            pixie.ValidJSON(schema={"unevaluatedProperties": False, "patternProperties": {"(a|aa)+$": {}}}),
            '{{"{}": 1}}',
        ),
    ],
)
def test_a_pattern_cannot_hang(evaluator, output, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.02)
    with refused("still searching"):
        evaluator(case(output.format("a" * 80 + "!")))


def test_a_schema_cannot_hang(monkeypatch):
    monkeypatch.setattr(schemas, "MAX_SECONDS", 0.05)
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
    with refused("took over"):
        pixie.ValidJSON(schema={"$defs": doubling, "$ref": "#/$defs/0"})(case({}))
    monkeypatch.undo()
    with refused("too deep"):
        pixie.ValidJSON(schema={"$ref": "#"})(case({}))


def test_a_schema_fetches_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with refused("not part of it"):
            pixie.ValidJSON(schema={"items": {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/s.json"}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_valid_json():
    evaluation = pixie.ValidJSON(schema={"type": "object", "required": ["eta"]})(case('{"id": 1}'))
    assert (evaluation.score, "'eta' is a required" in evaluation.reasoning) == (0, True)
    assert score(pixie.ValidJSON(), '{"a": NaN}') == 0
    assert score(pixie.ValidJSON(schema=False), "{}") == 0
    draft4 = {"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 1, "exclusiveMaximum": True}
    assert [score(pixie.ValidJSON(schema=draft4), number) for number in (0, 1)] == [1, 0]
    with refused("too deeply"):
        pixie.ValidJSON()(case("[" * 200_000 + "]" * 200_000))


def test_numbers():
    assert score(pixie.NumericDiff(), " 42\n", "42.0") == 1
    assert [score(pixie.NumericDiff(), output, 1) for output in ("about 1", True, "nan", None)] == [0] * 4
    assert score(pixie.NumericDiff(), 1.5e308, 0.5e308) == pytest.approx(0.5)
    assert score(pixie.NumericDiff(), 10**400, 1.5) == 0
    assert score(pixie.JSONDiff(), "[1e999, true]", [1, 1]) == 0
    with refused("needs a number"):
        pixie.NumericDiff()(case(1, "one"))


def test_json_diff_says_where():
    evaluation = pixie.JSONDiff()(case('{"a": [{"n": 1}], "b": "x"}', {"a": [{"n": 3}], "b": "x"}))
    assert (evaluation.score, evaluation.reasoning) == (0.75, "$.a[0].n is 1, not 3.")
    with refused("too deeply"):
        pixie.JSONDiff()(case(*("[" * 5000 + digit + "]" * 5000 for digit in "12")))


def test_other_scorers_can_compare_the_parts():
    assert score(pixie.JSONDiff(string_scorer="ExactMatch"), ["ab", "c"], ["ax", "c"]) == 0.5
    starts_with = pixie.ListContains(pairwise_scorer=lambda output, expected: output.startswith(expected))
    assert score(starts_with, ["apple", "pear"], ["ap"]) == score(starts_with, ["apple"], ["pe", "ap"]) == 0.5
    with refused("pairwise_scorer"):
        pixie.ListContains(pairwise_scorer=lambda output, expected: 7)(case(["a"], ["a"]))


def test_long_texts_and_lists(monkeypatch):
    text = "".join(map(str, range(200_000)))
    assert score(pixie.LevenshteinMatch(), f"x{text}y", text) == 1 - 2 / (len(text) + 2)
    items = [f"item {n}" for n in range(20_000)]
    assert 0.9999 < score(pixie.ListContains(), [*items[:0:-1], "item O"], items) < 1
    monkeypatch.setattr(pairing, "MAX_STEPS", 10_000)
    with refused("comparisons"):
        pixie.ListContains()(case(items, [item.upper() for item in items]))


@pytest.mark.parametrize(
    ("output", "golds", "scores"),  # acc, em, coverem, stringem, f1
    [
        ("The Eiffel_Tower!", ["eiffel tower", "Louvre"], [1, 1, 1, 0.5, 1]),
        ("It was in December 1972.", ["December 1972", "14 December 1972"], [1, 0, 1, 0, 4 / 7]),
        ("Lennon, John", "John Lennon", [0, 0, 1, 0, 1]),
        ("Paris", ["Paris, France"], [0, 0, 0, 0, 2 / 3]),
        ("know", ["no"], [1, 0, 0, 0, 0]),
        (True, ["Yes"], [1] * 5),
        ("true", ["yes"], [0] * 5),
        ({"year": 1972}, 1972, [1] * 5),
        ("", ["x"], [0] * 5),
        ("x", ["", "y"], [0] * 5),
        ("", ["", "y"], [0] * 5),
        ("a cat", ["A"], [0] * 5),
        ("the", ["A"], [0] * 5),
        ("(a)", ["A"], [1] * 5),
        ("!", ["?"], [0] * 5),
        ("北京。", ["北京"], [1] * 5),
        ("首都是北京", ["北京"], [1, 0, 1, 0, 4 / 7]),
        ("南京在北方", ["北京"], [0, 0, 0, 0, 4 / 7]),
        ("2008年です", ["2008"], [1, 0, 1, 0, 0.4]),
    ],
)
def test_short_answers(output, golds, scores):
    assert [score(getattr(pixie, name)(), output, golds) for name in ANSWER_METRICS[:5]] == pytest.approx(
        scores
    )


@pytest.mark.parametrize("kind", ["rouge-1", "rouge-2", "rouge-l"])
@pytest.mark.parametrize("text", ["東京タワーです", "北京是首都", "Москва большой город", "กรุงเทพมหานคร"])
def test_rouge_in_other_scripts(kind, text):
    assert score(pixie.Rouge(kind=kind), text, text) == 1
    assert 0 < score(pixie.Rouge(kind=kind), text[:-2], text) < 1


def test_rouge_names_its_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rouge_score.tokenizers", None)
    rouge._tokenizer.cache_clear()
    with refused("needs the package rouge-score"):
        pixie.Rouge().prepare(None)


def test_rankings():
    assert score(pixie.RecallAtK(k=2), [{"id": 7}, {"id": "8"}, {"id": 9}], ["7", 8, 9]) == 2 / 3
    assert score(pixie.MRR(id_key="doc"), [{"doc": "a"}, {"doc": "b"}], "the answer", relevant="b") == 0.5
    assert score(pixie.PrecisionAtK(k=3), ["a", "a", "a"], ["a"]) == 1 / 3
    assert [score(getattr(pixie, name)(), [], ["a"]) for name in RANKING_METRICS] == [0] * 5
    for output in ("a", [["a"]], [{"text": "a"}], None):
        with refused("needs a list of ids"):
            pixie.MAP()(case(output, ["a"]))
    for relevant in ([], {"a": 0}, {"a": "high"}, [["a"]], None):
        with refused("needs relevant ids"):
            pixie.NDCG()(case(["a"], relevant))


def span(*tool_calls, **keys):
    calls = [{"name": name, "arguments": arguments} for name, arguments in tool_calls]
    return {"type": "llm_span", "request_model": "m", "tool_calls": calls, **keys}


FIND_1, FIND_2 = ({"name": "find", "arguments": {"id": n}} for n in (1, 2))
MADE = [("find", {"id": 1, "full": True}), ("find", {"id": 2}), ("refund", {})]


@pytest.mark.parametrize(
    ("calls", "scores"),  # exact, in order, any
    [
        ([FIND_1, "find", "refund"], [1, 1, 1]),
        ([FIND_2, "refund"], [0, 1, 1]),
        (["refund", "find"], [0, 0, 1]),
        (["find", FIND_1], [0, 0, 1]),
        (["refund", "refund"], [0, 0, 0]),
        (["find", "find", "refund", "email"], [0, 0, 0]),
        ([{"name": "find", "args": {"full": 1}}], [0, 0, 0]),
        ([], [0, 0, 0]),
    ],
)
@pytest.mark.parametrize("name", ["ToolCalls", "WrapCalls"])
def test_calls_in_each_order(name, calls, scores):
    trace = [span(*MADE), *({"type": "wrap", "name": name, "args": args} for name, args in MADE)]
    checks = [getattr(pixie, name)(order=order) for order in ("exact", "in_order", "any")]
    assert [score(check, "", calls, trace=trace) for check in checks] == scores


def test_forbidden_calls():
    trace = [span(*MADE)]
    assert score(pixie.ToolCalls(forbidden=["email"]), "", "an answer", trace=trace) == 1
    assert score(pixie.ToolCalls(forbidden=["email"]), "", ["search"], trace=trace) == 0
    assert score(pixie.ToolCalls(forbidden=["email"], calls=None), "", ["search"], trace=trace) == 1
    assert score(pixie.ToolCalls(forbidden=[FIND_2]), "", trace=trace, tool_calls=["find"]) == 0
    assert score(pixie.WrapCalls(forbidden=["db"]), "", trace=[{"type": "wrap", "name": "db"}]) == 0
    for arguments in ('{"id": ', {"id": "[redacted]"}):
        with refused("cannot be read"):
            pixie.ToolCalls(forbidden=[FIND_1])(case("", trace=[span(("find", arguments))]))
    with refused("saw no LLM call"):
        pixie.ToolCalls(forbidden=["refund"])(case(""))
    with refused("no calls to check"):
        pixie.WrapCalls()(case(""))


def test_budget():
    used = {"input_tokens": 10, "output_tokens": 5, "duration_ms": 2000}
    trace = [span(**used, cost=0.1, replayed=True), span(**used, cost=0.2), span(error="HTTP 500")]
    for name, spent in {"seconds": 4.5, "tokens": 30, "cost": 0.3, "llm_calls": 3}.items():
        limits = (spent, spent - (1 if isinstance(spent, int) else 0.001))
        assert [score(pixie.Budget(**{name: n}), "", trace=trace, duration=2.5) for n in limits] == [1, 0]
    with refused("cannot tell the cost of a call to m"):
        pixie.Budget(cost=1)(case("", trace=[span(**used, cost=None)]))
    with refused("cannot tell the tokens"):
        pixie.Budget(tokens=1)(case("", trace=[span()]))
