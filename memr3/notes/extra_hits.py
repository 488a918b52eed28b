"""Hits that layers add to a search, scored like messages: by their chance of being evidence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

import numpy as np

from memr3.core.types import Match, Snippet
from memr3.memory import snippets
from memr3.memory.access import UserView
from memr3.memory.ingest.tool_calls import is_result, likely_status
from memr3.memory.search.scope import Search, rows_in_scope
from memr3.memory.search.stored import StoredCorpus
from memr3.memory.storage.protocol import Keys
from memr3.ranking.corpus import LATER_PART
from memr3.text.names import names
from memr3.text.words import key_terms, ordered_terms, terms

# Links between names. The word index serves as their graph.
_HOPS = 2
_FOLLOWED = 3  # hits in each hop
_MOST_NAMES = 6  # of one hit
_MOST_MENTIONS = 12  # a name that is everywhere links nothing
_PASSED_ON = 0.2  # of a hit's score, shared by the mentions of each of its names

# "Which tool worked last time?" is settled by outcome and order, which words do not show.
_TOOL = re.compile(r"\btools?\b|工具", re.IGNORECASE)
_LAST = re.compile(
    r"\b(?:last(?! (?:night|week|month|year|\w+day))|latest|most recent(?:ly)?)\b|上一?次", re.I
)
_FAILED = re.compile(r"\b(?:fail\w*|errors?|broke|(?:not|n't) work)\b|n't work|失败", re.I)
_WORKED = re.compile(r"\b(?:work\w*|succe\w+)\b|成功", re.IGNORECASE)
_NO_TOPIC = frozenset(
    terms("tool last latest time recent recently work succeeded successful failed error use call")
)
_MOST_READ = 200
_OUTCOME_CHANCE = 0.9


def snippet_id(kind: str, text: str) -> str:
    """Return an id that is the same in every round and every copy, so that masking works."""
    return f"{kind}:{blake2b(text.encode(), digest_size=5).hexdigest()}"


def scored(snippet: Snippet, chance: float, *, dated: bool = False) -> Snippet:
    snippet.score = chance
    snippet.match = Match(chance=chance, worth=chance, looked_up=True, dated=dated)
    return snippet


def rescale(snippet: Snippet, factor: float) -> Snippet:
    snippet.score = (snippet.score or 0) * factor
    if snippet.match:
        snippet.match.chance *= factor
        snippet.match.worth *= factor
    return snippet


def best_first(snippets: Iterable[Snippet]) -> list[Snippet]:
    return sorted(snippets, key=lambda snippet: -(snippet.score or 0))


def linked(view: UserView, search: Search, hits: list[Snippet]) -> list[Snippet]:
    """Return the hits, and the messages that share a rare name with the best of them."""
    rows = rows_in_scope(view, search)
    scope = None if rows is None else view.cached(StoredCorpus).keys[rows]
    found = {hit.id: hit for hit in hits}
    asked = frozenset(key_terms(search.request.query))
    followed = {term for hit in hits for term in terms(hit.speaker or "")} | asked
    front = [(hit, hit.score or 0) for hit in hits]
    for _ in range(_HOPS):
        reached = []
        for hit, score in front[:_FOLLOWED]:
            missing = asked.difference(terms(f"{hit.speaker} {hit.text}"))
            for name, mentions in _mentions(view, scope, hit, followed):
                others = [one for one in mentions if one.id not in search.request.exclude]
                for other in others:
                    gain = score * _PASSED_ON / len(others)
                    gain *= 2 if missing.intersection(terms(other.text)) else 0.5
                    other = found.setdefault(other.id, other)
                    other.metadata.setdefault("linked_by", name)
                    if other.score is None:
                        scored(other, 0)
                    other.score = min((other.score or 0) + gain, max(score, other.score or 0))
                    if other.match:
                        other.match.worth = other.score
                    reached.append((other, gain))
        front = sorted(reached, key=lambda pair: -pair[1])
    return best_first(found.values())


def _mentions(
    view: UserView, scope: Keys | None, hit: Snippet, followed: set[str]
) -> Iterator[tuple[str, Sequence[Snippet]]]:
    for name in names(hit.text, addressed=False)[:_MOST_NAMES]:
        if followed.issuperset(its := key_terms(name)):
            continue
        followed.update(its)
        limit = _MOST_MENTIONS + 1 if scope is None else None
        keys = view.snapshot.phrase(view.user, ordered_terms(name), limit)
        if len(keys := keys if scope is None else np.intersect1d(keys, scope)) <= _MOST_MENTIONS:
            found = snippets.passages(view.snapshot, view.user, keys.tolist())
            yield name, [other for other in found if other.id != hit.id]


def asks_for_last_tool(query: str) -> bool:
    return bool(_TOOL.search(query) and _LAST.search(query))


def last_outcome(view: UserView, search: Search) -> list[Snippet]:
    """Return the latest result with the outcome asked for, of those that fit the other words."""
    if not asks_for_last_tool(query := search.request.query):
        return []
    corpus, scope = view.cached(StoredCorpus), rows_in_scope(view, search)
    status = "error" if _FAILED.search(query) else "success" if _WORKED.search(query) else None
    by_tool = corpus.speaker == corpus.speakers.get("tool", -1)
    wanted = by_tool & (corpus.part != LATER_PART) & (True if scope is None else scope)
    latest = corpus.rows_in_spoken_order(wanted)[::-1][:_MOST_READ]
    results = [
        result
        for result in snippets.passages(view.snapshot, view.user, corpus.keys[latest].tolist())
        if is_result(result.metadata)
        and status in (None, likely_status(result.text, result.metadata))
    ]
    topic = set(key_terms(query)) - _NO_TOPIC
    best = max(results, key=lambda r: len(topic.intersection(terms(r.text))), default=None)
    return [scored(best, _OUTCOME_CHANCE)] if best and best.id not in search.request.exclude else []
