"""Search at scale. The embedder is instant, so query embedding is left out."""

import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory

import faiss
from rivals import by_words
from synthetic import messages, opened, questions, random_vectors, store
from timing import row, side_by_side

QUESTIONS = questions(200)


def libraries(count):
    """A search by bm25s and one by FAISS flat, of the first `count` messages."""
    texts = [turn["text"] for turn in messages(count)]
    words, flat = by_words(texts, 10), faiss.IndexFlatIP(384)
    for start in range(0, count, 100_000):
        flat.add(random_vectors(texts[start : start + 100_000]))
    return lambda question: (words(question), flat.search(random_vectors([question]), 10))


def hybrid():
    ours, theirs = side_by_side(QUESTIONS, opened(store(100_000)).search, libraries(100_000))
    row("Hybrid search, 100,000 messages", ours, "bm25s + FAISS flat", theirs)


def million():
    path = store(1_000_000, guest=1000)
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        peak = fresh.submit(_peak_gigabytes, path).result()
    large, medium, alone = opened(path), opened(store(100_000)), opened(store(0, guest=1000))
    ours, theirs = side_by_side(QUESTIONS, large.search, medium.search)
    row(f"The same at 1,000,000 (peak {peak:.1f} GB)", ours, "itself at 100,000", theirs)
    ours, theirs = side_by_side(
        QUESTIONS, lambda q: large.search(q, user="guest"), lambda q: alone.search(q, user="guest")
    )
    row("A user with 1,000 of those messages", ours, "that user alone", theirs)


def _peak_gigabytes(path):
    memory = opened(path)
    for question in QUESTIONS:
        memory.search(question)
    # VmHWM, since getrusage's figure carries over from the parent process.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9  # macOS counts bytes


def add_then_search():
    new = messages(len(QUESTIONS), seed=2)
    with TemporaryDirectory() as folder, opened(copy(store(100_000), folder)) as growing:

        def both(question):
            growing.add([next(new)])
            growing.search(question)

        ours, theirs = side_by_side(QUESTIONS, both, opened(store(100_000)).search)
    row("Add one message, then search, at 100,000", ours, "search alone", theirs)


def cold_start():
    def command(count):
        line = [sys.executable, "-m", "memr3", "search", "--db", store(count)]
        return lambda question: subprocess.run([*line, question], check=True, capture_output=True)

    ours, theirs = side_by_side(QUESTIONS[:12], command(100_000), command(1000), warm_up=1)
    row("`memr3 search` from cold, 100,000 messages", ours, "the same at 1,000", theirs)
