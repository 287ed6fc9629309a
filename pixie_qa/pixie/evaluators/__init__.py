"""What an evaluator is given and returns, and the built-in ones. `pixie` exports all these names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixie.evaluators.evaluable import Evaluable as Evaluable
    from pixie.evaluators.evaluable import Evaluation as Evaluation
    from pixie.evaluators.evaluable import NamedData as NamedData
    from pixie.evaluators.pending import create_agent_evaluator as create_agent_evaluator
    from pixie.evaluators.text import Contains as Contains
    from pixie.evaluators.text import ExactMatch as ExactMatch


def _in(module: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), module)


# By module, so that a run imports only the families that it uses.
BUILTINS = _in("text", "ExactMatch Contains")
MODULES = (
    BUILTINS | _in("evaluable", "Evaluable Evaluation NamedData") | _in("pending", "create_agent_evaluator")
)

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        if name not in MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)
