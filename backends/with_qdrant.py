"""A Qdrant collection. It needs the extra `qdrant`. The chat is invented."""

from qdrant_client import QdrantClient

from memr3 import Memory, MemR3
from memr3.backends import Qdrant
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

client = QdrantClient(":memory:")  # or QdrantClient(url=...)
# For a collection of your own, add its names: fields={"user": "metadata.user_id"}.
backend = Qdrant(client, "chats", LocalEmbeddings())

# Move an embedded store there. Its vectors go with it, so nothing is embedded again.
with Memory() as memory:
    memory.import_file(CONVERSATION, user="ana")
    print(backend.copy_from(memory), "passages copied")

print(MemR3(backend).ask("Who is Ana's sister?", user="ana", until="2024-03-31"))
client.close()
