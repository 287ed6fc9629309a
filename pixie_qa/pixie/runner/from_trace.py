"""A trace as a dataset entry, which the unchanged app passes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pixie import plain
from pixie.datasets.ids import default_id
from pixie.datasets.models import DatasetFile
from pixie.datasets.reading import Dataset
from pixie.errors import listing
from pixie.evaluators.evaluable import NamedData, scored_output
from pixie.instrument.redaction import REDACTED
from pixie.tracing.files import Event, Trace

Row = dict[str, Any]
_ANSWER_KEYS = {
    "data": "value",
    "data_type": "type",
    "raises": "raises",
    "stream": "stream",
    "awaited": "awaited",
}


def entry_from_trace(trace: Trace, expectation: Any = plain.UNSET) -> Row:
    """With its own `expectation` and no evaluator if one is given; else the recorded output, to match exactly."""
    if trace.input_data is plain.UNSET:
        raise trace.unusable(
            "it has no kwargs line, so the input is unknown",
            'Add {"type": "kwargs", "value": INPUT_DATA} as its first line.',
        )
    for error in trace.unreplayable().values():
        raise error
    entry: Row = {"input_data": trace.input_data}
    if inputs := _input_items(trace.reached("input")):
        entry["eval_input"] = inputs
    if expectation is plain.UNSET:
        entry.update(expectation=_recorded_output(trace), evaluators=["ExactMatch"])
    else:
        entry["expectation"] = expectation
    _check_loads(trace, entry)
    description = f"{plain.brief(trace.input_data, 60)} (recorded in {trace.path.name})"
    return {"id": default_id(entry), "description": description, **entry}


def shared_inputs(trace: Trace) -> list[Row]:
    """What import, `setup()` and `teardown()` read. It belongs in the dataset's own `eval_input`."""
    return _input_items(trace.reached("input", shared=True))


def cautions(trace: Trace) -> list[str]:
    """The reasons that the trace shows why the unchanged app might still not pass."""
    found = []
    if REDACTED in plain.dumps(trace.input_data):
        found.append("A secret was removed from input_data: the app will be given [redacted] there.")
    if names := _redacted_names(trace.reached("input") + trace.reached("input", shared=True)):
        found.append(f"A secret was removed from the input {names}: the app will be given [redacted] there.")
    if names := _redacted_names(trace.reached("output")):
        found.append(f"A secret was removed from the output {names}: [redacted] stands for any secret there.")
    if called := list(dict.fromkeys(event["name"] for event in trace.reached("output") if "args" in event)):
        found.append(
            f"A test calls the output {listing(map(repr, called))} for real. If that sends or changes anything, "
            f'add "stub": {plain.dumps(called)} to the dataset and expect its arguments.'
        )
    if any(event["type"] == "llm_span" and not event.get("nested") for event in trace.events):
        found.append(
            "The app called an LLM, which may answer differently next time. "
            "`pixie test --llm record` keeps its answers, and `pixie dataset accept` takes a new output."
        )
    return found


def _redacted_names(events: Iterable[Event]) -> str:
    return listing(dict.fromkeys(repr(event["name"]) for event in events if event.get("redacted")))


def _recorded_output(trace: Trace) -> Any:
    if trace.error:
        raise trace.unusable(
            f"the run ended with {trace.error['type']}: {trace.error.get('message', '')}, so it has no output to expect",
            "Give the right answer with --expected.",
        )
    events = trace.reached("output")
    output = scored_output(NamedData(event["name"], event["data"]) for event in events if "data" in event)
    if output is plain.UNSET:
        raise trace.unusable(
            "it has no output to expect",
            'Wrap the answer with purpose="output", outside any wrapped input, and record again; or use --expected.',
        )
    return output


def _input_items(events: list[Event]) -> list[Row]:
    by_name: dict[str, list[Event]] = {}
    for event in events:
        by_name.setdefault(event["name"], []).append(event)
    return [_input_item(name, uses) for name, uses in by_name.items()]


def _input_item(name: str, uses: list[Event]) -> Row:
    item: Row = {"name": name}
    if description := uses[0].get("description"):
        item["description"] = description
    calls = _without_repeats([_call(event) for event in uses])
    is_one_value = len(calls) == 1 and not any("args" in event for event in uses)
    return item | (calls[0] if is_one_value else {"calls": calls})


def _call(event: Event) -> Row:
    answer = {key: event[recorded] for recorded, key in _ANSWER_KEYS.items() if recorded in event}
    return {"args": event["args"], **answer} if event.get("args") else answer


def _without_repeats(calls: list[Row]) -> list[Row]:
    """The last answer to some arguments repeats in a test, so it is written once."""
    keys = [plain.dumps_sorted(call.get("args")) for call in calls]
    texts: dict[str, str] = {}
    ends: dict[str, int] = {}
    for index, (key, call) in enumerate(zip(keys, calls, strict=True)):
        if (text := plain.dumps(call)) != texts.get(key):
            texts[key], ends[key] = text, index
    return [call for index, call in enumerate(calls) if index <= ends[keys[index]]]


def _check_loads(trace: Trace, entry: Row) -> None:
    """A trace that was edited, or that pixie-qa pickled values into, must not break the dataset that it joins."""
    # As input_data, the expectation is searched for pickles too.
    probe = entry | {
        "input_data": [entry["input_data"], entry.get("expectation")],
        "evaluators": ["ExactMatch"],
    }
    list(Dataset(trace.path, DatasetFile(runnable="-"), rows=[probe]).entries())
