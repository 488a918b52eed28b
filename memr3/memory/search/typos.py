"""A query's mistyped words, and the words of the user's memory that were meant."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from memr3.memory.access import Access, UserView
from memr3.memory.search.corpus import Corpus
from memr3.memory.search.hits import hits_of
from memr3.memory.search.scope import Search, rows_in_scope
from memr3.text.spelling import respelled, slips
from memr3.text.words import key_words
from memr3.types import Snippet

_MOST_TRIED = 8  # unknown words of one query


def respelled_search(
    access: Access, search: Search, run: Callable[[Search], list[Snippet]]
) -> list[Snippet]:
    """Run the search with its typing mistakes mended, and say so on each hit."""
    if not (meant := access.view(search.user, partial(_corrections, search))):
        return run(search)
    request = replace(search.request, query=respelled(search.request.query, meant))
    hits = run(replace(search, request=request))
    for match in filter(None, (hit.match for hit in hits)):
        match.corrected = meant
    return hits


def _corrections(search: Search, view: UserView) -> dict[str, str]:
    """For each word that memory lacks, the commonest within the filters that is one slip away."""
    snapshot, user, corpus = view.snapshot, view.user, view.cached(Corpus)
    query = search.request.query
    typed = {term: query[start:stop] for term, start, stop in key_words(query) if len(term) > 4}
    if not (typed and corpus):
        return {}
    known = corpus.postings.with_other_forms(snapshot, user, typed, corpus.keys)
    found = {}
    for term in [term for term in typed if not len(known[term].rows)][:_MOST_TRIED]:
        near = corpus.postings.vocabulary(snapshot, user).among(slips(term))
        if postings := corpus.postings.of(snapshot, user, sorted(near), corpus.keys):
            scope = rows_in_scope(view, search)
            rows = {other: posting.rows for other, posting in postings.items()}
            if scope is not None:
                rows = {other: its[scope[its]] for other, its in rows.items()}
            meant = max(rows, key=lambda other: len(rows[other]))
            for hit in hits_of(view, rows[meant][:1]):
                spelled = (hit.text[a:b] for one, a, b in key_words(hit.text) if one == meant)
                found[_bare(typed[term])] = _bare(next(spelled, meant))
    return found


def _bare(word: str) -> str:
    return word.replace("’", "'").partition("'")[0]
