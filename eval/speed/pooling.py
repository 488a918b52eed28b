"""What ranking a pool adds to a search of another backend."""

from timing import DATA, row, side_by_side

from memr3 import Memory
from memr3.backends.masking import MaskedBackend
from memr3.backends.pool import Pool
from memr3.core.calls import run_blocking
from memr3.core.types import Request
from memr3.eval.datasets import load
from memr3.eval.retrievers import bm25

SIZE, HITS = 150, 91  # a round of 1,280 tokens asks for so many


def compare():
    data = load("locomo", DATA, "test")
    name, turns = next(iter(data.haystacks.items()))
    questions = [q.text for q in data.questions if q.haystack == name][:60]
    backend, warm, memory = MaskedBackend(bm25(turns)), Pool(SIZE, "auto"), Memory()
    memory.add(turns[:SIZE])
    memory.index()

    def ranked(pool, question):
        return run_blocking(pool.search(backend, Request(question, HITS), (), None, None))

    for question in questions:
        ranked(warm, question)
    cached, cold, store = side_by_side(
        questions,
        lambda question: ranked(warm, question),
        lambda question: ranked(Pool(SIZE, "auto"), question),
        lambda question: memory.search(question, k=HITS),
    )
    row("Fetch and rank a pool of 150 turns", cached, "search a `Memory` of 150", store)
    row("The same with nothing cached", cold, "the same", store)
