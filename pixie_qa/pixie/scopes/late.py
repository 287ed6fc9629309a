"""Work that goes on after its entry has ended. No evaluator sees it, so what it does is an error of the run."""

from __future__ import annotations

import threading
import time

from pixie.clock import monotonic
from pixie.errors import MechanicalError, WrapOutsideEntryError
from pixie.scopes.background import GRACE, BackgroundWork
from pixie.scopes.jobs import GRACE as EXIT_GRACE
from pixie.scopes.scope import Scope, runtime
from pixie.scopes.threads import inheriting_thread

_POLL_SECONDS = 0.005
_FIX = "Wait for that work in run(), or give it to pixie.bind. Start a long-lived worker in setup()."


class LateWorkError(MechanicalError):
    """An entry's thread was still running when the run was over."""


def _is_tested_entry(scope: Scope) -> bool:
    """The import and `setup()` start workers for all entries, and a trace has no verdict to protect."""
    return scope.trial_key is not None and scope.mode == "test"


class LateWork:
    """Watches the work that one dataset's entries leave behind."""

    def __init__(self) -> None:
        self._errors: dict[str, MechanicalError] = {}
        self._taken_over: dict[tuple[Scope, threading.Thread | None], dict[Scope, str]] = {}
        """For each entry and thread, the first thing that it reached during each of the next two scopes."""
        self._left: list[tuple[str, BackgroundWork, float]] = []
        """Each entry that left work running, with that work and when it ended."""
        self._most_left = 0
        self._is_tearing_down = self._is_over = False

    def note_ended(self, scope: Scope) -> None:
        if _is_tested_entry(scope) and scope.background and scope.background.running_functions():
            if len(self._left) > self._most_left:
                self._left = [one for one in self._left if one[1].running_functions()]
                self._most_left = 2 * len(self._left)
            self._left.append((scope.starter, scope.background, monotonic()))

    def note_taken_over(self, ended: Scope, scope: Scope, what: str) -> None:
        """Note that `scope` takes a wrap or an LLM call from work that `ended` started."""
        if not _is_tested_entry(ended):
            return
        if self._is_tearing_down:
            self._add_unseen(ended, what)
        elif len(served := self._taken_over.setdefault((ended, inheriting_thread()), {})) < 2:
            served.setdefault(scope, what)

    def add_error(self, ended: Scope, error: MechanicalError) -> None:
        named = type(error)(f"in work that {ended.starter} left running, {error.message}", error.fix)
        if not self._is_over:
            self._errors.setdefault(error.message, named)
        elif report := runtime.on_unowned_work:  # A later dataset is running.
            report(named)

    def before_teardown(self) -> None:
        """Give the last entries' work its grace. Then tell late work from workers, which serve several or live on."""
        for _, work, ended_at in self._left:
            while work.running_functions() and monotonic() < ended_at + GRACE:
                time.sleep(_POLL_SECONDS)
        for (ended, thread), served in list(self._taken_over.items()):
            lives_on = (
                thread.is_alive() if thread else ended.background and ended.background.has_open_futures()
            )
            if len(served) == 1 and not lives_on:
                self._add_unseen(ended, *served.values())
        self._is_tearing_down = True

    def errors(self) -> list[MechanicalError]:
        """Call this after teardown. A daemon thread ends with the process, but other work would go on unseen."""
        deadline = monotonic() + EXIT_GRACE
        for starter, work, _ in self._left:
            while (names := work.running_functions(with_daemons=False)) and monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            for name in names:
                message = (
                    f"{starter} left {name}() running in a thread, so the test did not see all that it does"
                )
                fix = "Wait for it in run(), or end it in teardown(). Start a long-lived worker in setup()."
                self._errors.setdefault(name, LateWorkError(message, fix))
        self._is_over = True
        return list(self._errors.values())

    def _add_unseen(self, ended: Scope, what: str) -> None:
        message = f"work that {ended.starter} left running reached {what} after that entry had ended"
        self._errors.setdefault(what, WrapOutsideEntryError(message, _FIX))
