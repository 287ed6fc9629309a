"""One dataset's app in this process: imported, set up, given entries, and torn down."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextvars import Context
from functools import partial
from time import monotonic
from typing import Any

from pixie.datasets.models import DatasetFile, Entry, EvaluatorSpec
from pixie.errors import MechanicalError, RunnableError
from pixie.instrument.inputs import Inputs
from pixie.instrument.scope import Scope, current, runtime
from pixie.project import Project
from pixie.results.models import Row
from pixie.runner.app import App
from pixie.runner.failures import phase_failure
from pixie.runner.references import resolve
from pixie.runner.scorers import Panel, Scorer, load_scorer, unloaded_scorer
from pixie.runner.stage import GRACE, Blocked, Stage

MIN_PHASE_SECONDS = 300.0
"""Importing an app and setting it up can take far longer than an entry's timeout."""


class Host:
    """Its methods are called on the supervising thread."""

    def __init__(self, stage: Stage, project: Project, header: DatasetFile) -> None:
        self.stage = stage
        self.project = project
        self.workspace = project.workspace
        self.header = header
        self.settings = project.settings(header.setting_keys())
        self.context = Context()
        """Context variables that the app sets on import or in `setup()` reach every entry."""
        self.app: App | None = None
        self.broken: MechanicalError | None = None
        """Why no entry can run."""
        self.errors: list[MechanicalError] = []
        """Those that belong to no entry."""
        self.events: list[Row] = []
        """Of import, setup and teardown."""
        self.read_inputs: set[str] = set()
        self._shared_inputs = {item["name"]: item for item in header.eval_input}
        self._scorers: dict[EvaluatorSpec, Scorer] = {}
        self._panels: dict[tuple[EvaluatorSpec, ...], Panel] = {}
        self._is_set_up = False

    def load(self, specs: Iterable[EvaluatorSpec], *, app: bool = True) -> None:
        """Import the runnable and the evaluators, and run nothing."""
        try:
            if app:
                reference = self.header.runnable
                self.app = self._phase(
                    "import", lambda: App(reference, resolve(reference, self.project, RunnableError))
                )
            self._phase("evaluators", partial(self._load_scorers, specs))
        except MechanicalError as error:
            self.broken = error

    def set_up(self) -> None:
        if self.app is None or self.broken:
            return
        try:
            self.app.adopt(self._phase("create", self.app.create))
            self._phase("setup", partial(self.app.call_hook, "setup"))
            self._is_set_up = True
        except MechanicalError as error:
            self.broken = error

    def tear_down(self) -> None:
        if self.app is not None and self._is_set_up:
            self._is_set_up = False
            try:
                self._phase("teardown", partial(self.app.call_hook, "teardown"))
            except MechanicalError as error:
                self.errors.append(error)

    def panel(self, specs: tuple[EvaluatorSpec, ...]) -> Panel:
        key = (
            () if specs is self.header.evaluators else specs
        )  # hashing specs is slow, and most entries share
        panel = self._panels.get(key)
        if panel is None:
            scorers = [self._scorers.get(spec) or unloaded_scorer(spec, self.settings) for spec in specs]
            panel = self._panels[key] = Panel(scorers)
        return panel

    def open_scope(self, entry: Entry | None) -> Scope:
        items: dict[str, Any] = self._shared_inputs
        stubs = self.header.stub
        if entry is not None:
            items = items | {item["name"]: item for item in entry.eval_input}
            stubs += entry.stub
        scope = Scope(Inputs(items), stubs)
        scope.settings = self.settings
        return scope

    def note_reads(self, scope: Scope) -> None:
        if self._shared_inputs and scope.inputs is not None:
            self.read_inputs |= scope.inputs.read & self._shared_inputs.keys()

    def _load_scorers(self, specs: Iterable[EvaluatorSpec]) -> None:
        for spec in specs:
            self._scorers[spec] = load_scorer(spec, self.project, self.settings)

    def _phase(self, name: str, call: Callable[[], Any]) -> Any:
        """Run user code that belongs to no entry, on the home thread, in a scope of its own."""
        stage, scope = self.stage, self.open_scope(None)
        limit = max(self.settings.timeout, MIN_PHASE_SECONDS)
        started = monotonic()

        def is_blocked() -> bool:
            interrupted = (
                name != "teardown" and stage.interrupted_at and monotonic() > stage.interrupted_at + GRACE
            )
            return bool(interrupted) or monotonic() > started + limit

        runtime.sole = scope
        try:
            result = stage.supervise(partial(self._run_phase, scope, call), is_blocked)
        except Blocked:
            scope.abandoned = True
            stage.abandon()
            cause = "was interrupted" if stage.interrupted_at else f"did not finish in {limit:g} s"
            scope.fail(RunnableError(f"{name} {cause}", "Find what it waits for, or raise --timeout."))
        except BaseException as error:
            scope.fail(phase_failure(name, error))
        finally:
            runtime.sole = None
            scope.end()
        self.events += scope.events
        self.note_reads(scope)
        if scope.errors:
            first = scope.errors[0]
            if scope.printed:
                first.detail = f"{first.detail}\nprinted:\n{''.join(scope.printed)[-2000:]}".strip("\n")
            raise first
        return result

    def _run_phase(self, scope: Scope, call: Callable[[], Any]) -> Any:
        context = self.context.copy()  # a blocked phase never leaves its context
        context.run(current.set, scope)
        result = context.run(call)
        if inspect.iscoroutine(result):
            result = self.stage.run_loop(result, context)
        context.run(current.set, None)
        self.context = context
        return result
