"""A Scope is what one entry or one recording owns. A context variable says which one work is in."""

from __future__ import annotations

from _thread import get_ident
from contextvars import ContextVar

from pixie.clock import perf_counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, Literal

    from pixie.errors import MechanicalError
    from pixie.model.events import Event, Role, WrapEvent
    from pixie.plain import Json, JsonObject
    from pixie.remote.processes import ChildProcesses
    from pixie.scopes.background import BackgroundWork
    from pixie.scopes.conversation import Conversation
    from pixie.scopes.inputs import Inputs, Item
    from pixie.scopes.jobs import Jobs
    from pixie.scopes.late import LateWork
    from pixie.scopes.network import NetworkRule
    from pixie.settings import Settings

    Mode = Literal["test", "record"]

MAX_PRINTED = 1_000_000


class Scope:
    """Holds the inputs to inject, the events captured, and the errors, which count even if the app catches them.

    In `test` mode the inputs answer for wrapped callables. In `record` mode those run, and their results are kept.
    """

    abandoned = False
    """Whether it timed out or was interrupted. Its work may still be running, and no longer counts."""
    ended = False
    role: Role = "app"
    """Whose LLM calls these are: the `app`'s, a `judge`'s or a simulated `user`'s."""
    trial_key: tuple[str, str, int] | None = None
    """The dataset's name, the entry's id and the trial's number, if the scope is the app's in a trial."""
    messages: Sequence[JsonObject] = ()
    """The earlier turns of its conversation."""
    recorded_calls: Any = None
    """The LLM recording that calls are replayed from and saved to."""
    swapped_model: str | None = None
    """The model that a variant puts in the app's chat calls."""
    network: NetworkRule | None = None
    """The rule for connections made outside any wrap."""
    processes: ChildProcesses | None = None
    """Other processes that work for this scope."""
    jobs: Jobs | None = None
    background: BackgroundWork | None = None
    late: LateWork | None = None
    """It is told what the scope's work does once the scope has ended."""
    is_remote = False
    """Whether it stands in for a scope of another process."""
    releases_server = False
    """Whether it tells the `ScopeServer` when it ends, so that a production app does not listen for ever."""
    settings: Settings | None = None
    readers: frozenset[tuple[Any, str]] = frozenset()
    """Threads and tasks that were started in this scope, each with an input that it read."""
    held_seconds = 0.0
    """How long the cap kept its LLM calls waiting in this turn. That is not the app's time."""
    printed_size = 0
    _last_llm_call: Event | None = None
    _conversation: Conversation | None = None

    def __init__(self, mode: Mode, inputs: Inputs | None = None, stubs: Inputs | None = None) -> None:
        self.mode = mode
        self.inputs = inputs
        self.stubs = stubs
        self.events: list[Event] = []
        self.errors: list[MechanicalError] = []
        self.printed: list[str] = []
        self.at_end: list[Callable[[], object]] = []
        """Called as the scope ends, to complete events that are still open."""
        self.started = perf_counter()

    @property
    def input_items(self) -> Mapping[str, Item]:
        return {} if self.inputs is None else self.inputs.items

    @property
    def starter(self) -> str:
        """Name the scope in a message about work that it started."""
        return f"the entry {self.trial_key[1]!r}" if self.trial_key else "the app's start-up"

    def answer(self, name: str, args: JsonObject | None) -> Json:
        """Return what the entry holds for this input: a `value` or `raises`, as the dataset gives it."""
        assert self.inputs is not None
        return self.inputs.answer(name, args)

    def is_stubbed(self, name: str) -> bool:
        return self.stubs is not None and name in self.stubs.items

    def stub_answer(self, name: str, args: JsonObject) -> Json:
        """Return what the app gets from this stub. A stub that is only named has neither a `value` nor `raises`."""
        assert self.stubs is not None
        return self.stubs.answer(name, args)

    def conversation(self) -> Conversation | None:
        """It is made on first use, which spares the entries that never ask."""
        if self._conversation is None and self.trial_key is not None:
            from pixie import plain
            from pixie.scopes.conversation import Conversation, conversation_id

            made = Conversation(conversation_id(self.trial_key), lambda: plain.copy(list(self.messages)))
            vars(self).setdefault("_conversation", made)  # Two of the app's threads may ask at once.
        return self._conversation

    def owns_port(self, port: int) -> bool:
        """Tell whether the app's own server listens on this loopback port."""
        from pixie.scopes.own_servers import is_own

        return is_own(port)

    def add(self, event: Event) -> None:
        """Put an event in the trace, when it starts. Whoever changes it afterwards calls `settle`."""
        event.at_ms = int((perf_counter() - self.started) * 100_000) / 100  # This is quicker than round().
        self.events.append(event)
        if event.type == "llm_span":
            self._share_objects(event)

    def _share_objects(self, call: Any) -> None:
        if self._last_llm_call is not None:
            call.share_objects_with(self._last_llm_call)
        self._last_llm_call = call

    def finished_events(self, first: int = 0) -> list[Event]:
        """Return the events as they are now. Those that running work could still change are copies."""
        return [event if event.is_final() else event.copy() for event in self.events[first:]]

    def settle(self, event: Event) -> None:
        """Note that an event is complete. Only a `RemoteScope` has work to do here."""

    def fail(self, error: MechanicalError) -> MechanicalError:
        """Keep an error on the scope, so that it counts even if the app catches it."""
        self.errors.append(error)
        return error

    def print(self, text: str) -> None:
        self.printed.append(text)
        self.printed_size += len(text)
        if self.printed_size > 2 * MAX_PRINTED:
            self.printed[:] = ["[earlier output was cut]\n", "".join(self.printed)[-MAX_PRINTED:]]
            self.printed_size = MAX_PRINTED

    def has_jobs_to_wait_for(self) -> bool:
        return self.jobs is not None and not self.ended and self.jobs.are_worth_waiting_for()

    def end(self) -> None:
        while self.at_end:
            self.at_end.pop()()
        self.ended = True


