"""This module describes one row, failure or error, mostly as labelled pieces of safe text."""

from __future__ import annotations

import shlex
from os.path import commonprefix
from typing import TYPE_CHECKING

from pixie.analysis.summary import ErrorGroup
from pixie.errors import listing
from pixie.evaluators.protocol import FORBIDDEN, SEARCHED
from pixie.model.compared import Compared
from pixie.model.results import EntryResult, TrialResult
from pixie.model.rows import ErrorRow, PendingGrade, Row, Score
from pixie.plain import UNSET, Json
from pixie.reports import text

if TYPE_CHECKING:
    from pixie.store.reader import StoredRun

Details = list[tuple[str, str]]
_PRINTED_LINES = 20
_TURNS_SHOWN = 5
_EASY_TO_SCAN = 120
_BY_ROLE = {
    None: Compared("expected", "equal"),
    SEARCHED: Compared("expected", "present"),
    FORBIDDEN: Compared("forbidden", "absent"),
}


def compared_in(trial: TrialResult, row: Row) -> list[Compared]:
    """Return what the evaluator declared, or else the expectation in the role that the evaluator gives it."""
    if isinstance(row, Score) and row.compared is not None:
        return row.compared
    if (checks := trial.checks_of(row)).expectation is UNSET:
        return []
    role = checks.expectation_roles.get(row.evaluator or "")
    return [_BY_ROLE.get(role) or Compared("expected", "other")]


def grade_command(run: StoredRun, name: str, trial: TrialResult, row: Row) -> str:
    """Return the command that grades this row of the run called `name`, without its score and reasoning."""
    flags = {
        "dataset": run.datasets[trial.dataset].name if len(run.datasets) > 1 else None,
        "entry": trial.id,
        "trial": trial.info.trial + 1 if run.info.settings.repeat > 1 else None,
        "turn": row.turn,
        "evaluator": row.evaluator,
    }
    words = [word for flag, value in flags.items() if value is not None for word in (f"--{flag}", str(value))]
    return shlex.join(["pixie", "grade", name, *words])


def row_parts(trial: TrialResult, row: Row) -> tuple[str, str, str]:
    """Return a row's evaluator, its result and the reason, as text."""
    status = trial.row_status(row)
    if isinstance(row, Score):
        result = text.score_text(row.score, trial.min_score(row))
        result += f" < {text.mark_text(trial.min_score(row))}" if status == "failed" else ""
        reason = row.reasoning
    elif isinstance(row, PendingGrade):
        result, reason = "pending", row.criteria
    else:
        result, reason = text.one_line(row.error.type) + ":", row.error.message
    return text.one_line(row.label or "run"), result, text.one_line(reason, 600)


def failure_details(entry: EntryResult) -> Details:
    """Describe the entry's first trial with a score below its mark. Return nothing if it has none."""
    for trial in entry.trials:
        if failed := [row for row in trial.rows if trial.row_status(row) == "failed"]:
            break
    else:
        return []
    found: Details = []
    if len(entry.trials) > 1:
        marks = "".join(text.MARKS[one.status] for one in entry.trials[:60])
        found.append(("trials", f"{marks}  showing trial {trial.info.trial + 1}"))
    turns = list(dict.fromkeys(row.turn for row in failed))
    for turn in turns[:_TURNS_SHOWN]:
        found += _failure_in_turn(trial, [row for row in failed if row.turn == turn])
    if others := turns[_TURNS_SHOWN:]:
        found.append(("also", listing((row.label for row in failed if row.turn in others), 20)))
    if "app" in trial.info.usage and trial.info.usage["app"].cut_off:
        found.append(("note", "an LLM reply was cut off at its token limit"))
    return found + _printed(trial.evidence.printed)


def _failure_in_turn(trial: TrialResult, failed: list[Row]) -> Details:
    """Rows that wanted and got the same are listed together, above those values."""
    asked: Details = []
    if (turn := failed[0].turn) is not None:
        asked.append(("user", text.shortened(text.value_text(trial.evidence_of(None, turn).inputs[0].value))))
    by_values: dict[tuple[tuple[str, str], ...], list[Row]] = {}
    for row in failed:
        by_values.setdefault(tuple(_wanted_and_got(trial, row)), []).append(row)
    pieces: Details = []
    for values, rows in by_values.items():
        pieces += [*(("score", " ".join(row_parts(trial, row)).rstrip()) for row in rows), *asked, *values]
        asked = []
    return pieces


