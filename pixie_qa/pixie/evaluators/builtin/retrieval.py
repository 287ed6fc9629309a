"""These evaluators score a ranked list of ids against the relevant ids, by trec_eval's definitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log2

from pydantic import PositiveInt

from pixie.errors import listing
from pixie.evaluators.builtin.base import Builtin
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.model.compared import Compared
from pixie.plain import Json

Hits = list[tuple[int, float]]
"""Each hit is the rank, from 1, and the grade of a relevant id that was retrieved."""
_ID_TYPES = {str, int}


@dataclass(frozen=True, kw_only=True)
class RankingMetric(Builtin):
    """This reads the ranking from the output, and the relevant ids from a list or a dict of grades."""

    needs = "eval_metadata.relevant or expectation: ids"
    alternatives = ("relevant", "relevant")
    k: PositiveInt | None = None
    relevant: Sequence[str | int] | dict[str | int, float] | None = None
    id_key: str = "id"

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        grades, ranking = self._grades(evaluable), self._ranking(evaluable)
        unseen = grades.copy()  # An id that comes again takes up a rank, and earns nothing.
        hits = [(rank, unseen.pop(found)) for rank, found in enumerate(ranking, 1) if found in unseen]
        among = f"the top {self.k:,}" if self.k else f"the {len(ranking):,} retrieved"
        reasoning = f"{len(hits):,} of {len(grades):,} relevant ids are in {among}"
        if hits:
            reasoning += f", at rank {listing([rank for rank, _ in hits])}"
        if unseen:
            reasoning += f"; missing: {listing(unseen)}"
        return Evaluation(self.score(hits, list(grades.values())), f"{reasoning}.")

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        return [
            Compared("relevant", "present", list(self._grades(evaluable))),
            Compared(f"top {self.k}" if self.k else "retrieved", "got", self._ranking(evaluable)),
        ]

    def score(self, hits: Hits, grades: list[float]) -> float:
        raise NotImplementedError

    def _grades(self, evaluable: Evaluable) -> dict[str, float]:
        """Return the grade of each relevant id, leaving out the ids that are graded 0."""
        given = self.given(evaluable)
        ids = [given] if type(given) in _ID_TYPES else given
        grades: dict[str, float] = {}
        if isinstance(given, dict):
            if set(map(type, given.values())) <= {int, float, bool}:
                grades = {str(name): grade for name, grade in given.items() if grade > 0}
        elif isinstance(ids, list | tuple) and set(map(type, ids)) <= _ID_TYPES:
            grades = dict.fromkeys(map(str, ids), 1.0)
        if not grades:
            fix = 'Give a list of ids, or grades such as {"doc-1": 2, "doc-7": 1} with one above 0.'
            raise self.unfit("relevant ids", given, fix)
        return grades

    def _ranking(self, evaluable: Evaluable) -> list[str]:
        output = self.actual(evaluable)
        if isinstance(output, list):
            ids: list[Json] = [
                item.get(self.id_key) if type(item) is dict else item for item in output[: self.k]
            ]
            if set(map(type, ids)) <= _ID_TYPES:
                return list(map(str, ids))
        raise self.unfit(
            f"a list of ids, or of objects with {self.id_key!r}",
            output,
            'Capture one ranked list, and pick it with {"use": …, "output": NAME}. "id_key" names the id in an object.',
        )


@dataclass(frozen=True, kw_only=True)
class RecallAtK(RankingMetric):
    """The score is the share of the relevant ids that are in the top k.

    `k` cuts the ranking, `relevant` replaces the expectation, and `id_key` names the id in an object. It raises
    EvaluatorError if no id is relevant, or if the output is not a list of ids.
    """

    k: PositiveInt = 10

    def score(self, hits: Hits, grades: list[float]) -> float:
        return len(hits) / len(grades)


@dataclass(frozen=True, kw_only=True)
class PrecisionAtK(RankingMetric):
    """The score is the share of the top k ranks that hold a relevant id.

    `k` cuts the ranking, `relevant` replaces the expectation, and `id_key` names the id in an object. It raises
    EvaluatorError if no id is relevant, or if the output is not a list of ids.
    """

    default_min_score = None
    k: PositiveInt = 10

    def score(self, hits: Hits, grades: list[float]) -> float:
        return len(hits) / self.k


class NDCG(RankingMetric):
    """The score is the sum of the retrieved grades, discounted by rank, as a share of the best possible.

    `k` cuts the ranking, `relevant` replaces the expectation, and `id_key` names the id in an object. It raises
    EvaluatorError if no id is relevant, or if the output is not a list of ids.
    """

    def score(self, hits: Hits, grades: list[float]) -> float:
        ideal = enumerate(sorted(grades, reverse=True)[: self.k], 1)
        return min(_discounted(hits) / _discounted(ideal), 1.0)


def _discounted(hits: Iterable[tuple[int, float]]) -> float:
    return sum(grade / log2(rank + 1) for rank, grade in hits)


class MRR(RankingMetric):
    """The score is 1 over the rank of the first relevant id.

    `k` cuts the ranking, `relevant` replaces the expectation, and `id_key` names the id in an object. It raises
    EvaluatorError if no id is relevant, or if the output is not a list of ids.
    """

    def score(self, hits: Hits, grades: list[float]) -> float:
        return 1 / hits[0][0] if hits else 0.0


class MAP(RankingMetric):
    """The score is the precision at each relevant id, averaged over all of them.

    `k` cuts the ranking, `relevant` replaces the expectation, and `id_key` names the id in an object. It raises
    EvaluatorError if no id is relevant, or if the output is not a list of ids.
    """

    def score(self, hits: Hits, grades: list[float]) -> float:
        return sum(count / rank for count, (rank, _) in enumerate(hits, 1)) / len(grades)
