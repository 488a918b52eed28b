"""The embedder and the reranker of a run, loaded once and named for its records."""

import warnings
from dataclasses import dataclass
from typing import Any

from memr3.errors import InputError, MemR3Warning
from memr3.llm.hub import ModelUnavailableError
from memr3.llm.local import LocalModel
from memr3.models import CrossEncoder, LocalEmbeddings


@dataclass(frozen=True)
class LocalModels:
    embeddings: Any = None
    reranker: Any = None  # the store's
    chunk_reranker: Any = None

    @property
    def embedder_name(self) -> str | None:
        return describe(self.embeddings)

    @property
    def can_cache(self) -> bool:
        """Whether vectors may be kept for later runs, which needs an embedder with a name."""
        return self.embeddings is None or _model_name(self.embeddings) is not None


def choose(embeddings: Any, reranker: Any, *, reranks_chunks: bool, load: bool) -> LocalModels:
    """The models that the options name. A default embedder that fails to load is left out."""
    is_auto = embeddings == "auto"
    if isinstance(embeddings, str):
        embeddings = LocalEmbeddings() if is_auto else LocalEmbeddings(embeddings)
    elif not (embeddings is None or hasattr(embeddings, "embed_documents")):
        raise InputError(
            f"embeddings is {embeddings!r:.60}. "
            'Give "auto", "multilingual", a model\'s name, None or a LangChain Embeddings.'
        )
    if reranker is True or isinstance(reranker, str):
        reranker = CrossEncoder() if reranker is True else CrossEncoder(reranker)
    elif reranker and not callable(reranker):
        raise InputError(f"reranker is {reranker!r:.60}. Give True, a model's name or a function.")
    chunk_reranker = (reranker or CrossEncoder()) if reranks_chunks else None
    for model in embeddings, reranker, chunk_reranker:
        try:
            if load and isinstance(model, LocalModel):
                model.load()
        except ModelUnavailableError as error:
            if model is not embeddings or not is_auto:
                raise
            warnings.warn(f"{error}, so this run uses words only.", MemR3Warning, stacklevel=1)
            embeddings = None
    return LocalModels(embeddings, reranker or None, chunk_reranker)


def describe(model: Any) -> str | None:
    """A name for the records, of a model, a function or any other object."""
    if model is None or isinstance(model, str):
        return model
    if isinstance(model, LocalModel):
        return f"{model.model} ({model.file})"
    kind = getattr(model, "__qualname__", type(model).__qualname__)
    details = [_model_name(model), getattr(model, "dimensions", None)]
    return " ".join(map(str, [kind, *filter(None, details)]))


def _model_name(model: Any) -> str | None:
    names = (getattr(model, field, None) for field in ("model", "model_name", "model_id"))
    return next((name for name in names if isinstance(name, str)), None)
