"""Converts any value to plain JSON, together with a shape that says which Python types to restore.

A shape is None for a value that is JSON already. Otherwise it is a type's name, or an object with these keys:
    is: The type's name. `verbatim` marks a value that the app's own annotations would change or refuse.
    each, at: The one shape of all the items, or their shapes by index or key.
    keys: The shapes of a dict's keys that are not strings.
    unset: The fields of a model that were left at their defaults.
    of: The shape of what a codec's `dump` returned.
    attributes: The `value` and the `type` of what an object holds besides its fields.
"""

from __future__ import annotations

import dataclasses
import enum
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pixie import plain
from pixie.media import NamedFile
from pixie.plain import Json, JsonObject
from pixie.values import known_types, messages, standard_types
from pixie.values.known_types import TypeCodec, class_name

Shape = str | JsonObject | None
Encoded = tuple[Json, Shape]
TOO_DEEP, TOO_LARGE = "<too deep>", "<too large>"
MAX_PARTS = 10_000_000
"""Shared references can make a small object graph enormous once it is written out."""
_MAX_UNKNOWN_DEPTH = 3
"""Objects of unknown classes are followed only this deep, since one may refer to all of the app's others."""
_LONGEST_INT_BITS = 4000  # Python refuses to print much longer ones in decimal.
_SCALARS = frozenset((str, bool, type(None)))

standard_types.register_all()


class Snapshot(NamedTuple):
    value: Json
    shape: Shape = None
    problem: str | None = None
    """Why the value could not be replayed, if it could not."""


def snapshot(value: object, *, exact: bool = True) -> Snapshot:
    """Convert a value to JSON. This never raises, and never consumes or changes the value.

    Without `exact`, an LLM's message is reduced to its text and tool calls, and so cannot be rebuilt.
    """
    if is_scalar(value):
        return Snapshot(value)
    encoder = Encoder(exact)
    return Snapshot(*encoder.encode(value), encoder.problem)


def captured(value: object) -> Json:
    """Convert an output or a state to the JSON that evaluators see."""
    return value if is_scalar(value) else Encoder(exact=False).encode(value)[0]


def is_scalar(value: Any) -> bool:
    """Tell whether the value is a text, a number, a bool or None that JSON holds as it is."""
    if (kind := type(value)) is int:
        return bool(value.bit_length() < _LONGEST_INT_BITS)
    return kind in _SCALARS or (kind is float and math.isfinite(value))


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<{type(error).__name__} whose __str__ fails>"


def attributes_of(named: Mapping[str, object]) -> JsonObject | None:
    """Return the `attributes` part of a shape. Values that cannot be rebuilt are left out."""
    return Encoder().attributes(named)


def container_shape(name: str, shapes: Mapping[str, Shape], size: int, **more: Json) -> Shape:
    """Return the shortest shape for a container of `size` items, given the shapes of the items that have one."""
    more = {key: value for key, value in more.items() if value}
    if not shapes and not more:
        return None if name in ("list", "dict") else name
    first = next(iter(shapes.values()), None)
    if len(shapes) == size > 1 and all(shape == first for shape in shapes.values()):
        return {"is": name, "each": first, **more}
    return {"is": name, "at": shapes, **more} if shapes else {"is": name, **more}


