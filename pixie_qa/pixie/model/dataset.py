"""Defines the keys of a dataset file, and the values that each allows."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Required, Self

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapValidator
from typing_extensions import TypedDict

from pixie import plain
from pixie.model.events import StreamKind
from pixie.model.faults import WrittenFault
from pixie.plain import Json, JsonObject
from pixie.settings import Concurrency, LlmMode, Seconds, Share

SPLICE = "..."
"""In an entry's `evaluators`, this stands for those of the dataset."""
QUESTION, GOLD = "q_ls", "gt_ls"
MAX_TURNS = 10_000
_no_other_keys = pydantic.with_config(ConfigDict(extra="forbid"))
Name = Annotated[str, Field(min_length=1)]


@_no_other_keys
class Raises(TypedDict, total=False):
    type: Required[Name]
    message: str
    state: JsonObject
    state_type: Json


@_no_other_keys
class Answer(TypedDict, total=False):
    """What a wrapped input gives the app. Recording writes `type`, `stream` and `awaited`."""

    value: Json
    raises: Raises
    type: str | JsonObject
    stream: StreamKind
    awaited: bool


def _has_answer(call: Json) -> Json:
    if "value" not in call and "raises" not in call:
        raise ValueError('It needs "value" or "raises"')
    return call


def _has_value_or_calls(item: Json) -> Json:
    if ("calls" in item) == ("value" in item or "raises" in item):
        raise ValueError('It needs either "value" or "calls"')
    return item


def _distinct_names(items: list[Json]) -> list[Json]:
    if len(items) > 1 and len({item["name"] for item in items}) < len(items):
        raise ValueError('It gives one name twice; use "calls" for an input with several answers')
    return items


@_no_other_keys
class Call(Answer, total=False):
    args: JsonObject


@_no_other_keys
class InputItem(Answer, total=False):
    name: Required[Name]
    description: str | None
    optional: bool
    calls: Annotated[list[Annotated[Call, AfterValidator(_has_answer)]], Field(min_length=1)]


EvalInput = Annotated[
    list[Annotated[InputItem, AfterValidator(_has_value_or_calls)]], AfterValidator(_distinct_names)
]


def _has_not_both(item: Json) -> Json:
    return _has_value_or_calls(item) if "calls" in item else item


def _checked_stub(stub: Json, validate: Callable[[Json], JsonObject]) -> Json:
    """Validate a stub. A bare name stays a string, because stored hashes of datasets depend on that."""
    return validate({"name": stub})["name"] if isinstance(stub, str) else validate(stub)


Stubs = tuple[
    Annotated[
        InputItem,
        AfterValidator(_has_not_both),
        WrapValidator(_checked_stub, json_schema_input_type=str | InputItem),
    ],
    ...,
]


class EvaluatorSpec(BaseModel):
    """An evaluator as a dataset names it. A bare string stands for `use`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    use: Name
    arguments: JsonObject = Field(default_factory=dict, alias="with")
    output: Name | None = None
    min_score: Share | None = None
    min_mean: Share | None = None
    name: Name | None = None

    def __hash__(self) -> int:
        return hash((self.use, self.output, self.name, plain.frozen(self.arguments)))


def _as_spec(reference: Json) -> Json:
    return {"use": reference.strip()} if isinstance(reference, str) else reference


Evaluators = Annotated[
    tuple[
        Annotated[EvaluatorSpec, BeforeValidator(_as_spec, json_schema_input_type=str | EvaluatorSpec)],
        ...,
    ],
    BeforeValidator(lambda specs: () if specs is None else specs),  # pixie-qa writes null for none.
]


class Simulate(BaseModel):
    """A user that a model plays, or the function named by `use`. A bare string stands for `use`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    goal: Name | None = None
    persona: str | None = None
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS, strict=True)] = 10
    model: Name | None = None
    use: Name | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_player(self) -> Self:
        if self.use is None and not (self.goal or "").strip():
            raise ValueError('It needs a "goal", or "use" with your own function')
        if self.use is not None and (self.persona or self.model):
            raise ValueError('"persona" and "model" are for a model, so leave them out with "use"')
        return self

    @property
    def player(self) -> Simulate:
        """This keeps only the function or the model, which many entries share."""
        return Simulate.model_construct(use=self.use, model=self.model)


class Case(BaseModel):
    """What an entry and a turn of a conversation have in common."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    input_data: Json = Field(default_factory=lambda: plain.UNSET)
    eval_input: EvalInput = Field(default_factory=list)
    expectation: Json = Field(default_factory=lambda: plain.UNSET)
    eval_metadata: JsonObject | None = None
    evaluators: Evaluators = ()


class EntryTurn(Case):
    """One message of the user, or with `simulate` several. Its `eval_input` holds from here on."""

    simulate: Annotated[Simulate, BeforeValidator(_as_spec, json_schema_input_type=str | Simulate)] | None = (
        None
    )


class Entry(Case):
    """One test case, with `input_data` or `turns`. Reading a dataset fills in `id` and `evaluators`."""

    model_config = ConfigDict(defer_build=False)

    id: str = ""
    description: str | None = None
    turns: Annotated[tuple[EntryTurn, ...], Field(max_length=MAX_TURNS)] = ()
    tags: tuple[str, ...] = ()
    stub: Stubs = ()
    llm_fault: WrittenFault | None = None

    @property
    def cases(self) -> tuple[Case, ...]:
        """The entry itself, and then its turns."""
        return (self, *self.turns)

    @property
    def goal(self) -> str | None:
        """What its simulated users want, with each goal on a line."""
        goals = (turn.simulate.goal for turn in self.turns if turn.simulate and turn.simulate.goal)
        return "\n".join(dict.fromkeys(goals)) or None

    @property
    def given(self) -> Json:
        """Its `input_data`, or for a conversation a list with that of each turn, or the simulated user's goal."""
        if not self.turns:
            return self.input_data
        return [(one.goal or one.use) if (one := turn.simulate) else turn.input_data for turn in self.turns]


def _checked_limit(limit: object) -> int:
    if type(limit) is not int or not (limit == -1 or 0 < limit < 2**63):
        raise ValueError("It should be -1 for all rows, or a positive whole number")
    return limit


class Benchmark(BaseModel):
    """A table to take entries from. `key_map` gives the column for each alias."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    name: str | None = None
    path: Path | None = None
    sheet: Name | None = None
    query: Name | None = None
    key_map: dict[Name, Name] = Field(default={QUESTION: "question", GOLD: "golden_answers"}, min_length=1)
    shuffle: bool = False
    seed: int = 42
    limit: Annotated[int, BeforeValidator(_checked_limit)] = -1

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.query is None):
            raise ValueError('It needs either "path" or "query"')
        return self

    @property
    def most(self) -> int | None:
        """The number of rows to take, or None for all."""
        return None if self.limit == -1 else self.limit


class DatasetFile(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    json_schema: str | None = Field(default=None, alias="$schema")
    name: str = ""
    description: str | None = None
    runnable: Name
    evaluators: Evaluators = ()
    eval_input: EvalInput = Field(default_factory=list)
    stub: Stubs = ()
    reply: Name | None = None
    entries: Json = None
    benchmark: Benchmark | None = None
    concurrency: Concurrency | None = None
    timeout: Seconds | None = None
    min_score: Share | None = None
    llm: LlmMode | None = None
    llm_ignore: tuple[str, ...] | None = None
    allow_hosts: tuple[str, ...] | None = None

    def setting_keys(self) -> JsonObject:
        keys = ("concurrency", "timeout", "min_score", "llm", "llm_ignore", "allow_hosts")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}
