"""Running the garbage collector less often. At Python 3.11's rate it takes a sixth of a replayed run."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_WHILE_IMPORTING, _WHILE_RUNNING = 500_001, 2000
"""The second is Python 3.13's own. A higher one would keep many calls' bodies in memory, as SDKs leave them in cycles."""


@contextmanager
def importing(*, owns_process: bool = True) -> Iterator[None]:
    """Importing an SDK makes many objects and little garbage. A threshold that the app sets meanwhile stays.

    Unless pixie `owns_process`, the collector is left as it was found.
    """
    before, *older = gc.get_threshold()
    gc.set_threshold(_WHILE_IMPORTING, *older)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _WHILE_IMPORTING:
            gc.set_threshold(_WHILE_RUNNING if owns_process else before, *older)
        if owns_process:
            gc.freeze()
