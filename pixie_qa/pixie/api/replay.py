"""`pixie.replay` injects and captures in an ordinary unit test."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import ValidationError

from pixie import plain
from pixie.api.explaining import with_fix
from pixie.clock import perf_counter
from pixie.datasets.problems import describe
from pixie.errors import MechanicalError, UsageError, WrapRegistryMissError, listing
from pixie.evaluators.evaluable import Evaluable, evaluable_of
from pixie.model import codec
from pixie.model.captures import NamedData, captures_in, scored_output
from pixie.model.dataset import Entry
from pixie.model.results import Turn
from pixie.patches import table
from pixie.plain import JsonObject
from pixie.scopes.inputs import Inputs, given_inputs, items_by_name
from pixie.scopes.scope import Scope, current, runtime
from pixie.values.exceptions import to_raises
from pixie.values.known_types import class_name
from pixie.values.snapshot import snapshot


def replay(
    inputs: Mapping[str, Any] | Sequence[JsonObject] | None = None,
    *,
    calls: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
    stub: str | Iterable[str | JsonObject] = (),
) -> Replay:
    """Answer wrapped inputs, and capture outputs and state, inside `with pixie.replay(…) as run:`.

    Args:
        inputs: A value, or an exception to raise, for each input's name. An entry's `eval_input` list also works.
        calls: For each name, a list of answers that are chosen by the call's arguments, as in a dataset.
        stub: The outputs whose arguments are captured in place of calling them, as names or as in a dataset.

    Returns:
        A context manager for one `with` or `async with` block, which then holds what the app did.

    Raises:
        MechanicalError: An argument cannot be used. The block raises one too when it ends, if the app asked for
            an input that is missing or ill-typed, even if the app caught that error.
    """
    if isinstance(inputs, Mapping):
        items: Any = [{"name": name, **_answer(name, value)} for name, value in inputs.items()]
    else:
        items = [] if inputs is None else inputs
    if calls and isinstance(items, list):
        items = items + [{"name": name, "calls": _calls(name, given)} for name, given in calls.items()]
    stubs = (stub,) if isinstance(stub, str) else tuple(stub)
    try:
        return Replay(Entry.model_validate({"input_data": None, "eval_input": items, "stub": stubs}))
    except ValidationError as error:
        problem = next(describe(error, Entry, "pixie.replay"))
        raise with_fix(UsageError(problem.message, problem.fix)) from None


class Replay:
    """A replay holds what the app did inside its block. Values are plain JSON, as evaluators get them."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._scope = Scope(
            "test", Inputs(items_by_name(entry.eval_input)), Inputs(items_by_name(entry.stub))
        )
        self._outer: Scope | None = None
        self._is_used = False
        self._seconds = 0.0

    def __enter__(self) -> Self:
        if self._is_used:
            raise with_fix(UsageError("this replay has been used", "Call pixie.replay(…) for each block."))
        self._is_used = True
        table.install()
        self._scope.started = perf_counter()
        self._outer = current.get()
        current.set(self._scope)
        _blocks.open(self._scope, self._outer)
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        scope = self._scope
        scope.end()
        self._seconds = perf_counter() - scope.started
        _blocks.close(scope)
        current.set(self._outer)  # A reset would fail when an async fixture ends in another context.
        for error in scope.errors:
            if isinstance(error, WrapRegistryMissError):  # the fix is written for a dataset
                error.fix = error.fix.replace('the entry\'s "eval_input"', "pixie.replay's inputs or calls")
            with_fix(error)
        if scope.errors and raised not in scope.errors and isinstance(raised, Exception | None):
            raise scope.errors[0]

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        self.__exit__(kind, raised, traceback)

    def output(self, name: str | None = None) -> Any:
        """Return the capture with this name, or a list if there were several.

        With no name, return what built-in evaluators score. Raise an AssertionError if there is no such capture.
        """
        __tracebackhide__ = True
        return _captured(captures_in(self._scope.events), name, "output")

    def state(self, name: str) -> Any:
        """Return the state with this name, or a list if there were several. Raise an AssertionError if none."""
        __tracebackhide__ = True
        states = [item for item in captures_in(self._scope.events) if item.purpose == "state"]
        return _captured(states, name, "state")

    def calls(self, name: str) -> list[JsonObject]:
        """Return the arguments of each call of the wrapped callable with this name, by parameter name."""
        return [call["args"] for call in self.wrap_calls if call["name"] == name]

    @property
    def trace(self) -> list[JsonObject]:
        """These are the wrap events and LLM calls in order, each as a JSON object."""
        return list(map(codec.encode, self._scope.events))

    @property
    def wrap_calls(self) -> list[JsonObject]:
        """These are the calls of wrapped callables, each with its `name` and `args`."""
        return Evaluable(trace=self.trace).wrap_calls

    @property
    def llm_calls(self) -> list[JsonObject]:
        """These are the app's LLM calls, as an `Evaluable` lists them."""
        return Evaluable(trace=self.trace).llm_calls

    @property
    def tool_calls(self) -> list[JsonObject]:
        """These are the tool calls, as an `Evaluable` lists them."""
        return Evaluable(trace=self.trace).tool_calls

    @property
    def unread(self) -> list[str]:
        """These are the names of the inputs that the app never asked for."""
        assert self._scope.inputs is not None
        return [name for name in self._scope.inputs.items if name not in self._scope.inputs.read]

    def evaluable(
        self,
        expectation: Any = plain.UNSET,
        *,
        input_data: Any = None,
        eval_metadata: JsonObject | None = None,
    ) -> Evaluable:
        """Return what an evaluator takes, as in `pixie.Contains()(run.evaluable("6 March")).score`.

        The arguments stand for the keys of the same names in a dataset's entry.
        """
        given = {"expectation": expectation, "input_data": input_data, "eval_metadata": eval_metadata}
        as_json = {key: snapshot(value).value for key, value in given.items() if value is not plain.UNSET}
        entry, scope = self._entry.model_copy(update=as_json), self._scope
        turn = Turn(
            given_inputs(entry.input_data, scope.input_items, scope.events),
            captures_in(scope.events),
            scope.events,
        )
        seconds = self._seconds if scope.ended else perf_counter() - scope.started
        # `replace` reads every field now, as the block may go on.
        return replace(evaluable_of(entry, turn, seconds).copy())


