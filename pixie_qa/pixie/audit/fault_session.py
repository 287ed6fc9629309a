"""The app's session under injected faults: no action runs, no other machine is reached, and waits are short."""

from __future__ import annotations

import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pixie.audit.faults import Fault
from pixie.errors import MechanicalError
from pixie.evaluators.evaluable import Evaluable
from pixie.evaluators.protocol import Evaluator
from pixie.llm.recordings.file import Recording, StoredRecording
from pixie.llm.recordings.unchanged import Calls
from pixie.model.dataset import Entry, EvaluatorSpec
from pixie.model.events import Event
from pixie.model.results import TrialResult
from pixie.patches import waits
from pixie.project import Project
from pixie.runner.execution.session import AppSession
from pixie.runner.jobs import Job
from pixie.scopes.effects import effect_of
from pixie.scopes.inputs import Inputs, Item, items_by_name
from pixie.scopes.network import NetworkRefusedError, NetworkRule
from pixie.scopes.origin import user_line
from pixie.scopes.scope import Scope, current, enclosing, running_scope

UNSCORED = EvaluatorSpec(use="pixie.audit.fault_session:Unscored")
_LOOPBACK = ("localhost", "127.", "::1", "[::1]")


class ActionRefusedError(MechanicalError):
    """A wrapped output or state that could not be stubbed was about to act outside the process."""


class Unscored(Evaluator):
    """A trial needs an evaluator. Under a fault its outputs are compared with the undisturbed ones instead."""

    execution = "instant"
    checks_absence = False

    def __call__(self, evaluable: Evaluable) -> bool:
        return True


@dataclass(slots=True)
class FaultJob(Job):
    """Its `trial` is a number of its own, so that no two jobs share a `pixie.conversation()` id."""

    fault: Fault | None = None
    stubs: list[Item] = field(default_factory=list)
    """The actions that the dataset does not stub, each with what it gave in the stored run."""
    recorded: Calls | None = None
    """The LLM calls of the undisturbed trial, which answer in place of the recording."""
    recording: Recording | None = None
    lines: list[str] = field(default_factory=list)
    """For each of the app's events, the line of its code that led to it. It ends at a mechanical error."""


class _EveryStub(dict[str, Item]):
    """A fault may lead to an action that no run has shown, so each output callable counts as stubbed."""

    def __init__(self, items: dict[str, Item], must_run: set[str]) -> None:
        super().__init__(items)
        self._must_run = must_run

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name not in self._must_run

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name, {"name": name})


@contextmanager
def under_faults(project: Project) -> Iterator[None]:
    """Logging is off, since the app would report each injected error, perhaps to someone on call."""
    platform.platform()  # The SDKs ask for this, and the first time it starts a process.
    sys.addaudithook(partial(_refuse_action, str(project.replies_dir)))
    level = logging.root.manager.disable
    logging.disable()
    try:
        with waits.shortening_waits():
            yield
    finally:
        logging.disable(level)


def _refuse_action(replies_dir: str, event: str, args: tuple[Any, ...]) -> None:
    """Python calls this before it acts, so raising keeps the action from happening."""
    if (purpose := enclosing.get()) not in ("output", "state") or not (effect := effect_of(event, args)):
        return
    # With `--llm auto`, pixie keeps a reply as the app reads the end of it.
    if (scope := current.get()) is not None and not (args and str(args[0]).startswith(replies_dir)):
        raise scope.fail(
            ActionRefusedError(
                f"{user_line()} would have {effect} inside a wrapped {purpose} that cannot be stubbed",
                'Move that action into a function of its own, and wrap it with purpose="output".',
            )
        )


class FaultSession(AppSession):
    must_run: set[str]
    """These callables are the app's own logic, and are not stubbed."""
    _opening: FaultJob

    def start(self) -> None:
        super().start()
        if isinstance(self.broken, NetworkRefusedError):
            self.broken.fix = (
                'Wrap that call as an input. An audit reaches no other machine, even one in "allow_hosts".'
            )

    def recording_of(self, job: Job) -> Recording | None:
        assert isinstance(job, FaultJob)
        self._opening = job  # A trial opens its scope next.
        job.recording = recording = super().recording_of(replace(job, trial=0))
        if recording is not None and job.recorded is not None:
            recording.stored = StoredRecording(calls=job.recorded)
        return recording

    def note_finished(self, scope: Scope, result: TrialResult) -> None:
        """A fault may leave inputs unread and tasks failed, which says nothing about the test's set-up."""

    def open_scope(self, entry: Entry | None, recording: Recording | None, caller: str, *rest: Any) -> Scope:
        scope = super().open_scope(entry, recording, caller, *rest)
        if entry is not None and caller != "app":
            return scope
        # With no entry, this is the import, `setup()` or `teardown()`.
        job, add = None if entry is None else self._opening, scope.add
        stubs = items_by_name(one for one in (job.stubs if job else ()) if one["name"] not in self.must_run)
        scope.stubs = Inputs(
            _EveryStub(stubs | dict(scope.stubs.items if scope.stubs else {}), self.must_run)
        )
        own = [host for host in self.settings.allow_hosts if host.rpartition("//")[2].startswith(_LOOPBACK)]
        scope.network = NetworkRule("all" if self.settings.hermetic else "remote", own, is_replaying=True)
        if job is None:
            return scope
        if job.fault is not None:
            # A thread that is still retrying must neither break the trials of other faults nor use up their faults.
            scope.at_end.append(partial(setattr, scope, "abandoned", True))
            waits.shorten_in(scope, job.fault.position)

        def add_with_line(event: Event) -> None:
            if not scope.errors:
                # Another process's events arrive on a thread of pixie's, which knows no line.
                job.lines.append(user_line() if running_scope() is scope else "")
            add(event)

        scope.add = add_with_line  # type: ignore[method-assign]
        return scope
