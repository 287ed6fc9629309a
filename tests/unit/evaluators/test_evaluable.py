import copy
import dataclasses
import pickle

import pytest

from pixie.evaluators.evaluable import Evaluable, NamedData, evaluable_of
from pixie.model.dataset import Entry
from pixie.model.events import LlmCall, WrapEvent
from pixie.model.results import Turn

LINE = {"type": "wrap", "name": "order", "purpose": "input", "data": {"id": 1}}


def of_a_run():
    events = [WrapEvent(name="order", purpose="input", data={"id": 1}), LlmCall(role="judge")]
    turn = Turn([NamedData("order", {"id": 1})], [NamedData("reply", "ok")], events)
    return evaluable_of(Entry(expectation="ok"), turn, 0.5, read_inputs=lambda: turn.inputs)


@pytest.mark.parametrize(
    "passed_on",
    [Evaluable.copy, copy.deepcopy, dataclasses.replace, lambda one: pickle.loads(pickle.dumps(one))],
)
def test_fields_that_are_made_when_read_behave_as_any_other(passed_on):
    by_hand = Evaluable(
        eval_input=[NamedData("order", {"id": 1})],
        eval_output=[NamedData("reply", "ok")],
        expectation="ok",
        trace=[LINE],
        duration=0.5,
    )
    assert passed_on(of_a_run()) == by_hand
    assert dataclasses.asdict(passed_on(of_a_run())) == dataclasses.asdict(by_hand)


def test_changing_a_copy_changes_neither_the_original_nor_another_copy():
    original = of_a_run()
    changed = original.copy()
    changed.trace[0]["data"]["id"] = changed.input("order")["id"] = 2
    for one in (original, original.copy()):
        assert (one.trace, one.input("order")) == ([LINE], {"id": 1})


def test_a_copy_has_the_edits_that_were_made_before_it():
    edited = of_a_run().copy()
    edited.trace, edited.eval_input[0].value = [], 2
    assert (edited.copy().trace, edited.copy().input("order")) == ([], 2)
