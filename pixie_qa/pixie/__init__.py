"""A record-and-replay test harness for LLM apps.

Apps import this in production, so everything but `wrap` is loaded on first use.
PYTEST_DONT_REWRITE: pytest would otherwise rewrite this package, since it holds a plugin.
"""

import os as _os

from pixie.wrapping.wrap import wrap as wrap

__version__ = "0.3.1"

TYPE_CHECKING = False  # importing `typing` for this would cost more than the rest of the import
if TYPE_CHECKING:
    from pixie.api.replay import replay as replay
    from pixie.api.result import RunResult as RunResult
    from pixie.api.run_datasets import run as run
    from pixie.api.run_datasets import run_async as run_async
    from pixie.datasets.benchmarks import get_data as get_data
    from pixie.errors import MechanicalError as MechanicalError
    from pixie.errors import WrapRegistryMissError as WrapRegistryMissError
    from pixie.errors import WrapTypeMismatchError as WrapTypeMismatchError
    from pixie.evaluators.builtin import *  # noqa: F403
    from pixie.evaluators.evaluable import Evaluable as Evaluable
    from pixie.evaluators.evaluable import Evaluation as Evaluation
    from pixie.evaluators.evaluable import NamedData as NamedData
    from pixie.evaluators.judges import *  # noqa: F403
    from pixie.evaluators.pending import create_agent_evaluator as create_agent_evaluator
    from pixie.evaluators.protocol import Evaluator as Evaluator
    from pixie.middleware import ASGIMiddleware as ASGIMiddleware
    from pixie.middleware import WSGIMiddleware as WSGIMiddleware
    from pixie.model.compared import Compared as Compared
    from pixie.plain import UNSET as UNSET
    from pixie.remote.binding import bind as bind
    from pixie.runner.runnable import Runnable as Runnable
    from pixie.scopes.conversation import Conversation as Conversation
    from pixie.scopes.scope import conversation as conversation
    from pixie.tracing.record import record as record
    from pixie.values.known_types import register_type as register_type
else:
    _MODULES = {
        "MechanicalError": "errors",
        "Runnable": "runner.runnable",
        "UNSET": "plain",
        "Compared": "model.compared",
        "WrapRegistryMissError": "errors",
        "WrapTypeMismatchError": "errors",
        "run": "api.run_datasets",
        "run_async": "api.run_datasets",
        "RunResult": "api.result",
        "replay": "api.replay",
        "record": "tracing.record",
        "conversation": "scopes.scope",
        "Conversation": "scopes.conversation",
        "get_data": "datasets.benchmarks",
        "ASGIMiddleware": "middleware",
        "WSGIMiddleware": "middleware",
        "bind": "remote.binding",
        "register_type": "values.known_types",
    }

    def __getattr__(name):
        from importlib import import_module

        if name == "__all__":
            return __dir__()
        if name in _MODULES:
            value = getattr(import_module(f"pixie.{_MODULES[name]}"), name)
        elif name in (registry := import_module("pixie.evaluators.registry")).PUBLIC:
            value = registry.load_public(name)
        else:
            raise AttributeError(f"module 'pixie' has no attribute {name!r}")
        globals()[name] = value
        return value

    def __dir__():
        from pixie.evaluators.registry import PUBLIC

        return sorted(["wrap", *_MODULES, *PUBLIC])

    def _join(handle):
        """Make this process, which an entry started, work for that entry."""
        from pixie.patches.table import install
        from pixie.remote.child import join

        install()
        join(handle)

    if _handle := _os.environ.get("PIXIE_PARENT"):
        _join(_handle)
