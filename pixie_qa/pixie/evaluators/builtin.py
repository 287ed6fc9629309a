"""What the built-in evaluators share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pixie import plain
from pixie.errors import EvaluatorError
from pixie.evaluators.evaluable import Evaluable

if TYPE_CHECKING:
    from pixie.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Builtin:
    """A frozen dataclass of its arguments, with a `__call__` that changes nothing in the Evaluable.

    The runner relies on that: it passes no copy, and runs a sync one on the event loop without a thread.
    """

    needs: ClassVar[str] = "expectation"
    """What an entry must have for it, in a few words."""
    output: str | None = None
    """The one capture to score."""

    def prepare(self, settings: Settings) -> None:
        """Called before any entry runs. Raise a MechanicalError for whatever would fail them all."""

    def actual(self, evaluable: Evaluable) -> Any:
        return evaluable.output(self.output)

    def expected(self, evaluable: Evaluable) -> Any:
        if evaluable.expectation is plain.UNSET:
            raise EvaluatorError(
                f"{type(self).__name__} needs an expectation, and the entry has none",
                'Add "expectation" to the entry, or give it another evaluator.',
            )
        return evaluable.expectation
