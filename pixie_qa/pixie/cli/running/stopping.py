"""This module passes Ctrl-C on to the run that a command has started in another process."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING

from pixie.cli.signals import SIGNALS, exit_for_signal

if TYPE_CHECKING:
    from pixie.api.fresh.parent import Parent
    from pixie.api.fresh.process import FreshRun


class Stopper:
    """The first signal lets the run stop in good order, and the second kills it."""

    def __init__(self, parent: Parent | None = None) -> None:
        self._signal = 0
        self._child: FreshRun | None = None
        for number in SIGNALS:
            signal.signal(number, self._on_signal)
        if parent:
            parent.when_told_to_stop(self._stop)

    @property
    def is_asked(self) -> bool:
        return bool(self._signal)

    @property
    def exit_code(self) -> int:
        return 128 + abs(self._signal)

    def wait_for(self, child: FreshRun) -> int:
        self._child = child
        if self.is_asked:
            child.stop()
        return child.wait()

    def _on_signal(self, number: int, _: object) -> None:
        if self._signal > 0:
            if self._child:
                self._child.kill()
            exit_for_signal(number)
        self._signal = number
        self._stop()

    def _stop(self) -> None:
        # A terminal's Ctrl-C also reaches the parent, whose request must not count as a first signal.
        self._signal = self._signal or -signal.SIGINT
        if self._child:
            self._child.stop()
