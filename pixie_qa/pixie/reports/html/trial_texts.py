"""This module turns a trial into the texts that the page reads, whether from its own file or from the server.

There are five: the config and the evaluations, then the inputs, the outputs, the trace and what was printed. Each is
JSONL, so that the stored files go in as they are, without being parsed. store.js is the reader.
"""

from __future__ import annotations

import re
from contextlib import suppress

from pixie import files, media, plain, redaction
from pixie.errors import FileFormatError
from pixie.model import codec
from pixie.model.results import TrialResult
from pixie.model.rows import PendingGrade, Row, Score
from pixie.plain import Json, JsonObject
from pixie.reports import text
from pixie.reports.details import compared_in, grade_command
from pixie.reports.html.cutting import fitted
from pixie.store.reader import StoredRun
from pixie.store.run_files import REFERENCE, as_references, has_reference

TRIAL_CHARACTERS = 1_000_000
_UNREADABLE = "unreadable"  # not JSON, so the page says that the file could not be read


def trial_texts(run: StoredRun, trial: TrialResult, room: int) -> tuple[list[str], bool]:
    """Return the texts, cut to about `room` characters, and whether anything was cut. Pass each to `redacted`."""
    rows = "\n".join([plain.dumps(codec.encode(row)) for row in (trial.info, *trial.rows)])
    if media.may_be_in(plain.to_bytes(rows)):  # Reading the trial put its files back.
        rows = "\n".join([plain.dumps(as_references(codec.encode(row))) for row in (trial.info, *trial.rows)])
    *jsonl, printed = run.evidence_texts(trial)
    texts = [rows, *[_UNREADABLE if one is None else one.replace("\0", "\ufffd") for one in jsonl]]
    texts.append(_UNREADABLE if printed is None else printed and plain.dumps(printed))
    is_cut = sum(map(len, texts)) > room and _shrink(texts, room)
    labels = [_labels(run, trial, row) for row in trial.rows]
    about = {"place": run.place_of(trial), "status": trial.status, "labels": labels, "cut": is_cut}
    texts[0] = f"{plain.dumps(about)}\n{texts[0]}"
    return texts, is_cut


def redacted(lines: str) -> str:
    """Remove the secrets that have been named since the run."""
    if not redaction.may_hold_secret(lines):
        return lines
    rows = parsed(lines)
    return _UNREADABLE if rows is None else "\n".join(map(plain.dumps, redaction.redact(rows)))


def parsed(lines: str) -> list[Json] | None:
    with suppress(FileFormatError):
        return [
            files.parse_json(line, "") for line in lines.removeprefix("\ufeff").split("\n") if line.strip()
        ]
    return None


def title_from(inputs: str) -> str:
    """Take the title from the inputs that were just read, which saves reading the trial's evidence again."""
    (first,) = parsed(inputs.partition("\n")[0]) or [None]
    title = text.values_text(first.get("value", "")) if isinstance(first, dict) else ""
    return (
        re.sub(rf"(data:\S{{0,200}};base64,)?{REFERENCE.pattern}", "[file]", title)
        if has_reference(title)
        else title
    )


def _labels(run: StoredRun, trial: TrialResult, row: Row) -> JsonObject:
    """Return what the page shows of a row and must not work out itself, worded as in every other report."""
    mark = trial.min_score(row)
    labels: JsonObject = {"status": trial.row_status(row), "passMark": text.mark_text(mark)}
    if isinstance(row, Score):
        labels["score"] = text.score_text(row.score, mark)
    elif isinstance(row, PendingGrade):
        labels["command"] = grade_command(run, run.folder.name, trial, row)
    if getattr(row, "compared", None) is None:
        labels["compared"] = [{"label": one.label, "kind": one.kind} for one in compared_in(trial, row)]
    return labels


def _shrink(texts: list[str], room: int) -> bool:
    """Cut the texts that take more than an even share of what the smaller ones leave. Tell whether any was cut."""
    has_lost = False
    for done, at in enumerate(sorted(range(len(texts)), key=lambda at: len(texts[at]))):
        share = max(room, 0) // (len(texts) - done)
        if len(texts[at]) > share:
            rows = parsed(texts[at])
            texts[at] = _UNREADABLE if rows is None else fitted(rows, share, keep_rows=at == 0)
            has_lost = has_lost or parsed(texts[at]) != rows
        room -= len(texts[at])
    return has_lost
