"""What an evaluator is given and returns, and the built-in ones. `pixie` exports all these names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixie.evaluators.answers import AnswerAccuracy as AnswerAccuracy
    from pixie.evaluators.answers import AnswerCoverage as AnswerCoverage
    from pixie.evaluators.answers import AnswerExactMatch as AnswerExactMatch
    from pixie.evaluators.answers import AnswerSetMatch as AnswerSetMatch
    from pixie.evaluators.answers import TokenF1 as TokenF1
    from pixie.evaluators.budget import Budget as Budget
    from pixie.evaluators.calls import ToolCalls as ToolCalls
    from pixie.evaluators.calls import WrapCalls as WrapCalls
    from pixie.evaluators.custom_judge import create_llm_evaluator as create_llm_evaluator
    from pixie.evaluators.embeddings import EmbeddingSimilarity as EmbeddingSimilarity
    from pixie.evaluators.evaluable import Evaluable as Evaluable
    from pixie.evaluators.evaluable import Evaluation as Evaluation
    from pixie.evaluators.evaluable import NamedData as NamedData
    from pixie.evaluators.json_text import ValidJSON as ValidJSON
    from pixie.evaluators.judges import Battle as Battle
    from pixie.evaluators.judges import ClosedQA as ClosedQA
    from pixie.evaluators.judges import Factuality as Factuality
    from pixie.evaluators.judges import Humor as Humor
    from pixie.evaluators.judges import Moderation as Moderation
    from pixie.evaluators.judges import Possible as Possible
    from pixie.evaluators.judges import Rubric as Rubric
    from pixie.evaluators.judges import Security as Security
    from pixie.evaluators.judges import Sql as Sql
    from pixie.evaluators.judges import Summary as Summary
    from pixie.evaluators.judges import Translation as Translation
    from pixie.evaluators.patterns import Regex as Regex
    from pixie.evaluators.pending import create_agent_evaluator as create_agent_evaluator
    from pixie.evaluators.rag_judges import AnswerCorrectness as AnswerCorrectness
    from pixie.evaluators.rag_judges import AnswerRelevancy as AnswerRelevancy
    from pixie.evaluators.rag_judges import ContextRelevancy as ContextRelevancy
    from pixie.evaluators.rag_judges import Faithfulness as Faithfulness
    from pixie.evaluators.retrieval import MAP as MAP
    from pixie.evaluators.retrieval import MRR as MRR
    from pixie.evaluators.retrieval import NDCG as NDCG
    from pixie.evaluators.retrieval import PrecisionAtK as PrecisionAtK
    from pixie.evaluators.retrieval import RecallAtK as RecallAtK
    from pixie.evaluators.rouge import Rouge as Rouge
    from pixie.evaluators.similarity import JSONDiff as JSONDiff
    from pixie.evaluators.similarity import LevenshteinMatch as LevenshteinMatch
    from pixie.evaluators.similarity import ListContains as ListContains
    from pixie.evaluators.similarity import NumericDiff as NumericDiff
    from pixie.evaluators.text import Contains as Contains
    from pixie.evaluators.text import ExactMatch as ExactMatch
    from pixie.evaluators.text import NotContains as NotContains


def _in(module: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), module)


# By module, so that a run imports only the families that it uses.
BUILTINS = (
    _in("text", "ExactMatch Contains NotContains")
    | _in("patterns", "Regex")
    | _in("similarity", "LevenshteinMatch NumericDiff JSONDiff ListContains")
    | _in("json_text", "ValidJSON")
    | _in("answers", "AnswerAccuracy AnswerExactMatch AnswerCoverage AnswerSetMatch TokenF1")
    | _in("rouge", "Rouge")
    | _in("retrieval", "RecallAtK PrecisionAtK NDCG MRR MAP")
    | _in("calls", "ToolCalls WrapCalls")
    | _in("budget", "Budget")
    | _in(
        "judges",
        "Factuality ClosedQA Battle Humor Security Sql Summary Translation Possible Moderation Rubric",
    )
    | _in("rag_judges", "Faithfulness ContextRelevancy AnswerRelevancy AnswerCorrectness")
    | _in("embeddings", "EmbeddingSimilarity")
)
MODULES = (
    BUILTINS
    | _in("evaluable", "Evaluable Evaluation NamedData")
    | _in("pending", "create_agent_evaluator")
    | _in("custom_judge", "create_llm_evaluator")
)

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        if name not in MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)
