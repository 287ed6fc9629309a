"""Turns a trace into a dataset entry that the unchanged app passes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from pixie import plain
from pixie.authoring.traces.stubs import called_as_tools, names_to_stub
from pixie.datasets.ids import default_id
from pixie.datasets.named_files import as_written
from pixie.datasets.reading import Dataset
from pixie.datasets.recorded_inputs import by_name, call_of, input_items, without_repeats
from pixie.errors import listing
from pixie.model.captures import NamedData, scored_output
from pixie.model.dataset import DatasetFile
from pixie.model.events import WrapEvent, llm_calls_in, wraps_in
from pixie.plain import UNSET, Json, JsonObject
from pixie.redaction import REDACTED
from pixie.redaction.personal import found_in
from pixie.tracing.files import Trace
from pixie.wrapping.arguments import places_not_compared

_PROBE_HEADER = DatasetFile.model_validate({"runnable": "-", "evaluators": ["ExactMatch"]})


def entry_from_trace(trace: Trace, expectation: Json = UNSET, *, output: str | None = None) -> JsonObject:
    """Build an entry with no evaluators. It expects the recorded outputs, or only the one named `output`.

    An `expectation` takes the place of those, in a conversation for its last turn.
    """
    if trace.input_data is UNSET:
        raise trace.unusable(
            "it has no kwargs line, so the input is unknown",
            'Add {"type": "kwargs", "value": INPUT_DATA} as its first line.',
        )
    tools = called_as_tools(trace)
    trace = as_tested(trace)
    for error in trace.unreplayable().values():
        raise error
    turns = trace.turns()
    cases = [_given(turn) for turn in turns]
    entry: JsonObject = {"turns": cases} if trace.conversation or turns[1:] else cases[0]
    entry_id = default_id(entry)
    if stubs := _stub_items(trace, optional=tools):
        entry["stub"] = stubs
    for case, turn in zip(cases, turns, strict=True):
        # A tool's input is optional, because the model may answer without that tool next time.
        for item in case.get("eval_input", ()):
            item |= {"optional": True} if item["name"] in tools else {}
        is_given = expectation is not UNSET and turn is turns[-1]
        case["expectation"] = expectation if is_given else _recorded_output(turn, output)
    _check_loads(trace, entry)
    description = plain.brief(trace.input_data, 60)
    if not any(found_in(trace.path.stem.replace("_", " "))):  # A file may be named after its customer.
        description += f" (recorded in {trace.path.name})"
    # Real traffic may hold a key named $file, which must not make a test read a file.
    entry = as_written(entry)
    if trace.runnable:  # `pixie trace` made it, from inputs that were written as in a dataset.
        for case, turn in zip(cases_of(entry), turns, strict=True):
            case["input_data"] = turn.input_data
    return {"id": entry_id, "description": description, **entry}


def cases_of(entry: JsonObject) -> list[JsonObject]:
    """Return the turns of an entry, or else the entry itself."""
    return entry.get("turns") or [entry]


def _given(turn: Trace) -> JsonObject:
    inputs = input_items(turn.reached("input"))
    return {"input_data": turn.input_data, **({"eval_input": inputs} if inputs else {})}


def dataset_items(trace: Trace) -> dict[str, list[Json]]:
    """Return the dataset's own `eval_input` and `stub`, for the wraps that import, setup and teardown reached."""
    trace = as_tested(trace)
    inputs, stubs = input_items(trace.reached("input", shared=True)), _stub_items(trace, shared=True)
    found: JsonObject = {"eval_input": inputs, "stub": stubs}
    return {key: as_written(items) for key, items in found.items() if items}


def as_tested(trace: Trace) -> Trace:
    """Return the trace as a test would see it, with its stubs marked and without what ran inside them."""
    stubs = names_to_stub(trace, called_as_tools(trace))
    events = [event.copy() for event in trace.events if stubs.isdisjoint(event.within)]
    for event in wraps_in(events, "output", "state"):
        event.stubbed = event.name in stubs and event.args is not None
    return replace(trace, events=events)


def _stubbed(trace: Trace, *, shared: bool = False) -> list[WrapEvent]:
    return [event for event in trace.reached("output", "state", shared=shared) if event.stubbed]


