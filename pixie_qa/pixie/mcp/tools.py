"""Defines the server's tools. Each public method of `Tools` is one, and its docstring is what the agent reads."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import Context
from pydantic import Field

from pixie.datasets.benchmarks import checked_benchmark, columns_of
from pixie.errors import UsageError
from pixie.mcp import results
from pixie.mcp.commands import Commands
from pixie.mcp.paging import page
from pixie.plain import JsonObject
from pixie.project import load_project
from pixie.settings import LlmMode
from pixie.store.reader import find_run

Run = Annotated[str, Field(description="A run's id, latest or previous.")]
Datasets = Annotated[list[str] | None, Field(description="Names, files or folders. Default: all.")]
Dataset = Annotated[str | None, Field(description="The dataset's name, if several have the entry.")]
Keyword = Annotated[str | None, Field(description="Only entries with this in their id or input.")]
Number = Annotated[int | None, Field(ge=1)]
Part = Annotated[str, Field(description="To read what was cut, give a part from the result's `more`.")]
Offset = Annotated[int, Field(ge=0, description="The offset that `more` gives with the part.")]
_Tool = TypeVar("_Tool", bound=Callable[..., Any])
READ_ONLY: set[str] = set()


def read_only(tool: _Tool) -> _Tool:
    """Mark a tool that changes nothing and runs none of the project's code, so a client need not ask first."""
    READ_ONLY.add(tool.__name__)
    return tool