class _OpenBlocks:
    """This gives the work of threads that started before a block, such as a test server's, to the only open block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outer_of: dict[Scope, Scope | None] = {}

    def open(self, scope: Scope, outer: Scope | None) -> None:
        with self._lock:
            self._outer_of[scope] = outer
            self._set_fallback_scope()

    def close(self, scope: Scope) -> None:
        with self._lock:
            del self._outer_of[scope]
            self._set_fallback_scope()

    def _set_fallback_scope(self) -> None:
        if runtime.on_unowned_work not in (None, self._refuse):
            return  # A dataset is running, so work without a scope belongs to that run.
        innermost = self._outer_of.keys() - self._outer_of.values()
        runtime.on_unowned_work = self._refuse if innermost else None
        runtime.fallback_scope = innermost.pop() if len(innermost) == 1 else None

    def _refuse(self, error: MechanicalError) -> None:
        error.fix = "Several replay blocks are open at once: hand the worker pixie.bind(fn) in place of fn."
        for scope in list(self._outer_of):
            scope.fail(error)


_blocks = _OpenBlocks()


def _answer(name: str, value: object) -> JsonObject:
    if isinstance(value, type) and issubclass(value, Exception):
        return {"raises": {"type": class_name(value)}}
    if isinstance(value, Exception):
        return {"raises": to_raises(value)}
    taken = snapshot(value)
    if taken.problem is not None:
        fix = "Give plain data, a dataclass or a pydantic model, or add its class with pixie.register_type."
        raise with_fix(UsageError(f"pixie.replay: {name!r} cannot be injected: {taken.problem}", fix))
    return {"value": taken.value} if taken.shape is None else {"value": taken.value, "type": taken.shape}


def _calls(name: str, calls: object) -> object:
    """Convert the calls' Python values to what a dataset would hold. Anything malformed is left for validation."""
    if not isinstance(calls, list | tuple) or not all(isinstance(call, Mapping) for call in calls):
        return calls
    converted = []
    for call in map(dict, calls):
        if "args" in call:
            call["args"] = snapshot(call["args"]).value
        for key in ("value", "raises"):
            if key in call and not (key == "raises" and isinstance(call[key], dict | str)):
                call.update(_answer(name, call.pop(key)))
        converted.append(call)
    return converted


def _captured(captures: list[NamedData], name: str | None, kind: str) -> Any:
    __tracebackhide__ = True
    value = scored_output(captures, name)
    if value is plain.UNSET:
        names = listing(dict.fromkeys(item.name for item in captures)) or "none"
        raise AssertionError(
            f"no {kind}{f' named {name!r}' if name else ''} was captured; the app gave: {names}"
        )
    return plain.copy(value)
