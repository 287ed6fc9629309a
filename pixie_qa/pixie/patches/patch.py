"""The rows of the table, and how a patch is applied and checked."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pixie.errors import MechanicalError
from pixie.patches.imports import when_imported

Function = Callable[..., Any]

_patched: set[tuple[object, str]] = set()


class PatchError(MechanicalError):
    """Something that pixie has to replace is missing, or could not be replaced."""


class Patch(NamedTuple):
    """One replacement, and the targets that get it."""

    targets: Sequence[str]
    """Each is `module:name` or `module:Class.name`."""
    replace: Function
    """Takes the original, and returns what goes in its place."""
    reason: str
    private_api: str = ""
    """The undocumented names that the patch relies on, which are the first suspects after an upgrade."""
    may_be_absent: str = ""
    """Why a target may not exist. Without this, a missing target is an error."""

    def install(self) -> None:
        """Replace each target for good, as soon as its module has been imported."""
        for target in self.targets:
            when_imported(target.partition(":")[0], partial(self._install, target))

    def _install(self, target: str, module: ModuleType) -> None:
        # Two targets may be one object, as when a library is importable under two names.
        if (place := self.find(target, module)) and place not in _patched:
            self.apply(target, *place)
            _patched.add(place)

    def find(self, target: str, module: ModuleType) -> tuple[object, str] | None:
        """Return the class or module that holds the target and its name there, or None if it is rightly absent."""
        *path, name = target.partition(":")[2].split(".")
        owner: object = module
        for part in path:
            owner = getattr(owner, part, None)
        if owner is not None and hasattr(owner, name):
            return owner, name
        if self.may_be_absent:
            return None
        raise self._error(target, "does not exist")

    def apply(self, target: str, owner: object, name: str) -> None:
        """Put the replacement in place, and check that it took."""
        replacement = self.replace(original := getattr(owner, name))
        if isinstance(replacement, FunctionType):
            update_wrapper(replacement, original)
        try:
            setattr(owner, name, replacement)
        except (AttributeError, TypeError) as error:
            raise self._error(target, f"cannot be replaced ({error})") from None
        if getattr(owner, name) is not replacement:
            raise self._error(target, "stayed as it was")

    def _error(self, target: str, problem: str) -> PatchError:
        package = target.partition(":")[0].partition(".")[0]
        library = "Python" if package in sys.stdlib_module_names else package
        return PatchError(
            f"{target.replace(':', '.')} {problem}, and pixie has to patch it",
            f"Upgrade pixie, or use an earlier version of {library}.",
            detail=self.reason,
        )
