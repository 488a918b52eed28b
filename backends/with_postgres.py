"""A PostgreSQL table with pgvector. It needs the extra `postgres`. The chat is invented.

DATABASE_URL=postgresql://... python backends/with_postgres.py
"""

import os

import psycopg

from memr3 import Memory, MemR3
from memr3.backends import Postgres
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

connection = psycopg.connect(os.environ["DATABASE_URL"])  # or a psycopg pool
# For a table of your own, add its columns: fields={"text": "body", "user": "owner_id"}.
backend = Postgres(connection, "memr3_sample", LocalEmbeddings())

# Move an embedded store there. Its vectors go with it, so nothing is embedded again.
with Memory() as memory:
    memory.import_file(CONVERSATION, user="ana")
    print(backend.copy_from(memory), "passages copied")

print(MemR3(backend).ask("Who is Ana's sister?", user="ana", until="2024-03-31"))
connection.close()
