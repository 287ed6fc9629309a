"""Placeholder API keys. The SDKs refuse to make a call without a key, even one that will be replayed."""

from __future__ import annotations

import os
from typing import Any

from pixie.errors import MechanicalError

PLACEHOLDER = "pixie-replay"
# Each variable, with the others through which its SDK may already be authenticated.
_VARIABLES = {
    "ANTHROPIC_API_KEY": ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE"),
    "OPENAI_API_KEY": (),
    "OPENROUTER_API_KEY": (),
}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")

replaying = False
"""Whether the dataset that is running uses recordings, so that a call outside its entries must not go out."""


class MissingKeyError(MechanicalError):
    """A call has to go out, and there is no key for it."""


def use_mode(mode: str) -> None:
    """Supply the placeholders that `mode` needs, and take back those that it does not."""
    global replaying
    replaying = mode != "live"
    for name, alternatives in _VARIABLES.items():
        if mode in ("replay", "auto") and not any(map(os.environ.get, (name, *alternatives))):
            os.environ[name] = PLACEHOLDER
        elif mode in ("live", "record") and os.environ.get(name) == PLACEHOLDER:
            del os.environ[name]


def refuse_placeholder(request: Any) -> None:
    """A local server takes any key. A provider would be sent the prompt only to answer 401."""
    sent = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix(
        "Bearer "
    )
    if sent == PLACEHOLDER and request.url.host not in _LOOPBACK:
        raise MissingKeyError(
            f"a call to {request.url.host} has no recording, and there is no API key to make it with",
            f"Set the provider's key ({', '.join(_VARIABLES)}) in the environment or in .env.",
        )
