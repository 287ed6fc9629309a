"""Writes scores.jsonl: what autoevals and pytrec_eval give for seeded inputs.

Neither is needed to run the tests. To write the file again:

    uv run --no-project --with autoevals --with scipy --with pytrec-eval-terrier tests/reference/make_scores.py

Its first line has the versions. Each other line is [evaluator, arguments, output, expectation, score].
"""

import json
import random
from importlib.metadata import version
from pathlib import Path

import autoevals
import pytrec_eval

rng = random.Random(4)
WORDS = ["order", "orders", "late", "Late", "refund", "café", "北京", "ab", "aba", "ba", "17", "", "🙂"]


def text():
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 3)))


def number():
    return rng.choice([0, rng.randint(-20, 100), round(rng.uniform(-5, 50), 2)])


def value(depth):
    kind = rng.randrange(4 if depth == 0 else 0, 7 if depth < 2 else 4)
    if kind < 4:
        return [text(), text(), number(), rng.choice([None, text()])][kind]
    if kind == 4:
        return [value(depth + 1) for _ in range(rng.randint(0, 3))]
    return {key: value(depth + 1) for key in rng.sample("abcd", rng.randint(0, 3))}


def changed(original):
    if isinstance(original, dict):
        kept = {key: changed(item) for key, item in original.items() if rng.random() < 0.85}
        return kept | ({"e": number()} if rng.random() < 0.2 else {})
    if isinstance(original, list):
        return [changed(item) for item in original if rng.random() < 0.85]
    return original if rng.random() < 0.5 else number() if isinstance(original, int | float) else text()


def from_autoevals():
    for _ in range(40):
        yield "LevenshteinMatch", {}, (pair := (text(), text())), autoevals.Levenshtein()(*pair)
        yield "NumericDiff", {}, (pair := (number(), number())), autoevals.NumericDiff()(*pair)
    for _ in range(80):
        expected = value(0)
        output = rng.choice([lambda same: same, json.dumps])(changed(expected))
        yield "JSONDiff", {}, (output, expected), autoevals.JSONDiff()(output, expected)
        pair = [[text() for _ in range(rng.randint(0, 6))] for _ in "ab"]
        arguments = {"allow_extra_entities": rng.random() < 0.5}
        yield "ListContains", arguments, pair, autoevals.ListContains(**arguments)(*pair)
    schema = {"type": "object", "required": ["a"], "properties": {"a": {"type": "string"}}}
    for _ in range(40):
        output = json.dumps(value(rng.randint(0, 1)))[: rng.choice([None, None, None, -1])]
        arguments = rng.choice([{}, {"schema": schema}])
        # It takes the schema in the place of the expected value.
        yield "ValidJSON", arguments, (output, None), autoevals.ValidJSON()(output, arguments.get("schema"))


def from_trec_eval():
    ids = [f"d{n}" for n in range(12)]
    for _ in range(30):
        ranking, k = rng.sample(ids, rng.randint(1, 10)), rng.choice([1, 3, 5, 20])
        grades = {name: rng.randint(0, 3) for name in rng.sample(ids, 5)} | {rng.choice(ids): 1}
        measures = [
            ("RecallAtK", k, f"recall.{k}"),
            ("PrecisionAtK", k, f"P.{k}"),
            ("NDCG", k, f"ndcg_cut.{k}"),
            ("NDCG", None, "ndcg"),
            ("MRR", None, "recip_rank"),
            ("MAP", k, f"map_cut.{k}"),
            ("MAP", None, "map"),
        ]
        run = {"q": {name: float(-rank) for rank, name in enumerate(ranking)}}
        for name, cut, measure in measures:
            (score,) = pytrec_eval.RelevanceEvaluator({"q": grades}, {measure}).evaluate(run)["q"].values()
            yield [name, {"k": cut} if cut else {}, ranking, grades, score]


rows = [
    {package: version(package) for package in ("autoevals", "pytrec-eval-terrier")},
    *([name, arguments, *pair, float(result.score)] for name, arguments, pair, result in from_autoevals()),
    *from_trec_eval(),
]
lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
Path(__file__).with_name("scores.jsonl").write_text("".join(lines), "utf-8")
