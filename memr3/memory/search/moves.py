"""The searches that list rather than rank."""

from collections.abc import Callable
from functools import partial

import numpy as np

from memr3.memory.access import Access, UserView
from memr3.memory.search import listing
from memr3.memory.search.corpus import Corpus
from memr3.memory.search.hits import hits_of, unseen
from memr3.memory.search.query import read_query
from memr3.memory.search.scope import Search, rows_in_scope
from memr3.types import Match, Snippet


def listed(
    access: Access, search: Search, ranked: Callable[[Search], list[Snippet]]
) -> list[Snippet]:
    return access.view(search.user, partial(_by_time, search)) or []


def _by_time(search: Search, view: UserView) -> list[Snippet]:
    request, scope = search.request, rows_in_scope(view, search)
    if (scope is None and request.order == "relevance") or not (corpus := view.cached(Corpus)):
        return []
    shares = np.ones(len(corpus), np.float32)
    if request.query.strip():
        query = read_query(request.query, request.now, corpus)
        shares = listing.shares_of_query(view.snapshot, view.user, corpus, query)
    matching = (shares >= listing.REAL_MATCH - 1e-6) & (True if scope is None else scope)
    fresh = matching & unseen(view, corpus.keys, request.exclude)
    rows = listing.by_time(corpus, fresh, shares)
    rows = (rows[::-1] if request.order == "newest" else rows)[: request.k]
    hits, whole = hits_of(view, rows), float(shares[matching].sum())
    for hit, row in zip(hits, rows.tolist(), strict=True):
        hit.score = min(1.0, float(shares[row]))
        hit.match = Match(chance=hit.score / whole, worth=hit.score / whole, place=row)
    return hits
