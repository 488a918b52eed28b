"""A LangGraph store. The chat is invented."""

import json

from langgraph.store.memory import InMemoryStore

from memr3 import MemR3
from memr3.backends import LangGraphStore
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

store = InMemoryStore(index={"embed": LocalEmbeddings(), "dims": 384, "fields": ["text"]})
for turn in map(json.loads, CONVERSATION.read_text("utf-8").splitlines()):
    store.put(("memories", "ana"), turn.pop("id"), turn)

print(MemR3(store).ask("Who is Ana's sister?", user="ana"))

# For any other layout, say where the user's name goes.
backend = LangGraphStore(store, ("memories", "{user}"))
print(MemR3(backend).ask("Who is Ana's sister?", user="ana"))
