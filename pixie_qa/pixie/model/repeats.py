"""Lists that repeat each other's items, as each request of a conversation repeats the messages before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pixie import plain
from pixie.plain import Json

EARLIER = "@earlier"
_MAX_ITEMS = 1_000_000


def _as_it_is(item: Json) -> Json:
    return item


class Repeats:
    """It remembers the lists that it is given. Use one object for only one of its methods."""

    def __init__(self) -> None:
        self.items: list[Json] = []
        """The distinct items, in the order in which they first came."""
        self._by_hash: dict[int, list[int]] = {}
        self._previous: list[int] = []
        self._lists: list[list[Json]] = []
        self._latest: dict[int, tuple[int, int]] = {}
        """For each item's number, the last list that held it and its place there."""

    def numbered(self, items: Iterable[Json]) -> list[int]:
        """Return each item's place in `self.items`."""
        known, previous, numbers = self.items, self._previous, []
        for place, item in enumerate(items):
            # Most items are where they were before.
            number = previous[place] if place < len(previous) else None
            if number is None or (known[number] is not item and known[number] != item):
                alike = self._by_hash.setdefault(hash(plain.dumps(item)), [])
                number = next((one for one in alike if known[one] == item), len(known))
                if number == len(known):
                    alike.append(number)
                    known.append(item)
            numbers.append(number)
        self._previous = numbers
        return numbers

    def packed(self, items: list[Json], write: Callable[[Json], Json] = _as_it_is) -> list[Json]:
        """Return the list with `{"@earlier": [list, first, last]}` for each run that an earlier list had too."""
        numbers, packed, place = self.numbered(items), [], 0
        while place < len(numbers):
            if (found := self._latest.get(numbers[place])) is None:
                packed.append(write(items[place]))
                place += 1
                continue
            (which, first), earlier = found, self._lists[found[0]]
            # An item that came twice is most likely in the same place.
            if earlier[place : place + 1] == [numbers[place]]:
                first = place
            pairs = enumerate(zip(numbers[place:], earlier[first:], strict=False))
            count = next(
                (at for at, (a, b) in pairs if a != b), min(len(numbers) - place, len(earlier) - first)
            )
            packed.append({EARLIER: [which, first, first + count - 1]})
            place += count
        self._latest |= {number: (len(self._lists), place) for place, number in enumerate(numbers)}
        self._lists.append(numbers)
        return packed

    def unpacked(self, packed: Iterable[Json], read: Callable[[Json], Json] = _as_it_is) -> list[Json]:
        """Undo `packed`. Raise a ValueError if a run is not in an earlier list."""
        items: list[Json] = []
        for item in packed:
            if type(item) is not dict or EARLIER not in item:
                items.append(read(item))
                continue
            match item[EARLIER]:
                case [int(which), int(first), int(last)] if 0 <= which < len(
                    self._lists
                ) and 0 <= first <= last < len(self._lists[which]):
                    items += self._lists[which][first : last + 1]
                case _:
                    raise ValueError(
                        f"{plain.brief(item)} names no items of the {len(self._lists)} lists before it"
                    )
            if len(items) > _MAX_ITEMS:
                raise ValueError(f"a list has over {_MAX_ITEMS:,} items")
        self._lists.append(items)
        return items
