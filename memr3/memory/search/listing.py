"""The searches that list rather than rank: by time, spread over time, or around a hit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from memr3.core.filters import Filter
from memr3.core.messages import MACHINE_ROLES
from memr3.core.types import Match, Snippet
from memr3.memory.access import UserView
from memr3.memory.search.scope import Search, rows_in_scope
from memr3.memory.search.stored import StoredIndex
from memr3.memory.snippets import message_id, passages
from memr3.memory.storage.protocol import PART_BITS, Snapshot, User
from memr3.ranking.bm25 import Scores, idf
from memr3.ranking.corpus import LATER_PART, NO_ROW, Mask, Trait
from memr3.ranking.postings import Rows
from memr3.ranking.query import Query
from memr3.ranking.ranker import LINE_TOKENS
from memr3.text.periods import Period
from memr3.text.substance import substance
from memr3.text.words import key_terms, terms

_REAL_MATCH = 0.66  # of the query
_MOST_TERMS = 4.5  # a longer query describes its topic, and three of its words make a match
_RELEVANT = 0.5
_NEIGHBOURS = 3  # on each side
_MOST_READ = 300  # turns of a period whose text is weighed
_STRETCHES = 8  # the first so many hits of a topic are spread over its history
# Shares of a row's weight.
_BARE = 0.1  # for a turn with no substance
_LATER_IN_MESSAGE = 0.3
_BY_MACHINE = 0.3
_SAME_THREAD = 0.95  # for each row taken from its thread
_BESIDE_TAKEN = 0.6  # for a row taken right beside it


class Place(NamedTuple):
    """One message in a list of matches."""

    message: int | str  # its key, or the id of a fact or a summary
    hit: Snippet | int  # a passage's key, if it has not been read
    is_loose: bool  # it was ranked, but does not really match


class Matches(NamedTuple):
    total: int  # of the real matches
    places: Iterable[Place]


def read_places(
    places: Sequence[Place], snapshot: Snapshot, user: User
) -> list[tuple[Snippet, bool]]:
    keys = [place.hit for place in places if isinstance(place.hit, int)]
    keys = [passage.key for passage in snapshot.passages(user, keys)]
    read = dict(zip(keys, passages(snapshot, user, keys), strict=True))
    found = ((read.get(hit) if isinstance(hit, int) else hit, loose) for _, hit, loose in places)
    return [(hit, is_loose) for hit, is_loose in found if hit]


class TurnListing:
    """`ranked` has the hits of a plain search, which also finds what matches by meaning alone."""

    def __init__(self, search: Search, ranked: list[Snippet], view: UserView) -> None:
        self._index = index = StoredIndex.of(view)
        self._corpus, self._request = index.corpus, search.request
        self._view, self._search = view, search
        scope = rows_in_scope(view, search)
        self._query = Query(search.request, index.corpus, index, scope, zone=search.zone)
        self._scope = np.ones(len(index.corpus), bool) if scope is None else scope
        self._unseen = index.unseen(search.request.exclude)
        # By id, since the corpus may have been loaded afresh since they were ranked.
        rows = index.rows_of([hit.id for hit in ranked])
        self._best = [(hit, rows[hit.id].start if hit.id in rows else None) for hit in ranked]
        by_row = {rows[hit.id].start: hit for hit in ranked if hit.id in rows}
        self._texts = {row: hit.text for row, hit in by_row.items() if self._scope[row]}
        self._ranked = {row: match for row in self._texts if (match := by_row[row].match)}

    def hits(self) -> list[Snippet]:
        request, query, among = self._request, self._query, self._scope
        if not self._corpus:
            return []
        if request.around is not None:
            return self._around(str(request.around))
        if request.order != "relevance":
            return self._by_time()
        if query.has_topic:
            return self._spread_topic()
        if not (request.query.strip() or request.spread) and query.scope is None:
            return []
        if query.named:  # the chats in which most of those speakers take part
            present = np.sum([*map(self._corpus.threads_of, query.speakers)], axis=0)
            among = among & (present == present.max())[self._corpus.thread]
        return self._most_telling(self._in_named_period(among))

    def matches(self) -> Matches:
        """List every message that has the query's words, and the ranked hits that do not."""
        corpus, order = self._corpus, self._request.order
        shares = self._really_matching() if corpus else np.empty(0, np.float32)
        real, ranked, facts = self._best_parts(shares), dict[int | str, Place](), 0
        for hit, row in self._best:
            is_relevant = hit.match is not None and hit.match.relevance >= _RELEVANT
            if row is None:  # a fact or a summary
                ranked[message_id(hit)] = Place(message_id(hit), hit, not is_relevant)
                facts += is_relevant
            elif (message := int(corpus.keys[row]) >> PART_BITS) not in ranked:
                part = hit if is_relevant or shares[row] else real.get(message, hit)
                ranked[message] = Place(message, part, message not in real)
        if order == "relevance":
            rest = (Place(one, key, False) for one, key in real.items() if one not in ranked)
            return Matches(len(real) + facts, chain(ranked.values(), rest))
        # What is near in meaning or spelling has its place in time too.
        listed = self._best_parts(shares + self._near_matches()) if corpus else real
        places = (ranked.get(one, Place(one, key, one not in real)) for one, key in listed.items())
        return Matches(len(real), places)

    def _really_matching(self) -> Scores:
        """Score the messages that have all the words. A date may be when one was said."""
        query, text = self._query, self._request.query
        if not text.strip():
            return self._near_matches()
        words = {*(key_terms(text) or terms(text)), *query.named}
        shares = self._holding(words) if words else np.zeros(len(self._corpus), np.float32)
        if query.dates:
            undated = {*(key_terms(query.topic) if query.has_topic else ()), *query.named}
            then = self._holding(undated) * self._scope
            shares = np.maximum(shares, then * self._in_named_period(then > 0))
        return shares * self._scope

    def _holding(self, words: set[str]) -> Scores:
        """Count the words in each row, or give 0 if its message lacks one. A speaker is a word."""
        corpus, query = self._corpus, self._query
        counts, messages = np.full(len(corpus), not words, np.float32), []
        postings = corpus.postings.with_other_forms(self._index, sorted(words))
        for word, (rows, _) in postings.items():
            if word in query.named:
                by_them = corpus.is_one_of(query.named[word])[corpus.speaker]
                rows = np.union1d(rows, np.flatnonzero(by_them))
            counts[rows] += 1
            messages.append(corpus.keys[rows] >> PART_BITS)
        for having in messages if messages[1:] else ():
            rows = np.flatnonzero(counts)
            counts[rows] *= np.isin(corpus.keys[rows] >> PART_BITS, having)
        return counts

    def _best_parts(self, shares: Scores) -> dict[int, int]:
        """Return the key of each message that has a share, with its best part's, by time."""
        rows = self._best_rows(shares) if len(shares) else np.empty(0, np.int64)
        keys = self._corpus.keys[rows[:: 1 if self._request.order == "oldest" else -1]]
        return dict(zip((keys >> PART_BITS).tolist(), keys.tolist(), strict=True))

    def _around(self, id_: str) -> list[Snippet]:
        """List the other parts of a hit's message, then its neighbours, the nearest first."""
        if not (own := self._index.rows_of([id_]).get(id_)):
            return []
        corpus, message = self._corpus, self._corpus.keys[own.start] >> PART_BITS
        start, stop = corpus.keys.searchsorted((message << PART_BITS, (message + 1) << PART_BITS))
        thread = corpus.rows_in_spoken_order(corpus.thread == corpus.thread[start])
        at = int(np.flatnonzero(thread == start)[0])
        sides = np.full((_NEIGHBOURS, 2), NO_ROW)
        for side, near in enumerate((thread[:at][::-1], thread[at + stop - start :])):
            sides[: len(near), side] = near[:_NEIGHBOURS]
        rows = np.r_[own.stop : stop, own.start - 1 : start - 1 : -1, sides[sides != NO_ROW]]
        rows = rows[(self._unseen & self._scope)[rows]][: self._request.k]
        hits = self._index.hits(rows)
        for hit, row in zip(hits, rows.tolist(), strict=True):
            hit.match = Match(chance=0, worth=0, place=row)
        return hits

    def _by_time(self) -> list[Snippet]:
        rows = self._best_rows(self._near_matches())
        rows = rows[:: -1 if self._request.order == "newest" else 1]
        return self._first_unseen(rows, rows)

    def _near_matches(self) -> Scores:
        """Return the shares of the rows that have enough of the query, and 0 for the rest."""
        shares = self._shares()
        matching = self._scope & (shares >= _REAL_MATCH)
        return shares * (matching if self._query.has_topic else self._in_named_period(matching))

    def _best_rows(self, shares: Scores) -> Rows:
        """Return the messages that have a share, each by its best part, in spoken order."""
        corpus, rows = self._corpus, np.flatnonzero(shares)
        rows = rows[np.argsort(-shares[rows], kind="stable")]
        rows = rows[np.unique(corpus.keys[rows] >> PART_BITS, return_index=True)[1]]
        in_order: Rows = rows[corpus.spoken_order(rows)]
        return in_order

    def _spread_topic(self) -> list[Snippet]:
        rows = np.array([*self._ranked], np.int64)
        # Many short turns with news tell a history best. A long one states its matter at its start.
        weights = np.array([match.chance for match in self._ranked.values()])
        weights *= [(_BARE + substance(self._texts[row])) ** 2 for row in self._ranked]
        weights /= self._corpus.tokens[rows] + LINE_TOKENS
        weights[self._corpus.part[rows] == LATER_PART] *= _LATER_IN_MESSAGE
        leading = self._spread(rows, weights, _STRETCHES)
        ordered = rows[[*dict.fromkeys([*leading, *np.argsort(-weights, kind="stable").tolist()])]]
        matching = self._scope & (self._shares() >= _REAL_MATCH)
        return self._first_unseen(ordered, np.flatnonzero(matching))

    def _most_telling(self, among: Mask) -> list[Snippet]:
        """List the turns that say most in each stretch of time. Small talk comes last."""
        corpus = self._corpus
        matching = rows = corpus.rows_in_spoken_order(among & (corpus.part != LATER_PART))
        machines = [corpus.speakers.get(name, -1) for name in MACHINE_ROLES]
        weights = np.where(np.isin(corpus.speaker[rows], machines), _BY_MACHINE, 1.0)
        if len(rows) > _MOST_READ:  # read the likeliest of each stretch, by its length and traits
            traits, tokens = corpus.traits[rows], corpus.tokens[rows].clip(max=40)
            odds = weights * tokens * (1 + (traits & (Trait.ABOUT_SELF | Trait.HAS_NAME) > 0))
            stretches = np.array_split(np.arange(len(rows)), _MOST_READ)
            kept = [places[odds[places].argmax()] for places in stretches]
            rows, weights = rows[kept], weights[kept]
        weights *= [substance(hit.text) for hit in self._index.hits(rows)]
        return self._first_unseen(rows[self._spread(rows, weights, len(rows))], matching)

    def _shares(self) -> Scores:
        """Return the share of the query's terms that each row holds, the rarer counting for more.

        If the query names speakers, a row must be by one of them or mention them. A hit that the
        reader finds relevant is a real match whatever its words.
        """
        if not self._request.query.strip() and self._request.order != "relevance":
            return np.ones(len(self._corpus), np.float32)
        corpus, query, postings = self._corpus, self._query, self._query.postings
        is_only_who_and_when = (query.named or query.dates) and not query.has_topic
        topic = [] if is_only_who_and_when else [t for t in query.terms if t not in query.named]
        found = [rows for term in topic if len(rows := postings[term].rows)]
        weights = [idf(len(rows), len(corpus)) for rows in found]
        whole = min(len(topic), _MOST_TERMS) if all(t < "\u0e00" for t in topic) else len(topic)
        shares = np.full(len(corpus), bool(query.terms) and not topic, np.float32)
        for rows, weight in zip(found, weights, strict=True):
            shares[rows] += weight / np.mean(weights) / whole  # an unknown word weighs the mean
        if query.named:
            concerned = np.isin(corpus.speaker, query.speakers)
            for term in query.named.keys() & postings:
                concerned[postings[term].rows] = True
            shares *= concerned
        for row, match in self._ranked.items():
            if query.has_topic and match.relevance >= _RELEVANT:
                shares[row] = max(shares[row], _REAL_MATCH + 1e-3)
        return shares

    def _in_named_period(self, among: Mask) -> Mask:
        """Keep the rows of the query's dates. "5 March" is the latest such day that has any."""
        rows = among & (not self._query.dates)
        for date in self._query.dates:
            for days in sorted(self._query.periods(date), reverse=True):
                if (inside := among & self._during(days)).any():
                    rows |= inside
                    break
        return rows

    def _during(self, days: Period) -> Mask:
        if not (zone := self._search.zone):
            return self._corpus.during(*self._query.span(days))
        within = Filter.of(None, *days).in_zone(zone)
        rows = rows_in_scope(self._view, replace(self._search, within=within))
        assert rows is not None
        return rows

    def _spread(self, rows: Rows, weights: Scores, count: int) -> list[int]:
        """Return places in `rows`, the weightiest first. Each one lowers those near it in time."""
        position, threads = np.argsort(self._corpus.spoken_order(rows)), self._corpus.thread[rows]
        reach = max(1.0, len(rows) / 30)
        left, taken = weights.astype(np.float64) + 1e-12, []
        for _ in range(min(count, len(rows))):
            taken.append(best := int(left.argmax()))
            left *= 1 - (1 - _BESIDE_TAKEN) * np.exp(-abs(position - position[best]) / reach)
            left[threads == threads[best]] *= _SAME_THREAD
            left[taken] = -1
        return taken

    def _first_unseen(self, ordered: Rows, matching: Rows) -> list[Snippet]:
        """A hit keeps the figures of the plain search. With no topic, each is what was asked."""
        rows, query = ordered[self._unseen[ordered]][: self._request.k], self._query
        unread = int(self._unseen[matching].sum() - np.isin(matching, rows).sum())
        hits = self._index.hits(rows)
        for hit, row in zip(hits, rows.tolist(), strict=True):
            match = self._ranked.get(row) if query.has_topic else None
            match = match or Match(chance=0, worth=0, relevance=float(not query.has_topic))
            hit.match = match.model_copy(update={"place": row, "unread": unread})
            hit.match.corrected, hit.score = query.spellings_in(hit.text), match.worth
        return hits
