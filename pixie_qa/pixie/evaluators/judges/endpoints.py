"""This sends a judge's request to a model, within the limits, and explains a failure."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import copy
import inspect
import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from pixie import plain, redaction
from pixie.clock import monotonic
from pixie.errors import EvaluatorError, missing_extra
from pixie.evaluators.judges import retrying, throttle
from pixie.llm.keys import PLACEHOLDER, MissingKeyError
from pixie.plain import JsonObject
from pixie.project import load_project
from pixie.scopes.scope import Scope, running_scope
from pixie.scopes.threads import inside
from pixie.settings import Settings

T = TypeVar("T")
PROVIDERS = ("anthropic", "openai")
MAX_CHARACTERS = 4_000_000
_pool_lock = threading.Lock()


class JudgeError(EvaluatorError):
    """A judge's model could not be reached, or its judgement cannot be used."""


def settings_now() -> Settings:
    scope = running_scope()
    return (scope and scope.settings) or load_project().settings()


def split_model(model: str | None) -> tuple[str | None, str | None]:
    """Split `openai:NAME` into the provider and the model. Any other colon belongs to the model's name."""
    prefix, colon, name = (model or "").partition(":")
    if colon and prefix.strip().lower() in PROVIDERS:
        return prefix.strip().lower(), name.strip() or None
    return None, model or None


def provider_of(client: object) -> str | None:
    """Tell a client's provider from its attributes, so that Azure, Bedrock and instrumented clients work too."""
    return "openai" if hasattr(client, "chat") else "anthropic" if hasattr(client, "messages") else None


def outgoing(text: str) -> str:
    """Return the text as it may be sent. The provider is a third party, so secrets are redacted."""
    if len(text) > MAX_CHARACTERS:
        raise JudgeError(
            f"a text of {len(text):,} characters is too long to send to a model; the limit is {MAX_CHARACTERS:,}",
            'Pick a smaller capture with {"use": …, "output": NAME}.',
            cause="too long to send",
        )
    return plain.to_bytes(redaction.redact_text(text)).decode()


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    settings: Settings
    client: object = None
    """This is the user's own client, sync or async, if one was passed."""
    setting: str = "PIXIE_JUDGE_MODEL"

    @property
    def url_setting(self) -> str:
        return f"{self.provider.upper()}_BASE_URL" if self.client is None else "the client's base_url"

    def connect(self) -> object:
        """Return the client. Pixie's own are sync and used from threads, so that one serves every event loop."""
        if self.client is not None:
            return self.client
        variables = tuple(item for item in os.environ.items() if item[0].startswith(self.provider.upper()))
        with _pool_lock:
            return _pooled(self.provider, variables, self.settings.timeout, self.settings.llm, self.setting)

    async def request(self, method: str, body: JsonObject, estimated_tokens: int) -> Any:
        """Call a method of the client, such as `messages.create`, once it is this request's turn."""
        settings, scope = self.settings, running_scope()
        mode = scope.recorded_calls.mode if scope and scope.recorded_calls else "live"
        send = partial(self._send, method, {"model": self.model, **body})
        async with throttle.slots("calls", settings.judge_concurrency):
            if mode == "replay" or not (settings.rate_limit_rpm or settings.rate_limit_tpm):
                return await send()
            if mode == "auto" and scope is not None:
                try:
                    with inside(_recordings_only(scope)):
                        return await send()
                except _NotRecorded:
                    pass
            limit = throttle.rate_limit(self.provider, settings.rate_limit_rpm, settings.rate_limit_tpm)
            admission = await limit.admit(estimated_tokens)
            reply = await send()
            admission.tokens = _tokens_used(reply) or estimated_tokens
            return reply

    async def _send(self, method: str, body: JsonObject) -> Any:
        """The request and its retries share one time limit."""
        client, scope, timeout = self.connect(), running_scope(), self.settings.timeout
        call, retries = retrying.without_retries(client, method)
        deadline = monotonic() + timeout
        failure: Exception = TimeoutError(f"the request timed out after {timeout:g} s")
        for attempt in range(retries + 1):
            sending = asyncio.ensure_future(_called(call, body))
            try:
                await asyncio.wait([sending], timeout=deadline - monotonic())
            finally:
                is_late = sending.cancel()
            if is_late:
                if scope and scope.role != "app":
                    scope.abandoned = True  # Its thread may go on, and must not count for another entry.
                break
            try:
                return sending.result()
            except Exception as error:
                failure = error
            if scope and scope.errors:  # A missing recording reaches the SDK as an HTTP 400.
                raise scope.errors[0]
            pause = retrying.seconds_until_retry(failure, attempt)
            if pause is None or attempt == retries or monotonic() + pause >= deadline:
                break
            await asyncio.sleep(pause)
        raise self._failure(failure, client) from failure

    def _failure(self, error: Exception, client: object) -> JudgeError:
        status, prefix = getattr(error, "status_code", None), self.provider.upper()
        said = " ".join(redaction.redact_text(str(error)[:4000]).split())[:400]
        if isinstance(error, json.JSONDecodeError):
            problem, fix = (
                "sent a reply that holds no message",
                f"Check that {self.url_setting} is that of the API.",
            )
        elif status is None:
            problem = f"could not be reached: {type(error).__name__}: {said}"
            where = getattr(getattr(client, "base_url", None), "host", "the provider")
            fix = f"Check the connection to {where}, and {self.url_setting}. Each request gets --timeout seconds."
        else:
            problem = f"answered with HTTP {status}: {said}"
            key = f"{prefix}_API_KEY" if self.client is None else "the key of the client that was passed"
            fix = {
                401: f"Check {key}.",
                403: f"Check {key}, and that it may use this model.",
                404: f"Check the model's name in {self.setting} or model=, and {self.url_setting}.",
                429: "Check the account's quota, or set PIXIE_RATE_LIMIT_RPM and PIXIE_RATE_LIMIT_TPM.",
            }.get(status) or (
                "Try again later: pixie rescore scores a stored run without running the app."
                if status >= 500
                else f"If this model cannot take the request, choose another with {self.setting} or model=."
            )
        return JudgeError(
            f"{self.model} {problem}", fix, cause=f"{self.model}: {status or type(error).__name__}"
        )


