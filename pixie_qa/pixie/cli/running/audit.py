"""This module defines `pixie audit`."""

from functools import partial
from typing import Annotated, TextIO

from pixie.audit import run as audits
from pixie.audit.findings import Audit
from pixie.cli import options, output
from pixie.cli.running.run_and_report import run_command, typed_command
from pixie.errors import UsageError
from pixie.file_kinds import check_outputs, write_report
from pixie.model.forecast import Forecast
from pixie.reports import text
from pixie.reports.audit import layouts
from pixie.reports.audit.document import audit_document
from pixie.reports.console import Console
from pixie.reports.notes import forecast_text
from pixie.runner.execution.app_threads import AppThreads
from pixie.runner.options import RunOptions, Selection

_checks = partial(options.in_panel, "Damaged answers")
_faults = partial(options.in_panel, "Faults")


def command(
    run: options.Run = "latest",
    judges: Annotated[bool, _checks("--judges", help="Include LLM judges, after an estimate.")] = False,
    min_caught: Annotated[
        float | None, _checks(help="Exit 1 if less than this share is caught.", metavar="P")
    ] = None,
    seed: Annotated[int, _checks(help="Choose other places to damage.", metavar="N")] = 0,
    faults: Annotated[bool, _faults("--faults", help="Run the app with one thing broken at a time.")] = False,
    fail_on_crash: Annotated[bool, _faults("--fail-on-crash", help="Exit 1 on a crash too.")] = False,
    llm: Annotated[
        str | None, _faults(help="replay (the default), or auto to make missing calls.", metavar="MODE")
    ] = None,
    timeout: Annotated[
        float | None, _faults(help="Seconds after which an entry has hung.", metavar="S")
    ] = None,
    keyword: options.Keyword = None,
    tag: options.Tags = None,
    add: Annotated[
        str | None,
        options.choosing(help="Add this finding to its dataset, in place of a report.", metavar="FINDING"),
    ] = None,
    concurrency: options.Concurrency = None,
    max_cost: options.MaxCost = None,
    max_calls: options.MaxCalls = None,
    verbose: Annotated[
        bool, options.in_panel("Reports", "--verbose", "-v", help="List every finding.")
    ] = False,
    as_json: options.Json = False,
    markdown: options.Markdown = None,
    html: options.Html = None,
) -> None:
    """Tell whether a run's checks would catch a wrong answer or, with --faults, whether the app survives failures."""
    flags = {
        "llm": llm and llm.lower(),
        "timeout": timeout,
        "concurrency": concurrency,
        "max_cost": max_cost,
        "max_calls": max_calls,
    }
    asked = RunOptions(
        command=typed_command(), flags=flags, rescore=run, selection=Selection(keyword, tuple(tag or ()))
    )
    # The app may change folder.
    markdown, html = (path and path.absolute() for path in (markdown, html))

    def check_flags() -> None:
        if min_caught is not None and not 0 <= min_caught <= 1:
            raise UsageError(
                f"--min-caught: {min_caught:g} is not a number from 0 to 1", "For 80%, give 0.8."
            )
        if flags["llm"] not in (None, "replay", "auto"):
            raise UsageError(f"--llm: {llm!r} cannot be used in an audit", "Give replay or auto.")
        if faults and (judges or min_caught is not None):
            raise UsageError(
                "--judges and --min-caught do not go with --faults", "Run the two audits one by one."
            )
        if not faults and (fail_on_crash or (llm and add is None)):
            raise UsageError(
                "--fail-on-crash and --llm go with --faults", "Add --faults. For judges, use --judges."
            )
        check_outputs(markdown=markdown, html=html)

    def work(app_threads: AppThreads, console: Console, stdout: TextIO) -> int:
        check_flags()
        if add is not None:
            from pixie.audit.adding import add_finding

            done = add_finding(asked, app_threads, add, seed)
            console.line(text.safe(done))
            if as_json:
                output.print_json({"exit_code": 0, "added": text.safe(done)}, stdout)
            return 0
        audit: Audit
        if faults:
            audit = audits.audit_faults(asked, app_threads, _Progress(console), fail_on_crash=fail_on_crash)
        else:
            audit = audits.audit_checks(
                asked, app_threads, _Progress(console), judges=judges, seed=seed, min_caught=min_caught
            )
        layouts.print_audit(console, audit, verbose=verbose)
        if markdown:
            write_report(markdown, layouts.audit_markdown(audit))
        if html:
            write_report(html, layouts.audit_page(audit))
        if as_json:
            output.print_json(audit_document(audit), stdout)
        return audit.exit_code

    run_command(as_json, work)


class _Progress(audits.Observer):
    def __init__(self, console: Console) -> None:
        self._console = console

    def progress(self, status: str) -> None:
        if self._console.is_live:
            self._console.status(text.one_line(status, self._console.width - 1))

    def estimated(self, forecast: Forecast) -> None:
        self._console.line(f"Estimate for the judges: {forecast_text(forecast)}")
