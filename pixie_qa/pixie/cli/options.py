"""This module defines the options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pixie.errors import UsageError

Run = Annotated[str, Argument(metavar="RUN", help="A run's id, label or path, latest or previous.")]


def in_panel(
    panel: str, *names: str, help: str, metavar: str | None = None, min: int | None = None
) -> object:
    return Option(*names, help=help, metavar=metavar, min=min, rich_help_panel=panel)


choosing = partial(in_panel, "Choosing entries")
running = partial(in_panel, "Running")
_gating = partial(in_panel, "Passing and failing")
_reporting = partial(in_panel, "Reports")

Keyword = Annotated[
    str | None,
    choosing("-k", help="With this text in its dataset, id, description or input.", metavar="TEXT"),
]
Tags = Annotated[list[str] | None, choosing(help="With this tag. Repeat it for any of several.")]

Concurrency = Annotated[int | None, running(help="Entries to run at a time. Default: 4.", metavar="N")]
Timeout = Annotated[float | None, running(help="Seconds that an entry may take. Default: 300.", metavar="S")]
Llm = Annotated[str | None, running(help="live (the default), record, replay or auto.", metavar="MODE")]
MaxCost = Annotated[
    float | None, running(help="Stop once live LLM calls have cost this much.", metavar="USD")
]
MaxCalls = Annotated[int | None, running(help="Make at most this many live LLM calls.", metavar="N")]
Hermetic = Annotated[
    bool, running("--hermetic", help="Refuse connections made outside any wrap or LLM call.")
]
Repeat = Annotated[int | None, running(help="Run each entry this many times. All must pass.", metavar="N")]
Prune = Annotated[bool, running("--prune", help="Delete the recorded calls that no entry uses.")]
Workers = Annotated[int | None, running(help="Run on this many local Dask workers.", metavar="N")]
Scheduler = Annotated[str | None, running(help="Run on this Dask cluster.", metavar="tcp://HOST:PORT")]

MinScore = Annotated[
    float | None, _gating(help="The lowest score that passes. Default: each evaluator's own.", metavar="S")
]
MinPassRate = Annotated[float | None, _gating(help="Pass if this share of entries does.", metavar="P")]
AllowPending = Annotated[bool, _gating("--allow-pending", help="Exit 0 when only grades are missing.")]
Baseline = Annotated[
    str | None, _gating(help="Tolerate the failures of this run or baseline file.", metavar="RUN")
]

Verbose = Annotated[bool, _reporting("--verbose", "-v", help="Show each entry's scores and reasoning.")]
Json = Annotated[bool, _reporting("--json", help="Print one JSON document on standard output.")]
Junit = Annotated[Path | None, _reporting(help="Write JUnit XML here.", metavar="FILE")]
Markdown = Annotated[Path | None, _reporting(help="Write Markdown here.", metavar="FILE")]
Html = Annotated[Path | None, _reporting(help="Write the HTML report here.", metavar="FILE")]
Reports = Annotated[
    list[str] | None,
    _reporting("--report", help="Write the report of this reporter here. Repeatable.", metavar="NAME=FILE"),
]
Open = Annotated[bool, _reporting("--open/--no-open", help="Open the HTML report in a browser.")]
LogLevel = Annotated[str | None, _reporting(help="debug, info, warning or error.", metavar="LEVEL")]
LogFormat = Annotated[str | None, _reporting(help="text or json.", metavar="FORMAT")]

KeepPersonal = Annotated[
    bool, Option("--keep-personal", help="Do not swap email addresses, phone numbers and ids for stand-ins.")
]
NotPersonal = Annotated[
    list[str] | None, Option(help="An address or a number to keep, such as your own firm's. Repeat it.")
]


def asked_reports(values: list[str] | None, **shorthands: Path | None) -> list[tuple[str, Path]]:
    """Pair each reporter's name with its file, from the values of --report and flags such as --junit."""
    asked = [(name, path.expanduser()) for name, path in shorthands.items() if path]
    for value in values or ():
        name, _, file = value.partition("=")
        if not name or not file:
            raise UsageError(f"--report: {value!r} is not NAME=FILE", "For example: --report junit=out.xml")
        asked.append((name, Path(file).expanduser()))
    return asked
