"""Finds the datasets that a command was asked for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pixie import files
from pixie.datasets.documents import DOCUMENT_SUFFIXES
from pixie.datasets.problems import problems_of
from pixie.datasets.reading import Dataset, read_dataset
from pixie.errors import FileFormatError, MechanicalError, UsageError, did_you_mean
from pixie.project import Project


@dataclass
class Found:
    datasets: list[Dataset] = field(default_factory=list)
    problems: list[tuple[Path, MechanicalError]] = field(default_factory=list)
    unused: list[Path] = field(default_factory=list)
    """JSONL files that no dataset names. Their entries do not run."""


def find_datasets(project: Project, paths: Sequence[str | Path] = ()) -> Found:
    """Read the datasets in `paths`, which are files, folders or names. With no paths, read all in the workspace."""
    if not paths and not project.dataset_dir.is_dir():
        raise UsageError(
            f"nothing to run: there is no {files.shown(project.dataset_dir)} folder",
            "Run `pixie init` to create the workspace.",
        )
    targets = [target for path in paths for target in _targets(project, Path(path))] or [project.dataset_dir]
    candidates = dict.fromkeys(file.resolve() for target in targets for file in _files_in(target))
    found = Found()
    for path in candidates:
        # A folder here could not be listed. Trying to read it gives an error that says why.
        if path.suffix.lower() in DOCUMENT_SUFFIXES or os.path.isdir(path):
            try:
                found.datasets.append(_with_unique_name(read_dataset(path, project.root), found.datasets))
            except MechanicalError as error:
                found.problems += [(path, problem) for problem in problems_of(error)]
    sources = {source.resolve() for dataset in found.datasets if (source := dataset.entries_path)}
    found.problems = [(path, problem) for path, problem in found.problems if path not in sources]
    if not found.problems:
        found.unused = [one for one in candidates if one.suffix.lower() == ".jsonl" and one not in sources]
    return found


def _with_unique_name(dataset: Dataset, earlier: list[Dataset]) -> Dataset:
    for other in earlier:
        if other.name == dataset.name:
            raise FileFormatError(
                f"{files.shown(dataset.path)}: the name {dataset.name!r} is taken by {files.shown(other.path)}",
                'Give it another "name": recordings and comparisons go by it.',
            )
    return dataset


def files_named(project: Project, name: str) -> list[Path]:
    """Return the workspace's dataset files with this file name or, failing that, with this "name" key."""
    known = _documents(project)
    if named := [file for file in known if name in (file.stem, file.name)]:
        # A table often has the name of the dataset that reads it.
        return named if len(named) == 1 else [file for file in named if _name_in(file)] or named
    return [file for file in known if _may_be_named(file, name) and _name_in(file) == name]


def _may_be_named(path: Path, name: str) -> bool:
    """Search a file's text for a "name" key that could have this value, which is far quicker than parsing it."""
    start = re.split(r"[^\w-]", name, flags=re.ASCII)[0]  # Any other character may be escaped.
    with suppress(MechanicalError):
        # In YAML, an anchor, an alias, a tag, a comment or a block's sign can come before the value.
        return bool(re.search(rf"""name["']?\s*:\s*(?:["']?{start}|[&*!#|>])""", files.read_text(path)))
    return False


def _name_in(path: Path) -> str | None:
    with suppress(MechanicalError):
        return read_dataset(path).name
    return None


def _documents(project: Project) -> list[Path]:
    return [file for file in _files_in(project.dataset_dir) if file.suffix.lower() in DOCUMENT_SUFFIXES]


def _targets(project: Project, path: Path) -> list[Path]:
    if path.suffix.lower() in DOCUMENT_SUFFIXES and os.path.isfile(path):
        return [path]
    if len(path.parts) == 1 and (named := files_named(project, str(path))):
        return named
    if os.path.isdir(path):
        return [path]
    if os.path.exists(path):
        raise UsageError(
            f"{files.shown(path)} is not a dataset",
            'A dataset is a .json or .yaml file. It can name a JSONL file as its "entries".',
        )
    fix = did_you_mean(path.stem, [file.stem for file in _documents(project)])
    raise UsageError(f"no dataset at {path}", fix or "Run `pixie init` to create a sample.")


def _files_in(target: Path) -> list[Path]:
    if target.is_file():
        return [target]
    return sorted(_files_under(target, ())) if target.is_dir() else []


def _files_under(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the files under a folder, following links, unlike `rglob`. A folder that cannot be listed is yielded itself."""
    if (real := folder.resolve()) in above:  # A link leads back to a folder above.
        return
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError:
        yield folder
        return
    for path in paths:
        if os.path.isdir(path):
            yield from _files_under(path, (*above, real))
        elif not path.name.endswith(".schema.json"):
            yield path
