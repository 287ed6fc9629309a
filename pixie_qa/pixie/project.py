"""Finds the user's project, its workspace and its settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pixie import files, redaction, settings
from pixie.env_file import load_env_file, read_env_file
from pixie.errors import FileFormatError
from pixie.settings import Settings

if TYPE_CHECKING:
    from pixie.model.variant import Variant


@dataclass(frozen=True)
class Project:
    root: Path
    configured: Mapping[str, object] = field(default_factory=dict)
    """The settings in `[tool.pixie]`, which a dataset's own keys override."""
    overrides: Mapping[str, object] = field(default_factory=dict)
    """The settings from flags and variables, which override a dataset's keys."""
    variants: Mapping[str, object] = field(default_factory=dict)
    """The table `[tool.pixie.variants]`. Each variant is checked when it is used."""
    variant: Variant | None = None
    """The one that is being run."""

    def settings(self, dataset_keys: Mapping[str, object] | None = None) -> Settings:
        chosen = {**self.configured, **(dataset_keys or {}), **self.overrides}
        # Concurrency counts per worker, and workers are for apps that cannot share a process.
        if "workers" in chosen:
            chosen.setdefault("concurrency", 1)
        return Settings.model_validate(chosen)

    @property
    def workspace(self) -> Path:
        return (self.root / self.settings().root).resolve()

    @property
    def dataset_dir(self) -> Path:
        chosen = self.settings().dataset_dir
        return self.root / chosen if chosen else self.workspace / "datasets"

    @property
    def results_dir(self) -> Path:
        return self.workspace / "results"

    @property
    def all_recordings_dir(self) -> Path:
        return self.workspace / "recordings"

    @property
    def recordings_dir(self) -> Path:
        """A variant's are a level deeper than a dataset's, where pruning those of the app does not reach."""
        return self.all_recordings_dir / (f"_variant-{self.variant.name}" if self.variant else "")

    @property
    def replies_dir(self) -> Path:
        return self.workspace / ".replies"

    def relative(self, path: Path) -> str:
        """Return a path from the project root, which is the same on every machine that has the project."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def set_variant_variables(self) -> None:
        if self.variant:
            os.environ.update(self.variant.env)
            redaction.configure()  # One of them may be a secret.

    def make_importable(self) -> None:
        if str(self.root) not in sys.path:
            sys.path.insert(0, str(self.root))


def load_project(start: Path | None = None, **flags: object) -> Project:
    """Find the project from `start` upward and load its `.env`. Flags that are None were not given."""
    root, table = _find_root((start or Path.cwd()).resolve())
    load_env_file(root / ".env")
    project = _checked_project(root, table, flags)
    redaction.configure(project.settings().redact)
    return project


def _checked_project(root: Path, table: dict[str, object], flags: Mapping[str, object]) -> Project:
    if not isinstance(variants := table.pop("variants", {}), dict):
        raise FileFormatError(
            "pyproject.toml, [tool.pixie] variants: it is not a table", "Write it as [tool.pixie.variants]."
        )
    return Project(
        root,
        settings.checked(table, "pyproject.toml, [tool.pixie] {key}"),
        settings.from_environment() | settings.checked(flags, "--{flag}"),
        variants,
    )


def redact_patterns() -> tuple[str, ...]:
    """Read only the `redact` setting, without changing the environment of the app that asks."""
    root, table = _find_root(Path.cwd().resolve())
    # The app may have emptied a named pipe into its environment already.
    text = (read_env_file(root / ".env", is_needed=False) | dict(os.environ)).get("PIXIE_REDACT")
    patterns = settings.as_list("redact", text) if text else table.get("redact", ())
    return Settings.model_validate(settings.checked({"redact": patterns}, "{key}")).redact


def find_results_dir() -> Path:
    """Find the results folder, without changing the environment of the app that asks."""
    return _checked_project(*_find_root(Path.cwd().resolve()), {}).results_dir


def is_workspace(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() or (folder / "datasets").is_dir()


def _find_root(start: Path) -> tuple[Path, dict[str, object]]:
    for folder in (start, *start.parents):
        table = _pixie_table(folder / "pyproject.toml")
        if table is not None or is_workspace(folder / "pixie_qa"):
            return folder, table or {}
    return start, {}


def _pixie_table(path: Path) -> dict[str, object] | None:
    if not path.is_file() or "pixie" not in (text := files.read_text(path)):
        return None
    import tomllib

    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise FileFormatError(f"{files.shown(path)}: {error}", "Correct the TOML there.") from None
    except RecursionError:
        raise files.nested_too_deep(files.shown(path)) from None
    match document:
        case {"tool": {"pixie": dict(table)}}:
            return {key.replace("-", "_"): value for key, value in table.items()}
        case {"tool": {"pixie": _}}:  # Ignoring it could make a replayed run go live.
            raise FileFormatError(
                f"{files.shown(path)}: tool.pixie is not a table", "Write it as [tool.pixie]."
            )
    return None
