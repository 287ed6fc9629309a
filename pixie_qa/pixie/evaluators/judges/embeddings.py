"""This evaluator measures closeness in meaning, with a local model or an OpenAI-compatible endpoint."""

from __future__ import annotations

import math
import os
import threading
from dataclasses import dataclass, field
from functools import cache, partial
from operator import mul
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pixie import media
from pixie.errors import EvaluatorError, missing_extra
from pixie.evaluators.builtin.base import Builtin, prose
from pixie.evaluators.evaluable import Evaluable, Evaluation
from pixie.evaluators.judges import endpoints
from pixie.evaluators.judges.endpoints import Endpoint
from pixie.redaction import redact
from pixie.settings import Settings

DEFAULT_LOCAL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_HOSTED = "text-embedding-3-small"
MAX_CHARACTERS = 200_000
# A model drops or refuses what is past its window, so a long text is embedded in parts that are sure to fit.
_LOCAL_PART, _HOSTED_PART = 500, 2000
_SETTING = "PIXIE_EMBEDDING_MODEL"
_local_lock = threading.Lock()

Vector = list[float]


@dataclass(frozen=True, kw_only=True)
class EmbeddingSimilarity(Builtin):
    """The score is the cosine of the embeddings of the output and the expectation.

    It has to be awaited. `model` overrides PIXIE_EMBEDDING_MODEL, `client` is your own OpenAI client, `prefix` goes
    before each text, and `expected_min` is the cosine that scores 0. It raises EvaluatorError if the expectation is
    blank or the model fails.
    """

    needs = "expectation; the embeddings extra, or an endpoint"
    default_min_score = None
    model: str | None = None
    client: object = field(default=None, repr=False)
    prefix: str | None = None
    expected_min: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.client is not None and not hasattr(self.client, "embeddings"):
            raise self.unusable("client", "Pass an OpenAI client, from a Python file.")

    def prepare(self, settings: Settings) -> None:
        source = self._source(settings)
        if isinstance(source, Endpoint):
            source.connect()
        else:
            _embed_locally(source, [])

    async def __call__(self, evaluable: Evaluable) -> Evaluation:
        given = self.expected(evaluable)
        if found := media.found_in([given, self.actual(evaluable)]):
            raise self.unfit("text", found[0].label, "Pick a capture of text, or use a judge such as Rubric.")
        expected, actual = (prose(redact(value)).strip() for value in (given, self.actual(evaluable)))
        if not expected:
            raise self.unfit("text to compare with", given, 'Fill in "expectation".')
        if not actual:
            return Evaluation(0.0, "The output is blank.")
        if (longest := max(len(actual), len(expected))) > MAX_CHARACTERS:
            raise self.unfit(f"at most {MAX_CHARACTERS:,} characters", longest, "Pick a smaller capture.")
        source = self._source(endpoints.settings_now())
        model, size = (source.model, _HOSTED_PART) if isinstance(source, Endpoint) else (source, _LOCAL_PART)
        ours, theirs = (_parts(endpoints.outgoing(text), size) for text in (actual, expected))
        texts = [(self.prefix or "") + part for part in (*ours, *theirs)]
        if isinstance(source, Endpoint):
            vectors = await _embed_remotely(source, texts)
        else:
            vectors = await endpoints.in_thread(partial(_embed_locally, source, texts))
        cosine = _cosine(vectors[: len(ours)], vectors[len(ours) :])
        if not math.isfinite(cosine):
            raise _no_vectors(model)
        score = min(max((cosine - self.expected_min) / (1 - self.expected_min), 0.0), 1.0)
        return Evaluation(
            score, f"The cosine similarity is {cosine:.3f}.", {"cosine": cosine, "model": model}
        )

    def _source(self, settings: Settings) -> Endpoint | str:
        """Return an endpoint, or the name of a local model."""
        provider, model = endpoints.split_model(self.model or settings.embedding_model)
        if provider == "anthropic":
            raise EvaluatorError("Anthropic has no embedding API", f"Unset {_SETTING}, or use openai:NAME.")
        if provider or self.client is not None or (model or "").startswith("text-embedding-"):
            return Endpoint("openai", model or DEFAULT_HOSTED, settings, self.client, _SETTING)
        return model or DEFAULT_LOCAL


def _parts(text: str, size: int) -> list[str]:
    """Cut a text into parts of about equal length, so that each can have the same weight."""
    step = math.ceil(len(text) / math.ceil(len(text) / size))
    return [text[start : start + step] for start in range(0, len(text), step)]


def _cosine(ours: list[Vector], theirs: list[Vector]) -> float:
    left, right = (list(map(sum, zip(*vectors, strict=True))) for vectors in (ours, theirs))
    lengths = math.hypot(*left) * math.hypot(*right)
    return round(sum(map(mul, left, right)) / lengths, 6) if lengths else math.nan


async def _embed_remotely(endpoint: Endpoint, texts: list[str]) -> list[Vector]:
    # Left unsaid, the SDK asks for base64, which not every compatible server has.
    body = {"input": texts, "encoding_format": "float"}
    reply = await endpoint.request("embeddings.create", body, sum(map(len, texts)) // 3)
    try:
        items = sorted(reply.data, key=lambda item: item.index or 0)
        vectors = [list(map(float, item.embedding)) for item in items]
    except (AttributeError, TypeError, ValueError):
        raise _no_vectors(endpoint.model) from None
    if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
        raise _no_vectors(endpoint.model)
    return vectors


def _no_vectors(model: str) -> EvaluatorError:
    return EvaluatorError(
        f"{model} did not give a usable vector for each text", f"Check {_SETTING} or model=."
    )


def _embed_locally(model: str, texts: list[str]) -> list[Vector]:
    with _local_lock:  # One call already keeps every core busy.
        return [vector.tolist() for vector in _local_model(model).embed(texts, batch_size=16)]


@cache
def _local_model(model: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ModuleNotFoundError:
        error = missing_extra("EmbeddingSimilarity with a local model", "fastembed")
        error.fix += f", or use an endpoint with {_SETTING}=openai:NAME"
        raise error from None
    if DEFAULT_LOCAL not in (known["model"] for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(
            DEFAULT_LOCAL, PoolingType.MEAN, True, ModelSource(hf=DEFAULT_LOCAL), 384
        )
    # Its own default is the temporary folder, which would mean a download after each restart.
    folder = os.environ.get("FASTEMBED_CACHE_PATH") or str(Path.home() / ".cache" / "fastembed")
    try:
        return TextEmbedding(model, cache_dir=folder)
    except Exception as error:
        raise EvaluatorError(
            f"the embedding model {model} could not be loaded: {str(error)[:300]}",
            f"Name one that fastembed supports in {_SETTING} or model=. Its first use downloads it.",
        ) from None
