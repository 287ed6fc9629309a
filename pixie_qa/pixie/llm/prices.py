"""What a call cost, from the price list that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pixie.llm.providers import Answer, Charge
from pixie.llm.providers.registry import Route


def cost_of(route: Route, url: str, requested_model: str | None, answer: Answer) -> float | None:
    """Return US dollars, or None when the price of any part of the call is unknown."""
    if url.startswith("https://ollama.com/"):  # Its replies look like those of a free local model.
        return None
    if isinstance(answer.billed, int | float):
        return float(answer.billed)
    # The address decides if it is a known provider's. Behind a proxy, the wire format does.
    sellers = ({"provider_api_url": url}, {"provider_id": route.provider.name})
    total = 0.0
    for charge in answer.charges or [Charge({}, answer.model)]:
        usage = _usage(charge, charge.flavor or route.endpoint.price_flavor, answer, sellers)
        models = [charge.model] if charge.model else [requested_model, answer.model]
        if usage is None or (price := _price(usage, models, charge, sellers)) is None:
            return None
        total += price
    return total


def _usage(charge: Charge, flavor: str, answer: Answer, sellers: tuple[dict[str, Any], ...]) -> Any:
    for seller in sellers:
        # An odd `usage` must not cost the recording its reply, and a child process may lack genai-prices.
        with suppress(Exception):
            import genai_prices

            if not charge.body:
                return genai_prices.Usage(
                    input_tokens=answer.input_tokens, output_tokens=answer.output_tokens
                )
            return genai_prices.extract_usage(charge.body, api_flavor=flavor, **seller).usage
    return None


def _price(
    usage: Any, models: Sequence[str | None], charge: Charge, sellers: tuple[dict[str, Any], ...]
) -> float | None:
    import genai_prices

    for seller in sellers:
        for model in filter(None, models):
            with suppress(Exception):
                price = genai_prices.calc_price(usage, model, price_context=charge.context, **seller)
                return float(price.total_price)
    return None
