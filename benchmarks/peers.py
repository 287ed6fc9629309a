"""Times pixie and its peers on one job, turn about: uv run python benchmarks/peers.py

The job: an app that returns at once, one injected 1 KB input, one state and one output, one equality check,
four at a time, all results saved. Each tool is installed in an environment of its own, and timed as a whole
process. Needs uv, and Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from measure import HERE, QUIET, entry, median, print_table, rows, timed, write_project


class Tool(NamedTuple):
    requirement: str
    command: list[str]
    most_entries: int = 10_000
    """Past this a run takes minutes."""


TOOLS = {
    "pixie": Tool(str(HERE.parent), ["pixie", "test"]),
    # Its `pixie test` also starts a web server and waits for it. This is the same run without that.
    "pixie-qa": Tool("pixie-qa==0.8.6", ["python", "-m", "pixie.cli.test_command", "--no-open"]),
    "pydantic-evals": Tool("pydantic-evals", ["python", str(HERE / "jobs/pydantic_evals_job.py")]),
    "Inspect": Tool("inspect-ai", ["python", str(HERE / "jobs/inspect_job.py")], 1000),
    "DeepEval": Tool("deepeval", ["python", str(HERE / "jobs/deepeval_job.py")], 100),
}


def install(name):
    environment = HERE / ".venvs" / name

    def uv(*args):
        return subprocess.run(
            ["uv", *args], env=os.environ | QUIET, check=True, stdout=subprocess.PIPE, text=True
        )

    uv("venv", "--quiet", "--allow-existing", environment)
    requirement = TOOLS[name].requirement
    uv("pip", "install", "--quiet", "-p", environment, "--reinstall-package", "pixie-harness", requirement)
    package = "pixie-harness" if name == "pixie" else requirement.partition("==")[0]
    print(name, uv("pip", "show", "-p", environment, package).stdout.splitlines()[1], flush=True)
    return environment / "bin"


def prepare(name, folder, count):
    if name.startswith("pixie"):
        evaluator = "ExactMatch" if name == "pixie" else "app.py:equals"
        return write_project(folder, [entry(row) for row in rows(count)], evaluators=[evaluator])
    folder.mkdir()
    (folder / "rows.json").write_text(json.dumps(list(rows(count))))
    return folder


def check_saved(name, folder, count):
    """The other jobs check their own results."""
    if name.startswith("pixie"):
        saved = folder.glob("pixie_qa/results/*/dataset-0/entry-*/evaluations.jsonl")
        assert sum(json.loads(path.read_text())["score"] for path in saved) == count, name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[10, 1000, 10_000])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS)[1:], default=list(TOOLS)[1:])
    options = parser.parse_args()
    names = ["pixie", *options.tools]
    programs = {name: install(name) for name in names}
    lines = []
    # Nothing is deleted until the end: ext4 is slow to create files just after many have been removed.
    with tempfile.TemporaryDirectory() as scratch:
        for count in options.entries:
            timings = {name: [] for name in names if count <= TOOLS[name].most_entries}
            for round_number in range(options.rounds):
                for name, taken in timings.items():
                    folder = prepare(name, Path(scratch, f"{name}-{count}-{round_number}"), count)
                    program, *arguments = TOOLS[name].command
                    taken.append(timed([programs[name] / program, *arguments], folder))
                    check_saved(name, folder, count)
            medians = {name: median(taken) for name, taken in timings.items()}
            cells = {
                name: f"{seconds:.2f} s, {megabytes:.0f} MB"
                + ("" if name == "pixie" else f" ({seconds / medians['pixie'].seconds:.1f}x)")
                for name, (seconds, megabytes) in medians.items()
            }
            lines.append([f"{count:,}", *(cells.get(name, "") for name in names)])
    print_table(["Entries", *names], lines)


if __name__ == "__main__":
    main()
