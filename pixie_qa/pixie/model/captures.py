"""The named values that an app was given or gave."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pixie.model.events import Event, WrapEvent
from pixie.plain import UNSET, Json


@dataclass(slots=True)
class NamedData:
    """A value as plain JSON, under the `name` of the wrap that it passed through."""

    name: str
    value: Json
    purpose: str = field(default="output", compare=False, repr=False)
    redacted: bool = field(default=False, compare=False, repr=False)
    """Whether the value lost a secret when it was stored."""
    turn: int | None = field(default=None, compare=False, repr=False)
    """The turn of a conversation that it belongs to, from 1."""


def captures_in(events: list[Event]) -> list[NamedData]:
    """Return the outputs and the state that a test reaches, in order."""
    return [
        NamedData(event.name, event.data, event.purpose)
        for event in events
        if type(event) is WrapEvent
        and event.purpose != "input"
        and event.data is not UNSET
        and not event.nested
    ]


def value_named(items: Iterable[NamedData], name: str) -> Json:
    """Return the value of this name, a list if there are several, or UNSET if there is none."""
    values = [item.value for item in items if item.name == name]
    return values[0] if len(values) == 1 else values or UNSET


def scored_output(captures: Iterable[NamedData], name: str | None = None) -> Json:
    """Return the capture of this name. Without a name, return the only output, or all of them by name."""
    if name is not None:
        return value_named(captures, name)
    if type(captures) is list and len(captures) == 1 and captures[0].purpose == "output":
        return captures[0].value
    outputs: dict[str, list[Json]] = {}
    for item in captures:
        if item.purpose == "output":
            outputs.setdefault(item.name, []).append(item.value)
    by_name = {name: values[0] if len(values) == 1 else values for name, values in outputs.items()}
    return by_name if len(by_name) > 1 else next(iter(by_name.values()), UNSET)
