"""Reading a project's `.env`. A slip in one of pixie's settings is refused: it could send a replayed run live."""

from __future__ import annotations

import io
from pathlib import Path

from pixie import files
from pixie.errors import FileFormatError
from pixie.instrument import redaction
from pixie.settings import VARIABLES

_PREFIX = "PIXIE_"
_OF_PIXIE_QA = ("PIXIE_RATE_LIMIT_RPS", "PIXIE_RATE_LIMIT_TPS")  # near ours, and harmless


def read_env_file(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv.main import resolve_variables
    from dotenv.parser import parse_stream

    text = files.read_text(path)
    if "\0" in text:
        raise FileFormatError(
            f"{files.shown(path)}: not UTF-8 text", "Save the file with the UTF-8 encoding."
        )
    pairs = []
    for binding in parse_stream(io.StringIO(text, newline=None)):
        written, name = binding.original.string, binding.key or ""
        line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        place = f"{files.shown(path)}, line {line}"
        is_assignment = binding.value is not None and not binding.error
        if not is_assignment and (binding.error or name) and _PREFIX in written.partition("#")[0].upper():
            raise FileFormatError(
                f"{place}: not an assignment", "Write it as PIXIE_NAME=value, with quotes closed."
            )
        if is_assignment:
            pairs.append(
                (_our_name(name, place) if name.upper().startswith(_PREFIX) else name, binding.value)
            )
    values = {name: value or "" for name, value in resolve_variables(pairs, override=False).items()}
    for (
        name,
        value,
    ) in values.items():  # also one that the environment overrides: the app may read the file itself
        if redaction.looks_secret(name, value):
            redaction.keep_secret(value)
    return values


def _our_name(name: str, place: str) -> str:
    if name.upper() in (*VARIABLES, *_OF_PIXIE_QA):
        return name.upper()
    from rapidfuzz.distance import OSA

    for known in VARIABLES:
        if OSA.distance(name.upper(), known) <= min(2, (len(known) - len(_PREFIX)) // 3):
            raise FileFormatError(f"{place}: {name} is not a setting", f"Did you mean {known}?")
    return name
