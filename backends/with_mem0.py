"""mem0, with no key and no server. It needs the extra `mem0`. The chat is invented."""

import json
import os

from memr3 import MemR3
from memr3.models import LocalEmbeddings
from memr3.samples import CONVERSATION

os.environ.setdefault("MEM0_TELEMETRY", "False")  # mem0 reads it on import
import mem0

config = {
    "embedder": {"provider": "langchain", "config": {"model": LocalEmbeddings()}},
    "vector_store": {"config": {"path": ":memory:", "embedding_model_dims": 384}},
    "llm": {"config": {"api_key": "unused, since nothing is inferred"}},
    "history_db_path": ":memory:",
}
client = mem0.Memory.from_config(config)
for turn in map(json.loads, CONVERSATION.read_text("utf-8").splitlines()):
    said = {"speaker": turn["speaker"], "time": turn["time"]}
    client.add(turn["text"], user_id="ana", run_id=turn["session"], metadata=said, infer=False)

print(MemR3(client).ask("Who is Ana's sister?", user="ana"))
