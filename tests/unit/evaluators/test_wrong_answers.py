"""Under default settings, a wrong answer fails."""

import random

import pytest

import pixie
from pixie.evaluators.builtin.calls import is_typo_of
from support.evaluables import case, refused, score


@pytest.mark.parametrize(
    ("output", "term", "expected"),
    [
        *(
            (text, 42, 0)
            for text in ("1420", "-42", "−42", "4.42", "42.5", "1,042", "42,000", ".42", "is -$42")
        ),
        *(
            (text, 42, 1)
            for text in ("42.", "(42)", "$42.00", "order-42", "40-42", "1420 or 42", "042", "42nd", "- 42")
        ),
        ("$54.50", 54.5, 1),
        ("54.55", 54.5, 0),
        ("-42", -42, 1),
        ("09 May", "9 May", 1),
        ("March 61", "March 6", 0),
        ("в Лондоне", "Лондон", 1),
    ],
)
def test_contains_matches_a_number_only_whole(output, term, expected):
    assert score(pixie.Contains(), output, term) == expected


def test_no_number_is_found_in_another():
    draw = random.Random(0)
    for _ in range(2000):
        one, other = (round(draw.uniform(-120, 120), draw.choice([None, 1])) for _ in range(2))
        for evaluator in (pixie.Contains(), pixie.AnswerAccuracy()):
            found = score(evaluator, f"It is {other}.", str(one))
            assert found == (one == other) or str(one) == f"{other}.0", (one, other)


def test_contains_shows_the_word_around_a_match_and_can_demand_whole_words():
    assert (
        pixie.Contains()(case("It is invalid.", "valid")).reasoning
        == 'The output contains "valid", inside "invalid".'
    )
    assert score(pixie.Contains(words=True), "It is invalid.", "valid") == 0
    assert score(pixie.Contains(words=True), "Not invalid: valid!", "valid") == 1
    assert score(pixie.Contains(words=True), "他住在北京市", "北京") == 1
    assert [score(pixie.NotContains(words=words), "I know", "no") for words in (False, True)] == [0, 1]


@pytest.mark.parametrize("other", ["reply", "log"])
def test_broken_json_is_not_hidden_by_another_capture(other):
    def evaluation(reply):
        captures = [pixie.NamedData(other, {"steps": 2}), pixie.NamedData("reply", reply)]
        return pixie.ValidJSON()(pixie.Evaluable(eval_output=captures))

    assert [evaluation(reply).score for reply in ('{"eta": 3', '{"eta": 3}')] == [0, 1]
    assert evaluation("Sorry").reasoning.startswith("In 'reply': The output is not JSON")


def test_contains_asks_what_a_list_means_for_an_output_that_was_captured_several_times():
    run = pixie.Evaluable(
        eval_output=[pixie.NamedData("reply", text) for text in ("Hello", "Sorry?")],
        expectation=["Hello", "March"],
    )
    with refused("Must any or all be there"):
        pixie.Contains()(run)
    assert [pixie.Contains(match=match)(run).score for match in ("any", "all")] == [1, 0]


@pytest.mark.parametrize("name", ["AnswerExactMatch", "AnswerAccuracy", "AnswerCoverage", "TokenF1", "Rouge"])
def test_short_answers_keep_a_numbers_sign_and_point(name):
    evaluator = getattr(pixie, name)()
    assert [
        score(evaluator, output, gold) for output, gold in (("-5", "5"), ("5.1", "1.5"), ("-5.", "−5"))
    ] == [0, 0, 1]


@pytest.mark.parametrize(
    "name",
    [
        "ExactMatch",
        "Contains",
        "Regex",
        "LevenshteinMatch",
        "JSONDiff",
        "AnswerExactMatch",
        "AnswerAccuracy",
        "AnswerCoverage",
        "TokenF1",
        "Rouge",
    ],
)
def test_text_that_looks_the_same_compares_the_same(name):
    typed, other = "café well-known office", "cafe\u0301\u00a0well\u2011known o\ufb03\u00adce"
    assert score(getattr(pixie, name)(), other, typed) == 1
    assert score(pixie.NotContains(), other, typed) == 0
    assert score(pixie.ListContains(), [other], [typed]) == 1


@pytest.mark.parametrize(
    ("written", "known", "expected"),
    [
        ("delete_acount", "delete_account", True),
        ("deleteAccount", "delete_account", True),
        ("delete_account", "mcp__bank__delete_account", True),
        ("set_order", "get_order", False),
        ("delete_user", "create_user", False),
        ("unsubscribe", "subscribe", False),
        ("search_v2", "search_v1", False),
    ],
)
def test_a_typo_is_told_from_another_name(written, known, expected):
    assert is_typo_of(written, known) is expected
