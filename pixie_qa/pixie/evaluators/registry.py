"""Finding an evaluator by its name, among the built-ins and then among the installed packages.

`pixie` looks up its public names here, also in production, so this imports a module only when it is asked for.
"""

from importlib import import_module

from pixie.errors import EvaluatorError, did_you_mean

FAMILIES = {
    "Text and structure": {
        "builtin.text": "ExactMatch Contains NotContains",
        "builtin.patterns": "Regex",
        "builtin.similarity": "LevenshteinMatch NumericDiff JSONDiff ListContains",
        "builtin.json_text": "ValidJSON",
    },
    "Short answers": {
        "builtin.answers": "AnswerAccuracy AnswerExactMatch AnswerCoverage AnswerSetMatch TokenF1",
        "builtin.rouge": "Rouge",
    },
    "Retrieval": {"builtin.retrieval": "RecallAtK PrecisionAtK NDCG MRR MAP"},
    "Agents": {
        "builtin.calls": "ToolCalls WrapCalls",
        "builtin.call_limit": "CallLimit",
        "builtin.budget": "Budget",
    },
    "LLM judges": {
        "judges.general": "Factuality Battle Humor Security Sql Summary Translation Possible Moderation",
        "judges.criteria": "ClosedQA Rubric",
        "judges.rag": "Faithfulness ContextRelevancy AnswerRelevancy AnswerCorrectness",
        "judges.conversations": "GoalReached",
    },
    "Embeddings": {"judges.embeddings": "EmbeddingSimilarity"},
}
BUILTINS = {
    name: module for family in FAMILIES.values() for module, names in family.items() for name in names.split()
}
PUBLIC = BUILTINS | {
    **dict.fromkeys(("Evaluable", "Evaluation", "NamedData"), "evaluable"),
    "Evaluator": "protocol",
    "create_agent_evaluator": "pending",
    "create_llm_evaluator": "judges.custom",
}
"""This gives the module of each name that `pixie` exports from this folder."""


def load_public(name: str) -> object:
    return getattr(import_module(f"pixie.evaluators.{PUBLIC[name]}"), name)


def names_from_packages() -> list[str]:
    """Return the names that installed packages offer. A package cannot replace a built-in."""
    from pixie import plugins

    return sorted(plugins.installed("evaluators").keys() - BUILTINS.keys())


def find(name: str) -> object:
    if name in BUILTINS:
        return load_public(name)
    from pixie import plugins

    if name in (offered := names_from_packages()):
        return plugins.load("evaluators", name)
    raise EvaluatorError(
        f"no built-in evaluator is named {name!r}, and no installed package offers one",
        f"{did_you_mean(name, [*BUILTINS, *offered])} Name your own as file.py:Name or package.module:Name.",
    )
