"""A whole turn of an agent with the middleware. The chat models and the embedder are instant."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import count
from multiprocessing import get_context

from langchain.agents import create_agent
from scaling import LARGE, copied
from synthetic import messages, questions, store
from timing import row, side_by_side

from memr3 import MemR3
from memr3.testing import ScriptedModel

SMALL = 1000
_TURNS, _EARLY = 100, 30
_FIRST_TURNS = 5


@contextmanager
def agent_turns(size, *, scored=False):
    """A function that recalls, replies, stores both messages and keeps the notes.

    Half of the stored messages are the user's own, and no model has read them yet. Unless they are
    `scored` for standing memory first, each turn scores some more of them.
    """
    replies = (turn["text"] for turn in messages(_TURNS, seed=3))
    keeper, threads = ScriptedModel({"lines": [], "drop": []}), count()
    with copied(store(size)) as memory:
        memory.set_names(["Ana"])
        if scored:
            memory.standing()
        middleware = MemR3(memory).as_middleware(user="default", upkeep=keeper)
        agent = create_agent(ScriptedModel(lambda _: next(replies)), middleware=[middleware])
        yield lambda said: agent.invoke(
            {"messages": [("user", said)]}, {"configurable": {"thread_id": next(threads) // 10}}
        )


def middleware():
    against = f"the same at {SMALL:,}"
    for what, turns, scored in (
        (f"A middleware turn at {LARGE:,}", _TURNS, True),
        ("While standing memory still scores that history", _EARLY, False),
    ):
        with agent_turns(LARGE, scored=scored) as large, agent_turns(SMALL, scored=scored) as small:
            ours, theirs = side_by_side(questions(turns), large, small)
        row(what, ours, against, theirs)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        firsts = [*fresh.map(_first_turn, [LARGE, SMALL] * _FIRST_TURNS)]
    row("Its first turn in a new process", firsts[::2], against, firsts[1::2])


def _first_turn(size):
    with agent_turns(size) as turn:
        [[seconds]] = side_by_side(questions(1), turn, warm_up=0)
    return seconds
