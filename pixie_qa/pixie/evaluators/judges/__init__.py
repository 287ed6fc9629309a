"""The built-in evaluators that call a model live here, with the code that reaches the model."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # At run time, `pixie` loads these names through the registry.
    from pixie.evaluators.judges.conversations import GoalReached as GoalReached
    from pixie.evaluators.judges.criteria import ClosedQA as ClosedQA
    from pixie.evaluators.judges.criteria import Rubric as Rubric
    from pixie.evaluators.judges.custom import create_llm_evaluator as create_llm_evaluator
    from pixie.evaluators.judges.embeddings import EmbeddingSimilarity as EmbeddingSimilarity
    from pixie.evaluators.judges.general import Battle as Battle
    from pixie.evaluators.judges.general import Factuality as Factuality
    from pixie.evaluators.judges.general import Humor as Humor
    from pixie.evaluators.judges.general import Moderation as Moderation
    from pixie.evaluators.judges.general import Possible as Possible
    from pixie.evaluators.judges.general import Security as Security
    from pixie.evaluators.judges.general import Sql as Sql
    from pixie.evaluators.judges.general import Summary as Summary
    from pixie.evaluators.judges.general import Translation as Translation
    from pixie.evaluators.judges.rag import AnswerCorrectness as AnswerCorrectness
    from pixie.evaluators.judges.rag import AnswerRelevancy as AnswerRelevancy
    from pixie.evaluators.judges.rag import ContextRelevancy as ContextRelevancy
    from pixie.evaluators.judges.rag import Faithfulness as Faithfulness
