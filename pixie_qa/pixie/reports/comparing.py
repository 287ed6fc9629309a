"""This module presents a comparison of two runs in the terminal, as Markdown and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict

from pixie import redaction
from pixie.analysis.baseline import BaselineEntry
from pixie.analysis.entry_changes import EntryChange
from pixie.analysis.findings import Comparison, Finding, Shift, Side
from pixie.analysis.spending import Measure, SpendingGate
from pixie.model.usage import Usage
from pixie.plain import JsonObject
from pixie.reports import markdown, text
from pixie.reports.console import Console
from pixie.reports.figures import ReportTable

LISTS = {
    "regressed": ("Regressed", "red"),
    "improved": ("Improved", "green"),
    "lower": ("Scored lower", "yellow"),
    "higher": ("Scored higher", "cyan"),
    "unclear": ("Cannot tell", "yellow"),
    "output_changed": ("Output changed", "blue"),
    "appeared": ("Appeared", "blue"),
    "gone": ("Gone", "magenta"),
}
FINDINGS: dict[Finding, str] = {
    "worse": "worse",
    "better": "better",
    "too_few": "too few",
    "unsettled": "cannot tell",
    "no_change": "",
}
SPENDING: dict[Measure, str] = {
    "cost": "App cost per trial",
    "tokens": "App tokens per trial",
    "latency": "App time per trial",
}
_UNMEASURED: dict[Measure, str] = {
    "cost": "cost",
    "tokens": "cost, since a call has neither a price nor a count of tokens",
    "latency": "latency. Run it again with this release",
}
_LISTED = 10


def conclusion_text(comparison: Comparison) -> str:
    """Word the conclusion as one sentence, which may hold evaluators' names."""
    conclusion = comparison.conclusion
    finding = "worse" if conclusion == "regressed" else conclusion
    names = _names(e.name for e in comparison.evaluators if e.finding == finding)
    names = "the share of trials that pass" if comparison.pass_finding == finding != "no_change" else names
    gone = [text.counted(len(comparison.gone), "entry")] if comparison.gone else []
    gone += [f"scores of {_names(comparison.gone_evaluators)}"] if comparison.gone_evaluators else []
    regressed = text.counted(len(comparison.regressed), "entry")
    though = f", though {regressed} regressed" if comparison.regressed else ""
    return {
        "broken": "These runs cannot be compared",
        "worse": f"Significantly worse: {names}",
        "regressed": "Worse, and both runs were replayed, so it is not noise: "
        + (f"{regressed} regressed" if comparison.regressed else f"{names} dropped"),
        "gone": f"The new run lacks {' and '.join(gone)} that the base has. "
        "To compare just what both have, add --shared-only",
        "unsettled": f"Cannot tell: {names} dropped by more than {comparison.tolerance:g}, but not significantly. "
        f"About {text.counted(comparison.more_trials or 0, 'more trial')} in each run would settle it: "
        "add entries, or raise --repeat if they are flaky",
        "over_limit": "Over the limit: "
        + "; ".join(_gate_text(gate) for gate in comparison.gates if gate.state == "failed"),
        "unmeasured": "Cannot tell: a run lacks the figures for the limit on "
        + " and ".join(_UNMEASURED[gate.measure] for gate in comparison.gates if gate.state == "undecided"),
        "no_score": f"Cannot tell: app errors left {_names(comparison.unscored_datasets)} with no score",
        "too_few": f"Cannot tell: {f'{names} dropped' if names else f'{regressed} regressed'}, "
        f"but the runs have too few entries to rule out chance. That takes "
        f"{comparison.pairs_needed} or more that the same evaluator scored in both",
        "pending": "Cannot tell yet: grades are pending",
        "better": f"Significantly better: {names}{though}",
        "no_change": f"No significant change in any evaluator{though}",
    }[conclusion]


def _gate_text(gate: SpendingGate) -> str:
    before, after = (_amount_text(gate.measure, amount) for amount in (gate.base, gate.new))
    what = "tokens, which stand in for an unknown price," if gate.measure == "tokens" else gate.measure
    rise = f" ({_change_text(gate.base, gate.new)})" if gate.base else ""
    return f"{what} rose from {before} to {after} a trial{rise}, and the limit is +{gate.limit * 100:g}%"


def _names(names: Iterable[str]) -> str:
    return text.one_line(", ".join(names), 200)


