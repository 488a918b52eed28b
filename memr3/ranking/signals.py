"""The candidate rows, and the signals that are weighed for them. docs/ranking.md lists each."""

from math import log

import numpy as np

from memr3.models.encoders import Vector
from memr3.ranking.bm25 import Scores, bm25
from memr3.ranking.corpus import NO_ROW, WHOLE, Corpus, Mask, Trait
from memr3.ranking.postings import Rows
from memr3.ranking.query import Query
from memr3.text.questions import asks_when

SCORE_ALL_ROWS = 3000
SPARE = 100  # from each source, beyond the number of rows wanted
# Against a best word match of 1, as the full ranking weighs them.
_SPEAKER, _DATE = 0.4, 0.9

Signals = dict[str, Scores]

_REACH = 4  # turns on each side whose words a turn can lean on
_SELF = _REACH  # its own line in a table of neighbours
_FADE = np.array(
    [0.75**-step if step < 0 else 0.6**step for step in range(-_REACH, _REACH + 1)], np.float32
)[:, None]
_LATER_SPEAKER = 0.4  # in "What did Ana tell Ben?", Ben's words matter less than Ana's


def candidates(query: Query, vector: Vector | None, wanted: int) -> Rows:
    """Return the ascending rows in scope: all of a small corpus, the promising of a large one."""
    corpus, scope, count = query.corpus, query.scope, wanted + SPARE
    among = None if scope is None else np.flatnonzero(scope)
    if (len(corpus) if among is None else len(among)) <= max(SCORE_ALL_ROWS, 4 * wanted):
        return np.arange(len(corpus)) if among is None else among

    def evenly(chosen: Mask, most: int) -> Rows:
        rows = np.flatnonzero(chosen if scope is None else chosen & scope)
        return rows[:: 1 + len(rows) // most]

    seeds, spans = [_best_by_words(query, count)], query.spans(*query.dates)
    if vector is not None:
        seeds.append(corpus.vectors.nearest(vector, count, among))
    seeds += [evenly(corpus.during(*span), count // len(spans) + 1) for span in spans]
    if query.speakers and sum(map(len, seeds)) < count:
        seeds.append(evenly(corpus.is_one_of(query.speakers)[corpus.speaker], count))
    rows = np.concatenate(seeds)
    after = corpus.after[rows]
    rows = np.concatenate([rows, corpus.before[rows], after, corpus.after[after[after != NO_ROW]]])
    rows = distinct(corpus, rows[rows != NO_ROW])[0]
    return rows if scope is None else rows[scope[rows]]


def _best_by_words(query: Query, count: int) -> Rows:
    totals = np.zeros(len(query.corpus), np.float32)
    for match in query.matches.values():
        np.add.at(totals, match.rows, match.scores)
    rows = np.flatnonzero(totals > 0 if query.scope is None else (totals > 0) & query.scope)
    if len(rows) <= count:
        return rows
    scores: Scores = totals[rows]
    scores /= scores.max()
    if query.speakers:
        bonus = np.float32(_SPEAKER) * query.corpus.is_one_of(query.main_speakers)
        scores += bonus.take(query.corpus.speaker.take(rows))
    if query.dates:
        scores += _DATE * query.nearness(rows)
    return rows[np.argpartition(scores, -count)[-count:]]


def signals(query: Query, vector: Vector | None, pool: Rows) -> Signals:
    corpus, around = query.corpus, neighbours(query.corpus, pool, _REACH)
    was_asked = (corpus.traits[around[_SELF - 1]] & Trait.ASKS > 0) & (around[_SELF - 1] != NO_ROW)
    found = _words(query, around, was_asked) | _circumstances(query, around)
    if vector is not None:
        found |= _meaning(corpus, vector, around, was_asked)
    return found


def neighbours(corpus: Corpus, pool: Rows, reach: int) -> Rows:
    """Return a column for each pool row: the rows before it, itself, and the rows after it."""
    lines = [pool]
    for _ in range(reach):
        earlier = np.where(lines[0] == NO_ROW, NO_ROW, corpus.before[lines[0]])
        later = np.where(lines[-1] == NO_ROW, NO_ROW, corpus.after[lines[-1]])
        lines = [earlier, *lines, later]
    return np.array(lines)


def distinct(corpus: Corpus, rows: Rows) -> tuple[Rows, Rows]:
    """Return the different rows, ascending, and each row's place among them."""
    is_there = np.zeros(1 + len(corpus), bool)  # ticking them off is quicker than sorting
    is_there[shifted := rows - NO_ROW] = True
    found, places = np.flatnonzero(is_there), np.empty(len(is_there), np.intp)
    places[found] = np.arange(len(found))
    return found + NO_ROW, places.take(shifted)


def _words(query: Query, around: Rows, was_asked: Rows) -> Signals:
    corpus, threads = query.corpus, query.corpus.thread[around[_SELF]]
    rows, places = distinct(corpus, around)
    total = np.zeros(len(rows), np.float32)
    window, first, thread = np.zeros((3, len(threads)), np.float32)
    lengths = corpus.thread_tokens[threads] / corpus.thread_tokens.mean()
    for match in query.matches.values():
        total += (scores := match.at(rows))
        scores = scores.take(places)
        window += (scores * _FADE).max(axis=0)
        in_thread = np.bincount(match.threads, match.counts, len(corpus.thread_tokens))
        holders = int(np.count_nonzero(in_thread))
        thread += bm25(in_thread[threads], lengths, holders, len(in_thread))
        first += scores[_SELF] * ~scores[:_SELF].any(axis=0)
    own = total.take(places)
    best = own[_SELF].max() or own.max() or 1
    return {
        "words": own[_SELF] / log(len(corpus) + 2),
        "words_in_window": window / best,
        "words_new_here": first / best,
        "words_in_question_before": own[_SELF - 1] * was_asked / best,
        "words_two_before": own[_SELF - 2] / best,
        "words_after": own[_SELF + 1] / best,
        "words_in_session": thread / (thread.max() or 1),
    }


def _circumstances(query: Query, around: Rows) -> Signals:
    corpus, pool = query.corpus, around[_SELF]
    traits, date = corpus.traits[pool], query.nearness(pool)
    tells_time = traits & Trait.TELLS_TIME > 0
    by_speaker = np.zeros(len(corpus.speakers), np.float32)
    by_speaker[query.speakers[1:]] = _LATER_SPEAKER
    by_speaker[query.main_speakers] = 1
    turns_before = (around[:_SELF] != NO_ROW).sum(axis=0)
    is_spoken = corpus.speaker[pool] != corpus.speakers.get(None, -1)
    found = {
        "speaker": by_speaker[corpus.speaker[pool]],
        "on_date": date == 1,
        "date": date,
        "date_and_tells_time": date * tells_time,
        "when_and_tells_time": tells_time * asks_when(query.request.query),
        "tells_time": tells_time,
        "about_self": traits & Trait.ABOUT_SELF > 0,
        "has_name": traits & Trait.HAS_NAME > 0,
        "ends_asking": traits & Trait.ENDS_ASKING > 0,
        "opens_session": 1 / (1 + turns_before / 2),
        "part_of_long_turn": corpus.part[pool] != WHOLE,
    }
    # These describe talk. A document's passage gets a middling turn's values instead.
    for name in "tells_time", "about_self", "has_name", "opens_session", "part_of_long_turn":
        found[name] = np.where(is_spoken, found[name], 0.5 * (name != "part_of_long_turn"))
    return {name: np.asarray(values, np.float32) for name, values in found.items()}


def _meaning(corpus: Corpus, vector: Vector, around: Rows, was_asked: Rows) -> Signals:
    near = around[_SELF - 2 : _SELF + 1]
    rows, places = distinct(corpus, near)
    likeness = corpus.vectors.standardised(vector, rows) * (rows != NO_ROW) / 4
    two_before, before, own = likeness[places]
    threads, in_thread = distinct(corpus, corpus.thread[around[_SELF]])
    best = np.full(len(threads), -np.inf, np.float32)
    np.maximum.at(best, in_thread, own)
    return {
        "meaning": own,
        "meaning_in_question_before": before * was_asked,
        "meaning_two_before": two_before,
        "meaning_in_session": best[in_thread],
    }
