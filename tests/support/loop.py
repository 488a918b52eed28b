"""Small backends and models for tests of the controller and of what is built on it."""

import asyncio
import itertools

from memr3 import Snippet

QUESTION = "Where does Ana's sister work?"
TEXTS = ["My sister is Rita.", "Rita works at the aquarium.", "Ben runs.", "Tom bakes bread."]


class Shelf:
    """Serves its texts in order, whatever the query. `requests` holds what it was asked."""

    pool = 0

    def __init__(self, texts=TEXTS):
        self.snippets = [
            Snippet(id=f"m{n}", text=text, speaker="Ana", time=f"2024-03-02T10:{n % 60:02}")
            for n, text in enumerate(texts, 1)
        ]
        self.requests = []

    def retrieve(self, request):
        self.requests.append(request)
        return [s for s in self.snippets if s.id not in request.exclude][: request.k]

    @property
    def queries(self):
        return [request.query for request in self.requests]


def endless():
    """A shelf that no run empties."""
    return Shelf([f"Note number {n}." for n in range(200)])


def failing_once(reply, error):
    """A scripted reply that raises the first time."""
    tries = itertools.count()
    return lambda messages: reply if next(tries) else error


def run(mode, runnable, *arguments, **options):
    if mode == "sync":
        return runnable.invoke(*arguments, **options)
    return asyncio.run(runnable.ainvoke(*arguments, **options))


def ask(mode, controller, question=QUESTION, **options):
    if mode == "sync":
        return controller.ask(question, **options)
    return asyncio.run(controller.aask(question, **options))


def actions(answer):
    return [step.action for step in answer.steps]
