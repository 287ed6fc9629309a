"""Placeholder API keys. The SDKs refuse to make a call without a key, even one that will be replayed."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pixie.errors import MechanicalError
from pixie.scopes.network import is_loopback

if TYPE_CHECKING:
    from pixie.llm.http import HttpRequest
    from pixie.model.exchanges import Reply

PLACEHOLDER = "pixie-replay"
# Each variable, with the others through which its SDK may already be authenticated.
_VARIABLES = {
    "ANTHROPIC_API_KEY": ("ANTHROPIC_AUTH_TOKEN",),
    "ANTHROPIC_FOUNDRY_API_KEY": (),
    "AZURE_OPENAI_API_KEY": ("AZURE_OPENAI_AD_TOKEN",),
    "OPENAI_API_KEY": (),
    "OPENROUTER_API_KEY": (),
}
# With these the SDK fetches a token. `auto` must leave them to work, and `replay` must not let them.
_FETCHING = {"ANTHROPIC_API_KEY": ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")}
# These would outrank a role or a login that pixie cannot see, so only `replay`, which needs neither, sets them.
_CLOUD_VARIABLES = {
    "AWS_BEARER_TOKEN_BEDROCK": (),
    "GEMINI_API_KEY": ("GOOGLE_API_KEY",),
    "GOOGLE_API_KEY": ("GEMINI_API_KEY",),
}
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
_OFFLINE = "_PIXIE_REPLAY_ONLY"

replaying = False
"""Whether the dataset that is running uses recordings, so that a call outside its entries must not go out."""


class MissingKeyError(MechanicalError):
    """A call has to go out, and there is no key for it that the provider accepts."""


def use_mode(mode: str) -> None:
    """Supply the placeholders that `mode` needs, and take back those that it does not."""
    global replaying
    replaying = mode != "live"
    for name in (*_VARIABLES, *_CLOUD_VARIABLES, _OFFLINE):
        if os.environ.get(name) == PLACEHOLDER:
            del os.environ[name]
    wanted: dict[str, tuple[str, ...]] = {}
    if mode == "replay":
        wanted = _VARIABLES | _CLOUD_VARIABLES | {_OFFLINE: ()}
    elif mode == "auto":
        wanted = {name: (*others, *_FETCHING.get(name, ())) for name, others in _VARIABLES.items()}
    if not os.environ.get("AZURE_OPENAI_ENDPOINT"):  # The key alone would turn openai's client to Azure.
        wanted.pop("AZURE_OPENAI_API_KEY", None)
    missing = [name for name, others in wanted.items() if not any(map(os.environ.get, (name, *others)))]
    os.environ.update(dict.fromkeys(missing, PLACEHOLDER))


def is_offline() -> bool:
    """Whether no LLM call can go out. The environment says so, in order that child processes know it too."""
    return _OFFLINE in os.environ


def refuse_placeholder(request: HttpRequest) -> None:
    """A local server takes any key. A provider would be sent the prompt only to answer 401."""
    sent = [request.url.partition("?")[2], *(request.headers.get(name, "") for name in _KEY_HEADERS)]
    if any(PLACEHOLDER in key for key in sent) and not is_loopback(request.host):
        raise MissingKeyError(
            f"a call to {request.host} has no recording, and there is no API key to make it with",
            f"Set the provider's key ({', '.join(_VARIABLES)}) in the environment or in .env.",
        )


def is_refusal(reply: Reply) -> bool:
    """Whether the provider turned the key down."""
    status = reply.get("status")
    if status == 403:  # OpenRouter also gives this for a moderated prompt, and Gemini for a missing file.
        return not any(words in str(reply).lower() for words in ("moderation", "may not exist"))
    return status == 401 or (status == 400 and "API_KEY_INVALID" in str(reply))


def refused_key_error(request: HttpRequest, said: str) -> MissingKeyError:
    return MissingKeyError(
        f"{request.host} refused the key of an LLM call: {said}",
        "Set a key that may use this model, in the environment or in .env.",
        cause=f"{request.host} refused the key",
    )
