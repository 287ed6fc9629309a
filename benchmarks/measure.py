"""What the benchmarks share: the job's data, and timing a whole process."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from itertools import chain
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
QUIET = {"PIXIE_NO_TELEMETRY": "1", "DEEPEVAL_TELEMETRY_OPT_OUT": "1", "UV_COMPILE_BYTECODE": "1"}
WORDS = [
    "order",
    "parcel",
    "late",
    "refund",
    "the",
    "a",
    "customer",
    "asked",
    "about",
    "delivery",
    "on",
    "Monday",
]

# A child's peak memory starts at its parent's, so a small process stands between this one and the job.
_TIMER = """
import os, sys, time
started = time.perf_counter()
silenced = [(os.POSIX_SPAWN_DUP2, 2, 1)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced), 0)
print(time.perf_counter() - started, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float


def timed(command, folder, **env):
    """Run a command to its end. It must succeed."""
    os.sync()  # so that it does not pay for the writes of the one before
    done = subprocess.run(
        [sys.executable, "-S", "-c", _TIMER, *map(str, command)],
        cwd=folder,
        env=os.environ | QUIET | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    seconds, peak, code = done.stdout.split()
    if code != "0":
        sys.exit(f"{command} exited with {code}:\n{done.stderr[-3000:]}")
    return Timing(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


def median(timings):
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def rows(count, size=1000):
    choose = random.Random(0).choices
    for number in range(count):
        document = " ".join(choose(WORDS, k=size // 4))[:size]
        yield {
            "question": f"question {number}",
            "document": document,
            "expected": f"question {number} {document[:8]}",
        }


def entry(row):
    return {
        "description": row["question"],
        "input_data": {"question": row["question"]},
        "eval_input": [{"name": "document", "value": row["document"]}],
        "expectation": row["expected"],
    }


def write_project(folder, entries, app=None, **keys):
    """A pixie project with one dataset, `job`. `app` is source to use in place of the standard job's."""
    datasets = folder / "pixie_qa/datasets"
    datasets.mkdir(parents=True)
    (folder / "pixie_qa/__init__.py").touch()
    shutil.copy(HERE / "jobs/pixie_app.py", folder / "app.py")
    if app:
        (folder / "app.py").write_text(app)
    dataset = {
        "name": "job",
        "runnable": "app.py:run" if app else "app.py:App",
        "evaluators": ["ExactMatch"],
        **keys,
    }
    (datasets / "job.json").write_text(json.dumps(dataset | ({"entries": entries} if entries else {})))
    return folder


def print_table(header, lines):
    for cells in chain([header, ["---"] * len(header)], lines):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
