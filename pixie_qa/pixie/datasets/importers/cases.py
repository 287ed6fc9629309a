"""Defines the form that every importer gives its test cases, and turns one into an entry."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from pixie import plain
from pixie.datasets.problems import InvalidDatasetError, describe
from pixie.datasets.tabular.spool import Spool
from pixie.datasets.tabular.tables import Table
from pixie.plain import Json, JsonObject

GRADED_LATER = "pixie:create_agent_evaluator"
_SPECIAL_IN_PATTERNS = re.compile(r"[\\.^$*+?{}\[\]|()]")


class ForeignModel(BaseModel):
    """The keys that pixie understands of something in another tool's file. Any others are in `model_extra`."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, defer_build=True)


_Model = TypeVar("_Model", bound=ForeignModel)


def parsed(model: type[_Model], written: Json, place: str) -> _Model:
    try:
        return model.model_validate(written)
    except ValidationError as error:
        raise InvalidDatasetError(list(describe(error, model, place))) from None


class NoEquivalent(Exception):
    """No evaluator of pixie's checks the same thing. The argument, if there is one, says what stands in the way."""


@dataclass(slots=True)
class Case:
    place: str
    input_data: Json = plain.UNSET
    turns: list[JsonObject] = field(default_factory=list)
    id: str | None = None
    description: str | None = None
    expectation: Json = plain.UNSET
    metadata: JsonObject = field(default_factory=dict)
    evaluators: list[JsonObject] = field(default_factory=list)
    needs_default: bool = False
    """Whether the dataset's evaluators score it too, because its own checks do not read the expectation."""
    remarks: list[str] = field(default_factory=list)

    def check(self, use: str, arguments: JsonObject | None = None, **keys: Json) -> None:
        self.evaluators.append({"use": use} | ({"with": arguments} if arguments else {}) | keys)

    def expect(self, value: Json) -> bool:
        """Make the value the expectation, and tell whether that was possible. An entry has only one."""
        if self.expectation is plain.UNSET:
            self.expectation = value
        return plain.same(self.expectation, value)

    def check_pattern(self, name: str, pattern: str, *, absent: bool = False) -> None:
        """Search the output as one text. That of a structure is its JSON, with the keys."""
        arguments = {"pattern": pattern, "as_json": True} | ({"absent": True} if absent else {})
        self.check("Regex", arguments, name=name)

    def check_equal(self, value: Json) -> None:
        if self.expect(value):
            self.check("ExactMatch")
        elif isinstance(value, str):
            self.check_pattern("equals", rf"\A{literal(value)}\Z")
        else:
            self.check("ValidJSON", {"schema": {"const": value}}, name="equals")

    def leave(self, kind: str, written: Json, obstacle: str = "") -> None:
        """Keep a check that has no equivalent as a pending grade, so that the entry cannot pass without it."""
        criteria = f"This imported check holds: {plain.as_text(written)}"
        self.check(GRADED_LATER, {"name": kind, "criteria": criteria})
        self.remarks.append(f"not converted, so left as a pending grade: {kind} {obstacle}".rstrip())

    def keep(self, others: Mapping[str, Json] | None) -> None:
        """Put the values that pixie has no key for in the metadata."""
        for key, value in (others or {}).items():
            if key and value not in (None, "", [], {}):
                while key in self.metadata:
                    key += "_"
                self.metadata[key] = value

    def keep_unused(self, others: Mapping[str, Json]) -> None:
        """Work like `keep` for keys that change what the other tool does, and say that they have no effect."""
        self.keep(others)
        self.remarks += [f"the key {key!r} is not used, only kept in eval_metadata" for key in others]

    def as_entry(self) -> JsonObject:
        entry: JsonObject = {"id": self.id} if self.id else {}
        if self.description:
            entry["description"] = self.description
        entry |= {"turns": self.turns} if self.turns else {"input_data": self.input_data}
        if self.expectation is not plain.UNSET:
            entry["expectation"] = self.expectation
        if self.metadata:
            entry["eval_metadata"] = self.metadata
        if self.evaluators:
            entry["evaluators"] = [spec if len(spec) > 1 else spec["use"] for spec in self.evaluators]
        return entry


@dataclass(frozen=True)
class Format:
    title: str
    fits: Callable[[Table], bool]
    read: Callable[[Table], Iterator[Case]]
    bare_text: Callable[[Json], str | None] = lambda input_data: None
    """This gives the text in an input that only wraps one. If every input does, the entries get the texts."""
    default: Callable[[Case], Json] = lambda case: "Contains"
    """This gives the evaluator for a case that has no check of its own."""


@dataclass
class Imported:
    rows: Spool[JsonObject]
    header: JsonObject = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_converted: bool = False
    """Whether the rows are another tool's, in which two may differ only by their checks."""


def literal(text: str) -> str:
    """Return a pattern for exactly this text. Unlike `re.escape`, it leaves spaces readable."""
    return _SPECIAL_IN_PATTERNS.sub(r"\\\g<0>", text)


def by_lower_name(row: JsonObject, known: Container[str]) -> JsonObject:
    """Return a row with the `known` names in lower case, and without its empty cells."""
    return {
        name.lower() if name.lower() in known else name: value
        for name, value in row.items()
        if value is not None and value != ""
    }
