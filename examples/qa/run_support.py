"""How pixie runs the support bot, and the evaluator that checks its routing."""

from pydantic import BaseModel

import pixie
from examples.support_bot import bot


class SupportArgs(BaseModel):
    message: str


class SupportRunnable(pixie.Runnable[SupportArgs]):
    def setup(self) -> None:
        bot.client()  # once, before entries share it

    def run(self, args: SupportArgs) -> None:
        bot.answer(args.message)


def right_route(evaluable: pixie.Evaluable) -> pixie.Evaluation:
    route, expected = evaluable.output("route"), evaluable.eval_metadata["route"]
    return pixie.Evaluation(float(route == expected), f"Routed to {route}; it belongs in {expected}.")
