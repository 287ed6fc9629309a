"""Adds traces to a dataset, as entries with their recordings, or refreshes the entries that it has."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field

from pixie import plain
from pixie.authoring.expectations import why_unfit
from pixie.authoring.traces.entries import cases_of, dataset_items, entry_from_trace, warnings_for
from pixie.authoring.traces.personal import PersonalData
from pixie.authoring.traces.recordings import TraceRecordings
from pixie.authoring.traces.texts import with_texts
from pixie.datasets.editing import Editor
from pixie.datasets.ids import IdAssigner, default_id
from pixie.datasets.json_edits import KeyPath
from pixie.errors import listing
from pixie.evaluators import registry
from pixie.model.dataset import SPLICE
from pixie.plain import UNSET, Json, JsonObject
from pixie.project import Project
from pixie.scopes.conversation import conversation_id
from pixie.scopes.inputs import items_by_name
from pixie.tracing.files import Trace

EXACT = "ExactMatch"
_ANY_ID = "c0de0000-c0de-5000-a000-c0de0000c0de"


@dataclass(frozen=True)
class AddOptions:
    expected: Json = UNSET
    extras: JsonObject = field(default_factory=dict)
    """Keys for every new entry, such as `tags`."""
    evaluators: list[str] = field(default_factory=list)
    """They score the new entries in place of the dataset's."""
    refresh: bool = False


@dataclass
class _Existing:
    position: int
    id: str
    row: JsonObject