def side_name(side: Side) -> str:
    test_id = text.one_line(side.test_id, 40)
    return f"{text.one_line(side.label, 40)} ({test_id})" if side.label else test_id


def p_text(p: float) -> str:
    """Format a p-value without rounding it across the threshold of significance."""
    if p < 0.001:
        return "<0.001"
    return "1" if p == 1 else f"{p:.6f}" if round(p, 3) == 0.05 else f"{p:.3f}"


def print_pair(console: Console, comparison: Comparison, *, verbose: bool) -> None:
    """Name the two runs, and list the entries that changed."""
    base, new = map(side_name, (comparison.base, comparison.new))
    shared = text.counted(comparison.shared, "shared entry")
    console.line(f"{console.style('pixie', bold=True)} {base} → {new}  {console.dim(shared)}")
    _print_lists(console, comparison, verbose=verbose)


def print_since(console: Console, comparison: Comparison, *, verbose: bool) -> None:
    """Show what changed since the run before, for `--watch`."""
    _print_lists(console, comparison, verbose=verbose)
    counts = [(len(getattr(comparison, name)), title.lower()) for name, (title, _) in LISTS.items()]
    changes = ", ".join(f"{count:,} {title}" for count, title in counts if count)
    console.line("\n" + console.style(f"Since the run before: {changes or 'nothing changed'}", bold=True))


def _print_lists(console: Console, comparison: Comparison, *, verbose: bool) -> None:
    for name, (title, colour) in LISTS.items():
        if changes := getattr(comparison, name):
            shown = changes if verbose else changes[:_LISTED]
            console.heading(f"{title}: {len(changes):,}", colour)
            console.table(None, _entry_table(comparison, shown).rows, indent=2)
            console.and_more(len(changes) - len(shown))


def print_comparison(console: Console, comparison: Comparison, *, verbose: bool) -> None:
    print_pair(console, comparison, verbose=verbose)
    for table in comparison_tables(comparison):
        console.table(table.header, table.rows)
    console.notes(comparison.notes)
    console.conclusion(conclusion_text(comparison), text.EXIT_STATUSES[comparison.exit_code])
    for problem in comparison.problems:
        console.paragraph("- ", text.safe(problem), indent=2)


def comparison_markdown(comparison: Comparison) -> str:
    base, new = (markdown.code(side_name(side)) for side in (comparison.base, comparison.new))
    blocks = [
        f"## {markdown.EXIT_MARKS[comparison.exit_code]} pixie compare: {markdown.code(conclusion_text(comparison))}",
        f"{base} → {new}, {text.counted(comparison.shared, 'shared entry')}",
        *map(markdown.table, comparison_tables(comparison)),
        *markdown.note_blocks(comparison.problems + comparison.notes),
    ]
    for name, (title, _) in LISTS.items():
        if changes := getattr(comparison, name):
            blocks.append(f"### {title}: {len(changes):,}")
            blocks.append(markdown.table(_entry_table(comparison, changes[:20])))
            blocks += markdown.and_more(len(changes) - 20)
    return markdown.fitted(blocks)


def comparison_document(comparison: Comparison) -> JsonObject:
    document: JsonObject = {
        "conclusion": comparison.conclusion,
        "exit_code": comparison.exit_code,
        "base": asdict(comparison.base),
        "new": asdict(comparison.new),
        "shared": comparison.shared,
        "replayed": comparison.is_replayed,
        "tolerance": comparison.tolerance,
        "more_trials": comparison.more_trials,
        "gates": list(map(asdict, comparison.gates)),
        "pass_finding": comparison.pass_finding,
        "gone_evaluators": comparison.gone_evaluators,
        "unscored_datasets": comparison.unscored_datasets,
        "pass_rate": comparison.pass_rate and asdict(comparison.pass_rate),
        "evaluators": [
            {
                "name": change.name,
                **asdict(change.shift),
                "p_value": change.p_value,
                "exact": change.is_exact,
                "p_corrected": change.p_corrected,
                "finding": change.finding,
            }
            for change in comparison.evaluators
        ],
        "problems": redaction.redact(comparison.problems),
        "notes": redaction.redact(comparison.notes),
    }
    return document | {name: list(map(_entry_json, getattr(comparison, name))) for name in LISTS}


def _entry_json(entry: EntryChange) -> JsonObject:
    base, new = (side and {"status": side.status, "scores": side.scores} for side in (entry.base, entry.new))
    changes = {"moves": list(map(asdict, entry.moves)), "output_changed": entry.has_new_output}
    return {"dataset": entry.dataset, "id": entry.id, "base": base, "new": new, **changes}


