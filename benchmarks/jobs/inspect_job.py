import json
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import exact
from inspect_ai.solver import solver


@solver
def app():
    async def solve(state, generate):
        document = state.metadata["document"]
        state.store.set("size", len(document))
        state.output = ModelOutput.from_content("app", f"{state.input_text} {document[:8]}")
        return state

    return solve


samples = [
    Sample(input=row["question"], target=row["expected"], metadata={"document": row["document"]})
    for row in json.loads(Path("rows.json").read_text())
]
(log,) = eval(
    Task(dataset=samples, solver=app(), scorer=exact()), model="none/none", max_samples=4, display="none"
)
assert log.results.completed_samples == len(samples) and log.results.scores[0].metrics["mean"].value == 1
