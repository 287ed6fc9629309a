"""Hashes that tell whether a stored result still answers today's dataset."""

from __future__ import annotations

import marshal
from operator import itemgetter

from pixie import files, media, plain
from pixie.datasets.hashing import hash_of
from pixie.model.dataset import Case, DatasetFile, Entry, EntryTurn, EvalInput, EvaluatorSpec
from pixie.model.results import TrialInfo


class EntryHashes:
    def __init__(self, header: DatasetFile, min_score: float | None = None) -> None:
        self._header = header
        self._min_score = min_score
        self._shared_inputs = _hash(*_injected(header))
        self._shared_evaluators = self._of_evaluators(header.evaluators)
        self._no_evaluators = self._of_evaluators(())

    def of_inputs(self, entry: Entry) -> str:
        """Hash what the app is given."""
        if entry.llm_fault is not None:
            return _hash(self.of_inputs(entry.model_copy(update={"llm_fault": None})), vars(entry.llm_fault))
        if entry.turns:
            turns = [(_said_in(turn), _by_name(turn.eval_input)) for turn in entry.turns]
            return _hash(self._shared_inputs, self._header.reply, turns, *_injected(entry))
        return _hash(self._shared_inputs, entry.input_data, *_injected(entry))

    def of_scoring(self, entry: Entry) -> str:
        """Hash what the app's output is held to."""
        return _hash(self._header.runnable, *self._held_to(entry), *map(self._held_to, entry.turns))

    def had_same_inputs(self, stored: TrialInfo, entry: Entry) -> bool:
        if stored.input_hash == self.of_inputs(entry):
            return True
        if entry.turns:
            return False
        shared = _hash_of_first_release(self._header.eval_input, self._header.stub)
        return stored.input_hash == _hash_of_first_release(
            shared, entry.input_data, entry.eval_input, entry.stub
        )

    def _held_to(self, case: Case) -> tuple[object, ...]:
        if (specs := case.evaluators) is self._header.evaluators:
            evaluators = self._shared_evaluators
        else:
            evaluators = self._of_evaluators(specs) if specs else self._no_evaluators
        return evaluators, () if case.expectation is plain.UNSET else (case.expectation,), case.eval_metadata

    def _of_evaluators(self, specs: tuple[EvaluatorSpec, ...]) -> str:
        return _hash(
            self._min_score, [(s.use, s.arguments, s.output, s.min_score, s.min_mean, s.name) for s in specs]
        )


def _hash(*values: object) -> str:
    """The order of an object's keys does not count."""
    if media.NamedFile.any_exist:
        values = media.map_strings(values, _identity)
    return hash_of(values)[:16]


def _identity(text: str) -> plain.Json:
    """The app may be given a file's name and its exact bytes, so both count."""
    return {"$file": text.copy_name} if isinstance(text, media.NamedFile) else text


def _hash_of_first_release(*values: plain.Json) -> str:
    """Results that 0.1.0 stored have this hash."""
    if media.named_files_in(values):  # That release had none, and marshal refuses them.
        return "no match"
    return files.digest(marshal.dumps(values, 2))


def _injected(holder: DatasetFile | Entry) -> tuple[object, object]:
    return _by_name(holder.eval_input), sorted(holder.stub, key=plain.dumps_sorted)


def _by_name(items: EvalInput) -> EvalInput:
    return sorted(items, key=itemgetter("name")) if len(items) > 1 else items


def _said_in(turn: EntryTurn) -> object:
    return turn.simulate.model_dump(exclude_defaults=True) if turn.simulate else [turn.input_data]
