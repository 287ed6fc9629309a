"""This module builds the command line. Only the subcommand that was asked for is imported."""

from __future__ import annotations

import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer
from typer.core import TyperGroup

import pixie
from pixie.errors import MechanicalError

# Each heading of `pixie --help` has a folder here, and each of its commands a module with a `command` function or an
# `app` of subcommands.
GROUPS = {
    "building": ("Build tests", ("init", "trace", "dataset", "format", "benchmark", "evaluators")),
    "running": ("Run tests", ("test", "rescore", "audit", "mcp")),
    "reviewing": ("Review results", ("serve", "view", "runs", "report", "compare", "grade")),
}
COMMANDS = {name: (folder, heading) for folder, (heading, names) in GROUPS.items() for name in names}


def run() -> None:
    gc.disable()  # start-up makes no garbage, and collecting during it costs a tenth of a small run
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    app = _build([sys.argv[1]] if sys.argv[1:2] and sys.argv[1] in COMMANDS else list(COMMANDS))
    gc.freeze()
    gc.enable()
    try:
        # On Windows, typer would expand `*`, `~` and variables in every argument, even in a quoted text.
        app(prog_name="pixie", windows_expand_args=False)
    except MechanicalError as error:
        from pixie.cli.output import print_error

        print_error(error)
        sys.exit(2)


class _InListedOrder(TyperGroup):
    """Typer would list the commands that have subcommands last."""

    def list_commands(self, ctx: object) -> list[str]:
        return [name for name in COMMANDS if name in self.commands]


def _build(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        cls=_InListedOrder,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in () if sys.argv[1:] == ["--version"] else names:
        folder, heading = COMMANDS[name]
        module = import_module(f"pixie.cli.{folder}.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=heading)
        else:
            app.command(name, rich_help_panel=heading)(module.command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pixie {pixie.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Record an LLM app's edges once, then test it against them."""
