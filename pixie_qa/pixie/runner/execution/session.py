"""One dataset's app in this process: imported, set up, given scopes for its entries, and torn down."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

from pixie import redaction
from pixie.clock import monotonic
from pixie.errors import MechanicalError, RunnableError
from pixie.evaluators.loading import EvaluatorSet, LoadedEvaluator, load_evaluator, unloaded_evaluator
from pixie.llm import keys
from pixie.llm.live_calls import LiveCalls
from pixie.llm.reply_store import ReplyStore, TrialKey
from pixie.model.dataset import Entry, EvaluatorSpec, Simulate
from pixie.model.events import Event, llm_calls_in
from pixie.model.exchanges import RecordingChanges
from pixie.model.results import TrialResult
from pixie.model.rows import error_row, errors_in
from pixie.project import Project
from pixie.runner.execution import garbage
from pixie.runner.execution.app import App
from pixie.runner.execution.app_threads import GRACE, AppThreads, Blocked
from pixie.runner.execution.lifespan import Lifespan
from pixie.runner.jobs import DatasetOutcome, Job
from pixie.runner.plan import DatasetPlan
from pixie.runner.unused import SharedWorkers
from pixie.scopes.background import BackgroundWork
from pixie.scopes.inputs import Inputs, items_by_name
from pixie.scopes.late import LateWork
from pixie.scopes.network import NetworkRule
from pixie.scopes.scope import Scope, runtime
from pixie.usercode.failures import background_failure, phase_failure
from pixie.usercode.references import resolve

if TYPE_CHECKING:
    from pixie.llm.recordings.file import Recording
    from pixie.llm.recordings.folder import DatasetRecordings
    from pixie.runner.execution.users import User
    from pixie.scopes.scope import Mode

T = TypeVar("T")
Phase = Literal["import", "evaluators", "create", "setup", "teardown"]
_HOOKS: tuple[Phase, ...] = ("create", "setup", "teardown")
MIN_PHASE_SECONDS = 300.0
"""Importing an app and setting it up can take far longer than an entry's timeout."""


