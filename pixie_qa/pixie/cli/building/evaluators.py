"""`pixie evaluators` lists the evaluators that a dataset can name without a reference."""

import inspect
import sys
from contextlib import suppress

from pixie.cli import options
from pixie.cli.output import print_json
from pixie.errors import MechanicalError
from pixie.evaluators import registry
from pixie.evaluators.protocol import Evaluator
from pixie.plain import JsonObject
from pixie.reports.console import Console
from pixie.wrapping.signatures import signature_of


def command(as_json: options.Json = False) -> None:
    """List the built-in evaluators and those of installed packages, with what each needs."""
    names = {family: " ".join(modules.values()).split() for family, modules in registry.FAMILIES.items()}
    names["From packages"] = registry.names_from_packages()
    families = {family: list(map(_described, members)) for family, members in names.items() if members}
    if as_json:
        print_json([row | {"family": family} for family, rows in families.items() for row in rows])
        return
    console, width = Console(sys.stdout), max(len(name) for members in names.values() for name in members)
    for family, rows in families.items():
        console.line(console.style(family, bold=True))
        for row in rows:
            console.line(f"  {row['name']:{width}}  {row['description']}")
            console.block("needs: ", row["needs"] or "what its arguments say", indent=width + 4)
            mark = "set min_score or min_mean" if row["min_score"] is None else f"{row['min_score']:g}"
            console.block("mark:  ", mark, indent=width + 4)
            if row["arguments"]:
                console.block("with:  ", ", ".join(row["arguments"]), indent=width + 4)
        console.line()
    console.line(
        'In a dataset: "NAME", or {"use": "NAME", "with": {…}, "output": "CAPTURE", "min_score": 0.8}'
    )


def _described(name: str) -> JsonObject:
    """Describe an evaluator without building it. One that cannot be imported is listed with the reason."""
    found, arguments = None, []
    try:
        found = registry.find(name)
        description = (inspect.cleandoc(found.__doc__ or "").splitlines() or [""])[0]
    except MechanicalError as error:
        description = f"It cannot be loaded: {error.message}"
    with suppress(TypeError, ValueError):  # It has no signature.
        parameters = list(signature_of(found).parameters.values())
        if parameters and not isinstance(found, type) and parameters[0].default is inspect.Parameter.empty:
            del parameters[0]  # This one takes the Evaluable.
        arguments = [one.name for one in parameters if one.name != "output"]
    declares = issubclass(found if isinstance(found, type) else type(found), Evaluator)
    needs, mark = (_constant(found if declares else Evaluator, key) for key in ("needs", "default_min_score"))
    return {
        "name": name,
        "description": description,
        "needs": needs,
        "min_score": mark,
        "arguments": arguments,
    }


def _constant(evaluator: object, key: str) -> object:
    """Return a declaration, or None if it is a property and so depends on the arguments."""
    value = getattr(evaluator, key)
    return value if isinstance(value, str | int | float) else None