class Runtime:
    """What is true of the whole process."""

    __slots__ = (
        "_fallback_scope",
        "_on_unowned_work",
        "bystanders",
        "has_middleware",
        "pass_call",
        "pass_value",
        "watching",
    )

    # What a wrap does while watching. `patches.table.install` supplies them, so that production never loads them.
    pass_value: Callable[..., Any]
    pass_call: Callable[[Any, Any, str, tuple[Any, ...], dict[str, Any]], Any]

    def __init__(self) -> None:
        self.watching = False
        """Whether any scope has ever been opened. Until then a wrap costs one look at this flag."""
        self.has_middleware = False
        """Whether this process holds a server that could take part in an entry."""
        self.bystanders: set[int] = set()
        """The ids of threads that are no part of the run: the one that called `run_async`, and any that work for it."""
        self._fallback_scope: Scope | None = None
        self._on_unowned_work: Callable[[MechanicalError], None] | None = None

    def is_bystander(self) -> bool:
        return bool(self.bystanders) and current.get() is None and get_ident() in self.bystanders

    @property
    def fallback_scope(self) -> Scope | None:
        """The scope that owns work which has none of its own, when only one runs at a time."""
        return None if self._fallback_scope is None or self.is_bystander() else self._fallback_scope

    @fallback_scope.setter
    def fallback_scope(self, scope: Scope | None) -> None:
        self._fallback_scope = scope

    @property
    def on_unowned_work(self) -> Callable[[MechanicalError], None] | None:
        """The callback for work that belongs to no running entry. It is set only during a test."""
        return None if self._on_unowned_work is None or self.is_bystander() else self._on_unowned_work

    @on_unowned_work.setter
    def on_unowned_work(self, report: Callable[[MechanicalError], None] | None) -> None:
        self._on_unowned_work = report


runtime = Runtime()
current: ContextVar[Scope | None] = ContextVar("pixie_scope", default=None)
enclosing: ContextVar[str | None] = ContextVar("pixie_enclosing", default=None)
"""The purpose of the wrapped callable that is running now, if any. Inside an input, it stays "input"."""
open_outputs: ContextVar[tuple[WrapEvent, ...]] = ContextVar("pixie_open_outputs", default=())
"""While recording: the events of the output and state callables that are running now, outermost first."""


def running_scope() -> Scope | None:
    """Return the open scope that the caller's work belongs to."""
    scope = current.get()
    if scope is not None and not scope.ended:
        return scope
    return None if scope is not None and scope.abandoned else runtime.fallback_scope


def conversation() -> Conversation | None:
    """Return the conversation of the running entry, or None outside a test or `pixie trace`."""
    scope = running_scope()
    return None if scope is None else scope.conversation()


def scope_for(what: str) -> Scope | None:
    """Like `running_scope`, but during a test, work outside every entry is an error that names `what`."""
    scope, ended, on_unowned_work = running_scope(), current.get(), runtime.on_unowned_work
    if scope is not None:
        if ended is not scope and ended is not None and scope.late is not None:
            scope.late.note_taken_over(ended, scope, what)
        return scope
    if on_unowned_work is None and (ended is None or ended.mode == "record"):
        return None
    from pixie.errors import WrapOutsideEntryError

    how = "as happens in a long-lived queue worker"
    if ended is not None and ended.trial_key is not None:
        how = f"by work that {ended.starter} left running"
    error = WrapOutsideEntryError(
        f"{what} was reached outside any running entry, {how}",
        "Hand the worker pixie.bind(fn) in place of fn, or use --concurrency 1. "
        "Give a server pixie.ASGIMiddleware or pixie.WSGIMiddleware.",
    )
    if on_unowned_work is not None and not (ended is not None and ended.abandoned):
        on_unowned_work(error)
    raise error
