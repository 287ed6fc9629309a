"""Evaluators whose grade a person or a coding agent gives after the run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

from pixie.errors import EvaluatorError
from pixie.evaluators.evaluable import Evaluable


@dataclass(frozen=True)
class AgentEvaluator:
    name: str
    criteria: str

    def __call__(self, evaluable: Evaluable) -> NoReturn:
        raise EvaluatorError(
            f"{self.name} is graded after the run, so it cannot be called",
            'Name it in a dataset\'s "evaluators".',
        )


def create_agent_evaluator(name: str, criteria: str) -> AgentEvaluator:
    """An evaluator that leaves a pending row with these criteria, for `pixie grade` or an editor."""
    return AgentEvaluator(name, criteria)
