"""Clocks that go on when the app freezes time, as one with the date in its prompt may under test.

freezegun swaps every module's reference to the real functions, but leaves their `__call__` alone.
"""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

monotonic: Callable[[], float] = time.monotonic.__call__  # type: ignore[operator]
perf_counter: Callable[[], float] = time.perf_counter.__call__  # type: ignore[operator]
