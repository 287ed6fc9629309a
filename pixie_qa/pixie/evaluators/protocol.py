"""The protocol by which an evaluator tells pixie what it needs and how to run it."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar, Literal

from pixie.errors import EvaluatorError
from pixie.evaluators import gaps
from pixie.evaluators.evaluable import Evaluable
from pixie.model.results import OWN_MIN_SCORE
from pixie.plain import JsonObject

if TYPE_CHECKING:
    from pixie.model.compared import Compared
    from pixie.settings import Settings

Execution = Literal["guarded", "instant", "self_limited"]
SEARCHED, FORBIDDEN = "text to look for", "what must not appear"
"""These are two of the roles that an expectation can have."""
_read_llm_calls = attrgetter("llm_calls_were_read")


class Evaluator:
    """The base class of an evaluator that declares what it needs. A plain function gets these defaults.

    A subclass defines `__call__`, sync or async, and overrides the declarations that differ.
    """

    needs: str = "nothing"
    """This tells people in a few words what an entry must have."""
    default_min_score: ClassVar[float | None] = OWN_MIN_SCORE
    """A score passes from this mark up, unless the user sets another. None makes the user choose one."""
    output: str | None = None
    """If it scores only one capture, this is the name of that capture."""
    reads_trace: bool = True
    """False promises that, of the values that the app produced, it reads only the scored output."""
    reads_last_turn: bool = False
    """True means that, given a whole conversation, it is shown only the last turn."""
    checks_absence: bool | None = None
    """True means that it checks that something did not happen. None means that it may."""
    grading_criteria: str | None = None
    """If this is set, the evaluator is never called: someone grades the entry by it after the run."""
    execution: Execution = "guarded"
    """A guarded evaluator gets its own copy of the Evaluable and a time limit, and a thread if it is sync.

    The other two kinds get none of those, and must not change the Evaluable. An instant one is sync, quick
    and makes no LLM call. A self-limited one is async, and limits its own time and concurrency.
    """

    def __call__(self, evaluable: Evaluable) -> object:
        """Return an Evaluation, a bool or a number from 0 to 1. An exception becomes a mechanical error."""
        raise EvaluatorError(f"{type(self).__name__} has no __call__", "Define __call__(self, evaluable).")

    def prepare(self, settings: Settings) -> None:
        """Get ready before any entry runs, and raise a MechanicalError for whatever would fail them all."""

    def needs_expectation(self, eval_metadata: JsonObject) -> bool:
        """Tell whether an entry with this metadata must have an expectation."""
        return False

    def expectation_role(self, eval_metadata: JsonObject) -> str | None:
        """Say in a few words what it takes the expectation for, if that is not the right output."""
        return FORBIDDEN if self.checks_absence else None

    def compared(self, evaluable: Evaluable) -> list[Compared] | None:
        """Say what it wanted and what it got, once it has scored. None stands for the expectation and the output."""
        return None

    def confirm_pass(self, name: str, evaluable: Evaluable) -> None:
        """Raise an EvaluatorError if a passing score may be due to something that pixie could not see."""
        if self.checks_absence is not False:
            gaps.require_whole_output(name, evaluable)
            if self.checks_absence or any(map(_read_llm_calls, (evaluable, *evaluable.turns))):
                gaps.require_every_llm_call(name, evaluable)
