"""Test mode for inputs: the entry's answer, in the type and the form that the app expects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pixie import plain
from pixie.errors import MechanicalError, WrapTypeMismatchError
from pixie.instrument import streams
from pixie.instrument.exceptions import from_raises
from pixie.instrument.restore import UnknownTypeError, restore
from pixie.instrument.signatures import Returns
from pixie.instrument.validation import type_name, type_of_sample, validate

if TYPE_CHECKING:
    from pixie.instrument.scope import Event, Scope


def answer_for(scope: Scope, event: Event) -> Mapping[str, Any]:
    try:
        answer: Mapping[str, Any] = scope.answer(event["name"], event.get("args"))
    except MechanicalError as error:
        raise scope.fail(error) from None
    if "value" in answer:
        event["data"] = answer["value"]
    if "raises" in answer:
        event["raises"] = answer["raises"]
    scope.add(event)
    return answer


def deliver(scope: Scope, name: str, answer: Mapping[str, Any], returns: Returns, sample: Any = None) -> Any:
    """Return or raise what the real dependency would have."""
    stream = returns.stream or answer.get("stream")
    try:
        raised = from_raises(answer["raises"]) if "raises" in answer else None
        if stream and "value" in answer:
            items = answer["value"] if isinstance(answer["value"], list) else [answer["value"]]
            restored = restore(items, answer.get("type"), lenient=returns.annotation is not Any)
            return streams.replayed([_fit(item, returns.annotation) for item in restored], raised, stream)
        if raised is None:
            return _value(answer, returns.annotation, sample)
    except UnknownTypeError as error:
        fix = "Pass the class to the wrap as type=…, or import its module before the wrap is reached."
        raise scope.fail(WrapTypeMismatchError(f"name={name!r}: {error}", fix)) from None
    except Exception as error:  # a codec given a hand-edited value can raise anything
        fix = f'Correct {name!r} in the entry\'s "eval_input", or pass the right type to the wrap as type=….'
        raise scope.fail(WrapTypeMismatchError(f"name={name!r}: {error}", fix)) from None
    raise raised


def _value(answer: Mapping[str, Any], annotation: Any, sample: Any) -> Any:
    value, shape = answer["value"], answer.get("type")
    if shape is not None:
        return _fit(restore(value, shape, lenient=annotation is not Any), annotation)
    if annotation is Any and value is not None:
        annotation = type_of_sample(sample)
    return _fit(plain.copy(value), annotation)


def _fit(value: Any, annotation: Any) -> Any:
    try:
        return validate(value, annotation)
    except ValueError as error:
        raise ValueError(f"the value does not fit {type_name(annotation)}: {error}") from None
