"""The HTTP header by which a request names its entry, and the one by which the server answers."""

from __future__ import annotations

from collections.abc import Iterable

from pixie.remote import wire
from pixie.remote.ticket import Ticket, terms_of

JOINED, REFUSED, UNREACHABLE, OVER = "joined", "refused", "unreachable", "over"


def write(ticket: Ticket, keys: Iterable[str]) -> str:
    """Where the test listens and which scope is meant, signed with each key. It holds no key."""
    claim = f"{ticket.host} {ticket.port} {ticket.scope or '-'}"
    return " ".join([claim, *(wire.sign(key, f"request {claim}") for key in keys if key)])


def read(value: str, keys: Iterable[str]) -> Ticket | None:
    """None unless one of the keys signed it."""
    words = value.split(" ")[:5]
    key = wire.signer(keys, f"request {' '.join(words[:3])}", words[3:])
    return Ticket(words[0], int(words[1]), key, words[2], terms_of(None)) if key else None
