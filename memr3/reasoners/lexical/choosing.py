"""Which clues are evidence, and whether they settle the question."""

from collections.abc import Sequence
from typing import NamedTuple

from memr3.reader.asked import Asked, Terms
from memr3.reasoners.lexical.clues import Clue
from memr3.spoken import in_spoken_order
from memr3.text.questions import asks_about_now

# On the reader's scale, where a relevance is a chance of being the answer:
_WORTH_QUOTING = 0.04  # with no hit above this, memory does not hold the answer
_WORTH_QUOTING_UNSAID = 0.25  # the same, if the best hits have no word of the topic
_RUNNER_UP = 0.04  # of the best one's relevance
_LIKELY, _LIKELY_UNSAID, _SURE = 0.38, 0.5, 0.7
_ENOUGH = 0.9  # quotes are added until their relevances sum to this
_MOST_GUESSES, _MOST_ITEMS = 3, 20
_DOUBT = 0.2  # of the question, which a weak clue must cover beyond a strong one to lead
_SHORT = 3  # words of a topic
_LONGEST_NOTE = 200


class Choice(NamedTuple):
    clues: list[Clue]  # the evidence, best first
    covered: Terms  # of the question
    is_likely: bool = False  # the reader takes it for the answer
    is_chain: bool = False  # it settles the question only if it covers every word


def choose(clues: Sequence[Clue], asked: Asked) -> Choice:
    """The reader judges one hit at a time, so an answer in several hops is found by its names."""
    if not clues:
        return Choice([], frozenset())
    picks = _likeliest(clues, asked)
    among_documents = 2 * sum(map(_is_document, clues)) >= len(clues)
    links, covered = _best_chain(clues, asked, among_documents)
    is_whole = covered >= asked.terms and (len(links) > 1 or among_documents)
    best = picks[0] if picks else None
    # Turns that all state the whole question share their relevance among them.
    stated = sum(pick.relevance for pick in picks if pick.states >= asked.terms)
    least = _LIKELY if best and best.terms & asked.topic else _LIKELY_UNSAID
    is_likely = bool(best and max(best.relevance, stated) >= least and _may_settle(best, asked))
    if is_whole and (among_documents or not is_likely or best in links[:-1]):
        likely = [pick for pick in picks if pick.relevance >= _LIKELY]
        return Choice([*dict.fromkeys(links + likely)], covered, is_chain=True)
    if not best:
        return Choice([], frozenset())
    if among_documents:
        return Choice([*dict.fromkeys(picks + links)], covered, is_chain=True)
    return Choice(picks, best.states, is_likely)


def _likeliest(clues: Sequence[Clue], asked: Asked) -> list[Clue]:
    """A sure hit stands alone, and an unsure one comes with its runners-up."""
    named = {clue.speaker for clue in clues}  # asked of Ana Silva, Ana Reis's turns do not count
    meant = [c for c in clues if not (c.speaker and any(c.speaker < name for name in named))]
    ranked = sorted(meant, key=lambda clue: -clue.relevance)
    shares_words = any(
        clue.covers & asked.topic - asked.speakers for clue in ranked[:_MOST_GUESSES]
    )
    if (best := ranked[0].relevance) < (_WORTH_QUOTING if shares_words else _WORTH_QUOTING_UNSAID):
        return []
    picks: list[Clue] = []
    for clue in _with_runners_up(ranked, asked)[: _MOST_ITEMS if asked.is_list else _MOST_GUESSES]:
        is_needed = len(picks) < _MOST_GUESSES and sum(pick.relevance for pick in picks) < _ENOUGH
        least = _RUNNER_UP * best if is_needed else _LIKELY * (best if asked.is_list else 1)
        if clue.relevance >= least:
            picks.append(clue)
    # Of several statements of the very same thing, the latest holds.
    same = [
        p for p in picks if 2 * p.relevance >= best and p.states >= asked.terms and p.snippet.time
    ]
    if picks[0] in same and asks_about_now(asked.text) and not asked.is_list:
        latest = in_spoken_order(pick.snippet for pick in same)[-1]
        picks.sort(key=lambda pick: pick.snippet is not latest)
    return picks


def _with_runners_up(ranked: list[Clue], asked: Asked) -> list[Clue]:
    """The best hit, then those that could stand in for it: not of another person or thing."""
    things = frozenset().union(*asked.names.values()) & asked.topic - asked.speakers
    close = (clue for clue in ranked if 2 * clue.relevance >= ranked[0].relevance)
    lead = ranked[0]
    if things and not things & lead.states:
        lead = next((clue for clue in close if clue.states >= asked.terms), lead)

    def could_stand_in(clue: Clue) -> bool:
        if lead.relevance < _LIKELY:
            return True
        if lead.speaker and clue.snippet.speaker and not asked.speakers & clue.covers:
            return False
        if things and lead.states >= asked.terms and not things & clue.states:
            return False
        is_answered = lead.relevance >= _SURE and lead.says & asked.topic
        return bool(not is_answered or clue.says & asked.topic or clue.relevance >= _LIKELY)

    def promise(clue: Clue) -> float:
        return clue.relevance * (clue.relevance if clue.chance is None else clue.chance)

    others = [clue for clue in ranked if clue is not lead and could_stand_in(clue)]
    return [lead, *sorted(others, key=promise, reverse=True)]


def _best_chain(
    clues: Sequence[Clue], asked: Asked, among_documents: bool
) -> tuple[list[Clue], Terms]:
    """The chain that states most of the question, and what it states.

    Words scattered over unrelated snippets settle nothing. Among documents, though, each name in
    the question may have its own, as in a comparison.
    """
    best = clues[0]

    def promise(clue: Clue) -> float:
        is_rival = clue in clues[:2] or best in clue.chain()
        return asked.share(clue.chain_states()) - _DOUBT * (not is_rival)

    lead = max(clues, key=promise)
    ends, covered = [lead], lead.chain_states()
    for name in asked.names.values() if among_documents else ():
        about = next((c for c in clues if name <= c.covers and c.says & asked.plain), None)
        if about and not name <= covered:
            ends.append(about)
            covered |= about.chain_states() if asked.compares else frozenset()
    return [*dict.fromkeys(link for end in ends for link in end.chain())], covered


def _is_document(clue: Clue) -> bool:
    text = clue.snippet.text.strip()
    return not clue.is_talk and (len(text) > _LONGEST_NOTE or "\n" in text)


def _may_settle(clue: Clue, asked: Asked) -> bool:
    """Whatever the reader makes of it, gossip or another year's news settles nothing.

    With no vectors it cannot tell a paraphrase from a near miss, so a short question's words must
    all be there. A reply, which has none of them, was judged by the turn before it.
    """
    has_vector = clue.snippet.match and clue.snippet.match.cosine is not None
    if not has_vector and len(asked.topic) <= _SHORT and clue.says and asked.topic - clue.covers:
        return False
    is_gossip = clue.statements and not clue.own_statements
    has_who = not asked.speakers or asked.speakers & (clue.says if is_gossip else clue.covers)
    return bool(has_who) and (not asked.dated or bool(asked.dated & clue.covers))
