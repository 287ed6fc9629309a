"""This makes a judge from the user's own prompt."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pixie.errors import EvaluatorError
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.judges import endpoints, judgements
from pixie.evaluators.judges.base import Judge, fence
from pixie.model.compared import Compared
from pixie.model.results import OWN_MIN_SCORE
from pixie.plain import JsonObject

_NAMES = "eval_input|eval_output|expectation"
_PLACEHOLDER = re.compile(rf"\{{({_NAMES})\}}")
_FIELD_OF_ONE = re.compile(rf"\{{(?:{_NAMES})(?:\[|\.\w|![rsa]\}})")
_SCHEMA = judgements.explained("score", {"type": "number"})
_FORM = (
    "Give a short explanation, then a score from 0 (worst) to 1 (best). Convert any other scale to that one. "
    'Reply with this JSON only: {"explanation": "…", "score": …}.'
)


@dataclass(frozen=True, kw_only=True)
class PromptJudge(Judge):
    default_min_score = OWN_MIN_SCORE
    reads_every_turn = True
    name: str
    prompt_template: str

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        expected = [Compared("expected", "other")] if "{expectation}" in self.prompt_template else []
        return [Compared("criteria", "other", self.prompt_template), *expected]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.prompt_template.strip():
            raise EvaluatorError(f"{self.name} has a blank prompt", "Say what the judge should look for.")
        if found := _FIELD_OF_ONE.search(self.prompt_template):
            raise EvaluatorError(
                f"{self.name}: a prompt cannot reach into a value, as {found[0]}… does",
                'Use the whole value, which is shown as JSON, or pick a capture with {"use": …, "output": NAME}.',
            )

    def needs_expectation(self, eval_metadata: JsonObject) -> bool:
        return "{expectation}" in self.prompt_template

    async def __call__(self, evaluable: Evaluable) -> Evaluation:
        template = self.prompt_template
        if "{eval_output}" not in template:  # The judge must see what it grades.
            template += "\n\n{eval_output}"
        read = {"eval_input": self.asked, "eval_output": self.actual, "expectation": self.expected}
        blocks, preamble, attached = fence(
            {name: read[name](evaluable) for name in _PLACEHOLDER.findall(template)}
        )
        # This is one pass, so a placeholder inside the data is not filled in.
        prompt = _PLACEHOLDER.sub(lambda found: blocks[found[1]], template)
        endpoint = self.endpoint(endpoints.settings_now())
        judgement = await judgements.ask(
            endpoint, preamble, f"{prompt}\n\n{_FORM}", _SCHEMA, self.max_tokens, attached
        )
        if not 0 <= judgement["score"] <= 1:  # Providers do not enforce a schema's bounds.
            fix = "Ask for a score from 0 to 1 in the prompt."
            raise judgements.unusable(
                endpoint, "gave a score outside 0 to 1", fix, why=f"{judgement['score']!s:.40}"
            )
        return Evaluation(float(judgement["score"]), judgement["explanation"], {"model": endpoint.model})

    @property
    def title(self) -> str:
        return self.name


def create_llm_evaluator(
    name: str,
    prompt_template: str,
    *,
    model: str | None = None,
    client: object = None,
    max_tokens: int | None = None,
) -> PromptJudge:
    """Return an async evaluator that has a model score the output from 0 to 1, by your prompt.

    `name` names it in reports. In `prompt_template`, `{eval_input}`, `{eval_output}` and `{expectation}` are filled
    in, and other braces stay as written. `model` overrides PIXIE_JUDGE_MODEL, `client` is your own Anthropic or
    OpenAI client, and `max_tokens` limits the reply.

    A blank prompt, or one that reaches into a value, raises EvaluatorError. The evaluator raises JudgeError if the
    request fails or the reply is unusable.
    """
    return PromptJudge(
        name=name, prompt_template=prompt_template, model=model, client=client, max_tokens=max_tokens
    )
