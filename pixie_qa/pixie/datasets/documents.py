"""Reading a JSON or YAML file into plain JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pixie import files

YAML_SUFFIXES = (".yaml", ".yml")
DOCUMENT_SUFFIXES = (".json", *YAML_SUFFIXES)


def read_document(path: Path) -> Any:
    if path.suffix.lower() in YAML_SUFFIXES:
        from pixie.datasets.yaml_files import read_yaml

        return read_yaml(path)
    return files.read_json(path)
