"""This module lets a project run inside the caller's process, and leaves that process as it was."""

from __future__ import annotations

import importlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from pixie import redaction
from pixie.scopes.origin import is_user_file

_first_seen: dict[str, tuple[ModuleSpec, tuple[int, int] | None]] = {}
"""This holds the state of each imported module's file when a run first met that module."""


@contextmanager
def environment_restored() -> Iterator[None]:
    """Undo what loading and running a project does to the variables, the import path and the current folder."""
    variables, import_path, folder = dict(os.environ), list(sys.path), os.getcwd()
    try:
        yield
    finally:
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in variables.items() if os.environ.get(name) != value})
        sys.path[:] = import_path
        os.chdir(folder)
        redaction.configure(())


@contextmanager
def modules_restored(root: Path) -> Iterator[None]:
    """The project's modules are imported for this run alone, so the next one sees edits and other projects.

    Those that the caller has imported are shared with it, patches and all, until one of their files changes.
    """
    importlib.invalidate_caches()
    sys.path.insert(0, str(root))  # ahead of any other project
    theirs = _user_modules()
    own = {name for name, place in theirs.items() if place.is_relative_to(root)}
    edited = [name for name in own if _has_changed(name, theirs[name])]
    shadowed = {top for top in map(_top, theirs.keys() - own) if top in theirs and _offers(root, top)}
    hidden = {name for name in theirs if _top(name) in shadowed}
    kept_aside = {name: sys.modules.pop(name) for name in hidden | (own if edited else set())}
    before = set(sys.modules)
    try:
        yield
    finally:
        for name, place in _user_modules().items():
            if name not in before and place.is_relative_to(root):
                _forget(name, place)
        sys.modules.update(kept_aside)


def _user_modules() -> dict[str, Path]:
    """Return the file or folder of each loaded module that is neither a library nor compiled."""
    found = {}
    for name, module in sys.modules.copy().items():
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if not isinstance(spec, ModuleSpec) or name == "__main__":
            continue
        place = spec.origin if spec.origin and spec.origin.endswith(".py") else None
        if spec.origin is None:  # a package without __init__.py
            with suppress(KeyError):  # Its parent package may have been unloaded.
                place = next(iter(spec.submodule_search_locations or ()), None)
        if place and is_user_file(place):
            found[name] = Path(place).resolve()
    return found


def _has_changed(name: str, file: Path) -> bool:
    spec, state = vars(sys.modules[name])["__spec__"], None
    with suppress(OSError):
        status = file.stat()
        state = (status.st_mtime_ns, status.st_size) if spec.origin else None
    if name not in _first_seen or _first_seen[name][0] is not spec:  # a reload makes a new spec
        _first_seen[name] = spec, state
    if has_changed := _first_seen[name][1] != state:
        drop_bytecode(spec.origin)
    return has_changed


def _top(name: str) -> str:
    return name.partition(".")[0]


def _offers(root: Path, top: str) -> bool:
    """Tell whether the project has a module of this name. A folder without `__init__.py` counts only for a package."""
    spec = PathFinder.find_spec(top, [str(root)])
    return spec is not None and (spec.origin is not None or hasattr(sys.modules[top], "__path__"))


def _forget(name: str, file: Path) -> None:
    module = sys.modules.pop(name)
    parent, _, attribute = name.rpartition(".")
    if parent in sys.modules and vars(sys.modules[parent]).get(attribute) is module:
        delattr(sys.modules[parent], attribute)
    with suppress(OSError):
        if file.stat().st_mtime > time.time() - 2:
            drop_bytecode(vars(module)["__spec__"].origin)


def drop_bytecode(source: str | Path | None) -> None:
    """Bytecode is checked against whole seconds, so it could hide an edit that keeps the file's size."""
    if source is not None and Path(source).suffix == ".py":
        with suppress(OSError):
            os.unlink(cache_from_source(source))
