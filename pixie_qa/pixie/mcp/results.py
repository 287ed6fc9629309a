"""Arranges a stored run for an agent, which has to tell a broken set-up from a wrong answer."""

from __future__ import annotations

from pixie.errors import UsageError, did_you_mean, listing
from pixie.model import codec
from pixie.model.results import EntryResult
from pixie.plain import UNSET, JsonObject
from pixie.store.entry_writing import named_values
from pixie.store.reader import StoredRun

_LISTS = {"failed": "failures", "app_error": "app_errors", "pending": "pending"}
_UNFINISHED = "The run is still going, or was stopped before its end."
_MEANINGS = {
    0: "The run passed.",
    1: "The run failed: the app's answers or errors are the cause.",
    2: "The test's set-up is broken. Fix the mechanical errors first: they say nothing about the app's answers.",
    3: "Grades are pending. Call list_grades, and then give_grade for each.",
}


def by_outcome(report: JsonObject) -> JsonObject:
    """Sort the entries of a full JSON report into lists. A mechanical error is given once, with its entries."""
    lists: dict[str, list[JsonObject]] = {name: [] for name in _LISTS.values()}
    errors: dict[str, JsonObject] = {}

    def add_error(row: JsonObject, entry: JsonObject | None) -> None:
        error = row["error"]
        cause = f"{error['type']} {error.get('cause') or error['message']}"
        first = {key: value for key, value in error.items() if key != "cause"}
        entries = errors.setdefault(cause, first | {"entries": []})["entries"]
        if entry and entries[-1:] != [entry]:
            entries.append(entry)

    for row in report["errors"]:
        add_error(row, None)
    for dataset in report["datasets"]:
        for entry in dataset["entries"]:
            place = {"dataset": dataset["name"], "entry": entry["id"]}
            if entry["status"] == "mechanical_error":
                for row in entry["evaluations"]:
                    if row.get("kind") == "mechanical":
                        add_error(row, place)
            elif name := _LISTS.get(entry["status"]):
                keys = ("description", "baseline", "flaky", "evaluations")
                lists[name].append(place | {key: entry[key] for key in keys if entry.get(key)})
    figures = (
        "counts",
        "complete",
        "not_run",
        "pass_rate",
        "usage",
        "baseline",
        "min_means",
        "notes",
        "evaluators",
    )
    is_cut_short = report.get("complete") is False and not errors
    return {
        "run": report["test_id"],
        "exit_code": report["exit_code"],
        "meaning": _UNFINISHED if is_cut_short else _MEANINGS.get(report["exit_code"], _UNFINISHED),
        **{key: report[key] for key in figures if key in report},
        "mechanical_errors": list(errors.values()),
        **lists,
    }


def evidence(run: StoredRun, entry_id: str, dataset: str | None, trial_number: int | None) -> JsonObject:
    entry = _only_entry(run, entry_id, dataset)
    if trial_number is not None and trial_number > len(entry.trials):
        raise UsageError(
            f"there is no trial {trial_number}", f"This run has trials 1 to {len(entry.trials)}."
        )
    trial = entry.worst_trial if trial_number is None else entry.trials[trial_number - 1]
    seen, info = trial.evidence, trial.info
    rows = [
        codec.encode(row)
        | {"status": trial.row_status(row), "min_score": trial.min_score(row)}
        | (
            {"expectation": held}
            if row.turn and (held := trial.checks_of(row).expectation) is not UNSET
            else {}
        )
        for row in trial.rows
    ]
    return {
        "run": run.test_id,
        "dataset": entry.dataset_name,
        "entry": entry.id,
        "trial": info.trial + 1,
        "status": trial.status,
        "description": info.description,
        **({} if info.expectation is UNSET else {"expectation": info.expectation}),
        "eval_metadata": info.eval_metadata or {},
        "evaluations": rows,
        "eval_input": named_values(seen.inputs),
        "eval_output": named_values(seen.outputs),
        "printed": seen.printed,
        "trace": list(map(codec.encode, seen.events)),
    }


def _only_entry(run: StoredRun, entry_id: str, dataset: str | None) -> EntryResult:
    names = [one.name for one in run.datasets.values()]
    if dataset is not None and dataset not in names:
        raise UsageError(f"the run has no dataset {dataset!r}", did_you_mean(dataset, names))
    ids, found = [], []
    for entry in run.entries(None if dataset is None else run.index_of(dataset)):
        ids.append(entry.id)
        found += [entry] * (entry.id == entry_id)
    if not found:
        raise UsageError(f"the run has no entry {entry_id!r}", did_you_mean(entry_id, ids[:2000]))
    if len(found) > 1:
        fix = f"Give the dataset: {listing(entry.dataset_name for entry in found)}."
        raise UsageError(f"several datasets have the entry {entry_id!r}", fix)
    return found[0]
