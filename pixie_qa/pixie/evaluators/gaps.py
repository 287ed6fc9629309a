"""A check that something did not happen may pass only if pixie saw everything. These functions raise if not."""

from __future__ import annotations

from pixie import json_bytes, plain
from pixie.errors import EvaluatorError
from pixie.evaluators.evaluable import Evaluable
from pixie.plain import JsonObject
from pixie.redaction import REDACTED
from pixie.values.snapshot import TOO_DEEP, TOO_LARGE


def require_whole_output(name: str, evaluable: Evaluable, capture: str | None = None) -> None:
    """Raise if the output may lack what a real run would have had in it."""
    for event in evaluable.traffic:
        if event["type"] == "llm_span" and event.get("replayed") and event.get("redacted"):
            fix = "Run this entry with --llm live, which scores the real output."
            raise _gap(name, "a secret was redacted from the recorded reply", fix)
    capture = capture or evaluable.selected
    for item in evaluable.eval_output:
        if capture and item.name != capture:
            continue
        text = item.value if type(item.value) is str else json_bytes.dumps(item.value).decode()
        if TOO_DEEP in text or TOO_LARGE in text:
            raise _gap(
                name, f"{item.name!r} is too large or too deep to capture whole", "Capture a smaller value."
            )
        if REDACTED in text and any(REDACTED in plain.as_text(given.value) for given in evaluable.eval_input):
            fix = f"In the entry's inputs, replace {REDACTED} with a made-up value of the same form."
            raise _gap(
                name, f"the output holds {REDACTED}, which stands for a secret in the entry's inputs", fix
            )


def require_every_llm_call(name: str, evaluable: Evaluable, *, counting: bool = False) -> None:
    """Raise if the app may have made an LLM call, or been asked for a tool, without pixie's knowing.

    If the caller is only `counting` the calls, their replies need not have been read.
    """
    for event in evaluable.traffic:
        if event["type"] == "network":
            raise _unknown_traffic(name, event)
        if event["type"] == "llm_span" and "incomplete" in event and not counting:
            raise _gap(
                name,
                f"in a call to {event.get('request_model') or event.get('provider')}, {event['incomplete']}",
                "Read the reply to its end, from an API that pixie knows. Otherwise check what the app did with WrapCalls.",
            )


def _unknown_traffic(name: str, event: JsonObject) -> EvaluatorError:
    what = f"{event.get('request', 'a connection')} to {event['address']} at {event['where']}"
    fix = 'Wrap the function that makes it: as an input, or as an output that is named in "stub".'
    return _gap(name, f"{what} could be an LLM call that pixie cannot read", fix)


def _gap(name: str, reason: str, fix: str) -> EvaluatorError:
    return EvaluatorError(f"{name} cannot pass this entry: {reason}", fix)
