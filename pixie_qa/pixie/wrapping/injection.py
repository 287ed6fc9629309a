"""Gives the app an entry's answer to an input or a stub, in the type and the form that the app expects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pixie import plain
from pixie.errors import MechanicalError, WrapTypeMismatchError
from pixie.model.events import StreamKind, WrapEvent
from pixie.redaction import learn_by_name
from pixie.scopes.inputs import CALL_IT
from pixie.scopes.threads import unbound_worker
from pixie.values.exceptions import from_raises
from pixie.values.restore import UnknownTypeError, attributes_in, is_verbatim, restore
from pixie.values.validation import type_name, type_of_sample, validate
from pixie.wrapping import streams
from pixie.wrapping.signatures import ReturnType, item_type

if TYPE_CHECKING:
    from pixie.model.dataset import Answer
    from pixie.scopes.scope import Scope


def answer_for(scope: Scope, event: WrapEvent) -> Answer | None:
    """Look up the entry's answer to an input, and add its event to the scope. Return None to use the real input."""
    try:
        answer: Answer = scope.answer(event.name, event.args)
    except MechanicalError as error:
        raise scope.fail(error) from None
    if answer == CALL_IT:
        event.called = not event.nested
        return None
    if (worker := unbound_worker()) is not None:
        scope.readers |= {(worker, event.name)}
    if "value" in answer:
        event.data = answer["value"]
        learn_by_name(event.name, event.data)
    if "raises" in answer:
        event.raises = dict(answer["raises"])
    scope.add(event)
    return answer


def stub_answer_for(scope: Scope, event: WrapEvent) -> Answer:
    """Look up a stub's answer, and add its event to the scope. The event's data is the call's arguments."""
    event.data, event.stubbed = event.args, True
    scope.add(event)
    try:
        answer: Answer = scope.stub_answer(event.name, event.args or {})
    except MechanicalError as error:
        raise scope.fail(error) from None
    return answer


def deliver(scope: Scope, name: str, answer: Answer, returns: ReturnType, sample: object = None) -> object:
    """Return or raise what the real dependency would have."""
    if "value" not in answer and "raises" not in answer:  # The dataset gives only the stub's name.
        return streams.replayed([], None, returns.stream) if returns.stream else None
    raised = None
    try:
        raised = from_raises(answer["raises"]) if "raises" in answer else None
        if "value" in answer:
            value, stream = rebuild(answer, returns, sample)
            if stream:
                return streams.replayed(value, raised, stream, **attributes_in(answer.get("type")))
            if raised is None:
                return value
    except UnknownTypeError as error:
        fix = (
            'Write "type" as module:Class, and import that module before the wrap is reached.'
            if "raises" in answer and raised is None
            else "Pass the class to the wrap as type=…, or import its module before the wrap is reached."
        )
        raise scope.fail(WrapTypeMismatchError(f"name={name!r}: {error}", fix)) from None
    except Exception as error:  # A codec can raise anything when the value was edited by hand.
        fix = f"Correct {name!r} in the dataset, or pass the right type to the wrap as type=…."
        raise scope.fail(WrapTypeMismatchError(f"name={name!r}: {error}", fix)) from None
    assert raised is not None
    raise raised


def rebuild(answer: Answer, returns: ReturnType, sample: object = None) -> tuple[Any, StreamKind | None]:
    """Return the answer's value and None or, for a stream, its items and its kind."""
    value, shape = answer["value"], answer.get("type")
    if shape is not None and is_verbatim(shape) and not returns.declared:
        returns = ReturnType()
    annotation = returns.annotation
    if stream := returns.stream or answer.get("stream"):
        annotation = item_type(returns)
        items = restore(value if isinstance(value, list) else [value], shape, lenient=annotation is not Any)
        return [_fit(item, annotation) for item in items], stream
    if shape is not None:
        return _fit(restore(value, shape, lenient=annotation is not Any), annotation), None
    if sample is not None and annotation is Any and value is not None and not returns.declared:
        annotation = type_of_sample(sample)
    return _fit(plain.copy(value), annotation), None


def _fit(value: object, annotation: object) -> object:
    try:
        return validate(value, annotation)
    except ValueError as error:
        raise ValueError(f"the value does not fit {type_name(annotation)}: {error}") from None
