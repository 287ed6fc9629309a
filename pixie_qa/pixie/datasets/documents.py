"""Reads JSON and YAML as plain JSON. A key that is given twice is refused, since its first value would be lost."""

from __future__ import annotations

import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from jiter import from_json

from pixie import files
from pixie.errors import FileFormatError
from pixie.plain import Json, JsonObject

YAML_SUFFIXES = (".yaml", ".yml")
DOCUMENT_SUFFIXES = (".json", *YAML_SUFFIXES)
MAX_YAML_BYTES = 16 << 20
_parse = partial(from_json, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="all")


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def check_size(path: Path) -> None:
    """Refuse a file that is too large to read whole. The limit is lower for YAML, which is far slower to parse."""
    most = MAX_YAML_BYTES if is_yaml(path) else files.MAX_DOCUMENT_BYTES
    with suppress(OSError):  # Reading the file will report this.
        if path.stat().st_size > most:
            raise FileFormatError(
                f"{files.shown(path)}: larger than {most >> 20:,} MiB",
                "Put its entries or rows in a JSONL file, which is read a line at a time."
                if path.suffix.lower() in DOCUMENT_SUFFIXES
                else "Change it with another tool: pixie rewrites a file whole.",
            )


def read_document(path: Path) -> Json:
    check_size(path)
    data = files.read_bytes(path)
    if not is_yaml(path):
        # Decoding a large file first would triple the memory.
        with suppress(ValueError), without_collecting():
            return _parse(data)
    return parse_document(files.text_of(data, path), path)


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which can take most of the time of reading many objects that form no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse_document(text: str, path: Path) -> Json:
    if is_yaml(path):
        from pixie.datasets.yaml_files import parse_yaml

        return parse_yaml(text, path)
    with without_collecting():
        return parse_json(text, path)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines of a JSONL file that are not blank, with their numbers."""
    return (pair for pair in files.read_lines(path) if not pair[1].isspace())


def parse_json(text: str, path: Path, line: int | None = None) -> Json:
    """Parse a whole file's text, or the text of its given line."""
    try:
        return _parse(text.encode())
    except ValueError as error:
        refusal = str(error)
    if line and text.strip() in ("[", "{"):
        raise FileFormatError(
            f"{files.shown(path)}, line {line}: the JSON goes on over several lines",
            "JSONL has one whole object on each line. A list of objects belongs in a .json file.",
        )
    # The standard parser gives better errors, and reads what jiter refuses, such as a lone surrogate.
    files.parse_json(text.rstrip("\n"), path, line)
    if line is None and (found := re.search(r"^Detected duplicate key .* at line (\d+)", refusal)):
        line = int(found[1])

    def without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
        members: JsonObject = {}
        for key, value in pairs:
            if key in members:
                place = files.shown(path) + (f", line {line}" if line else "")
                raise FileFormatError(f"{place}: the key {key!r} is given twice", "Keep one of the two.")
            members[key] = value
        return members

    return json.loads(text, object_pairs_hook=without_repeats)
