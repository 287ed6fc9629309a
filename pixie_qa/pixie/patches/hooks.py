"""The list of callbacks that pixie gives to Python itself. It is for readers, and a test keeps it complete."""

from typing import Literal, NamedTuple


class Hook(NamedTuple):
    """A callback that one of pixie's modules gives to Python itself, and never takes back."""

    kind: Literal["audit", "exit", "fork", "import"]
    module: str
    reason: str
    private_api: str = ""


HOOKS = [
    Hook(
        "audit",
        "pixie.api.fresh.preloading",
        "Under --watch, a library that is imported ahead must not connect, nor miss a variable that the app sets.",
    ),
    Hook("import", "pixie.patches.imports", "A library is patched when the app imports it."),
    Hook(
        "fork",
        "pixie.patches.table",
        "A forked child joins the scope that forked, and drops its parent's channels and locks.",
        private_api="_frozen_importlib._module_locks, ModuleSpec._initializing",
    ),
    Hook("fork", "pixie.cli.supervising", "A forked child must not keep the command's signal handlers."),
    Hook(
        "audit", "pixie.audit.fault_session", "Under a fault, a wrapped callable is stopped before it acts."
    ),
    Hook("fork", "pixie.llm.permit", "A forked child has none of its parent's LLM calls under way."),
    Hook("fork", "pixie.store.run_lock", "A forked child may outlive the run, and must not keep it locked."),
    Hook("fork", "pixie.runner.cluster.app_main", "A forked child must not keep the worker's pipes open."),
    Hook(
        "audit",
        "pixie.scopes.effects",
        "A recording notes which outputs touch files, processes or the network.",
    ),
    Hook(
        "audit",
        "pixie.store.sources",
        "A run notes which project files it uses, so that --resume sees edits.",
    ),
    Hook(
        "exit",
        "pixie.cli.supervising",
        "After the run, os._exit keeps its exit code, even in an atexit hook.",
    ),
]
"""Each module registers its own when it first needs it, since an audit hook slows the whole process for good."""