def _stub_items(
    trace: Trace, *, shared: bool = False, optional: Collection[str] = ()
) -> list[str | JsonObject]:
    items: list[str | JsonObject] = []
    for name, uses in by_name(_stubbed(trace, shared=shared)).items():
        calls = without_repeats([_stub_call(event) for event in uses])
        answers = [{key: part for key, part in call.items() if key != "args"} for call in calls]
        # The stub also answers unrecorded arguments. It is for the evaluators to fail those.
        is_one_answer = all(answer == answers[0] for answer in answers)
        item = answers[0] if is_one_answer else {"calls": [*calls, answers[-1]]}
        item = ({} if item == {"value": None} else item) | ({"optional": True} if name in optional else {})
        items.append({"name": name, **item} if item else name)
    return items


def _stub_call(event: WrapEvent) -> JsonObject:
    result = event.result or event
    data = None if result.unreplayable else result.data
    call = call_of(replace(event, data=data, data_type=result.data_type))
    return call if call.keys() & {"value", "raises"} else call | {"value": None}


def warnings_for(trace: Trace) -> list[str]:
    """Return the reasons, visible in the trace, why the unchanged app might still not pass the entry."""
    found, trace = [], as_tested(trace)
    inputs, outputs = trace.reached("input") + trace.reached("input", shared=True), trace.reached("output")
    if REDACTED in plain.dumps(trace.input_data):
        found.append("A secret was removed from input_data: the app will be given [redacted] there.")
    if names := _names(event for event in inputs if event.redacted):
        found.append(f"A secret was removed from the input {names}: the app will be given [redacted] there.")
    if names := _names(event for event in outputs if event.redacted):
        found.append(f"A secret was removed from the output {names}: [redacted] stands for any secret there.")
    stubbed = _stubbed(trace) + _stubbed(trace, shared=True)
    if names := _names(stubbed):
        found.append(
            f"A test will not run {names}, in case of side effects, and the app gets the recorded result. "
            "The arguments become an output, which ExactMatch or WrapCalls can check."
        )
    if names := _names(event for event in stubbed if event.result and event.result.unreplayable):
        found.append(
            f"The result of {names} cannot be rebuilt, so the stub gives None. pixie.register_type adds a class."
        )
    if names := _names(event for event in outputs if event.args is not None and not event.stubbed):
        found.append(
            f'A test runs {names}, which pixie did not see act. If it does, add it to the entry\'s "stub".'
        )
    if places := _not_compared(inputs + stubbed):
        found.append(f"These arguments are not data, so a test does not compare them: {places}.")
    if any(not call.nested and not call.reply for call in llm_calls_in(trace.events)):
        found.append(
            "The trace lacks the reply to an LLM call, which may differ next time. "
            "`pixie test --llm record` keeps its answers, and `pixie dataset accept` takes a new output."
        )
    return found


def _names(events: Iterable[WrapEvent]) -> str:
    return listing(dict.fromkeys(repr(event.name) for event in events))


def _not_compared(events: Iterable[WrapEvent]) -> str:
    places = (
        f"{place} of {event.name!r}"
        for event in events
        for place in (*event.not_compared, *places_not_compared(event.args))
    )
    return listing(dict.fromkeys(places), 20)


def _recorded_output(trace: Trace, name: str | None) -> Json:
    if trace.error:
        raise trace.unusable(
            f"the run ended with {trace.error.type}: {trace.error.message}, so it has no output to expect",
            "Give the right answer with --expected.",
        )
    events = trace.reached("output", "state") if name else trace.reached("output")
    captured = (NamedData(event.name, event.args if event.stubbed else event.data) for event in events)
    output = scored_output((item for item in captured if item.value is not UNSET), name)
    if output is UNSET:
        raise trace.unusable(
            f"it has no output {name!r}, which the dataset scores" if name else "it has no output to expect",
            'Wrap the answer with purpose="output", outside any wrapped input, and record again; or use --expected.',
        )
    return output


def _check_loads(trace: Trace, entry: JsonObject) -> None:
    """Check that a dataset can hold the entry. The trace may have been edited, or hold pixie-qa's pickled values."""
    list(Dataset(trace.path, _PROBE_HEADER, rows=[entry]).entries())
