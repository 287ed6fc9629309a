"""For pixie and for pixie-qa, which run the same file."""

from pydantic import BaseModel

import pixie


def load_document():
    raise RuntimeError("injected")


class Args(BaseModel):
    question: str


class App(pixie.Runnable[Args]):
    @classmethod
    def create(cls):
        return cls()

    async def run(self, args: Args) -> None:
        document = pixie.wrap(load_document, purpose="input", name="document")()
        pixie.wrap(len(document), purpose="state", name="size")
        pixie.wrap(f"{args.question} {document[:8]}", purpose="output", name="answer")


async def equals(evaluable):
    """For pixie-qa, whose built-in ExactMatch is slower and would score the state too."""
    return pixie.Evaluation(float(evaluable.eval_output[-1].value == evaluable.expectation), "compared")
