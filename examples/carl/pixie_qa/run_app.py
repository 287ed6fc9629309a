"""Runs a saved CARL chain on each task. Needs Python 3.12 or later, mmar-carl and openai."""

import os
from pathlib import Path

from mmar_carl import Language, ReasoningChain, ReasoningContext, create_openai_client

import pixie

CHAIN = Path(__file__).parents[1] / "chain.json"


class AppRunnable(pixie.Runnable[str]):
    async def run(self, task: str) -> None:
        # One for each task: a chain closes its client when it ends, and tasks run side by side.
        client = create_openai_client(
            # Always given: without a base URL, CARL sends to OpenRouter.
            base_url=os.environ.get("OPENAI_BASE_URL") or "http://127.0.0.1:8080/v1",
            api_key=os.environ.get("OPENAI_API_KEY") or "none",
            model=os.environ.get("CARL_MODEL", "SmolLM2-1.7B-Instruct"),
            temperature=0,
            max_tokens=60,
        )
        context = ReasoningContext(outer_context=task, api=client, language=Language.ENGLISH, retry_max=1)
        result = await ReasoningChain.load(CHAIN).execute_async(context)
        # CARL reports a failure instead of raising it. Left alone, an earlier step's text would be scored.
        if not result.success:
            failures = (f"{s.step_title}: {s.error_message}" for s in result.step_results if not s.success)
            raise RuntimeError(f"the chain failed: {'; '.join(failures)}")
        pixie.wrap([step.result for step in result.step_results], purpose="state", name="steps")
        pixie.wrap(result.get_final_output(), purpose="output", name="answer")
