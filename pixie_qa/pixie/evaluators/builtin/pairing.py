"""This finds the best one-to-one pairing of two lists. SciPy can too, but is a large dependency."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from math import inf

from pixie.errors import EvaluatorError

MAX_STEPS = 30_000_000


def best_pairing(
    rows: int,
    columns: int,
    scores_of: Callable[[int], Sequence[float]],
    head_start: dict[int, tuple[int, float]] | None = None,
) -> dict[int, tuple[int, float]]:
    """Return each row's column and score such that the total is highest, by the Hungarian method.

    There must be no more rows than columns. `head_start` pairs some rows in advance, each with a distinct column
    that is its best. Such a row is scored only if another competes for its column.
    """
    paired = dict(head_start or {})
    if len(paired) == rows:
        return paired
    row_of = {column: row for row, (column, _) in paired.items()}
    scores = cache(scores_of)
    prices = [0.0] * columns
    steps = (rows - len(paired)) * columns
    for start in [row for row in range(rows) if row not in paired]:
        loss, came_from = [inf] * columns, [start] * columns
        unvisited, visited = list(range(columns)), []
        row, so_far = start, 0.0
        while True:
            check_steps(steps)
            own = scores(row)
            least, nearest = inf, -1
            for column in unvisited:
                through_row = so_far + prices[column] - own[column]
                if through_row < loss[column]:
                    loss[column], came_from[column] = through_row, row
                if loss[column] < least or (loss[column] == least and column not in row_of):
                    least, nearest = loss[column], column
            if nearest not in row_of:
                break
            unvisited.remove(nearest)
            visited.append(nearest)
            row = row_of[nearest]
            so_far = least + paired[row][1] - prices[nearest]
            steps += len(unvisited)
        for column in visited:
            prices[column] += least - loss[column]
        while nearest >= 0:  # Each row on the path moves over to the column that it reached.
            row = row_of[nearest] = came_from[nearest]
            left = paired[row][0] if row in paired else -1
            paired[row], nearest = (nearest, scores(row)[nearest]), left
    return paired


def check_steps(steps: int) -> None:
    if steps > MAX_STEPS:
        raise EvaluatorError(
            f"pairing the two lists takes over {MAX_STEPS:,} comparisons",
            "Compare shorter lists, or use ExactMatch or RecallAtK.",
        )
