"""`pixie init`"""

from pathlib import Path
from typing import Annotated

import typer

from pixie import files
from pixie.errors import UsageError
from pixie.project import load_project
from pixie.reports.text import safe

SCAFFOLD = Path(__file__).parents[1] / "scaffold"
_FILES = {
    "__init__.py": None,
    ".gitignore": "gitignore",
    "run_app.py": "run_app.py.txt",
    "evaluators.py": "evaluators.py.txt",
    "datasets/sample.json": "sample.json",
}


def command(
    root: Annotated[Path | None, typer.Argument(help="The workspace folder. Default: pixie_qa.")] = None,
) -> None:
    """Create the workspace, with a sample that passes. Adds what is missing and overwrites nothing."""
    project = load_project()
    workspace = root.resolve() if root else project.workspace
    if (workspace / "pixie" / "__init__.py").exists():
        raise UsageError(f"{files.shown(workspace)} holds pixie's own source", "Name another folder.")
    for name, template in _FILES.items():
        path = workspace / name
        if not path.exists():
            content = files.read_text(SCAFFOLD / template) if template else ""
            files.write_atomically(path, content.replace("WORKSPACE", project.relative(workspace)))
            print(f"created {safe(files.shown(path))}")
    try:
        (workspace / "results").mkdir(exist_ok=True)
    except OSError as error:
        raise files.cannot_write(workspace / "results", error) from None
    if workspace != project.workspace:
        relative = safe(project.relative(workspace))
        print(
            f'\nTo use it, set PIXIE_ROOT={relative}, or root = "{relative}" under [tool.pixie] in pyproject.toml.'
        )
    print("\nNext: pixie test -v")
