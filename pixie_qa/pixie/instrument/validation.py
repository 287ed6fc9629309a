"""Validating a value into one of the app's types, with pydantic."""

from __future__ import annotations

import dataclasses
import enum
import types
import typing
from functools import lru_cache
from typing import Any

from pixie import plain
from pixie.instrument import known_types
from pixie.instrument.snapshot import snapshot

_JSON_TYPES = (str, int, float, bool, dict, list)


def type_name(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")


def validate(value: Any, annotation: Any, place: str = "") -> Any:
    """`value` as `annotation`. A ValueError names each field that does not fit and what it needs."""
    if annotation is Any or type(value) is annotation:
        return value
    import pydantic

    value = _load_registered(value, annotation)
    try:
        adapter = _adapter(annotation)
    except TypeError:  # an annotation with something unhashable in it
        adapter = _adapter.__wrapped__(annotation)
    if adapter is None:
        return value
    try:
        (result,) = adapter.validate_python((value,), strict=False, by_alias=True, by_name=True)
    except pydantic.ValidationError as error:
        problems = [_describe(problem, place) for problem in error.errors()[:5]]
        raise ValueError("; ".join(problems)) from None
    # 3 fits `float`, and must not come back as 3.0 where the app itself gave 3.
    unchanged = type(result) in _JSON_TYPES and result == value
    return value if unchanged and snapshot(result).shape == snapshot(value).shape else result


def _describe(problem: Any, place: str) -> str:
    field = ".".join(filter(None, (place, *map(str, problem["loc"][1:]))))
    got = "" if problem["type"] == "missing" else f", got {plain.brief(snapshot(problem['input']).value, 60)}"
    return f"{field}: {problem['msg']}{got}" if field else f"{problem['msg']}{got}"


@lru_cache(maxsize=1024)
def _adapter(annotation: Any) -> Any:
    """None for an annotation that cannot be checked, such as a Protocol."""
    import pydantic

    # Inside a tuple, because a model or a dataclass takes no config of ours directly.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="allow")
    if getattr(annotation, "_is_protocol", False):
        return None
    try:
        boxed: Any = types.GenericAlias(tuple, (_checkable(annotation),))
        return pydantic.TypeAdapter(boxed, config=config)
    except pydantic.PydanticUserError:
        return None


def _checkable(annotation: Any) -> Any:
    # Before Python 3.12 pydantic only takes the TypedDict of typing_extensions.
    if typing.is_typeddict(annotation):
        import typing_extensions

        fields = {
            name: typing.Required[hint] if name in annotation.__required_keys__ else hint
            for name, hint in typing.get_type_hints(annotation).items()
        }
        build: Any = typing_extensions.TypedDict
        return build(annotation.__name__, fields, total=False)
    return annotation


def _load_registered(value: Any, annotation: Any) -> Any:
    """Build the registered classes that pydantic does not know, also in a list or beside None."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and type(None) in arguments:
        return value if value is None else _load_registered(value, arguments[arguments[0] is type(None)])
    if origin is list and arguments and isinstance(value, list):
        return [_load_registered(item, arguments[0]) for item in value]
    codec = known_types.codec_for(annotation) if isinstance(annotation, type) else None
    # The names without a separator are the standard types, which pydantic reads in more spellings.
    if codec is None or codec.name.isidentifier() or isinstance(value, annotation):
        return value
    try:
        return codec.load(value)
    except Exception as error:
        raise ValueError(f"loading it raised {type(error).__name__}: {error}") from None


def type_of_sample(sample: Any) -> Any:
    """What a value that the app passed says about the type that it expects."""
    kind = type(sample)
    if sample is None:
        return Any
    if kind in (int, float):
        return int | float
    if kind is list and sample:
        inner = type(sample[0])
        is_rich = (
            known_types.is_model(inner) or dataclasses.is_dataclass(inner) or known_types.codec_for(inner)
        )
        if (is_rich or issubclass(inner, enum.Enum)) and all(type(item) is inner for item in sample):
            return types.GenericAlias(list, (inner,))
    return kind
