"""What the test does for each message from another process."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial

from pixie.errors import MechanicalError, WrapOutsideEntryError
from pixie.llm import cap
from pixie.model.events import Connection, WrapEvent, decode_event
from pixie.plain import Json, JsonObject
from pixie.remote.channel import Channel, Verb, pack_error, unpack_error
from pixie.remote.handle import ScopeInfo
from pixie.remote.processes import ChildProcesses, StartedProcess, abandoned_ids, by_id
from pixie.scopes import own_servers
from pixie.scopes.scope import Scope, runtime
from pixie.values.named_files import for_sending


class Handler:
    """Serves one connection. A message is `[verb, scope id, is_worker, *arguments]`, and a reply is `[value, error]`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._is_connected = True
        self._request_of: ChildProcesses | None = None
        self._scope_id, self._is_worker = "", False

    def serve(self) -> None:
        handlers: dict[Verb, Callable[..., Json]] = {
            Verb.ANSWER: lambda name, args: for_sending(dict(self._scope(name).answer(name, args))),
            Verb.IS_STUBBED: lambda name: self._scope(name).is_stubbed(name),
            Verb.STUB_ANSWER: lambda name, args: for_sending(dict(self._scope(name).stub_answer(name, args))),
            Verb.CONVERSATION_ID: self._conversation_id,
            Verb.MESSAGES: lambda: list(scope.messages) if (scope := self._running_scope()) else [],
            Verb.OWNS_PORT: own_servers.is_own,
            Verb.IS_ABANDONED: self._is_abandoned,
            Verb.ADD_EVENT: self._add_event,
            Verb.SETTLE_EVENT: self._settle_event,
            Verb.FAIL: self._fail,
            Verb.PRINT: self._print,
            Verb.FIND_REPLY: self._find_reply,
            Verb.KEEP_REPLY: self._keep_reply,
            Verb.KEEP_LIVE_REPLY: self._keep_live_reply,
            Verb.MAY_START_CALL: self._may_start_call,
            Verb.SETTLE_CALL: _settle_call,
            Verb.NOTE_SILENT_SERVER: self._note_silent_server,
            Verb.REGISTER_PROCESS: self._register_process,
            Verb.REGISTER_WORKER: self._register_worker,
            Verb.BEGIN_REQUEST: self._begin_request,
            Verb.END_REQUEST: self._end_request,
            Verb.AWAIT_END: self._await_end,
        }
        try:
            while True:
                verb, self._scope_id, self._is_worker, *arguments = self._channel.receive()
                try:
                    reply = [handlers[verb](*arguments), None]
                except MechanicalError as error:
                    reply = [None, pack_error(error)]
                if verb != Verb.PRINT:
                    self._channel.send(reply)
        finally:
            self._is_connected = False
            self._end_request()
            self._channel.close()

    @property
    def _processes(self) -> ChildProcesses | None:
        return by_id.get(self._scope_id)

    def _running_scope(self) -> Scope | None:
        """Choose as `running_scope` does in this process, except that a starting worker may use an ended scope."""
        if self._is_abandoned():
            return None
        scope = found.scope if (found := self._processes) else None
        return scope if scope is not None and (self._is_worker or not scope.ended) else runtime.fallback_scope

    def _scope(self, wrap_name: str | None = None) -> Scope:
        """Return the scope for a wrap, or with no name for an LLM call. It is an error if there is none."""
        if (scope := self._running_scope()) is not None:
            return scope
        what = "an LLM call" if wrap_name is None else f"wrap(name={wrap_name!r})"
        error = WrapOutsideEntryError(
            f"{what} was reached in another process, outside any running entry",
            "Wait for that work in run(). Give a server pixie.ASGIMiddleware or pixie.WSGIMiddleware; "
            "run a long-lived worker with --concurrency 1.",
        )
        self._report_unowned(error)
        raise error

    def _report_unowned(self, error: MechanicalError) -> None:
        if (on_unowned_work := runtime.on_unowned_work) and not self._is_abandoned():
            on_unowned_work(error)

    def _is_abandoned(self) -> bool:
        return self._scope_id in abandoned_ids or bool((found := self._processes) and found.scope.abandoned)

    def _conversation_id(self) -> tuple[str, str] | None:
        """Return the id of the running scope, which no other run shares, and that of its conversation."""
        scope = self._running_scope()
        conversation = scope and scope.conversation()
        return (ChildProcesses.of(scope).id, conversation.id) if scope and conversation else None

    def _add_event(self, sent: JsonObject) -> tuple[str, int] | None:
        """Return the id of the scope that took the event and its index there, which `_settle_event` needs."""
        event = decode_event(sent)
        if isinstance(event, Connection) and self._running_scope() is None:
            return None
        scope = self._scope(event.name if isinstance(event, WrapEvent) else None)
        if scope.ended:  # The sender is a worker that is still starting up.
            return None
        scope.add(event)
        index = len(scope.events) - 1
        while scope.events[index] is not event:
            index -= 1
        return ChildProcesses.of(scope).id, index

    def _settle_event(self, scope_id: str, index: int, sent: JsonObject) -> None:
        if (found := by_id.get(scope_id)) and not found.scope.ended:
            event = found.scope.events[index]
            # These were complete when it was added.
            known = ("at_ms", "input_messages", "tool_definitions", "request")
            vars(event).update(
                {key: value for key, value in vars(decode_event(sent)).items() if key not in known}
            )
            found.scope.settle(event)

    def _fail(self, packed: dict[str, str]) -> None:
        error, scope = unpack_error(packed), self._running_scope()
        if scope is not None and not scope.ended:
            scope.fail(error)
        elif not isinstance(error, WrapOutsideEntryError):  # `_scope` reported that one as it raised it.
            self._report_unowned(error)

    def _find_reply(self, request: Json, server: str | None) -> Json:
        calls = self._scope().recorded_calls
        return None if calls is None else calls.find(request, server)

    def _keep_reply(self, request: Json, reply: Json, server: str | None) -> None:
        if (calls := self._scope().recorded_calls) is not None:
            calls.keep(request, reply, server)

    def _keep_live_reply(self, request: Json, reply: Json, server: str) -> None:
        """No recording needs it, so it is no error if the entry has ended."""
        if self._running_scope() is not None:
            self._keep_reply(request, reply, server)

    def _may_start_call(self, ticket: str, model: str, can_wait: bool) -> bool:
        from pixie.llm.permit import ask

        scope, keeper = self._scope(), cap.active
        if keeper is None:
            return True
        if may_start := ask(keeper, scope, ticket, model, can_wait):
            scope.at_end.append(partial(keeper.settle, ticket, "unanswered"))  # The process may be killed.
        return may_start

    def _print(self, text: str) -> None:
        if (scope := self._running_scope()) is not None and not scope.ended:
            scope.print(text)
        elif not self._is_abandoned():
            sys.stderr.write(text)

    def _note_silent_server(self, address: str) -> None:
        if found := self._processes:
            found.silent_servers[address] = None

    def _register_process(self, pid: int, label: str) -> bool:
        """Count a process as running for as long as this connection is open. Return whether it should go on."""
        if (found := self._processes) and not found.scope.ended:
            port = self._channel.socket.getpeername()[1]
            found.add(StartedProcess(pid, label, lambda: self._is_connected, port=port))
        return not self._is_abandoned()

    def _register_worker(self, pid: int) -> bool:
        """Note that a pool's worker has begun a task for the scope. Return whether it should go on."""
        if found := self._processes:
            found.workers.add(pid)
        return not self._is_abandoned()

    def _begin_request(self) -> tuple[str, ScopeInfo] | None:
        """Note that a server has begun a request. Return the scope's id and facts, if it is still running."""
        if (scope := self._running_scope()) is None:
            return None
        found = self._request_of = ChildProcesses.of(scope)
        found.was_served = True
        found.requests.add(self)
        return found.id, info_of(scope)

    def _end_request(self) -> None:
        if self._request_of is not None:
            self._request_of.requests.discard(self)
            self._request_of = None

    def _await_end(self) -> None:
        if found := self._processes:
            found.ended.wait()


def _settle_call(ticket: str, bill: cap.Bill) -> None:
    if cap.active is not None:
        cap.active.settle(ticket, bill)


def info_of(scope: Scope) -> ScopeInfo:
    return ScopeInfo(
        scope.mode,
        scope.role,
        None if scope.recorded_calls is None else scope.recorded_calls.mode,
        scope.network,
        ChildProcesses.of(scope).may_outlive,
        is_capped=cap.active is not None,
        swapped_model=scope.swapped_model,
    )
