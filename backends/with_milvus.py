"""A Milvus collection. It needs the extra `milvus`, and milvus-lite. The chat is invented."""

from pymilvus import MilvusClient

from memr3 import Memory, MemR3
from memr3.backends import Milvus
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

client = MilvusClient("milvus.db")  # or the URI of a server
# For a collection of your own, add its names: fields={"user": "user_id"}.
backend = Milvus(client, "chats", LocalEmbeddings())

# Move an embedded store there. Its vectors go with it, so nothing is embedded again.
with Memory() as memory:
    memory.import_file(CONVERSATION, user="ana")
    print(backend.copy_from(memory), "passages copied")

print(MemR3(backend).ask("Who is Ana's sister?", user="ana", until="2024-03-31"))
client.close()
