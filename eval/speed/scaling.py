"""Calls whose cost must not grow with the store, and users who must not wait for each other."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from shutil import copy
from tempfile import TemporaryDirectory

from synthetic import messages, opened, questions, store
from timing import row, side_by_side

LARGE = int(os.environ.get("MEMR3_BENCH_SIZE", 100_000))  # a smaller one is for a quick trial
SMALL = LARGE // 10
_REPEATS = 5


@contextmanager
def copied(path):
    with TemporaryDirectory() as folder, opened(copy(path, folder)) as memory:
        yield memory


def stalls():
    """A user with 1,000 messages works on while another thread serves a large user."""
    asked, batch = cycle(questions(200, seed=1)), list(messages(LARGE // 5, seed=2))
    small_calls = {
        "search": lambda memory: memory.search(next(asked), user="guest"),
        "add": lambda memory: memory.add(next(asked), user="guest"),
    }
    pairs = [
        ("search", "first search", lambda memory: memory.search(next(asked))),
        ("search", "`messages()`", lambda memory: memory.messages()),
        ("search", f"`add` of {len(batch):,}", lambda memory: memory.add(batch)),
        ("search", "`forget`", lambda memory: memory.forget(ids="0-1")),
        ("add", "`forget`", lambda memory: memory.forget(ids="0-2")),
    ]
    worst, yardstick = [[] for _ in pairs], []
    for _ in range(_REPEATS):
        with copied(store(LARGE, guest=1000)) as memory:
            [[seconds]] = side_by_side([memory], lambda m: m.messages(), warm_up=0)
            yardstick.append(seconds)
            for (small, _, large_call), found in zip(pairs, worst, strict=True):
                found.append(_worst_beside(memory, small_calls[small], large_call))
    for (small, large, _), found in zip(pairs, worst, strict=True):
        what = f"A small user's worst {small}, beside a large user's {large}"
        row(what, found, f"`messages()` of {LARGE:,}", yardstick)


def _worst_beside(memory, small_call, large_call):
    small_call(memory)  # the small user's own first call is not what is measured
    seconds = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(large_call, memory)
        while not (seconds and running.done()):
            # The pause counts, since a wait for the interpreter's lock may fall within it.
            start = time.perf_counter()
            time.sleep(0.002)
            small_call(memory)
            seconds.append(time.perf_counter() - start - 0.002)
        running.result()
    return max(seconds)


def forget_later():
    def forget_in(memory):
        return lambda n: memory.forget(ids=f"0-{n}", erase="later")

    with copied(store(LARGE)) as large, copied(store(SMALL)) as small:
        ours, theirs = side_by_side(range(30), forget_in(large), forget_in(small))
    what = f'`forget(erase="later")` of one message, at {LARGE:,}'
    row(what, ours, f"the same at {SMALL:,}", theirs)


def reading():
    """Each store is one long session. The page is from its middle."""
    stores = {count: opened(store(count, one_session=True)) for count in (LARGE, SMALL)}

    def context(strategy):
        return lambda count: stores[count].context("long", strategy=strategy, max_tokens=2000)

    calls = {f"`context()`, {name}": context(name) for name in ("buffer", "summary", "recall")}
    calls["A page of 50 `messages`"] = lambda n: stores[n].messages(limit=50, after=f"0-{n // 2}")
    for what, call in calls.items():
        ours, theirs = side_by_side([call] * 20, lambda f: f(LARGE), lambda f: f(SMALL))
        row(f"{what}, at {LARGE:,}", ours, f"the same at {SMALL:,}", theirs)


def long_message():
    text = " ".join(turn["text"] for turn in messages(LARGE // 5))

    def index_of(size):
        stores = [opened(None) for _ in range(_REPEATS + 1)]
        for memory in stores:
            memory.add(text[:size])
        return lambda n: stores[n].index()

    long, short = 20 * LARGE, 20 * SMALL
    ours, theirs = side_by_side(range(_REPEATS + 1), index_of(long), index_of(short), warm_up=1)
    what = f"`index()` of one message of {long // 1000:,} KB"
    row(what, ours, f"one of {short // 1000:,} KB", theirs)


def where():
    memory = opened(store(LARGE, with_metadata=True))

    def search(condition):
        return lambda question: memory.search(question, where=condition)

    shares = {"1%": {"percentile": 7}, "50%": {"percentile": {"$lt": 50}}}
    *filtered, plain = side_by_side(questions(100), *map(search, [*shares.values(), None]))
    for share, ours in zip(shares, filtered, strict=True):
        row(f"Search in a `where` that keeps {share} of {LARGE:,}", ours, "a plain search", plain)
