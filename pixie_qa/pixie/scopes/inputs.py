"""An entry's `eval_input`, answering the app's questions by name and arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import chain, repeat

from pixie import differences, media, plain, redaction
from pixie.errors import WrapRegistryMissError, listing
from pixie.model.captures import NamedData
from pixie.model.events import Event, WrapEvent

Item = Mapping[str, plain.Json]
NOT_COMPARED = "[not compared]"
CALL_IT: Item = {"call_it": True}
"""This answer has the wrap use the real input. No item of a dataset can equal it."""
_OR_CALL = "\nOr run once with --inputs auto, which calls the real input and adds its answer."
_WHERE = {
    "entry": '"eval_input"',
    "dataset": 'own "eval_input", beside "entries", which import, setup() and teardown() read',
}


class _SameCalls(list[Item]):
    """The calls that list the same arguments. They answer in turn, and the last of them from then on."""

    def next_answer(self) -> Item:
        answers: Iterator[Item] = vars(self).setdefault("answers", chain(self, repeat(self[-1])))
        return next(answers)


_Answers = dict[tuple[str, ...], dict[Hashable, _SameCalls]]


def items_by_name(listed: Iterable[str | Item]) -> dict[str, Item]:
    """Index an `eval_input` or a `stub` list by name. A bare name stands for an item that has only a name."""
    items: dict[str, Item] = {}
    for one in listed:
        item: Item = {"name": one} if isinstance(one, str) else one
        items[item["name"]] = item
    return items


class Inputs:
    """Answers wraps from the items of an entry or a dataset, which each have a `value` or a list of `calls`."""

    offers_to_call = False
    """Whether a miss names `--inputs auto` as a fix, which does not help a stub or `pixie.replay`."""
    may_call: Callable[[str], bool] | None = None
    """With `--inputs auto`, it tells by name whether the real input may answer what these items lack."""

    def __init__(self, items: Mapping[str, Item], owner: str = "entry") -> None:
        self.items = items
        self.owner = owner
        self.read: set[str] = set()
        self._answers: dict[str, _Answers] = {}

    @property
    def _other_fix(self) -> str:
        return _OR_CALL if self.offers_to_call else ""

    def replace(self, items: Mapping[str, Item]) -> None:
        """Answer with these items from now on. They count as unread."""
        self.items = {**self.items, **items}
        for name in items:
            self.read.discard(name)
            self._answers.pop(name, None)

    def answer(self, name: str, args: plain.JsonObject | None) -> plain.Json:
        """Return the item or call that answers a wrap. `args` is None when the app wrapped a value, not a callable."""
        item = self.items.get(name)
        if item is None and self.may_call and self.may_call(name):
            return CALL_IT
        if item is None:
            has = f"has: {listing(self.items, 20)}" if self.items else "has no eval_input"
            wanted = (
                {"calls": [{"args": redaction.redact(media.labelled(args)), "value": "…"}]}
                if args
                else {"value": "…"}
            )
            raise WrapRegistryMissError(
                f"name={name!r}; the {self.owner} {has}",
                f"Add to the {self.owner}'s {_WHERE[self.owner]}: {plain.dumps({'name': name, **wanted})}{self._other_fix}",
                cause=f"name={name!r}",
            )
        self.read.add(name)
        return self._answer_call(name, item["calls"], args or {}) if "calls" in item else item

    def _answer_call(self, name: str, calls: list[Item], args: plain.JsonObject) -> Item:
        answers = self._answers.get(name) or self._answers.setdefault(name, _index(calls))
        for keys, by_values in answers.items():
            try:
                values = list(map(args.__getitem__, keys))
            except KeyError:
                continue
            same = by_values.get(tuple(map(plain.frozen, values))) or _by_wildcards(by_values, keys, values)
            if same:
                return same[0] if len(same) == 1 else same.next_answer()
        if self.may_call and self.may_call(name):
            return CALL_IT
        # This comes first, since shortening could leave half a secret.
        args = redaction.redact(media.labelled(args))
        known = list(dict.fromkeys(plain.brief(call.get("args") or {}, 200) for call in calls))
        nearest = min((_differences(call.get("args") or {}, args) for call in calls), key=differences.size)
        raise WrapRegistryMissError(
            f"name={name!r} was called with {plain.brief(args, 400)}; the {self.owner} has calls for {listing(known)}",
            f'{_drop_advice(nearest, args)}Add to the "calls" of {name!r}: {plain.dumps({"args": args, "value": "…"})}'
            + self._other_fix,
            detail=differences.shown(nearest),
            cause=f"name={name!r} with other arguments",
        )


def given_inputs(
    input_data: plain.Json,
    items: Mapping[str, Item],
    events: list[Event],
    turn: int | None = None,
    new: Mapping[str, Item] | None = None,
) -> list[NamedData]:
    """Return `input_data`, each `value` among the items, each answer that their `calls` gave, and each real input.

    With `new`, only the values of those items are listed.
    """
    given: dict[str, list[NamedData]] = {}
    for name, item in (items if new is None else new).items():
        given[name] = [NamedData(name, item["value"], "input", False, turn)] if "value" in item else []
    for event in events:
        if type(event) is WrapEvent and event.purpose == "input" and event.data is not plain.UNSET:
            name = event.name
            if "value" not in items[name] if name in items else event.called:
                given.setdefault(name, []).append(NamedData(name, event.data, "input", False, turn))
    return [NamedData("input_data", input_data, "input", False, turn), *chain.from_iterable(given.values())]


def _aligned(listed: plain.Json, passed: plain.Json) -> plain.Json:
    """Return `passed`, made equal to `listed` wherever either one is not compared."""
    if (
        listed == NOT_COMPARED
        or passed == NOT_COMPARED
        or (isinstance(listed, media.NamedFile) and media.same(listed, passed))
    ):
        return listed
    if isinstance(listed, dict) and isinstance(passed, dict):
        return {key: _aligned(listed[key], item) if key in listed else item for key, item in passed.items()}
    if isinstance(listed, list) and isinstance(passed, list) and len(listed) == len(passed):
        return list(map(_aligned, listed, passed))
    return passed


def _differences(listed: plain.JsonObject, args: plain.JsonObject) -> list[differences.Difference]:
    return list(
        differences.between(listed, _aligned(listed, {key: args[key] for key in listed if key in args}))
    )


def _drop_advice(found: list[differences.Difference], args: plain.JsonObject) -> str:
    """Advise on a call that matches in part, where the rest may be a timestamp or an id that will never match."""
    paths = [difference.path for difference in found]
    if not paths or args.keys() <= set(paths):
        return ""
    how = 'delete it from "args"' if set(paths) <= args.keys() else f'write "{NOT_COMPARED}" there'
    return f"The nearest call differs only in {listing(map(repr, paths))}. If that changes in every run, {how}. Otherwise: "


def _index(calls: list[Item]) -> _Answers:
    """Index the calls by the argument names that they list, most specific first, and then by those values."""
    grouped: _Answers = {}
    for call in calls:
        args = call.get("args") or {}
        keys = tuple(sorted(args))
        values = tuple(map(plain.frozen, map(args.__getitem__, keys)))
        grouped.setdefault(keys, {}).setdefault(values, _SameCalls()).append(call)
    return {keys: grouped[keys] for keys in sorted(grouped, key=len, reverse=True)}


def _by_wildcards(
    by_values: dict[Hashable, _SameCalls], keys: tuple[str, ...], values: list[plain.Json]
) -> _SameCalls | None:
    """Find the calls that match when a part that was redacted, or is not compared, stands for any value."""

    def fit(same: _SameCalls) -> bool:
        listed = [same[0]["args"][key] for key in keys]
        return redaction.fits(listed, _aligned(listed, values))

    return by_values.get(plain.frozen(redaction.redact(values))) or next(
        filter(fit, by_values.values()), None
    )
