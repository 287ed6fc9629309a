"""These judges hold an output, or a whole conversation, to the user's own criteria."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from pixie.errors import EvaluatorError
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.judges.base import Grade, GradingJudge, Material, optional_reference
from pixie.evaluators.judges.conversations import transcript
from pixie.evaluators.quoting import brief
from pixie.model.compared import Compared
from pixie.plain import Json


@dataclass(frozen=True, kw_only=True)
class CriteriaJudge(GradingJudge):
    reads_every_turn = True
    criteria: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.criteria is not None:
            self._listed(self.criteria)

    def material(self, evaluable: Evaluable) -> Material:
        if not evaluable.is_conversation:
            return super().material(evaluable)
        return transcript(evaluable)

    def criteria_for(self, evaluable: Evaluable, key: str) -> list[str]:
        given = self.criteria or evaluable.eval_metadata.get(key)
        if given is None:
            raise EvaluatorError(
                f"{self.title} needs eval_metadata.{key}, and the entry has none",
                'Add it to the entry, or pass "with": {"criteria": …}.',
            )
        return self._listed(given)

    def _listed(self, given: Json) -> list[str]:
        criteria = list(given) if isinstance(given, list | tuple) else [given]
        if not criteria or not all(isinstance(one, str) and one.strip() for one in criteria):
            raise self.unfit("criteria", given, "Give a text that is not blank, or a list of them.")
        return criteria


class ClosedQA(CriteriaJudge):
    """The output meets all of the criteria.

    It scores 1 or 0. `criteria` is a text or a list, and defaults to `eval_metadata.criteria`. See `Judge` for the
    shared arguments and the errors.
    """

    needs = "criteria= or eval_metadata.criteria"
    takes_expectation = False
    task = "Does the answer to the request meet the criteria?"
    grades: ClassVar = {
        "met": Grade(1.0, "the answer meets all of the criteria"),
        "not_met": Grade(0.0, "the answer falls short of any of them"),
    }

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        return [Compared("criteria", "other", self.criteria_for(evaluable, "criteria"))]

    def material(self, evaluable: Evaluable) -> Material:
        return super().material(evaluable) | {"criteria": "\n".join(self.criteria_for(evaluable, "criteria"))}


class Rubric(CriteriaJudge):
    """The score is the share of your criteria that the output meets, each judged on its own.

    `criteria` is a text or a list, and defaults to `eval_metadata.rubric`. See `Judge` for the shared arguments and
    the errors.
    """

    needs = "criteria= or eval_metadata.rubric"
    takes_expectation = False
    task = "For each criterion, decide whether the answer meets it. A reference, if there is one, shows a good answer."
    grades: ClassVar = {
        "met": Grade(1.0, "the answer meets this criterion in full"),
        "not_met": Grade(0.0, "the answer falls short of this criterion"),
    }

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        references = [Compared("reference", "other")] if optional_reference(evaluable) else []
        return [Compared("criteria", "other", self.criteria_for(evaluable, "rubric")), *references]

    async def __call__(self, evaluable: Evaluable) -> Evaluation:
        criteria = self.criteria_for(evaluable, "rubric")
        material = optional_reference(evaluable) | self.material(evaluable)
        found, model = await self.grade_each(material, "criterion", criteria)
        unmet = [judgement for judgement in found if judgement["grade"] != "met"]
        reasons = " ".join(f"{brief(one['criterion'])}: {one['reasoning']}" for one in unmet or found)
        met = len(found) - len(unmet)
        reasoning = f"{met} of {len(found)} criteria are met. {'Not met: ' if unmet else ''}{reasons}"
        return Evaluation(met / len(found), reasoning, {"criteria": found, "model": model})
