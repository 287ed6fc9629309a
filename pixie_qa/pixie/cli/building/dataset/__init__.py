"""This package holds the `pixie dataset` commands. Those that only edit files import neither the runner nor the app."""

import typer

from pixie.cli.building.dataset import accept, add, export, freeze, importing, run, show, validate

app = typer.Typer(no_args_is_help=True, help="Add, list, run, export, import and check datasets.")
app.command("add")(add.command)
app.command("list")(show.command)
app.command("run")(run.command)
app.command("export")(export.command)
app.command("import")(importing.command)
app.command("accept")(accept.command)
app.command("freeze")(freeze.command)
app.command("validate")(validate.command)
