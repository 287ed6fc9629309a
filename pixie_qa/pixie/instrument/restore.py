"""Rebuilds a value from the plain JSON and the shape that `snapshot` gave."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

from pixie import plain
from pixie.instrument import known_types
from pixie.instrument.snapshot import Shape

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class UnknownTypeError(ValueError):
    """The shape names a class that the app has not loaded."""


def restore(value: Any, shape: Shape, *, lenient: bool = False) -> Any:
    """A fresh object. With `lenient`, a class that is not loaded leaves its parts for the caller to type."""
    if shape is None:
        return plain.copy(value)
    if isinstance(shape, str):
        shape = {"is": shape}
    name = shape["is"]
    if name == "json":
        return restore(plain.loads(value), shape.get("of"), lenient=lenient)
    if name in _SEQUENCES or name == "dict":
        if not isinstance(value, dict if name == "dict" else list):
            raise ValueError(f"a {name} was recorded, but the value is {plain.brief(value)}")
        return _SEQUENCES.get(name, dict)(_parts(value, shape, lenient))
    if codec := known_types.codec_named(name):
        return codec.load(restore(value, shape.get("of"), lenient=lenient))
    cls = known_types.loaded_class(name, known_types.is_data_class)
    if cls is None and not lenient:
        raise UnknownTypeError(f"{name} is not a model, dataclass or enum that the app has loaded")
    parts = _parts(value, shape, lenient)
    return parts if cls is None else _build(cls, parts, shape.get("unset", ()))


def _parts(value: Any, shape: dict[str, Any], lenient: bool) -> Any:
    each, at, keys = shape.get("each"), shape.get("at", {}), shape.get("keys", {})
    if "of" in shape or not isinstance(value, list | dict):
        return restore(value, shape.get("of"), lenient=lenient)
    if isinstance(value, list):
        return [restore(item, at.get(str(index), each), lenient=lenient) for index, item in enumerate(value)]
    return {
        restore(key, keys.get(key), lenient=lenient): restore(item, at.get(key, each), lenient=lenient)
        for key, item in value.items()
    }


def _build(cls: Any, parts: Any, unset: Any) -> Any:
    # Validators and __post_init__ already ran on what was recorded, and may not bear running twice.
    if issubclass(cls, enum.Enum):
        return cls(parts)
    if known_types.is_named_tuple(cls):
        return cls._make(parts)
    if known_types.is_model(cls) and cls.__pydantic_root_model__:
        return cls.model_construct(parts)
    if not isinstance(parts, dict):
        raise ValueError(f"{cls.__name__} needs an object with its fields")
    return _build_model(cls, parts, unset) if known_types.is_model(cls) else _build_dataclass(cls, parts)


def _build_model(cls: Any, parts: dict[str, Any], unset: Any) -> Any:
    from pixie.instrument.validation import validate

    for name, field in cls.model_fields.items():
        if name not in parts and field.is_required():
            raise ValueError(f"{cls.__name__}.{name} is required")
        if parts.get(name) is not None and name not in unset:  # someone may have edited it since
            parts[name] = validate(parts[name], field.annotation, f"{cls.__name__}.{name}")
    return cls.model_construct(set(parts) - set(unset), **parts)


def _build_dataclass(cls: Any, parts: dict[str, Any]) -> Any:
    instance = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name in parts:
            value = parts[field.name]
        elif field.default is not dataclasses.MISSING:
            value = field.default
        elif field.default_factory is not dataclasses.MISSING:
            value = field.default_factory()
        else:
            raise ValueError(f"{cls.__name__}.{field.name} is required")
        object.__setattr__(instance, field.name, value)
    return instance
