"""A LangChain vector store, a retriever, and one retriever for each user. The chat is invented."""

import json

from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore

from memr3 import MemR3, per_user
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

store = InMemoryVectorStore(LocalEmbeddings())
turns = map(json.loads, CONVERSATION.read_text("utf-8").splitlines())
store.add_documents([Document(t.pop("text"), metadata=t | {"user": "ana"}) for t in turns])

question = "Who is Ana's sister?"
print(MemR3(store).ask(question))
print(MemR3(store.as_retriever(search_kwargs={"k": 2})).ask(question))


def retriever_for(user: str):
    """Each vector store has its own kind of filter. This one takes a function."""
    return store.as_retriever(search_kwargs={"filter": lambda doc: doc.metadata["user"] == user})


print(MemR3(per_user(retriever_for)).ask(question, user="ana"))
