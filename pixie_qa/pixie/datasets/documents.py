"""Reading JSON and YAML into plain JSON. A key given twice is refused: its first value would be lost."""

from __future__ import annotations

import gc
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jiter import from_json

from pixie import files
from pixie.errors import FileFormatError

YAML_SUFFIXES = (".yaml", ".yml")
DOCUMENT_SUFFIXES = (".json", *YAML_SUFFIXES)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def read_document(path: Path) -> Any:
    return parse_document(files.read_text(path), path)


def parse_document(text: str, path: Path) -> Any:
    if is_yaml(path):
        from pixie.datasets.yaml_files import parse_yaml

        return parse_yaml(text, path)
    was_collecting = gc.isenabled()
    gc.disable()  # parsing makes no garbage, and collecting during it can take most of the time
    try:
        return parse_json(text, path)
    finally:
        if was_collecting:
            gc.enable()


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a JSONL file that are not blank, with their numbers."""
    with files.reading(path), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                yield number, line


def parse_json(text: str, path: Path, line: int | None = None) -> Any:
    """Parse a whole file's text, or the text of its given line."""
    try:
        return from_json(text.encode(), allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        refusal = str(error)
    if line and text.strip() in ("[", "{"):
        raise FileFormatError(
            f"{files.shown(path)}, line {line}: the JSON goes on over several lines",
            "JSONL has one whole object on each line. A list of objects belongs in a .json file.",
        )
    # The standard parser words the errors, and reads what jiter will not, such as half an emoji.
    files.parse_json(text.rstrip("\n"), path, line)
    if line is None and (found := re.search(r"^Detected duplicate key .* at line (\d+)", refusal)):
        line = int(found[1])

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                place = files.shown(path) + (f", line {line}" if line else "")
                raise FileFormatError(f"{place}: the key {key!r} is given twice", "Keep one of the two.")
            members[key] = value
        return members

    return json.loads(text, object_pairs_hook=without_repeats)
