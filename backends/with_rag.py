"""The paper's backend: 256-token chunks in FAISS, and a reranker. The chat is invented."""

from pathlib import Path
from tempfile import TemporaryDirectory

from memr3 import MemR3
from memr3.backends import RAG
from memr3.models import CrossEncoder
from memr3.samples import CONVERSATION

with TemporaryDirectory() as folder:
    RAG.from_files(CONVERSATION).save(Path(folder, "chat.rag"))
    rag = RAG.load(Path(folder, "chat.rag"), reranker=CrossEncoder())

print(MemR3(rag).ask("Who is Ana's sister?"))