async def _called(call: Callable[..., Any], body: JsonObject) -> Any:
    if inspect.iscoroutinefunction(inspect.unwrap(call)):
        # A connection that stayed open would belong to this event loop, and fail on the next.
        return await call(**body, extra_headers={"Connection": "close"})
    reply = await in_thread(partial(call, **body))
    return await reply if inspect.isawaitable(reply) else reply


@cache
def _pooled(
    provider: str, variables: tuple[tuple[str, str], ...], timeout: float, mode: str, setting: str
) -> object:
    """Build a client. `variables` are those that the SDK reads, so a new key or base URL gets a new client."""
    try:
        sdk = import_module(provider)
    except ModuleNotFoundError:
        raise missing_extra(f"A model named {provider}:…", provider) from None
    variable = f"{provider.upper()}_API_KEY"
    build = partial(sdk.Anthropic if provider == "anthropic" else sdk.OpenAI, timeout=timeout)
    key = dict(variables).get(variable)
    if key != PLACEHOLDER and (key or provider == "anthropic"):
        client = build()
        if key or client.auth_token or client.credentials:  # Anthropic has tokens and profiles too
            return client
        client.close()
    if mode in ("replay", "auto"):
        return build(api_key=PLACEHOLDER)
    other = f", or choose another provider with {setting}=openai:NAME" if provider == "anthropic" else ""
    raise MissingKeyError(
        f"an evaluator calls a model, and {variable} is not set",
        f"Set it in the environment or in .env{other}. With recordings, --llm replay needs no key.",
    )


atexit.register(_pooled.cache_clear)  # A client that was never used prints an error if it outlives httpx.


def _tokens_used(reply: object) -> int:
    usage = getattr(reply, "usage", None)
    counts = (getattr(usage, name, None) for name in ("total_tokens", "input_tokens", "output_tokens"))
    total, *parts = (count if isinstance(count, int) else 0 for count in counts)
    return total or sum(parts)


class _NotRecorded(BaseException):
    """This is not an Exception, because the SDKs would retry after one."""


@dataclass(frozen=True)
class _HitsOnly:
    recorded_calls: Any

    def find(self, request: JsonObject, server: str) -> object:
        if (reply := self.recorded_calls.find(request, server)) is None:
            raise _NotRecorded
        return reply


def _recordings_only(scope: Scope) -> Scope:
    """Return a view of the scope that replays a call or refuses it, so that only live calls are rate-limited."""
    view = copy.copy(scope)
    view.recorded_calls = _HitsOnly(scope.recorded_calls)
    return view


async def in_thread(call: Callable[[], T]) -> T:
    """Run a call in a thread. Unlike `asyncio.to_thread`, this has no cap and does not hold up Ctrl-C."""
    outcome: Future[T] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