class Tools:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._last_audit: JsonObject | None = None

    @read_only
    def get_data(self, benchmark: JsonObject) -> JsonObject:
        """Read a benchmark table as {"q_ls": questions, "gt_ls": lists of gold answers}.

        `benchmark` has `path`, and may have `key_map` (default {"q_ls": "question", "gt_ls": "golden_answers"}),
        `shuffle`, `seed` and `limit`. The result is not paged, so give a `limit` for a large table.
        """
        checked = checked_benchmark(benchmark, "benchmark", [self._commands.root])
        self._commands.inside(checked.path or "")
        return columns_of(checked)

    @read_only
    async def list_datasets(
        self, dataset: str | None = None, part: Part = "", offset: Offset = 0
    ) -> JsonObject:
        """List the datasets or, given one, its entries with their output and status in its latest run."""
        return page(await self._commands.run("dataset list", *filter(None, [dataset])), part, offset)

    async def validate_datasets(
        self, datasets: Datasets = None, part: Part = "", offset: Offset = 0
    ) -> JsonObject:
        """Check dataset files, runnables, evaluators and inputs. It imports the app, but runs no entry."""
        return page(await self._commands.run("dataset validate", *datasets or ()), part, offset)

    async def run_tests(
        self,
        context: Context,
        datasets: Datasets = None,
        keyword: Keyword = None,
        tags: list[str] | None = None,
        limit: Annotated[Number, Field(description="At most this many entries of each dataset.")] = None,
        last_failed: bool = False,
        llm: Annotated[
            LlmMode | None, Field(description="replay makes no LLM call. Default: the project's.")
        ] = None,
        repeat: Number = None,
        concurrency: Number = None,
        baseline: Annotated[
            str | None, Field(description="A run or a report, whose failures are known.")
        ] = None,
    ) -> JsonObject:
        """Run the app, as its code is now, on the datasets. The result is that of read_run, which has its pages."""
        report = await self._commands.test(
            context.report_progress,
            *datasets or (),
            k=keyword,
            tag=tags,
            limit=limit,
            last_failed=last_failed,
            llm=llm,
            repeat=repeat,
            concurrency=concurrency,
            baseline=baseline and self._commands.inside(baseline),
        )
        return page(results.by_outcome(report))

    @read_only
    async def list_runs(
        self, limit: Annotated[int, Field(ge=1)] = 10, part: Part = "", offset: Offset = 0
    ) -> JsonObject:
        """List the stored runs, newest first."""
        return page({"runs": (await self._commands.run("runs", limit=limit))["runs"]}, part, offset)

    @read_only
    async def read_run(self, run: Run = "latest", part: Part = "", offset: Offset = 0) -> JsonObject:
        """Read a run as it stands now, with the grades that have been given.

        `mechanical_errors` mean that the test's set-up is broken, and each has a fix. `failures` are wrong answers,
        and `app_errors` are crashes and timeouts of the app.
        """
        return page(results.by_outcome(await self._commands.run("report", run, full=True)), part, offset)

    @read_only
    def read_entry(
        self,
        entry: str,
        run: Run = "latest",
        dataset: Dataset = None,
        trial: Annotated[Number, Field(description="Of a repeated run. Default: the worst.")] = None,
        part: Part = "",
        offset: Offset = 0,
    ) -> JsonObject:
        """Read one entry's evidence: its inputs, outputs and scores, what it printed, and its LLM and wrap calls."""
        stored = find_run(load_project(self._commands.root).results_dir, self._commands.inside(run))
        return page(results.evidence(stored, entry, dataset, trial), part, offset)

    @read_only
    async def list_grades(
        self, run: Run = "latest", entry: str | None = None, part: Part = "", offset: Offset = 0
    ) -> JsonObject:
        """List the grades that are pending, each with its criteria and its evidence."""
        return page(await self._commands.run("grade", run, entry=entry), part, offset)

    async def give_grade(
        self,
        run: Run,
        entry: str,
        evaluator: str,
        score: Annotated[float, Field(ge=0, le=1)],
        reasoning: Annotated[str, Field(min_length=1, max_length=10_000)],
        dataset: Dataset = None,
        trial: Number = None,
        turn: Number = None,
    ) -> JsonObject:
        """Give a pending grade, from 0 to 1. Read the evidence first, and say in `reasoning` what in it earns the score."""
        place = {"dataset": dataset, "entry": entry, "trial": trial, "turn": turn, "evaluator": evaluator}
        # An agent must not be able to turn a run green by grading over a score that failed.
        listed = await self._commands.run("grade", run, **place)
        if not any(row.get("turn") == turn for row in listed["pending"]):
            fix = "`list_grades` gives those that are. A person can change any other with `pixie grade`."
            raise UsageError(f"no grade of {evaluator} is pending for {entry!r}", fix)
        return page(await self._commands.run("grade", run, **place, score=score, reasoning=reasoning))

    @read_only
    async def compare_runs(
        self,
        base: Run = "previous",
        new: Run = "latest",
        shared_only: bool = False,
        part: Part = "",
        offset: Offset = 0,
    ) -> JsonObject:
        """Tell whether `new` is worse than `base`, and which entries changed. Either may be a JSON report's path."""
        return page(await self._commands.run("compare", base, new, shared_only=shared_only), part, offset)

    async def audit_run(
        self,
        run: Run = "latest",
        faults: Annotated[bool, Field(description="Run the app with one thing broken at a time.")] = False,
        judges: Annotated[bool, Field(description="Include LLM judges, which costs money.")] = False,
        keyword: Keyword = None,
        part: Part = "",
        offset: Offset = 0,
    ) -> JsonObject:
        """After a green run, tell whether its checks would catch a wrong answer. It changes nothing.

        `caught_nothing` lists the entries that cannot fail, with `stronger` evaluators. With `faults`, `groups` has
        what the app did when an input or an LLM call failed. A `part` is read from the last audit.
        """
        if not part and not offset:
            self._last_audit = await self._commands.run("audit", run, faults=faults, judges=judges, k=keyword)
        if self._last_audit is None:
            raise UsageError("no audit has been made yet", "Call this without a part first.")
        return page(self._last_audit, part, offset)

    async def add_finding(
        self, finding: Annotated[str, Field(description="An `id` from audit_run.")], run: Run = "latest"
    ) -> JsonObject:
        """Change a dataset: give an entry its stronger evaluators, or add an entry that states the fault."""
        return await self._commands.run("audit", run, add=finding)
