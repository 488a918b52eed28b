"""Scores for a user's passages."""

import numpy as np

from memr3.text.words import key_terms, terms


def rank(db, corpus, request, vector, allowed):
    wanted = set(key_terms(request.query) or terms(request.query))
    named = {s for t in wanted for s in corpus.speakers_by_term.get(t, ())}
    wanted = wanted - corpus.speakers_by_term.keys() or wanted
    score = np.zeros(len(corpus) + 1)
    for term in wanted:
        rows, counts = corpus.postings.of(db, term, corpus.keys)
        idf = np.log(1 + (len(corpus) - len(rows) + 0.5) / (len(rows) + 0.5))
        score[rows] += (
            idf * counts / (counts + 0.6 + 0.6 * corpus.tokens[rows] / corpus.tokens.mean())
        )
    score /= score.std() or 1
    if vector is not None:
        cosines = corpus.vectors.cosines(vector, np.arange(len(corpus)))
        score[:-1] += (cosines - cosines.min() + 1e-3) / (cosines.std() or 1)
    total = score[:-1] + 0.5 * score[corpus.before] + 0.3 * score[corpus.after]
    total += 2 * np.isin(corpus.speaker, list(named))
    rows = np.flatnonzero((total > 0) & (True if allowed is None else allowed))
    rows = rows[np.argsort(-total[rows], kind="stable")][: request.k]
    return rows, total[rows]
