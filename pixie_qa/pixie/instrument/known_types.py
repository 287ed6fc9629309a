"""The types that are stored as a JSON value plus a name, and finding an app's class by its name."""

from __future__ import annotations

import dataclasses
import enum
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Codec(NamedTuple):
    name: str
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


# Keyed by class name, so that a library's type is known without importing the library.
_by_class: dict[str, Codec] = {}
_by_name: dict[str, Codec] = {}


def class_name(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}:{cls.__qualname__}"


def register_type(cls: type[T], dump: Callable[[T], Any], load: Callable[[Any], T]) -> None:
    """Make `cls` recordable: `dump` gives a value that pixie can already record, and `load` undoes it."""
    register(Codec(class_name(cls), dump, load), class_name(cls))


def register(codec: Codec, *class_names: str) -> None:
    _by_name[codec.name] = codec
    _by_class.update(dict.fromkeys(class_names, codec))


def codec_for(cls: type) -> Codec | None:
    return _by_class.get(class_name(cls))


def codec_named(name: str) -> Codec | None:
    if name in _by_name or not name.startswith("__main__:"):
        return _by_name.get(name)
    # A script's classes are in `__main__` when it is recorded, and in its own module when it is tested.
    suffix = name.removeprefix("__main__")
    return next((codec for known, codec in _by_name.items() if known.endswith(suffix)), None)


def is_model(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_data_class(cls: type) -> bool:
    """Whether an instance can be rebuilt from its parts, without running code that the data chooses."""
    return is_model(cls) or dataclasses.is_dataclass(cls) or issubclass(cls, enum.Enum) or is_named_tuple(cls)


def loaded_class(name: str, accept: Callable[[type], bool]) -> Any:
    """The class of this name among those already loaded, or None. Data never causes an import."""
    module, _, qualname = name.rpartition(":" if ":" in name else ".")
    found: Any = sys.modules.get(module or "builtins")
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and accept(found):
        return found
    # Local and generic classes, and those of a script, are not attributes of the module they name.
    anywhere = module in ("", "__main__")
    matches = [
        cls
        for cls in _subclasses(object, set())
        if cls.__qualname__ == qualname and (anywhere or cls.__module__ == module) and accept(cls)
    ]
    return matches[-1] if len({cls.__module__ for cls in matches}) == 1 else None


def _subclasses(base: type, seen: set[int]) -> Iterator[type]:
    cls: type
    for cls in type.__subclasses__(base):
        if id(cls) not in seen:
            seen.add(id(cls))
            yield cls
            yield from _subclasses(cls, seen)
