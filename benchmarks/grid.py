"""Times pixie against pydantic-evals on a grid of jobs, turn about: uv run python benchmarks/grid.py

A cell is a kind of input, a set of evaluators, a sync or async app, and one turn or five. Both tools run four entries at
a time, save all results and are timed as whole processes. Needs uv, and Linux or macOS.
"""

import argparse
import json
import shutil
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

from jobs.grid_job import answer
from measure import HERE, median, print_table, rows, timed, write_project
from peers import install

INPUTS = ("flat", "nested", "typed", "calls", "100 KB")
EVALUATORS = {
    "built-in": ["ExactMatch"],
    "own sync": ["app.py:own_sync"],
    "own async": ["app.py:own_async"],
    "five": ["ExactMatch", "Contains", "LevenshteinMatch", "app.py:own_sync", "app.py:own_async"],
}


class Cell(NamedTuple):
    inputs: str
    evaluators: str
    app: str
    turns: int

    @property
    def variables(self):
        return {"INPUTS": self.inputs, "EVALUATORS": self.evaluators, "APP": self.app}


def profile(number):
    """It is about 1 KB, like the flat text."""
    orders = [
        {"id": n, "item": f"lamp {number}", "status": "shipped", "total": 9.5 + n, "tags": ["home", "gift"]}
        for n in range(8)
    ]
    return {"name": f"customer {number}", "tier": "gold", "orders": orders}


def cases(cell, count):
    texts = [row["document"] for row in rows(50, 100_000 if cell.inputs == "100 KB" else 1000)]
    for number in range(count):
        data = f"{number} {texts[number % 50]}" if cell.inputs in ("flat", "100 KB") else profile(number)
        questions = [f"question {number}.{turn}" for turn in range(cell.turns)]
        yield {"questions": questions, "data": data, "expected": [answer(one, data) for one in questions]}


def entry(cell, case):
    given = {"value": case["data"]}
    if cell.inputs == "calls":
        given = {"calls": [{"args": {"order_id": one["id"]}, "value": one} for one in case["data"]["orders"]]}
    turns = [
        {"input_data": question, "expectation": expected}
        for question, expected in zip(case["questions"], case["expected"], strict=True)
    ]
    return {"eval_input": [{"name": "data", **given}], **(turns[0] if cell.turns == 1 else {"turns": turns})}


def prepare(folder, cell, count):
    found = list(cases(cell, count))
    app = (HERE / "jobs/grid_pixie.py").read_text()
    keys = {"runnable": f"app.py:{cell.app}_app", "evaluators": EVALUATORS[cell.evaluators]}
    write_project(folder, [entry(cell, case) for case in found], app, **keys)
    shutil.copy(HERE / "jobs/grid_job.py", folder)
    # The peer's data is outside the project, so that pixie does not take it for source.
    (peer := folder.with_name(f"{folder.name}-peer")).mkdir()
    (peer / "rows.json").write_text(json.dumps(found))
    return folder, peer


def measured(programs, folder, cell, count, rounds):
    ours, theirs = prepare(folder, cell, count)
    job = HERE / "jobs/grid_pydantic_evals.py"
    pairs = [
        (
            timed([programs[0] / "pixie", "test"], ours, **cell.variables),
            timed([programs[1] / "python", job], theirs, **cell.variables),
        )
        for _ in range(rounds)
    ]
    for used in (ours, theirs):  # A whole grid would fill the disk.
        shutil.rmtree(used)
    return [median(side) for side in zip(*pairs, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--evaluators", nargs="+", choices=list(EVALUATORS), default=list(EVALUATORS))
    parser.add_argument("--turns", type=int, nargs="+", default=[1, 5])
    options = parser.parse_args()
    programs = [install(name) for name in ("pixie", "pydantic-evals")]
    columns = list(product(("async", "sync"), options.turns))
    found = {}

    def line(inputs, evaluators):
        for app, turns in columns:
            cell = Cell(inputs, evaluators, app, turns)
            ours, theirs = measured(
                programs, Path(scratch, str(len(found))), cell, options.entries, options.rounds
            )
            found[cell] = (theirs.seconds / ours.seconds, ours.megabytes / theirs.megabytes)
            yield f"{ours.seconds:.2f} s, {found[cell][0]:.1f}x"

    with tempfile.TemporaryDirectory() as scratch:
        header = [
            "Inputs",
            "Evaluators",
            *(f"{app}, {turns} turn{'s' * (turns > 1)}" for app, turns in columns),
        ]
        print_table(header, ([*key, *line(*key)] for key in product(options.inputs, options.evaluators)))

    def spread(inputs, turns):
        ratios = [ratio for cell, (ratio, _) in found.items() if (cell.inputs, cell.turns) == (inputs, turns)]
        return f"{min(ratios):.1f}–{max(ratios):.1f}x"

    print()
    print_table(
        ["Inputs", *(f"Turns: {turns}" for turns in options.turns)],
        ([inputs, *(spread(inputs, turns) for turns in options.turns)] for inputs in options.inputs),
    )
    slowest, largest = (
        min(found, key=lambda cell: found[cell][0]),
        max(found, key=lambda cell: found[cell][1]),
    )
    print(f"\nWorst speed: {found[slowest][0]:.2f}x, for {slowest}")
    print(f"Worst memory: {found[largest][1]:.2f} of the peer's, for {largest}")


if __name__ == "__main__":
    main()
