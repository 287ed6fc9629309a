"""A runnable of any form, as one thing to call with an entry's `input_data`."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable
from typing import Any

from pixie import plain
from pixie.errors import InputDataError, RunnableError, listing
from pixie.runner.runnable import Runnable
from pixie.values import known_types
from pixie.values.validation import type_name, validate
from pixie.wrapping import signatures

_FORM = (
    "A runnable is a function of one argument, or a class with run(self, args), "
    "named as file.py:Name or package.module:Name."
)


class App:
    """Knows the argument's type from the class alone, so that `input_data` can be checked without running."""

    def __init__(self, reference: str, target: Any) -> None:
        self.reference = reference
        self.target = target
        self.instance: Any = None
        self._is_object = isinstance(target, type) or (
            hasattr(target, "run") and not inspect.isroutine(target)
        )
        run: Any = getattr(target, "run", None) if self._is_object else target
        if not callable(run) or getattr(run, "__func__", run) is Runnable.run:
            methods = [name for name in getattr(target, "__dict__", ()) if not name.startswith("_")]
            defines = f"; it defines {listing(methods)}" if methods else ""
            raise RunnableError(f"{reference} has no run(){defines}", _FORM)
        self.run: Callable[[Any], Any] = run
        self.argument_type = self._argument_type(run)
        self._only_field = _only_field(self.argument_type)
        self.is_async = signatures.is_async(run)

    def create(self) -> Any:
        if not isinstance(self.target, type):
            return self.target if self._is_object else None
        return self.target.create() if hasattr(self.target, "create") else self.target()

    def adopt(self, instance: Any) -> None:
        """Take what `create` gave, once awaited."""
        if self._is_object:
            if not callable(getattr(instance, "run", None)):
                raise RunnableError(
                    f"{self.reference}.create() returned {type(instance).__name__}, which has no run()",
                    "Return the instance from create().",
                )
            self.instance, self.run, self.is_async = instance, instance.run, signatures.is_async(instance.run)

    def call_hook(self, name: str) -> Any:
        hook = getattr(self.instance, name, None)
        result = hook() if hook else None
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise RunnableError(
                f"{self.reference}: {name}() yields, so its body would never run",
                "Put what comes before the yield in setup(), and the rest in teardown().",
            )
        return result

    def argument(self, input_data: Any) -> Any:
        value = plain.copy(input_data)
        if isinstance(value, str) and self._only_field:
            value = {self._only_field: value}
        try:
            return validate(value, self.argument_type)
        except Exception as error:  # the app's own validators can raise anything
            wanted = type_name(self.argument_type)
            raise InputDataError(
                f"input_data does not fit {wanted}: {error}",
                f'Correct the entry\'s "input_data", or the type that {self.reference} takes.',
                cause=f"{wanted}: {str(error).partition(', got ')[0]}",
            ) from None

    def _argument_type(self, run: Any) -> Any:
        signature = signatures.signature_of(run)
        is_unbound = isinstance(self.target, type) and inspect.isfunction(
            inspect.getattr_static(self.target, "run")
        )
        try:
            bound = signature.bind(*[None] * (1 + is_unbound))
        except TypeError:
            raise RunnableError(f"{self.reference}: {signature} must take one argument", _FORM) from None
        annotation = signatures.resolved(signature.parameters[list(bound.arguments)[-1]].annotation, run)
        if annotation is Any or isinstance(annotation, typing.TypeVar):
            bases = getattr(self.target, "__orig_bases__", ())
            return next((typing.get_args(base)[0] for base in bases if typing.get_origin(base)), Any)
        return annotation


def _only_field(model: Any) -> str | None:
    """The field that a bare string fills: the only required one, or else the only one."""
    if not isinstance(model, type):
        return None
    if known_types.is_model(model) and not typing.cast(Any, model).__pydantic_root_model__:
        fields = {name: field.is_required() for name, field in typing.cast(Any, model).model_fields.items()}
    elif dataclasses.is_dataclass(model):
        missing = dataclasses.MISSING
        fields = {
            f.name: f.default is missing and f.default_factory is missing for f in dataclasses.fields(model)
        }
    else:
        fields = dict.fromkeys(getattr(model, "__required_keys__", ()), True)
    names = [name for name, required in fields.items() if required] or list(fields)
    return names[0] if len(names) == 1 else None
