"""Checking a baseline file, which people merge and edit."""

from __future__ import annotations

from collections import Counter
from typing import Any

from pydantic import BaseModel, ValidationError

from pixie.llm.usage import Usage
from pixie.results.baseline import Baseline, Key, Outcome
from pixie.results.models import Status
from pixie.settings import Share


class _Entry(BaseModel):
    id: str
    status: Status
    scores: dict[str, Share] = {}
    trials: list[Status] = []
    trial_scores: dict[str, list[Share | None]] = {}
    pending: tuple[str, ...] = ()

    def outcome(self) -> Outcome:
        parts = [Outcome(status, {}, {status: 1}) for status in self.trials]
        for name, scores in self.trial_scores.items():
            if len(scores) != len(parts):
                raise ValueError(
                    f"the entry {self.id!r} has {len(parts)} trials, but {len(scores)} scores of {name!r}"
                )
            for part, score in zip(parts, scores, strict=True):
                part.scores |= {} if score is None else {name: score}
        return Outcome(
            self.status, self.scores, dict(Counter(self.trials or [self.status])), self.pending, parts
        )


class _Dataset(BaseModel):
    name: str
    path: str | None = None
    entries: list[_Entry]


class _Document(BaseModel):
    test_id: str
    complete: bool = True
    run_errors: int = 0
    allow_pending: bool = False
    seconds: float | None = None
    app_seconds: float | None = None
    usage: dict[str, Usage] = {}
    datasets: list[_Dataset]


def parse(document: Any) -> Baseline:
    """Raises a ValueError that names the place."""
    try:
        found = _Document.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        raise ValueError(f"{place[1:]}: {problem['msg']}") from None
    entries: dict[Key, Outcome] = {}
    for dataset in found.datasets:
        for entry in dataset.entries:
            if (dataset.name, entry.id) in entries:
                raise ValueError(f"the entry {entry.id!r} of {dataset.name!r} is there twice")
            entries[dataset.name, entry.id] = entry.outcome()
    return Baseline(
        found.test_id,
        entries,
        {dataset.name: dataset.path for dataset in found.datasets},
        is_complete=found.complete,
        run_errors=found.run_errors,
        allow_pending=found.allow_pending,
        seconds=found.seconds,
        app_seconds=found.app_seconds,
        usage=found.usage,
    )
