"""Switching the process from passing data through to watching for scopes. It happens once, and stays."""

from __future__ import annotations

import threading

from pixie.instrument import edges, threads
from pixie.instrument.scope import runtime

_lock = threading.Lock()


def start() -> None:
    """Call before opening a scope."""
    with _lock:
        if not runtime.watching:
            runtime.pass_value, runtime.pass_call = edges.pass_value, edges.pass_call
            threads.follow_into_threads()
            runtime.watching = True
