"""Times every other command and interface, small and large: uv run python benchmarks/commands.py"""

import json
import sys
import tempfile
from pathlib import Path

from measure import entry, print_table, rows, timed, write_project

BIN = Path(sys.executable).parent
SIZES = {"10 × 1 KB": (10, 1000), "10,000 × 1 KB": (10_000, 1000), "10 × 1 MB": (10, 1_000_000)}
ECHO = """
import pixie
async def run(args):
    document = pixie.wrap(args.get("document", ""), purpose="input", name="document")
    pixie.wrap(document, purpose="output", name="answer")
"""
BUILT_INS = ["ExactMatch", "Contains", "LevenshteinMatch", "JSONDiff", "TokenF1", "AnswerCoverage"]
COMMANDS = [
    "pixie test job",
    "pixie test job --json",
    "pixie test built-ins.json",
    "pixie test sync.json",
    "pixie dataset run job",
    "python api.py",
    "pytest --pixie -q",
    "pixie test --resume latest",
    "pixie rescore",
    "pixie report",
    "pixie report --json",
    "pixie report --junit out.xml --markdown out.md",
    "pixie report --html out.html",
    "pixie compare previous latest",
    "pixie runs",
    "pixie grade latest",
    "pixie dataset list job",
    "pixie dataset validate job",
    "pixie dataset export job out.jsonl",
    "pixie dataset import copy out.jsonl --runnable app.py:run",
    "pixie dataset add job question --expected answer",
    "pixie trace --runnable app.py:run --input in.json --output t.jsonl",
    "pixie format --input t.jsonl --output entry.json",
]


def prepare(folder, count, size):
    """The output is as large as the input here, and is compared whole."""
    entries = [entry(row) | {"expectation": row["document"]} for row in rows(count, size)]
    write_project(folder, entries, ECHO)
    dataset = json.loads((folder / "pixie_qa/datasets/job.json").read_text())
    (folder / "built-ins.json").write_text(json.dumps(dataset | {"evaluators": BUILT_INS}))
    (folder / "sync.json").write_text(json.dumps(dataset | {"runnable": "sync.py:run"}))
    (folder / "sync.py").write_text(ECHO.replace("async ", ""))
    (folder / "api.py").write_text("import pixie\nassert pixie.run('job').passed")
    (folder / "in.json").write_text(json.dumps({"document": entries[0]["expectation"]}))
    return folder


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [prepare(Path(scratch, str(n)), *size) for n, size in enumerate(SIZES.values())]

        def line(command):
            program, *arguments = command.split()
            return [
                f"`{command}`",
                *(f"{timed([BIN / program, *arguments], f).seconds:.2f}" for f in folders),
            ]

        print_table(["Seconds", *SIZES], map(line, COMMANDS))


if __name__ == "__main__":
    main()
