"""This module tells whether two stored trials captured the same, without holding what they captured."""

from __future__ import annotations

from pixie import files, plain
from pixie.errors import MechanicalError
from pixie.model.results import TrialResult
from pixie.store.layout import OUTPUTS
from pixie.store.reader import StoredRun


def output_hash(run: StoredRun, trial: TrialResult) -> int | None:
    """Hash the trial's outputs and state, for this process only. Return None if they cannot be read."""
    try:
        lines = files.read_text(f"{run.folder}/{run.place_of(trial)}/{OUTPUTS}").split("\n")
        captures = [plain.loads(line) for line in lines if line.strip()]
        # Captures of different names may come in any order, since threads make them.
        captures.sort(key=lambda capture: (capture.get("turn", 0), capture["name"]))
    except (MechanicalError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return hash(plain.dumps_sorted(captures))
