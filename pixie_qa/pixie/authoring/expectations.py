"""Decides whether an app's output can serve as an entry's expectation."""

from collections.abc import Mapping

from pixie.evaluators.protocol import SEARCHED
from pixie.plain import Json


def why_unfit(output: Json, roles: Mapping[str, str]) -> str | None:
    """Say why the output cannot be expected, if it cannot. `roles` has what each evaluator takes an expectation for."""
    is_text = not isinstance(output, dict | list | None) and str(output).strip()
    for name, role in roles.items():
        if role != SEARCHED or not is_text:
            return f"{name} takes the expectation as {role}"
    return None
