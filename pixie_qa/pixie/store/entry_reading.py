"""This module reads a trial back from the files of its folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import jiter

from pixie import files, plain, redaction
from pixie.errors import EvaluatorError, FileFormatError, MechanicalError
from pixie.model import codec
from pixie.model.captures import NamedData
from pixie.model.events import EventLines
from pixie.model.results import TrialInfo, TrialResult, Turn
from pixie.model.rows import PendingGrade, Row, Score, decode_row, error_row, errors_in, label_of
from pixie.plain import Json
from pixie.store import run_files
from pixie.store.layout import CONFIG, EVALUATIONS, INPUTS, OUTPUTS, PRINTED, TRACE

T = TypeVar("T")
_parse = partial(jiter.from_json, allow_inf_nan=False)
_needs_care = redaction.searcher(r"\[(?:file|text):|[0-9][eE]\+?[0-9]{3,}\s*[,\]}]")
"""It finds a reference to a file, and a number that jiter would read as infinity."""
_RESTORE_IT = "Restore the file, or run again."


def read_model(kind: type[T], path: Path | str, stored: Json = plain.UNSET) -> T:
    """Decode a JSON file of the results, or what has already been read from it."""
    try:
        return codec.decode(kind, files.read_json(path) if stored is plain.UNSET else stored)
    except codec.DecodeError as problem:
        raise FileFormatError(f"{files.shown(path)}: {problem}", _RESTORE_IT) from None


def read_trial(folder: Path | str, dataset: int, index: int) -> TrialResult:
    """Read the trial as it stands now. A row that an editor left unusable becomes a mechanical error."""
    path = f"{folder}/{CONFIG}"
    info = read_model(TrialInfo, path, _read_document(path))
    try:
        rows = _current_rows(f"{folder}/{EVALUATIONS}", info)
    except MechanicalError as error:
        rows = [error_row(error)]
    return TrialResult(dataset, index, info, rows, partial(_read_turns, folder, info))


@dataclass
class _TrialKey:
    id: str
    trial: int = 0


def read_trial_key(folder: str) -> tuple[str, int]:
    """Return the entry's id and the trial's number, without reading the trial's rows."""
    key = read_model(_TrialKey, path := f"{folder}/{CONFIG}", _read_document(path))
    return key.id, key.trial


class EvidenceTexts(NamedTuple):
    """These are a trial's files as unparsed text, the first three as JSONL. One that cannot be read is None."""

    inputs: str | None
    outputs: str | None
    events: str | None
    printed: str | None


def read_evidence_texts(folder: str) -> EvidenceTexts:
    def read(name: str) -> str | None:
        try:
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                text = file.readall().decode("utf-8", "replace")
            return (
                run_files.with_texts(text, Path(folder).parents[1])
                if "[text:" in text and name != PRINTED
                else text
            )
        except OSError as error:
            return "" if name in (TRACE, PRINTED) and isinstance(error, FileNotFoundError) else None

    return EvidenceTexts(*map(read, (INPUTS, OUTPUTS, TRACE, PRINTED)))


def _current_rows(path: str, info: TrialInfo) -> list[Row]:
    rows: list[Row] = []
    scored: set[tuple[str, int | None]] = set()
    for number, line in _numbered_lines(path):
        try:
            row = decode_row(line)
            if isinstance(row, Score):
                if (row.evaluator, row.turn) in scored:
                    raise codec.DecodeError(
                        f"a second score for {row.label}; `pixie grade` keeps a grade beside a judge's score"
                    )
                scored.add((row.evaluator, row.turn))
        except codec.DecodeError as problem:
            name = line.get("evaluator") if isinstance(line, dict) else None
            fix = 'A graded row is {"evaluator": NAME, "score": 0 to 1, "reasoning": TEXT}.'
            error = FileFormatError(f"{files.shown(path)}, line {number}: {problem}", fix)
            row = error_row(error, name if isinstance(name, str) else None)
        rows.append(row)
    # A grade that was added below its pending row answers it.
    rows = [
        row for row in rows if not (isinstance(row, PendingGrade) and (row.evaluator, row.turn) in scored)
    ]
    if not errors_in(rows):
        answered = {(row.evaluator, row.turn) for row in rows}
        missing = [key for key in info.expected_rows() if key not in answered]
        for name, turn in missing if missing or rows else [("any evaluator", None)]:
            lack = f"{files.shown(path)} has no row for {label_of(name, turn)}"
            rows.append(error_row(EvaluatorError(lack, "Put the row back."), name, turn=turn))
    return rows


def _read_document(path: str) -> Json:
    data = files.read_bytes(path)
    values = _if_plain(data, [data])
    return values[0] if values else _parsed(files.text_of(data, path), path)


def _numbered_lines(path: str) -> Iterable[tuple[int, Json]]:
    data = files.read_bytes(path)
    if values := _if_plain(data, data.splitlines()):
        return enumerate(values, 1)
    lines = enumerate(files.text_of(data, path).split("\n"), 1)
    return ((number, _parsed(line, path, number)) for number, line in lines if line.strip())


def _if_plain(data: bytes, parts: list[bytes]) -> list[Json] | None:
    """Parse a file as pixie writes it, four times as fast as `_parsed`. Return None if it needs that function."""
    try:
        return None if _needs_care(data) else list(map(_parse, parts))
    except ValueError:
        return None


def _parsed(text: str, path: str, line: int | None = None) -> Json:
    value = files.parse_json(text, path, line)
    return run_files.unpacked(value, Path(path).parents[2]) if run_files.has_reference(text) else value


def _read_turns(folder: Path | str, info: TrialInfo) -> list[Turn]:
    def read(name: str, decode: Callable[[Json], T]) -> list[T]:
        try:
            return [decode(line) for _, line in _numbered_lines(f"{folder}/{name}")]
        except codec.DecodeError as problem:
            raise FileFormatError(f"{files.shown(f'{folder}/{name}')}: {problem}", _RESTORE_IT) from None

    named = partial(codec.decode, NamedData)
    turn = Turn(read(INPUTS, named), read(OUTPUTS, named))
    for item in turn.inputs:
        item.purpose = "input"
    state = set(info.state_rows)
    for position, item in enumerate(turn.outputs):
        item.purpose = "state" if position in state else "output"
    if os.path.exists(f"{folder}/{TRACE}"):
        turn.events = read(TRACE, EventLines().event)
    if os.path.exists(f"{folder}/{PRINTED}"):
        turn.printed = files.read_text(f"{folder}/{PRINTED}")
    return _split(turn, len(info.turns)) if info.turns else [turn]


def _split(whole: Turn, count: int) -> list[Turn]:
    """What belongs to no one turn, such as the printed text or a judge's call, goes with the last."""
    turns = [Turn() for _ in range(count)]
    numbered: dict[int | None, Turn] = dict(enumerate(turns, 1))
    for item in whole.inputs:
        numbered.get(item.turn, turns[-1]).inputs.append(item)
    for item in whole.outputs:
        numbered.get(item.turn, turns[-1]).outputs.append(item)
    for event in whole.events:
        numbered.get(event.turn, turns[-1]).events.append(event)
    turns[-1].printed = whole.printed
    return turns
