"""What a call cost, from the price list that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pixie.llm import wire
from pixie.llm.replies import Reply


def cost_of(api: wire.Api, url: str, request: dict[str, Any], reply: Reply) -> float | None:
    """US dollars, or None when the model's price is unknown."""
    if api.operation == "count_tokens":
        return 0.0
    body = wire.reply_body(api, reply)
    if isinstance(billed := body["usage"].get("cost"), int | float):  # OpenRouter says what it charged
        return float(billed)
    try:
        import genai_prices
    except ImportError:  # a child process in another environment
        return None

    body = body | {"model": body.get("model") or request.get("model")}
    flavour = "default" if api.provider == "anthropic" else api.operation.replace("completions", "chat")
    # By its address if that is a known provider's. Behind a proxy, by whose API it speaks.
    providers: tuple[dict[str, Any], ...] = ({"provider_api_url": url}, {"provider_id": api.provider})
    for provider in providers:
        with suppress(Exception):  # an odd `usage` must not cost the recording its reply
            usage = genai_prices.extract_usage(body, api_flavor=flavour, **provider)
            return float(usage.calc_price().total_price)
    return None
