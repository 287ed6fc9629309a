"""These evaluators check what an agent did: the tools that its LLM called, and the wraps that it used."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from pixie import plain
from pixie.errors import EvaluatorError, listing
from pixie.evaluators import gaps
from pixie.evaluators.builtin.base import Builtin
from pixie.evaluators.builtin.pairing import best_pairing
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.quoting import brief
from pixie.model.compared import Compared
from pixie.plain import Json, JsonObject
from pixie.redaction import REDACTED
from pixie.scopes.inputs import NOT_COMPARED

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\da-zA-Z_]+")
_CALLS_FIX = 'Write a list such as ["search", {"name": "refund", "arguments": {"order_id": 17}}].'


class NamedCall(NamedTuple):
    name: str
    arguments: Json
    """This is not a dict when the arguments are unknown, as when a model wrote broken JSON."""

    def __str__(self) -> str:
        return f"{self.name}({brief(self.arguments, 100)})" if self.arguments else self.name

    def describes(self, made: NamedCall) -> bool:
        """Tell whether a call that was made fits this one. Only the arguments listed here have to match."""
        if self.name != made.name:
            return False
        passed = made.arguments if isinstance(made.arguments, dict) else {}
        return all(key in passed and plain.same(passed[key], value) for key, value in self.arguments.items())


@dataclass(frozen=True, kw_only=True)
class CallsCheck(Builtin):
    """This compares the calls that were made with the expected and the forbidden ones, and scores 1 or 0."""

    role = "a list of calls"
    reads_trace = True
    reads_every_turn = True
    metadata_key: ClassVar[str]
    calls: Sequence[Json] | plain.Unset | None = plain.UNSET
    """None checks `forbidden` alone, whatever the entry holds."""
    order: Literal["exact", "in_order", "any"] = "in_order"
    forbidden: Sequence[Json] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._read(self.calls or ())
        self._read(self.forbidden)

    @property
    def checks_absence(self) -> bool | None:  # type: ignore[override]
        return bool(self.forbidden) or self.order == "exact" or self.calls in ([], ()) or None

    def needs_expectation(self, eval_metadata: JsonObject) -> bool:
        return self.calls is plain.UNSET and not self.forbidden and self.metadata_key not in eval_metadata

    def __call__(self, evaluable: Evaluable) -> Evaluation:
        expected, forbidden = self._expected_calls(evaluable), self._read(self.forbidden)
        made = self.made(evaluable, [*(expected or ()), *forbidden])
        problem = _forbidden_call(forbidden, made) or (
            None if expected is None else self._departure(expected, made)
        )
        if problem:
            return Evaluation(
                0.0, f"{problem}. Called: {listing([*map(str, made[:8]), *made[8:]]) or 'nothing'}."
            )
        _refuse_typos(forbidden, expected or [], self.known_names(evaluable))
        if forbidden or self.order == "exact" or not expected:
            self.require_every_call(evaluable)
        met = "No forbidden call was made" if expected is None else "The calls are as expected"
        return Evaluation(1.0, f"{met}. Called: {listing([call.name for call in made]) or 'nothing'}.")

    def compared(self, evaluable: Evaluable) -> list[Compared]:
        expected, forbidden = self._expected_calls(evaluable), self._read(self.forbidden)
        made = self.made(evaluable, [*(expected or ()), *forbidden])
        shown = [] if expected is None else [Compared("expected", "present", list(map(str, expected)))]
        shown += [Compared("forbidden", "absent", list(map(str, forbidden)))] if forbidden else []
        return [*shown, Compared("called", "got", list(map(str, made)))]

    def made(self, evaluable: Evaluable, named: list[NamedCall]) -> list[NamedCall]:
        raise NotImplementedError

    def known_names(self, evaluable: Evaluable) -> set[str]:
        """Return the names that the trace shows to exist in the app."""
        raise NotImplementedError

    def require_every_call(self, evaluable: Evaluable) -> None:
        """Raise if a call may have gone unseen."""

    def _expected_calls(self, evaluable: Evaluable) -> list[NamedCall] | None:
        given: Json = self.calls
        if given is plain.UNSET:
            usable = isinstance(evaluable.expectation, list) or not self.forbidden
            given = evaluable.eval_metadata.get(self.metadata_key, evaluable.expectation if usable else None)
        if given is not None and given is not plain.UNSET:
            return self._read(given)
        if not self.forbidden:
            raise EvaluatorError(
                f"{self.title} has no calls to check",
                f'Pass "calls" or "forbidden" in "with", or give the entry eval_metadata.{self.metadata_key}.',
            )
        return None

    def _read(self, given: Json) -> list[NamedCall]:
        if not isinstance(given, list | tuple):
            raise self.unfit("a list of calls", given, _CALLS_FIX)
        calls = []
        for item in given:
            keys = dict(item) if isinstance(item, dict) else {"name": item}
            name, arguments = keys.pop("name", None), keys.pop("args" if "args" in keys else "arguments", {})
            if keys or not name or not isinstance(name, str) or not isinstance(arguments, dict):
                raise self.unfit("a name, or a name and arguments, for each call", item, _CALLS_FIX)
            calls.append(NamedCall(name, arguments))
        return calls

    def _departure(self, expected: list[NamedCall], made: list[NamedCall]) -> str | None:
        if self.order == "exact" or not expected:
            return _first_mismatch(expected, made)
        out_of_order = _first_out_of_order(expected, made)
        if out_of_order is None:
            return None
        if missing := _left_unmatched(expected, made):
            return f"Expected, but not called: {listing(missing)}"
        if self.order == "any":
            return None
        return f"{expected[out_of_order]} was not called after {expected[out_of_order - 1]}"


def _forbidden_call(forbidden: list[NamedCall], made: list[NamedCall]) -> str | None:
    for banned in forbidden:
        for call in made:
            if call.name != banned.name:
                continue
            if banned.describes(call):
                return f"{call} is forbidden"
            if not isinstance(call.arguments, dict) or any(
                _is_hidden(key, call.arguments) for key in banned.arguments
            ):
                raise EvaluatorError(
                    f"{banned} is forbidden, and the arguments of a call of {call.name} cannot be read",
                    "Forbid it by name alone. Arguments are known for a wrapped callable, unless they were redacted.",
                )
            for key in banned.arguments.keys() - call.arguments.keys():
                for passed in (passed for passed in call.arguments if is_typo_of(key, passed)):
                    raise EvaluatorError(
                        f"{banned} is forbidden, but {call.name} takes {passed!r}",
                        f"Did you mean {passed!r}?",
                    )
    return None


def _is_hidden(key: str, passed: JsonObject) -> bool:
    if key not in passed:  # A callable without a signature has its arguments by position.
        return "0" in passed
    text = plain.as_text(passed[key])
    return REDACTED in text or NOT_COMPARED in text


def _refuse_typos(forbidden: list[NamedCall], expected: list[NamedCall], known: set[str]) -> None:
    """Raise if a forbidden name looks like a misspelling of a known one, since it would forbid nothing."""
    others = sorted(known - {call.name for call in (*forbidden, *expected)})
    for name in (call.name for call in forbidden if call.name not in known):
        for close in (other for other in others if is_typo_of(name, other)):
            raise EvaluatorError(
                f"{name!r} is forbidden, but the app has {close!r}",
                f'Did you mean {close!r}? If they are two calls, list {close!r} in "calls".',
            )


def is_typo_of(written: str, known: str) -> bool:
    """Tell whether two names differ only by letter case, separators, a server's prefix, or one slip in a word.

    Short words and numbers have to be equal, since `get` and `set` or `v1` and `v2` are one slip apart too.
    """
    from rapidfuzz.distance import OSA

    ours, theirs = (_words(re.split(r"__|[./:]", name)[-1]) for name in (written, known))
    if "".join(ours) == "".join(theirs):
        return True
    return len(ours) == len(theirs) and all(
        one == other
        or (max(len(one), len(other)) > 3 and not one.isdigit() and OSA.distance(one, other) == 1)
        for one, other in zip(ours, theirs, strict=True)
    )


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _first_mismatch(expected: list[NamedCall], made: list[NamedCall]) -> str | None:
    for number, (wanted, call) in enumerate(zip(expected, made, strict=False), 1):
        if not wanted.describes(call):
            return f"Call {number} is {call}, not {wanted}"
    if len(made) > len(expected):
        return f"Call {len(expected) + 1}, {made[len(expected)]}, is not expected"
    return f"Expected, but not called: {listing(expected[len(made) :])}" if expected[len(made) :] else None


def _first_out_of_order(expected: list[NamedCall], made: list[NamedCall]) -> int | None:
    remaining = iter(made)
    return next((at for at, wanted in enumerate(expected) if not any(map(wanted.describes, remaining))), None)


def _left_unmatched(expected: list[NamedCall], made: list[NamedCall]) -> list[NamedCall]:
    """Return the expected calls that the best pairing leaves out.

    Taking the first match would let a bare name use up the only call that fits a stricter item.
    """
    spare = [0.0] * (len(expected) - len(made))
    paired = best_pairing(
        len(expected), len(made) + len(spare), lambda row: [*map(expected[row].describes, made), *spare]
    )
    return [wanted for row, wanted in enumerate(expected) if not paired[row][1]]


class ToolCalls(CallsCheck):
    """The LLM called the expected tools, and no forbidden one.

    It scores 1 or 0. `calls` and `forbidden` list names or `{name, arguments}`, and `order` says how strictly
    `calls` is followed. It raises EvaluatorError if there is nothing to check, or if an LLM call may have gone
    unseen.
    """

    needs = "calls=, forbidden=, eval_metadata.tool_calls or expectation"
    metadata_key = "tool_calls"

    def known_names(self, evaluable: Evaluable) -> set[str]:
        offered = (tool for span in evaluable.llm_calls for tool in span.get("tool_definitions", ()))
        return {str(tool["name"]) for tool in (*offered, *evaluable.tool_calls) if "name" in tool}

    def require_every_call(self, evaluable: Evaluable) -> None:
        gaps.require_every_llm_call(self.title, evaluable)

    def made(self, evaluable: Evaluable, named: list[NamedCall]) -> list[NamedCall]:
        if not evaluable.llm_calls:  # A forbidden call would pass unseen.
            self.require_every_call(evaluable)
            raise EvaluatorError(
                "ToolCalls saw no LLM call in this entry",
                "Calls are seen when they go through httpx, outside any wrapped input. Otherwise use WrapCalls.",
            )
        return [NamedCall(call["name"], call.get("arguments")) for call in evaluable.tool_calls]


class WrapCalls(CallsCheck):
    """The app called the expected wrapped dependencies, and no forbidden one.

    It scores 1 or 0. `calls` and `forbidden` list names or `{name, arguments}`, and `order` says how strictly
    `calls` is followed. It raises EvaluatorError if there is nothing to check, or if a forbidden name looks
    misspelt.
    """

    needs = "calls=, forbidden=, eval_metadata.wrap_calls or expectation"
    metadata_key = "wrap_calls"

    def known_names(self, evaluable: Evaluable) -> set[str]:
        return {event["name"] for event in evaluable.trace if event["type"] == "wrap"}

    def made(self, evaluable: Evaluable, named: list[NamedCall]) -> list[NamedCall]:
        """A wrapped value counts too when it is named, as `wrap(db.get(id), …)` means that a call was made."""
        names = {call.name for call in named}
        return [
            NamedCall(event["name"], _arguments_of(event))
            for event in evaluable.trace
            if event["type"] == "wrap" and ("args" in event or event["name"] in names)
        ]


def _arguments_of(event: JsonObject) -> Json:
    left_out = dict.fromkeys(event.get("not_compared", ()), NOT_COMPARED)
    return event["args"] | left_out if left_out else event.get("args")
