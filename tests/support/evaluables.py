"""Calling an evaluator as a plain object."""

import pytest

import pixie


def case(output, expectation=pixie.UNSET, *, trace=(), duration=0.0, **metadata):
    return pixie.Evaluable(
        eval_input=[pixie.NamedData("input_data", "the question", "input")],
        eval_output=[pixie.NamedData("answer", output)],
        expectation=expectation,
        eval_metadata=metadata,
        trace=list(trace),
        duration=duration,
    )


def score(evaluator, *args, **kwargs):
    evaluation = evaluator(case(*args, **kwargs))
    assert evaluation.reasoning
    assert 0 <= evaluation.score <= 1
    return evaluation.score


def refused(match):
    return pytest.raises(pixie.MechanicalError, match=match)
