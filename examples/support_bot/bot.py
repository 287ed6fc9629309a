"""A shop's support bot. Try it: python -m examples.support_bot.bot "Where is order 17?" """

import os
import re
import sys
from functools import cache

import anthropic

import pixie
from examples.support_bot.orders import find_order

# The recordings were made with this small local model. Set EXAMPLE_MODEL to run on another.
MODEL = os.environ.get("EXAMPLE_MODEL", "SmolLM2-1.7B-Instruct")
PROMPT = (
    "You are a shop's support assistant. Answer the customer in one short sentence, using only these facts."
)
POLICIES = {
    "returns": "Items can be returned within 30 days of delivery. Refunds go back to the original card.",
    "general": "Support is open from 9 am to 5 pm, Monday to Friday. Shipping is free on orders over $50.",
}


@cache
def client() -> anthropic.Anthropic:
    return anthropic.Anthropic()


def choose_route(message: str) -> str:
    if re.search(r"\b(return|refund)", message, re.I):
        return "returns"
    return "order" if re.search(r"order #?\d+", message, re.I) else "general"


def order_facts(message: str) -> str:
    order_id = int(re.findall(r"order #?(\d+)", message, re.I)[0])
    order = pixie.wrap(find_order, purpose="input", name="order")(order_id)
    if order is None:
        return f"Order {order_id} was not found. The customer should check the order number."
    if order.status == "cancelled":  # given a delivery date, the model would promise it
        return f"Order {order.id} is a {order.item}. Its status is cancelled."
    return (
        f"Order {order.id} is a {order.item}. Its status is {order.status}. The carrier is {order.carrier}. "
        f"Its delivery date is {order.due:%B} {order.due.day}. It cost ${order.total:.2f}."
    )


def answer(message: str) -> str:
    route = pixie.wrap(choose_route(message), purpose="state", name="route")
    facts = order_facts(message) if route == "order" else POLICIES[route]
    response = client().messages.create(
        model=MODEL,
        max_tokens=100,
        system=f"{PROMPT}\n\n{facts}",
        messages=[{"role": "user", "content": message}],
    )
    reply = "".join(block.text for block in response.content if block.type == "text")
    return pixie.wrap(reply, purpose="output", name="reply")


if __name__ == "__main__":
    print(answer(sys.argv[1]))
