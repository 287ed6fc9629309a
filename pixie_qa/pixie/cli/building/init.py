"""This module defines `pixie init`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from pixie import files, plain
from pixie.datasets.schema import SCHEMA_FILE, dataset_schema, schema_link
from pixie.errors import UsageError
from pixie.evaluators.registry import BUILTINS
from pixie.project import load_project
from pixie.reports.text import safe

SKILL_FILE = ".claude/skills/pixie/SKILL.md"
_TEMPLATES = {".gitignore": "gitignore", "run_app.py": "run_app.py.txt", "evaluators.py": "evaluators.py.txt"}


def command(
    root: Annotated[Path | None, typer.Argument(help="The workspace folder. Default: pixie_qa.")] = None,
    skill: Annotated[
        bool, typer.Option("--skill", help=f"Also write {SKILL_FILE}, for a coding agent.")
    ] = False,
) -> None:
    """Create the workspace, with a sample that passes. Adds what is missing and overwrites nothing."""
    project = load_project()
    workspace = root.resolve() if root else project.workspace
    relative = project.relative(workspace)
    if (workspace / "pixie" / "__init__.py").exists():
        raise UsageError(f"{files.shown(workspace)} holds pixie's own source", "Name another folder.")
    sample = (
        project.dataset_dir if project.settings().dataset_dir else workspace / "datasets"
    ) / "sample.json"
    contents = {
        workspace / "__init__.py": "",
        **{workspace / name: scaffold_text(template) for name, template in _TEMPLATES.items()},
        workspace / SCHEMA_FILE: plain.dumps_indented(dataset_schema(sorted(BUILTINS))) + "\n",
        sample: scaffold_text("sample.json").replace("SCHEMA", schema_link(workspace, sample)),
        **({project.root / SKILL_FILE: scaffold_text("skill.md")} if skill else {}),
    }
    for path, content in contents.items():
        if not os.path.lexists(path):
            files.write_atomically(path, content.replace("WORKSPACE", relative))
            print(f"created {safe(files.shown(path))}")
    try:
        (workspace / "results").mkdir(exist_ok=True)
    except OSError as error:
        raise files.cannot_write(workspace / "results", error) from None
    if workspace != project.workspace:
        shown = safe(relative)
        print(
            f'\nTo use it, set PIXIE_ROOT={shown}, or root = "{shown}" under [tool.pixie] in pyproject.toml.'
        )
    print("\nNext: pixie test -v")


def scaffold_text(name: str) -> str:
    return files.read_text(Path(__file__).parents[2] / "scaffold" / name)
