"""Reads the samples of OpenAI evals, which have `input` and `ideal`. How they are scored is not in the file."""

from __future__ import annotations

from collections.abc import Iterator

from pixie.datasets.importers.cases import Case, Format, by_lower_name
from pixie.datasets.importers.chat_samples import lone_message, sample_case, short_answer_evaluator
from pixie.datasets.tabular.tables import Table

_KEYS = ("input", "ideal")


def _read(table: Table) -> Iterator[Case]:
    for number, written in table.whole_rows(_KEYS if table.is_text else ["input"]):
        row = by_lower_name(written, _KEYS)
        case = sample_case(table, number, row.pop("input", None), row.pop("ideal", None))
        case.keep(row)
        yield case


FORMAT = Format(
    "OpenAI evals' samples",
    lambda table: table.names.issuperset(_KEYS),
    _read,
    lone_message,
    short_answer_evaluator,
)
