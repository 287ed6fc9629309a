"""Runs the RAG example."""

import pixie
from examples.rag.app import IslandGuide


class RagRunnable(pixie.Runnable[str]):
    def setup(self) -> None:
        self.guide = IslandGuide()

    def run(self, question: str) -> None:
        self.guide.answer(question)
