"""This module presents several runs, such as the variants of an app, as one table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from pixie import redaction
from pixie.analysis.findings import Comparison, Shift
from pixie.analysis.ranking import Ranking, Verdict
from pixie.model.results import Status
from pixie.plain import JsonObject
from pixie.reports import comparing, markdown, text
from pixie.reports.console import Console
from pixie.reports.figures import ReportTable

_HEADER = ["Measure", "Run", "Entries", "Value", "Change", "95% interval", "p, corrected", ""]
_VERDICT_STATUSES: dict[Verdict, Status] = {"winner": "passed", "broken": "mechanical_error"}


def run_names(ranking: Ranking) -> list[str]:
    """Name each run by its label, or by its id if it has none of its own."""
    sides = ranking.sides
    labels = [side.label for side in sides]
    if not labels[0] and all(side.variant for side in sides[1:]):
        labels[0] = "as is"
    counts = Counter(labels)
    return [
        text.one_line(label if label and counts[label] == 1 else side.test_id, 40)
        for label, side in zip(labels, sides, strict=True)
    ]


def verdict_text(ranking: Ranking) -> str:
    base, *_ = names = run_names(ranking)
    if ranking.winner is not None:
        return f"Best: {names[ranking.winner]}, which scores significantly better than each other run"
    ahead = ", ".join(names[position] for position in ranking.better_than_base)
    if ahead:
        return f"The data cannot pick a winner: {ahead} beat {base!r}, but no run beats all of the others"
    return {
        "broken": "No winner: not every run can be compared",
        "pending": "No winner yet: grades are pending",
        "no_difference": f"The data cannot pick a winner: no run's scores differ significantly from {base!r}",
        "undecided": "The data cannot pick a winner: no run scores significantly better than each of the others",
    }[ranking.verdict]


def verdict_status(ranking: Ranking) -> Status:
    """The verdict is shown with the mark and the colour of this entry status."""
    return _VERDICT_STATUSES.get(ranking.verdict, "pending")


def ranking_table(ranking: Ranking) -> ReportTable:
    """The table has a group of rows for each measure, and in it a row for each run."""
    rows = [
        [measure * (position == 0), *row, *[""] * (len(_HEADER) - 1 - len(row))]
        for measure, group in (*_score_groups(ranking), *_spending_groups(ranking))
        for position, row in enumerate(group)
    ]
    return ReportTable(_HEADER, rows, names=2)


def _score_groups(ranking: Ranking) -> Iterator[tuple[str, list[list[str]]]]:
    base, *names = run_names(ranking)
    groups: dict[str | None, list[list[str]]] = {}

    def add(evaluator: str | None, run: str, shift: Shift, p: str, finding: str) -> None:
        entries, before, *change = comparing.shift_cells(shift)
        groups.setdefault(evaluator, [[base, entries, before]]).append([run, entries, *change, p, finding])

    for name, comparison in zip(names, ranking.comparisons, strict=True):
        for one in comparison.evaluators:
            add(one.name, name, one.shift, comparing.p_text(one.p_corrected), comparing.FINDINGS[one.finding])
    for name, comparison in zip(names, ranking.comparisons, strict=True):
        if comparison.pass_rate:
            add(None, name, comparison.pass_rate, "", comparing.FINDINGS[comparison.pass_finding])
    return ((text.one_line(evaluator or "(pass rate)", 40), group) for evaluator, group in groups.items())


def _spending_groups(ranking: Ranking) -> Iterator[tuple[str, list[list[str]]]]:
    base, *names = run_names(ranking)
    for measure, title in comparing.SPENDING.items():
        if measure != "latency" and not any(side.usage.calls for side in ranking.sides):
            continue
        group: list[list[str]] = []
        for name, comparison in zip(names, ranking.comparisons, strict=True):
            before, after, change = comparing.spending_cells(comparison, measure)
            is_over = any(gate.measure == measure and gate.state == "failed" for gate in comparison.gates)
            group = [
                *(group or [[base, "", before]]),
                [name, "", after, change, "", "", "over the limit" * is_over],
            ]
        yield title, group


def runs_table(ranking: Ranking) -> ReportTable:
    rows = [
        [
            name,
            text.one_line(side.test_id, 40),
            comparing.models_text(side.models),
            ", ".join(text.count_texts(side.counts)),
        ]
        for name, side in zip(run_names(ranking), ranking.sides, strict=True)
    ]
    return ReportTable(["Run", "Id", "Models", "Outcome"], rows, names=3)


def ranking_notes(ranking: Ranking) -> list[str]:
    """Each remark is given once, with the runs that it is about."""
    about: dict[str, list[str]] = {}
    for name, comparison in zip(run_names(ranking)[1:], ranking.comparisons, strict=True):
        for remark in _remarks(comparison):
            about.setdefault(remark, []).append(name)
    return [f"{', '.join(names)}: {remark}" for remark, names in about.items()]


def _remarks(comparison: Comparison) -> Iterator[str]:
    yield from comparison.problems
    if comparison.exit_code and not comparison.problems:
        yield comparing.conclusion_text(comparison)
    outputs = {entry.has_new_output for entry in comparison.unchanged}
    if comparison.new.variant and len(comparison.unchanged) == comparison.shared and outputs == {False}:
        yield "every output is the same as the base's. Check that the app reads what the variant changes"
    yield from comparison.notes


def print_ranking(console: Console, ranking: Ranking) -> None:
    console.heading(f"Comparison of {len(ranking.sides)} runs", "blue")
    for table in (runs_table(ranking), ranking_table(ranking)):
        console.table(table.header, table.rows)
    console.notes(ranking_notes(ranking))
    console.conclusion(verdict_text(ranking), verdict_status(ranking))


def ranking_markdown(ranking: Ranking, exit_code: int) -> str:
    table = ranking_table(ranking)
    parts = (
        table.rows[start : start + markdown.MAX_ROWS]
        for start in range(0, len(table.rows), markdown.MAX_ROWS)
    )
    return markdown.fitted(
        [
            f"## {markdown.EXIT_MARKS[exit_code]} pixie compare: {markdown.code(verdict_text(ranking))}",
            markdown.table(runs_table(ranking)),
            *(markdown.table(table._replace(rows=rows)) for rows in parts),
            *markdown.note_blocks(ranking_notes(ranking)),
        ]
    )


def ranking_document(ranking: Ranking, exit_code: int) -> JsonObject:
    winner = None if ranking.winner is None else ranking.sides[ranking.winner]
    return {
        "verdict": ranking.verdict,
        "winner": winner and winner.test_id,
        "exit_code": exit_code,
        "runs": [
            asdict(side) | {"name": name}
            for name, side in zip(run_names(ranking), ranking.sides, strict=True)
        ],
        "comparisons": list(map(comparing.comparison_document, ranking.comparisons)),
        "notes": redaction.redact(ranking_notes(ranking)),
    }