class Encoder:
    """Converts one value to JSON, and remembers the first reason why it could not be rebuilt."""

    problem: str | None = None
    parts = 0
    unknown_depth = 0

    def __init__(self, exact: bool = True) -> None:
        self.exact = exact
        self.ancestors: set[int] = set()

    def encode(self, value: Any) -> Encoded:
        if is_scalar(value):
            return value, None
        if (kind := type(value)) is int or kind is float:
            return self._named("hex" if kind is int else "float", value)
        if id(value) in self.ancestors:
            return self._placeholder("<cycle>", "it contains itself")
        if len(self.ancestors) >= plain.MAX_DEPTH:
            return self._placeholder(TOO_DEEP, f"it is nested more than {plain.MAX_DEPTH} levels deep")
        self.parts += 1
        if self.parts > MAX_PARTS:
            return self._placeholder(TOO_LARGE, f"it has more than {MAX_PARTS:,} parts")
        self.ancestors.add(id(value))
        try:
            return self.encode_object(value, kind)
        except Exception as error:  # The app's own __repr__, property or dump function failed.
            problem = f"reading a {class_name(kind)} failed: {message_of(error)}"
            return self._placeholder(f"<{kind.__name__}>", problem)
        finally:
            self.ancestors.discard(id(value))

    def encode_object(self, value: Any, kind: type) -> Encoded:
        if kind is dict:
            return self._mapping("dict", value)
        if kind is list or kind is tuple:
            if _SCALARS.issuperset(map(type, value)):
                self.parts += len(value) // 100
                return list(value), None if kind is list else "tuple"
            return self._sequence(kind.__name__, [self.encode(item) for item in value])
        if kind is set or kind is frozenset:
            encoded = sorted(map(self.encode, value), key=_stable_order)
            return self._sequence(kind.__name__, encoded)
        if kind is bytes:
            try:
                return self._named("bytes", value)
            except UnicodeDecodeError:
                return self._named("base64", value)
        if kind is NamedFile:
            return str(value), None
        if codec := known_types.codec_for(kind):
            return self._dumped(codec, value)
        if isinstance(value, enum.Enum):
            return self._dumped(TypeCodec(class_name(kind), lambda member: member.value, kind), value)
        if known_types.is_model(kind):
            message = None if self.exact else messages.simplify(value, is_alone=len(self.ancestors) == 1)
            return self._model(value) if message is None else self.encode(message)
        if dataclasses.is_dataclass(kind):
            names = [field.name for field in dataclasses.fields(kind) if hasattr(value, field.name)]
            fields = {name: getattr(value, name) for name in names}
            others = {key: item for key, item in getattr(value, "__dict__", {}).items() if key not in fields}
            return self._mapping(class_name(kind), fields, attributes=self.attributes(others))
        if known_types.is_named_tuple(kind):
            return self._sequence(class_name(kind), [self.encode(item) for item in value])
        if kind is defaultdict and value.default_factory in standard_types.DEFAULT_FACTORIES:
            return self._dumped(_codec(f"defaultdict_{value.default_factory.__name__}"), value)
        return self.encode_unknown(value, kind)

    def encode_unknown(self, value: Any, kind: type) -> Encoded:
        self.problem = self.problem or f"{class_name(kind)} is not a type that pixie can rebuild"
        is_object = not isinstance(value, str | int | float | list | tuple | Mapping)
        if is_object and self.unknown_depth >= _MAX_UNKNOWN_DEPTH:
            return f"<{kind.__name__}>", None
        self.unknown_depth += is_object
        try:
            return self.encode(_approximate(value))[0], None
        finally:
            self.unknown_depth -= is_object

    def attributes(self, named: Mapping[str, object]) -> JsonObject | None:
        problem, unknown_depth = self.problem, self.unknown_depth
        values, shapes = {}, {}
        self.unknown_depth = _MAX_UNKNOWN_DEPTH  # Unknown objects are left out, so they need no description.
        for name, item in named.items():
            self.problem = None
            value, shape = self.encode(item)
            if self.problem is None:
                values[name] = value
                if shape is not None:
                    shapes[name] = shape
        self.problem, self.unknown_depth = problem, unknown_depth
        whole = container_shape("dict", shapes, len(values))
        return {"value": values, **({"type": whole} if whole else {})} if values else None

    def _placeholder(self, placeholder: str, problem: str) -> Encoded:
        self.problem = self.problem or problem
        return placeholder, None

    def _named(self, name: str, value: object) -> Encoded:
        return _codec(name).dump(value), name

    def _dumped(self, codec: TypeCodec, value: object) -> Encoded:
        dumped, shape = self.encode(codec.dump(value))
        return dumped, codec.name if shape is None else {"is": codec.name, "of": shape}

    def _model(self, model: Any) -> Encoded:
        kind = type(model)
        if kind.__pydantic_root_model__:
            return self._dumped(TypeCodec(class_name(kind), lambda whole: whole.root, kind), model)
        fields = {name: value for name, value in vars(model).items() if name in kind.model_fields}
        unset = [name for name in fields if name not in model.model_fields_set]
        private = self.attributes(model.__pydantic_private__ or {})
        fields |= model.model_extra or {}
        return self._mapping(class_name(kind), fields, unset=unset, attributes=private)

    def _sequence(self, name: str, encoded: list[Encoded]) -> Encoded:
        shapes = {str(index): shape for index, (_, shape) in enumerate(encoded) if shape is not None}
        return [item for item, _ in encoded], container_shape(name, shapes, len(encoded))

    def _mapping(self, name: str, mapping: dict[Any, Any], **more: Json) -> Encoded:
        result: dict[str, Any] = {}
        shapes: dict[str, Shape] = {}
        keys: dict[str, Shape] = {}
        for key, item in mapping.items():
            if type(key) is not str:
                key = self._key(key, mapping, keys)
            if type(item) is str or is_scalar(item):
                result[key] = item
                continue
            result[key], shape = self.encode(item)
            if shape is not None:
                shapes[key] = shape
        if name == "dict" and not shapes and not keys:
            return result, None
        return result, container_shape(name, shapes, len(result), keys=keys, **more)

    def _key(self, key: object, mapping: dict[Any, Any], keys: dict[str, Shape]) -> str:
        """Return the text for a key that is not a string, and add to `keys` the shape that restores it."""
        value, shape = self.encode(key)
        text = plain.as_text(value)
        if isinstance(value, str) and text not in keys and (text not in mapping or text == key):
            keys[text] = shape
            return text
        text = plain.dumps(value)
        while text in mapping or text in keys:  # 1 and "1" are different keys. JSON ignores the added space.
            text += " "
        keys[text] = "json" if shape is None else {"is": "json", "of": shape}
        return text


def _codec(name: str) -> TypeCodec:
    codec = known_types.codec_named(name)
    assert codec is not None
    return codec


def _stable_order(encoded: Encoded) -> tuple[float, str]:
    value = encoded[0]
    is_number = type(value) is float or (type(value) is int and value.bit_length() < 1000)
    return (value, str(encoded[1])) if is_number else (math.inf, plain.dumps(encoded))


def _approximate(value: Any) -> Any:
    """Return a readable plain value for an object of an unknown class. It cannot be rebuilt from that."""
    if isinstance(value, str):
        return str.__str__(value)
    base: Any
    for base in (int, float, bytes, list, tuple, set):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator) or callable(value) or isinstance(value, type(math)):
        return f"<{type(value).__name__}>"
    if hasattr(value, "__array__") and hasattr(value, "tolist"):
        return value.tolist()
    if any("__str__" in vars(base) or "__repr__" in vars(base) for base in type(value).__mro__[:-1]):
        return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))  # An address differs in every run.
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[:1] != "_"}
    return public or f"<{type(value).__name__}>"
