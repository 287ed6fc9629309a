"""Clocks that go on when the app freezes time, as one with the date in its prompt may under test.

freezegun swaps every module's reference to the real functions, but cannot see one inside a partial.
"""

import time
from functools import partial

monotonic = partial(time.monotonic)
perf_counter = partial(time.perf_counter)
