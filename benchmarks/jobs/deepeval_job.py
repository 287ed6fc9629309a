import json
import os
from pathlib import Path

os.environ["DEEPEVAL_RESULTS_FOLDER"] = "results"

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, DisplayConfig
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase

cases = [
    LLMTestCase(
        input=row["question"],
        context=[row["document"]],
        actual_output=f"{row['question']} {row['document'][:8]}",
        expected_output=row["expected"],
        tags=[str(len(row["document"]))],
    )
    for row in json.loads(Path("rows.json").read_text())
]
result = evaluate(
    cases,
    [ExactMatchMetric()],
    async_config=AsyncConfig(max_concurrent=4),
    display_config=DisplayConfig(show_indicator=False, print_results=False),
)
assert sum(case.success for case in result.test_results) == len(cases)
