"""Embedders and a reranker that run on this machine. Each downloads its model on first use."""

from langchain_core.embeddings import Embeddings

from memr3.llm import local
from memr3.llm.local import CrossEncoder

__all__ = ["CrossEncoder", "LocalEmbeddings"]


class LocalEmbeddings(local.LocalEmbeddings, Embeddings):
    """The store's default embedder, for use anywhere that LangChain `Embeddings` go.

    `model` is "multilingual", or the name or folder of a mean-pooled BERT model.
    """