class AppSession:
    """`start`, `load` and `finish` are called on the supervising thread, and the rest on the event loop."""

    def __init__(
        self, app_threads: AppThreads, project: Project, dataset: DatasetPlan, mode: Mode = "test"
    ) -> None:
        header = dataset.header
        self.app_threads = app_threads
        self.project = project
        self.workspace = project.workspace
        self.dataset = dataset
        self.settings = settings = project.settings(header.setting_keys())
        self.lifespan = Lifespan(app_threads)
        self.app: App | None = None
        self.broken: MechanicalError | None = None
        """The reason why no entry can run, if there is one."""
        self.errors: list[MechanicalError] = []
        """The errors that belong to no entry."""
        self.was_blocked = False
        self.users: dict[Simulate, User | MechanicalError] = {}
        """Each simulated user, or the reason why it could not be loaded."""
        self._mode: Mode = mode
        self._llm_mode = settings.llm if mode == "test" else "live"
        self._network = NetworkRule()
        if mode == "test":
            is_replaying = self._llm_mode == "replay"
            refuse: Literal["none", "remote", "all"] = (
                "all" if settings.hermetic else "remote" if is_replaying else "none"
            )
            self._network = NetworkRule(refuse, settings.allow_hosts, is_replaying)
        self._shared_inputs = items_by_name(header.eval_input)
        self._loaded: dict[EvaluatorSpec, LoadedEvaluator] = {}
        self._evaluator_sets: dict[tuple[EvaluatorSpec, ...] | None, EvaluatorSet] = {}
        self._is_set_up = False
        self._phase_events: list[Event] = []
        self._shared_workers = SharedWorkers()
        self._late = LateWork()
        self._failed_late: dict[BackgroundWork, str] = {}
        """Work that failed after its scope had ended, with what started it."""
        self.replies = ReplyStore(project.replies_dir, settings.reply_store_mb)
        self._recordings: DatasetRecordings | None = None
        self._import_recording = self._setup_recording = None
        if self._llm_mode != "live" or (mode == "test" and project.recordings_dir.is_dir()):
            from pixie.llm.recordings.folder import DatasetRecordings

            self._recordings = DatasetRecordings(
                project.recordings_dir, header.name, dataset.path, settings, self.replies
            )
            if self._llm_mode != "live":
                self._import_recording = self._recordings.of_import(header.runnable)
                self._setup_recording = self._recordings.of_setup()

    def start(self) -> None:
        """Import the app and set it up. If that fails, `broken` says why."""
        self.project.set_variant_variables()
        self.load(self.dataset.specs, app=self.dataset.runs_app)
        if self.app is not None and not self.broken:
            try:
                self.app.adopt(self._run_phase("create", self.app.create))
                self._run_phase("setup", partial(self.app.call_hook, "setup"))
                self._is_set_up = True
            except MechanicalError as error:
                self.broken = error
        if self.project.variant and not self.broken:
            from pixie.runner.variants import overwritten_variables_error

            self.broken = overwritten_variables_error(self.project.variant)
        redaction.configure()  # the app may have loaded keys of its own

    def load(self, specs: Iterable[EvaluatorSpec], *, app: bool = True) -> None:
        """Import the runnable and the evaluators, and call none of them."""
        keys.use_mode(self._llm_mode)  # an app may build its client on import
        reference = self.dataset.header.runnable

        def load_app() -> App:
            with garbage.importing(owns_process=self.app_threads.owns_process):
                return App(reference, resolve(reference, self.project, RunnableError))

        def load_evaluators() -> None:
            self._loaded.update({spec: load_evaluator(spec, self.project, self.settings) for spec in specs})
            if app and self.dataset.users:
                from pixie.runner.execution.users import load_user

                self.users = {one: load_user(one, self.project, self.settings) for one in self.dataset.users}

        try:
            if app:
                self.app = self._run_phase("import", load_app)
            self._run_phase("evaluators", load_evaluators)
        except MechanicalError as error:
            self.broken = error

    def finish(self) -> DatasetOutcome:
        """Tear the app down, and return what belongs to no entry."""
        if not self.app_threads.interrupted_at:
            self._late.before_teardown()
        if self.settings.concurrency > 1 and (error := self._shared_workers.error()):
            self.errors.append(error)
        if self.app is not None and self._is_set_up:
            try:
                self._run_phase("teardown", partial(self.app.call_hook, "teardown"))
            except MechanicalError as failure:
                self.errors.append(failure)
        self.lifespan.close()
        if not self.app_threads.interrupted_at:
            self.errors += self._late.errors()
        for work, starter in list(self._failed_late.items()):
            self.errors += [background_failure(failure, starter) for failure in work.take_failures()]
        keys.use_mode("live")
        self.replies.trim()
        recordings = self._finish_phase_recordings()
        return DatasetOutcome(
            list(map(error_row, self.errors)), self._phase_events, recordings, self.was_blocked
        )

    def evaluators_of(self, specs: tuple[EvaluatorSpec, ...]) -> EvaluatorSet:
        key = None if specs is self.dataset.header.evaluators else specs  # hashing them is slow
        if key not in self._evaluator_sets:
            loaded = [self._loaded.get(spec) or unloaded_evaluator(spec, self.settings) for spec in specs]
            self._evaluator_sets[key] = EvaluatorSet(loaded)
        return self._evaluator_sets[key]

    def recording_of(self, job: Job) -> Recording | None:
        recording = None if self._recordings is None else self._recordings.of_entry(job.entry.id, job.trial)
        return replace(recording, mode="record") if recording and job.records_afresh else recording

    def open_scope(
        self, entry: Entry | None, recording: Recording | None, caller: str, trial: int = 0
    ) -> Scope:
        """`caller` names whose calls in the recording are meant: the app's, a judge's or a phase's."""
        items, stubs = self._shared_inputs, self.dataset.header.stub
        if entry is not None:
            items = items | {item["name"]: item for item in entry.eval_input}
            stubs += entry.stub
        inputs = Inputs(items, "dataset" if entry is None else "entry") if self._mode == "test" else None
        scope = Scope(self._mode, inputs, Inputs(items_by_name(stubs)) if stubs else None)
        if inputs is not None and (caller == "app" or entry is None):
            inputs.offers_to_call = not self.dataset.adds_inputs
            if self.dataset.adds_inputs:
                inputs.may_call = lambda name: not scope.is_stubbed(name)
        scope.settings, scope.network, scope.late = self.settings, self._network, self._late
        scope.swapped_model = self.project.variant.model if self.project.variant else None
        if recording is not None and self._llm_mode != "live":
            scope.recorded_calls = recording.calls_of(caller)
        elif self._llm_mode == "live" and self._mode == "test" and self.replies.is_on:
            whose = TrialKey(self.dataset.header.name, entry.id if entry else None, trial)
            scope.recorded_calls = LiveCalls(self.replies, whose, caller, self.settings)
        return scope

    def note_finished(self, scope: Scope, result: TrialResult) -> None:
        """Keep watching the tasks and threads that an entry has left running."""
        self._shared_workers.note(scope, result.info.unread_inputs)
        if scope.background is not None and not errors_in(result.rows):
            self._watch_remaining_work(scope, f"the entry {result.id!r}")

    def _watch_remaining_work(self, scope: Scope, starter: str) -> None:
        """A failure is only reported at the end, because `teardown()` may still await it."""
        if scope.background is not None and not scope.abandoned:
            self._late.note_ended(scope)
            scope.background.report_to(lambda work: self._failed_late.setdefault(work, starter))

    def _finish_phase_recordings(self) -> RecordingChanges:
        of_import, of_setup, prune = self._import_recording, self._setup_recording, self.dataset.prune
        if self.broken or self.errors or self.app is None or of_import is None or of_setup is None:
            return {}
        if not prune and not self.app_threads.interrupted_at:
            self.errors += filter(None, (of_setup.calls_of(hook).unused_error() for hook in _HOOKS))
        return {} if self.errors else of_import.changes() | of_setup.changes(prune=prune)

    def _run_phase(self, phase: Phase, call: Callable[[], T]) -> T:
        """Run user code that belongs to no entry, on the home thread and in a scope of its own."""
        threads = self.app_threads
        scope = self.open_scope(
            None, self._setup_recording if phase in _HOOKS else self._import_recording, phase
        )
        if phase == "evaluators":
            scope.role = "judge"
        limit = max(self.settings.timeout, MIN_PHASE_SECONDS)
        deadline = monotonic() + limit

        def is_blocked() -> bool:
            interrupted_at = None if phase == "teardown" else threads.interrupted_at
            return monotonic() > (min(deadline, interrupted_at + GRACE) if interrupted_at else deadline)

        runtime.fallback_scope = scope
        try:
            result: T = threads.supervise(partial(self.lifespan.call, scope, call), is_blocked)
        except Blocked:
            scope.abandoned = True
            threads.abandon()
            cause = "was interrupted" if threads.interrupted_at else f"did not finish in {limit:g} s"
            scope.fail(RunnableError(f"{phase} {cause}", "Find what it waits for, or raise --timeout."))
        except BaseException as error:
            scope.fail(phase_failure(phase, error))
        finally:
            runtime.fallback_scope = None
            scope.end()
            threads.replace_closed_loop()
        for event in llm_calls_in(scope.events) if self._mode == "record" else ():
            event.phase = phase
        self._phase_events += scope.events
        self._shared_workers.note(scope)
        self._watch_remaining_work(scope, f"{phase}()" if phase in _HOOKS else "importing the app")
        if scope.errors:
            first = scope.errors[0]
            if scope.printed:
                printed = redaction.redact_text("".join(scope.printed))[-2000:]
                first.detail = f"{first.detail}\nprinted:\n{printed}".strip("\n")
            raise first
        return result
