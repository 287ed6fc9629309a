"""This module defines `pixie mcp`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from pixie.errors import MissingExtraError


def command(
    project: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="A folder in the project to serve.")
    ] = Path(),
) -> None:
    """Give a coding agent pixie's commands as MCP tools, over standard input and output."""
    if not find_spec("mcp") or not find_spec("mcp.server.mcpserver"):
        raise MissingExtraError(
            "pixie mcp needs version 2 of the package mcp", 'Run: pip install "mcp>=2.4.1"'
        )
    from pixie.mcp.server import serve

    serve(project)