def _wanted_and_got(trial: TrialResult, row: Row) -> Details:
    compared, expectation = compared_in(trial, row), trial.checks_of(row).expectation
    has_own = any(one.kind == "got" for one in compared)
    values = [expectation if one.value is UNSET else one.value for one in compared]
    shown = list(map(_items_text if has_own else text.value_text, values))
    found = [
        (text.one_line(one.label, 9), text.shortened(value))
        for one, value in zip(compared, shown, strict=True)
    ]
    if not has_own:
        actual = text.value_text(trial.actual(row.evaluator, row.turn))
        found.append(("actual", text.shortened(actual)))
        if compared and compared[0].kind == "equal":
            found += _first_difference(shown[0], actual)
    return found


def _items_text(value: Json) -> str:
    """Calls and ids are listed without quotes, which would have to be escaped inside a call's arguments."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value) or "(nothing)"
    return text.value_text(value)


def fixes(group: ErrorGroup) -> dict[str, list[tuple[str, str]]]:
    """Return each distinct fix, with the entries that it mends. Errors with one cause may each need their own."""
    found: dict[str, list[tuple[str, str]]] = {group.row.error.fix: []}
    for key, row in group.examples:
        found.setdefault(row.error.fix, []).append(key)
    return {fix: keys for fix, keys in found.items() if fix}


def other_messages(group: ErrorGroup) -> str:
    """List the other messages of an exception that one line of the app raised in several entries."""
    _, *others = dict.fromkeys([group.row.error.message, *(row.error.message for _, row in group.examples)])
    if group.row.kind != "app":
        return ""
    return "; ".join([text.one_line(other, 120) for other in others[:5]] + ["…"] * (len(others) > 5))


def error_headline(row: ErrorRow) -> str:
    return f"{text.one_line(row.error.type)}: {text.shortened(str(row.error.message))}"


def error_details(group: ErrorGroup) -> Details:
    error, affected = group.row.error, group.affected
    found = [
        ("dataset", text.one_line(group.dataset or "")),
        ("entries" if affected.count > 1 else "entry", text.ids_text(affected)),
        ("turn", str(group.row.turn or "") if not affected.count else ""),
        ("evaluator", text.one_line(group.row.evaluator or "")),
        ("also as", other_messages(group)),
        ("detail", text.shortened(error.detail, 60, 6000)),
        *_printed(group.printed),
    ]
    own = fixes(group)
    for fix, keys in own.items():
        mended = f"for {text.one_line(', '.join(entry_id for _, entry_id in keys))}: " if len(own) > 1 else ""
        found.append(("fix", mended + text.shortened(fix)))
    if len(own) > 1 and affected.count > len(group.examples):
        found.append(("note", "each of the other entries has its own fix, which `pixie view` shows"))
    return [(label, piece) for label, piece in found if piece]


def error_text(group: ErrorGroup) -> str:
    return f"{error_headline(group.row)}\n{as_lines(error_details(group))}".rstrip()


def as_lines(details: Details) -> str:
    return "\n".join(f"{label:<10}" + piece.replace("\n", "\n" + " " * 10) for label, piece in details)


def _first_difference(expected: str, actual: str) -> Details:
    """Show where two long values that start alike first differ, which is hard to see or has been cut off."""
    if len(expected) < _EASY_TO_SCAN or expected[:_EASY_TO_SCAN] != actual[:_EASY_TO_SCAN]:
        return []
    both = [text.safe(value).replace("\n", "\\n") for value in (expected, actual)]
    if both[0] == both[1]:
        return []
    start = max(0, len(commonprefix(both)) - 20)  # noqa: RUF071
    left, right = (f"…{value[start : start + 50]}{'…' * (len(value) > start + 50)}" for value in both)
    return [("differs", f"expected {left}\nactual   {right}")]


def _printed(printed: str) -> Details:
    lines = text.safe(printed).strip("\n").splitlines()
    earlier = [f"… {len(lines) - _PRINTED_LINES:,} earlier lines"] if len(lines) > _PRINTED_LINES else []
    shown = earlier + [line[:300] for line in lines[-_PRINTED_LINES:]]
    return [("printed", "\n".join(shown))] if lines else []
