import json
from pathlib import Path

from pydantic_evals import Case, Dataset, set_eval_attribute
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter


async def app(inputs):
    set_eval_attribute("size", len(inputs["document"]))
    return f"{inputs['question']} {inputs['document'][:8]}"


cases = [
    Case(inputs={"question": row["question"], "document": row["document"]}, expected_output=row["expected"])
    for row in json.loads(Path("rows.json").read_text())
]
dataset = Dataset(name="job", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(app, max_concurrency=4, progress=False)
Path("results.json").write_bytes(EvaluationReportAdapter.dump_json(report))
assert sum(case.assertions["EqualsExpected"].value for case in report.cases) == len(cases)
