"""A LlamaIndex index or retriever. It needs the extra `llamaindex`. The chat is invented."""

import json

from llama_index.core import VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.schema import TextNode

from memr3 import MemR3
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

embed = LocalEmbeddings().embed_query


class LocalEmbedding(BaseEmbedding):
    """So that this recipe needs no key. Your index has its own."""

    def _get_query_embedding(self, query):
        return embed(query)

    async def _aget_query_embedding(self, query):
        return embed(query)

    _get_text_embedding = _get_query_embedding


turns = map(json.loads, CONVERSATION.read_text("utf-8").splitlines())
nodes = [TextNode(id_=turn.pop("id"), text=turn.pop("text"), metadata=turn) for turn in turns]
index = VectorStoreIndex(nodes, embed_model=LocalEmbedding())

print(MemR3(index).ask("Who is Ana's sister?"))
print(MemR3(index.as_retriever(similarity_top_k=2)).ask("Who is Ana's sister?"))
