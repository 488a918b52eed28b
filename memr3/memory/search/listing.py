"""The messages that really match a query, listed by time."""

import numpy as np

from memr3.memory.search.bm25 import Scores, idf
from memr3.memory.search.corpus import Corpus, Mask
from memr3.memory.search.postings import Rows
from memr3.memory.search.query import Query
from memr3.memory.storage.protocol import PART_BITS, Snapshot, User

REAL_MATCH = 2 / 3  # of the query


def shares_of_query(snapshot: Snapshot, user: User, corpus: Corpus, query: Query) -> Scores:
    """For each row, the share of the query's terms that it holds, the rarer counting for more."""
    postings = corpus.postings.with_other_forms(snapshot, user, query.terms, corpus.keys)
    weights = {t: idf(len(rows), len(corpus)) for t, (rows, _) in postings.items() if len(rows)}
    usual = float(np.mean([*weights.values()])) if weights else 1.0
    shares, whole = np.zeros(len(corpus), np.float32), 0.0
    for term, (rows, _) in postings.items():
        if speakers := query.names.get(term):  # people do not say their own names
            rows = np.union1d(rows, np.flatnonzero(np.isin(corpus.speaker, speakers)))
        shares[rows] += weights.get(term, usual)
        whole += weights.get(term, usual)
    return shares / np.float32(whole or 1)


def by_time(corpus: Corpus, matching: Mask, shares: Scores) -> Rows:
    """In spoken order, each message's best row among those that match."""
    rows = np.flatnonzero(matching)
    rows = rows[np.argsort(-shares[rows], kind="stable")]
    rows = rows[np.unique(corpus.keys[rows] >> PART_BITS, return_index=True)[1]]
    return corpus.in_spoken_order(rows)
