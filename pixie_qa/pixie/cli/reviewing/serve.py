"""This module defines `pixie serve`."""

import os
import sys
import threading
import webbrowser
from typing import Annotated

from typer import Option

from pixie.project import load_project


def command(
    port: Annotated[
        int,
        Option(
            min=0,
            max=65535,
            metavar="N",
            show_default=False,
            help="Listen on this port. Default: a free one.",
        ),
    ] = 0,
    open_page: Annotated[bool, Option("--open/--no-open", help="Open the page in a browser.")] = True,
) -> None:
    """Review, grade, compare and rerun results in the browser, until Ctrl-C."""
    from pixie.server.serving import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        print("pixie is serving this project's results at that address. Ctrl-C stops it.", file=sys.stderr)
        if open_page:
            # Without a thread, a browser that runs in the terminal would wait for a server that has not started.
            threading.Thread(target=_open, args=[address], daemon=True).start()

    env = dict(os.environ)  # A rerun reads .env afresh, so it must not inherit today's values.
    serve(load_project(), port, env, announce)


def _open(address: str) -> None:
    if not webbrowser.open(address):
        print("No browser could be started. Open the address in one.", file=sys.stderr)
