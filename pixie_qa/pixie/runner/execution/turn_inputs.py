"""The `eval_input` of a conversation, which its steps add to and replace as it goes on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pixie.model.captures import NamedData
from pixie.model.dataset import Entry, EvalInput
from pixie.model.results import Turn, TurnInfo
from pixie.plain import Json
from pixie.runner.unused import required_names
from pixie.scopes.inputs import Inputs, Item, given_inputs, items_by_name


class TurnInputs:
    def __init__(self, entry: Entry, inputs: Inputs) -> None:
        self._steps, self._inputs, self._first_items = entry.turns, inputs, inputs.items
        self._required = dict.fromkeys(required_names(entry.eval_input))
        self._replaced_unread: list[str] = []
        self._in_force: list[Mapping[str, Item]] = []
        """The items that held in each turn, once `store` has run."""

    def begin(self, given: EvalInput) -> None:
        """Give the app a step's inputs from now on."""
        items = items_by_name(given)
        self._replaced_unread += self._unread_among(items)
        for name in items:
            self._required.pop(name, None)
        self._required |= dict.fromkeys(required_names(given))
        self._inputs.replace(items)

    def unread(self) -> list[str]:
        return list(dict.fromkeys([*self._replaced_unread, *self._unread_among(self._required)]))

    def store(self, turns: list[Turn], infos: list[TurnInfo], said: list[Json]) -> None:
        """Give each turn only the inputs that are new in it, so that a large one is not stored again and again."""
        new = in_force = self._first_items
        next_step = 0
        for number, (turn, info) in enumerate(zip(turns, infos, strict=True), 1):
            for step in self._steps[next_step : info.step + 1]:  # A simulated user may take no turn.
                if step.eval_input:
                    new = {**new, **items_by_name(step.eval_input)}
                    in_force = {**in_force, **new}
            self._in_force.append(in_force)
            turn.inputs = given_inputs(said[number - 1], in_force, turn.events, number, new)
            new, next_step = {}, info.step + 1

    def in_force(self, turn: Turn, number: int) -> list[NamedData]:
        """Return all the inputs that a turn had, after `store`."""
        return given_inputs(turn.inputs[0].value, self._in_force[number - 1], turn.events)

    def _unread_among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._required and name not in self._inputs.read]
