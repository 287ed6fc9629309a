"""Answers questions about an invented island: keyword search over a small corpus, then one LLM call."""

import json
import math
import os
import re
import sys
from collections import Counter
from pathlib import Path

from anthropic import Anthropic

import pixie

MODEL = os.environ.get("EXAMPLE_MODEL", "SmolLM2-1.7B-Instruct")
INSTRUCTIONS = "Answer from the passages, in as few words as you can. If they do not say, answer: unknown"
CORPUS = Path(__file__).with_name("corpus.jsonl")


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


class IslandGuide:
    def __init__(self) -> None:
        self.client = Anthropic()
        self.passages = [json.loads(line) for line in CORPUS.read_text("utf-8").splitlines()]
        self.words = {one["id"]: words(f"{one['title']} {one['text']}") for one in self.passages}
        counts = Counter(word for found in self.words.values() for word in found)
        self.rarity = {word: math.log(len(self.passages) / count) for word, count in counts.items()}

    def search(self, question: str, k: int = 3) -> list[dict]:
        """The passages that share the rarest words with the question."""
        asked = words(question)

        def score(passage: dict) -> float:
            return math.fsum(self.rarity[word] for word in asked & self.words[passage["id"]])

        return sorted(self.passages, key=score, reverse=True)[:k]

    def answer(self, question: str) -> str:
        # Retrieval is under test here, so it is captured as state. As an input it would be replaced.
        passages = pixie.wrap(self.search(question), purpose="state", name="retrieved")
        context = "\n".join(passage["text"] for passage in passages)
        reply = self.client.messages.create(
            model=MODEL,
            max_tokens=40,
            system=INSTRUCTIONS,
            messages=[{"role": "user", "content": f"{context}\n\nQuestion: {question}\nShort answer:"}],
        )
        answer = "".join(block.text for block in reply.content if block.type == "text").strip()
        return pixie.wrap(answer, purpose="output", name="answer")


if __name__ == "__main__":
    print(IslandGuide().answer(" ".join(sys.argv[1:])))