class TraceAdder:
    """Use it while the dataset is being edited: `add` each trace, and then `save`.

    Each recording is written as its trace comes, so that the traces need not fit in memory together.
    """

    def __init__(
        self, project: Project, editor: Editor, options: AddOptions, personal: PersonalData | None
    ) -> None:
        self.offered = 0
        self.new_rows: list[JsonObject] = []
        self.refreshed: dict[int, dict[KeyPath, Json]] = {}
        """The values to set in the entry at each position."""
        self.remarks: dict[str, None] = {}
        self.recordings = TraceRecordings(project, editor.dataset)
        self._editor = editor
        self._options = options
        self._personal = personal
        self._dataset_items: dict[str, list[Json]] = defaultdict(list)
        self._scoring = _Scoring(project, editor)
        self._ids: set[str] = set()
        self._with_new_expectation: dict[str, None] = {}
        self._by_input: dict[str, list[_Existing]] = defaultdict(list)
        assigner = IdAssigner()
        if options.refresh and any(editor.rows()):
            deque(editor.dataset.entries(), 0)  # A refresh reads the entries' keys, so they have to be sound.
        for position, row in enumerate(editor.rows()):
            existing = _Existing(position, assigner.assign(row), row)
            # The id finds an entry that was edited since it was added.
            self._ids |= {existing.id, default_id(row)}
            self._by_input[_input_key(row)].append(existing)
        if personal:
            personal.note_dataset_items([editor.document.get("eval_input"), editor.document.get("stub")])

    def add_shared(self, trace: Trace) -> None:
        """Take a trace that has only the events of import, setup and teardown."""
        self._take_shared(self._personal.swapped(trace)[0] if self._personal else trace)

    def add(self, original: Trace, *, is_whole: bool = True) -> None:
        """`is_whole` is False for a trace that was made of spans. Raise if the trace is unusable."""
        # The id that the app was given is new in every run, and must not change the entry's own.
        trace, expected = _with_conversation_id(original, _ANY_ID), self._options.expected
        if self._personal:
            trace, expected = self._personal.swapped(trace, expected, is_whole=is_whole)
        row = entry_from_trace(trace, expected, output=self._scoring.output)
        keys = (_input_key(row), plain.dumps_sorted([turn.input_data for turn in original.turns()]))
        alike = next((self._by_input[key] for key in keys if key in self._by_input), [])
        old = self._to_refresh(trace, row, alike) if self._options.refresh else None
        self.offered += 1
        if old is None and row["id"] in self._ids:
            return
        entry_id = old.id if old else row["id"]
        if trace.conversation_id:
            trace = _with_conversation_id(trace, conversation_id((self._editor.dataset.name, entry_id, 0)))
            row = entry_from_trace(trace, expected, output=self._scoring.output) | {"id": entry_id}
        self._take_shared(trace)
        if is_whole:
            self.recordings.write_entry(entry_id, trace)
        if old:
            self.refreshed[old.position] = self._changes(old, row)
            return
        if alike:
            self._remark(
                "An entry had the same input_data already. --refresh updates it in place of adding another."
            )
        self._ids.add(entry_id)
        for case in cases_of(row):
            is_given = expected is not UNSET and case is cases_of(row)[-1]
            if own := self._own_evaluators(case["expectation"], is_given=is_given):
                case["evaluators"] = own
        self.new_rows.append(row | self._options.extras)

    def save(self) -> None:
        changes = {path: value for some in self.refreshed.values() for path, value in some.items()}
        if changes := changes | self._dataset_changes():
            self._editor.set_values(changes)
        if self.new_rows or self.refreshed:
            self._editor.append(self.new_rows, self._dataset_items)
        if replaced := listing(self._with_new_expectation):
            self._remark(f"These entries now expect another output, so check that it is right: {replaced}.")
        self.recordings.close()

    def _dataset_changes(self) -> dict[KeyPath, Json]:
        """Return the dataset's own inputs that the traces read anew, unless other entries rest on the old ones."""
        traced = items_by_name(self._dataset_items.get("eval_input", ()))
        items = self._editor.document.get("eval_input") or ()
        stale = (one["name"] for one in items if not plain.same(one, traced.get(one["name"], one)))
        if not (names := listing(map(repr, stale))):
            return {}
        if 0 < len(self.refreshed) == sum(map(len, self._by_input.values())):
            self._remark(f"The dataset's own input {names} was refreshed too.")
            return {("eval_input",): [traced.get(one["name"], one) for one in items]}
        self._remark(
            f"The dataset's own input {names} was kept, though the traces have another value, so these entries "
            "may not replay. Tracing every entry and adding them with --refresh replaces it."
        )
        return {}

    def _take_shared(self, trace: Trace) -> None:
        if any(event.shared for event in trace.events):
            for key, items in dataset_items(trace).items():
                self._dataset_items[key] += items
                if self._personal:
                    self._personal.note_dataset_items(items)
            self.recordings.write_shared(trace)
        self.remarks |= dict.fromkeys(warnings_for(trace))

    def _remark(self, remark: str) -> None:
        self.remarks[remark] = None

    def _own_evaluators(self, expectation: Json, *, is_given: bool) -> list[str]:
        shared = self._editor.document.get("evaluators")
        if own := self._options.evaluators:
            return [] if own == shared else own
        if not shared:
            return ["Contains" if is_given else EXACT]
        if not is_given and (reason := why_unfit(expectation, self._scoring.roles)):
            self._remark(f"{EXACT} scores some of the new entries, because the dataset's {reason}.")
            return [EXACT]
        return []

    def _to_refresh(self, trace: Trace, row: JsonObject, alike: list[_Existing]) -> _Existing | None:
        if len(alike) > 1:
            if not (same := [old for old in alike if row["id"] in (old.id, default_id(old.row))]):
                raise trace.unusable(
                    f"the entries {listing(old.id for old in alike)} all have its input_data",
                    "Delete all but the one to refresh, or add the trace without --refresh.",
                )
            return same[0]
        return alike[0] if alike else None

    def _changes(self, old: _Existing, new: JsonObject) -> dict[KeyPath, Json]:
        """Return the values to set. What a trace does not give, such as tags and evaluators, stays."""
        place: KeyPath = ("entries", old.position)
        changes: dict[KeyPath, Json] = {}
        pairs = list(zip(cases_of(old.row), cases_of(new), strict=True))
        for number, (was, now) in enumerate(pairs):
            case = self._refreshed_case(was, now, is_last=number == len(pairs) - 1)
            within = (*place, "turns", number) if "turns" in old.row else place
            changes |= {(*within, k): v for k, v in case.items() if not plain.same(was.get(k, UNSET), v)}
        # A stub that the user added guards against a side effect that pixie cannot see.
        traced, stubs = new.get("stub", []), old.row.get("stub") or []
        traced = traced + [
            one for one in stubs if items_by_name(traced).keys().isdisjoint(items_by_name([one]))
        ]
        if not plain.same(traced, stubs):
            changes[*place, "stub"] = traced
        if any(path[-1] == "expectation" for path in changes):
            self._with_new_expectation[old.id] = None
        # A default id would change with the inputs, and lose its history.
        if changes and "id" not in old.row:
            changes[*place, "id"] = old.id
        return changes

    def _refreshed_case(self, old: JsonObject, new: JsonObject, *, is_last: bool) -> JsonObject:
        case = old | {"input_data": new["input_data"]}
        if "eval_input" in old or "eval_input" in new:
            case["eval_input"] = new.get("eval_input", [])
        names = [
            spec["use"] if isinstance(spec, dict) else spec for spec in old.get("evaluators") or [SPLICE]
        ]
        names += [spec.use for spec in self._editor.dataset.header.evaluators] if SPLICE in names else []
        if (is_last and self._options.expected is not UNSET) or (EXACT in names and "expectation" in old):
            case["expectation"] = new["expectation"]
        elif "expectation" in old and not plain.same(old["expectation"], new["expectation"]):
            if self._personal:
                case["expectation"] = self._personal.as_in_latest_trace(old["expectation"])
            self._remark(
                f"Expectations that {EXACT} does not score were kept, since someone may have written them. "
                "`pixie dataset accept` takes a new output."
            )
        return case


class _Scoring:
    """What a dataset's own evaluators take an expectation for. No code of the user's is imported to find out."""

    def __init__(self, project: Project, editor: Editor) -> None:
        from pixie.evaluators.loading import load_evaluator

        self.roles: dict[str, str] = {}
        outputs: set[str | None] = set()
        for spec in editor.dataset.header.evaluators:
            if registry.BUILTINS.get(spec.use, "").startswith("builtin."):
                declared = load_evaluator(spec, project, project.settings()).declared
                if not declared.needs_expectation({}):
                    continue
                if role := declared.expectation_role({}):
                    self.roles[spec.use] = role
            outputs.add(spec.output)
        self.output = outputs.pop() if len(outputs) == 1 else None
        """The one capture that they compare with the expectation, if they name one."""


def _input_key(row: JsonObject) -> str:
    return plain.dumps_sorted([case.get("input_data") for case in cases_of(row)])


def _with_conversation_id(trace: Trace, new: str) -> Trace:
    if not (old := trace.conversation_id):
        return trace
    changed = with_texts(trace, lambda text: text.replace(old, new))
    changed.conversation_id = new
    return changed