def comparison_tables(comparison: Comparison) -> list[ReportTable]:
    rows = [
        [text.one_line(e.name, 40), *shift_cells(e.shift), p_text(e.p_corrected), FINDINGS[e.finding]]
        for e in comparison.evaluators
    ]
    if comparison.pass_rate:
        rows.append(
            ["(pass rate)", *shift_cells(comparison.pass_rate), "", FINDINGS[comparison.pass_finding]]
        )
    p = "p, corrected" if comparison.tests > 1 else "p"
    scores = ReportTable(["Evaluator", "Entries", "Base", "New", "Change", "95% interval", p, ""], rows)
    return [table for table in (scores, _spending(comparison)) if table.rows]


def shift_cells(shift: Shift) -> list[str]:
    change = shift.change
    decimals = 3 if change.high - change.low < 0.05 else 2
    return [
        f"{change.count:,}",
        text.score_text(shift.base.value),
        text.score_text(shift.new.value),
        f"{change.value:+.{decimals}f}" if change.value else "0",
        f"{change.low:+.{decimals}f} to {change.high:+.{decimals}f}",
    ]


def spending_cells(comparison: Comparison, measure: Measure) -> list[str]:
    """Return the figure of the base, that of the new run, and the change."""
    before, after = (getattr(side.spending, measure) for side in (comparison.base, comparison.new))
    return [_amount_text(measure, before), _amount_text(measure, after), _change_text(before, after)]


def _amount_text(measure: Measure, amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if measure == "tokens":
        return f"{amount:,.0f}"
    return text.cost_text(Usage(cost=amount)) if measure == "cost" else text.seconds_text(amount)


def _change_text(before: float | None, after: float | None) -> str:
    return f"{after / before - 1:+.0%}" if before and after is not None else "–"


def _spending(comparison: Comparison) -> ReportTable:
    base, new = comparison.base, comparison.new

    def row(label: str, amount: Callable[[Side], float | None], shown: Callable[[Side], str]) -> list[str]:
        return [label, shown(base), shown(new), _change_text(amount(base), amount(new))]

    rows = [
        row("Run time", lambda side: side.seconds, lambda side: text.seconds_text(side.seconds)),
        [SPENDING["latency"], *spending_cells(comparison, "latency")],
        row("Cost", lambda s: None if s.usage.unpriced else s.usage.cost, lambda s: text.cost_text(s.usage)),
    ]
    if base.usage.calls or new.usage.calls:
        rows.append(row("LLM calls", lambda side: side.usage.calls, lambda side: f"{side.usage.calls:,}"))
        rows.append(row("Tokens", lambda side: side.usage.tokens, lambda side: f"{side.usage.tokens:,}"))
        measure: Measure = "tokens" if None in (base.spending.cost, new.spending.cost) else "cost"
        rows.append([SPENDING[measure], *spending_cells(comparison, measure)])
    if base.models and new.models and base.models != new.models:
        rows.insert(0, ["Models", models_text(base.models), models_text(new.models), "–"])
    if base.trials != new.trials:
        rows.insert(0, row("Trials", lambda side: side.trials, lambda side: f"{side.trials:,}"))
    return ReportTable(
        ["Whole run", "Base", "New", "Change"], rows, names=3 * any(r[0] == "Models" for r in rows)
    )


def models_text(models: list[str]) -> str:
    return text.one_line(", ".join(models), 50) or "–"


def _entry_table(comparison: Comparison, changes: list[EntryChange]) -> ReportTable:
    rows = [
        [
            text.one_line(f"{entry.dataset}/{entry.id}" if comparison.has_several_datasets else entry.id, 60),
            " → ".join(dict.fromkeys(_status_text(side) for side in (entry.base, entry.new) if side)),
            text.one_line(_score_moves(entry), 100),
        ]
        for entry in changes
    ]
    return ReportTable(["Entry", "Outcome", "Scores"], rows, names=3)


def _status_text(outcome: BaselineEntry) -> str:
    trials = sum(outcome.trials.values())
    passes = f" ({outcome.trials.get('passed', 0)}/{trials})" if trials > 1 else ""
    return outcome.status.replace("_", " ") + passes


def _score_moves(entry: EntryChange) -> str:
    return ", ".join(
        f"{move.label} {text.score_text(move.base)} → {text.score_text(move.new)}" for move in entry.moves
    )
