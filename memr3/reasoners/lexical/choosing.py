"""Which hits are evidence, and whether they settle the question."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from memr3.core.spoken import in_spoken_order
from memr3.core.times import DAY, instant
from memr3.models.lasting import lasting
from memr3.models.reader.asked import Asked, Terms
from memr3.models.reader.rarity import rarity
from memr3.reasoners.lexical.judging import JudgedHit
from memr3.text.names import subject_other_than_speaker
from memr3.text.questions import asks_about_now, whose_words
from memr3.text.related import related_terms
from memr3.text.words import STOP_TERMS, key_terms

# On the reader's scale, where a relevance is a chance of being the answer:
_WORTH_QUOTING = 0.04  # with no hit above this, nothing is quoted
_WORTH_QUOTING_UNSAID = 0.12  # the same, if the best hits have no word of the topic
_RUNNER_UP = 0.04  # of the best one's relevance
_LIKELY, _SURE = 0.38, 0.7
# Outside English the reader takes many more near misses for the answer.
_SETTLES, _SETTLES_OTHER_LANGUAGE = 0.5, 0.7
_SETTLE_TOGETHER = 0.9  # several hits that each state the whole question
_ENOUGH = 0.9  # quotes are added until their relevances sum to this
_MOST_GUESSES, _MOST_ITEMS = 4, 20
_SAME_MATTER = 0.15  # of the best one's relevance, for a statement to be shown by its date
_MAY_CHANGE, _MAY_CHANGE_SAME_WORDS = 0.1, 0.02  # the same, for a later message
_MOST_LACKED = 0.45  # of the topic, by the rarity of its words
_DOUBT = 0.2  # of the question, which a weak hit must cover beyond a strong one to lead
_IN_PASSING = 0.05  # the chance that a message says something lasting
_SHORT = 3  # words of a topic
_LONGEST_NOTE = 200


class Choice(NamedTuple):
    hits: list[JudgedHit]  # the evidence, best first
    covered: Terms  # of the question
    is_likely: bool = False  # the reader takes it for the answer
    is_chain: bool = False  # it settles the question only if it covers every word
    dated: Sequence[JudgedHit] = ()  # those of `hits` that are on one matter, the latest first


def choose(hits: Sequence[JudgedHit], asked: Asked) -> Choice:
    """The reader judges one hit at a time, so an answer in several hops is found by its names."""
    if not hits:
        return Choice([], frozenset())
    picks = _likeliest(hits, asked)
    among_documents = 2 * sum(map(_is_document, hits)) >= len(hits)
    links, covered = _best_chain(hits, asked, among_documents)
    # In talk, names are known by their capitals, which other languages use in other ways.
    is_whole = covered >= asked.terms and (among_documents or (len(links) > 1 and asked.is_english))
    best = picks[0] if picks else None
    # Turns that all state the whole question share their relevance among them.
    stated = sum(pick.relevance for pick in picks if pick.states >= asked.terms)
    least = _SETTLES if best and best.in_english else _SETTLES_OTHER_LANGUAGE
    is_enough = best and (best.relevance >= least or stated >= _SETTLE_TOGETHER)
    is_likely = bool(best and is_enough and _may_settle(best, asked))
    # A turn may win only by being the asker's. Beside one that has the topic, that is a doubt.
    if best and whose_words(asked.text) == "user" and not best.covers & asked.topic:
        is_likely &= not any(pick.says >= asked.topic for pick in picks)
    if is_whole and (among_documents or not is_likely or best in links[:-1]):
        likely = [pick for pick in picks if pick.relevance >= _LIKELY]
        return Choice([*dict.fromkeys(links + likely)], covered, is_chain=True)
    if not best:
        return Choice([], frozenset())
    if among_documents:
        return Choice([*dict.fromkeys(picks + links)], covered, is_chain=True)
    if _is_looked_up(best):  # the store knows what came before it, but not what was said since
        later = [pick for pick in picks if _is_looked_up(pick) or _is_later(pick, best)]
        return Choice(later, best.states, is_likely=True)
    dated = _on_same_matter(best, hits, asked)
    if (change := _possible_change(best, hits, asked)) and change not in dated:
        dated = _latest_first([*dated, change, best])
        is_likely &= change.relevance < _SAME_MATTER * best.relevance
    quoted = [*dict.fromkeys([*dated, *picks])][: max(len(picks), _MOST_GUESSES)]
    return Choice(quoted, best.states, is_likely, dated=dated)


def corrections_first(choice: Choice, hits: Sequence[JudgedHit]) -> Choice:
    """Put a corrected message before any chosen reply that repeats its old text."""
    sources = {hit.snippet.match.echo_of for hit in choice.hits if hit.snippet.match}
    if not (leads := [hit for hit in hits if hit.snippet.id in sources]):
        return choice
    return choice._replace(hits=[*dict.fromkeys(leads + choice.hits)], dated=leads)


def _likeliest(hits: Sequence[JudgedHit], asked: Asked) -> list[JudgedHit]:
    """A sure hit stands alone, and an unsure one comes with its runners-up."""
    named = {hit.speaker for hit in hits}  # asked of Ana Silva, Ana Reis's turns do not count
    meant = [c for c in hits if not (c.speaker and any(c.speaker < name for name in named))]
    ranked = sorted(meant, key=lambda hit: (not _is_looked_up(hit), -hit.relevance))
    shares_words = any(hit.covers & asked.topic - asked.speakers for hit in ranked[:_MOST_GUESSES])
    # A topic may be put in other words, but a name seldom is.
    unsaid = _WORTH_QUOTING_UNSAID if asked.plain else _LIKELY
    if (best := ranked[0].relevance) < (_WORTH_QUOTING if shares_words else unsaid):
        return []
    picks: list[JudgedHit] = []
    for hit in _with_runners_up(ranked, asked)[: _MOST_ITEMS if asked.is_list else _MOST_GUESSES]:
        is_needed = len(picks) < _MOST_GUESSES and sum(pick.relevance for pick in picks) < _ENOUGH
        least = _RUNNER_UP * best if is_needed else _LIKELY * (best if asked.is_list else 1)
        if hit.relevance >= least:
            picks.append(hit)
    return picks


def _on_same_matter(best: JudgedHit, hits: Sequence[JudgedHit], asked: Asked) -> list[JudgedHit]:
    """Return the dated statements on the matter asked about, the latest first, if there are two.

    None of them is said to replace another: whoever reads the dates can judge that.
    """
    if not _wants_latest(asked):
        return []
    stating = [
        hit
        for hit in hits
        if hit.snippet.time and hit.relevance >= _SAME_MATTER * best.relevance
        if _states_matter(hit, asked) and (hit is best or not _may_be_gossip(hit, asked))
    ]
    speaker = best.snippet.speaker
    if whose_words(asked.text) == "user" and any(c.snippet.speaker == "user" for c in stating):
        speaker = "user"  # rather than the assistant, which may repeat what no longer holds
    if asked.speakers or whose_words(asked.text) or speaker in ("user", "assistant"):
        stating = [hit for hit in stating if hit.snippet.speaker == speaker]
    if best not in stating and speaker == best.snippet.speaker and not _is_gossip(best):
        return []
    latest = _latest_first(stating)
    return [hit for n, hit in enumerate(latest) if n < _MOST_GUESSES - 1 or hit is best]


def _possible_change(best: JudgedHit, hits: Sequence[JudgedHit], asked: Asked) -> JudgedHit | None:
    """Return the likeliest rival that the best hit's speaker said on a later day, if any.

    People tell of their own changes in passing, and seldom in the old words.
    """
    if asked.speakers or not _wants_latest(asked):
        return None

    def least(hit: JudgedHit) -> float:
        has_words = asked.share(hit.says & best.says, asked.topic) > 0.5
        return best.relevance * (_MAY_CHANGE_SAME_WORDS if has_words else _MAY_CHANGE)

    rivals = (
        hit
        for hit in hits
        if hit.snippet.speaker == best.snippet.speaker and _is_later(hit, best, DAY)
        if hit.relevance >= least(hit) and not _may_be_gossip(hit, asked)
        if not (asked.is_english and _names_another(hit, asked.plain - hit.says, asked))
    )
    return max(rivals, key=lambda hit: hit.relevance, default=None)


def _wants_latest(asked: Asked) -> bool:
    return not (asked.is_list or asked.dates) and asks_about_now(asked.text)


def _latest_first(hits: Sequence[JudgedHit]) -> list[JudgedHit]:
    by_id = {hit.snippet.id: hit for hit in hits}
    return [by_id[one.id] for one in in_spoken_order(h.snippet for h in by_id.values())[::-1]]


def _states_matter(hit: JudgedHit, asked: Asked) -> bool:
    """Whether one of its own statements has the question's topic.

    It may lack a common word that stands before another, as "the password" for "the office
    password".
    """
    said = max((one & hit.states for one in hit.own_statements), key=len, default=frozenset())
    lacked = asked.topic - said
    next_word = {one.term: other.term for one, other in pairwise(asked.words)}
    if not (lacked <= asked.plain and all(next_word.get(term) in said for term in lacked)):
        return False
    is_most = sum(map(rarity, lacked)) < _MOST_LACKED * sum(map(rarity, asked.topic))
    return is_most and not _names_another(hit, lacked, asked)


def _names_another(hit: JudgedHit, lacked: Terms, asked: Asked) -> bool:
    """Whether it has a word of its own in place of one, as "guest" in "the office password"."""
    # A word with related ones is seldom a thing's name: "hate" may well stand for "like".
    pairs = pairwise(word.term for word in asked.words)
    heads = {then for one, then in pairs if one in lacked and not related_terms(one)}
    before = {one for its in hit.sentences.values() for one, then in pairwise(its) if then in heads}
    return not before <= STOP_TERMS | asked.terms


def _is_looked_up(hit: JudgedHit) -> bool:
    """Whether the store gave it as the answer from its facts, rather than by ranking passages."""
    match = hit.snippet.match
    return bool(match and match.looked_up and match.chance >= _SURE)


def _is_later(hit: JudgedHit, other: JudgedHit, by: float = 0) -> bool:
    one, two = hit.snippet.time, other.snippet.time
    return bool(one and two and instant(one) > instant(two) + by)


def _is_gossip(hit: JudgedHit) -> bool:
    return bool(hit.statements and not hit.own_statements)


def _may_be_borrowed(hit: JudgedHit, asked: Asked) -> bool:
    """Whether its "I" may be no one's, as in a text to translate, when asked what is true now."""
    is_candidate = hit.snippet.speaker == "user" and _wants_latest(asked)
    return is_candidate and lasting([hit.snippet.text])[0].chance < _IN_PASSING


def _may_be_gossip(hit: JudgedHit, asked: Asked) -> bool:
    """Like `_is_gossip`, for "tom moved" or "my mate moved". It errs more, so it only reorders."""
    capitalised = (one.lower().removeprefix("my ").capitalize() for one in hit.statements)
    subjects = [key_terms(subject_other_than_speaker(one) or "") for one in capitalised]
    is_other = all(its and not asked.covered_by(frozenset(its)) for its in subjects)
    return is_other and whose_words(asked.text) == "user"


def _with_runners_up(ranked: list[JudgedHit], asked: Asked) -> list[JudgedHit]:
    """The best hit, then those that could stand in for it: not of another person or thing."""
    things = frozenset().union(*asked.names.values()) & asked.topic - asked.speakers
    close = (hit for hit in ranked if 2 * hit.relevance >= ranked[0].relevance)
    lead = ranked[0]
    if things and not things & lead.states:
        lead = next((hit for hit in close if hit.states >= asked.terms), lead)

    def could_stand_in(hit: JudgedHit) -> bool:
        if lead.relevance < _LIKELY:
            return True
        if lead.speaker and hit.snippet.speaker and not asked.speakers & hit.covers:
            return False
        if things and lead.states >= asked.terms and not things & hit.states:
            return False
        is_answered = lead.relevance >= _SURE and lead.says & asked.topic
        return bool(not is_answered or hit.says & asked.topic or hit.relevance >= _LIKELY)

    def score(hit: JudgedHit) -> float:
        return hit.relevance * (hit.relevance if hit.chance is None else hit.chance)

    others = [hit for hit in ranked if hit is not lead and could_stand_in(hit)]
    return [lead, *sorted(others, key=score, reverse=True)]


def _best_chain(
    hits: Sequence[JudgedHit], asked: Asked, among_documents: bool
) -> tuple[list[JudgedHit], Terms]:
    """The chain that states most of the question, and what it states.

    Words scattered over unrelated snippets settle nothing. Among documents, though, each name in
    the question may have its own, as in a comparison.
    """
    best = hits[0]

    def share_stated(hit: JudgedHit) -> float:
        is_rival = hit in hits[:2] or best in hit.chain()
        return asked.share(hit.chain_states()) - _DOUBT * (not is_rival)

    lead = max(hits, key=share_stated)
    ends, covered = [lead], lead.chain_states()
    for name in asked.names.values() if among_documents else ():
        about = next((c for c in hits if name <= c.covers and c.says & asked.plain), None)
        if about and not name <= covered:
            ends.append(about)
            covered |= about.chain_states() if asked.compares else frozenset()
    return [*dict.fromkeys(link for end in ends for link in end.chain())], covered


def _is_document(hit: JudgedHit) -> bool:
    text = hit.snippet.text.strip()
    return not hit.is_talk and (len(text) > _LONGEST_NOTE or "\n" in text)


def _may_settle(hit: JudgedHit, asked: Asked) -> bool:
    """Return False if the hit is about someone else or another date, whatever its relevance.

    The reader tells a paraphrase from a near miss only with vectors, and less well in a note than
    in talk. Otherwise a short question's words must all be there. A reply, which has none of them,
    was judged by the turn before it.
    """
    has_vector = hit.snippet.match and hit.snippet.match.cosine is not None
    can_tell = has_vector and (hit.is_talk or hit.relevance >= _SURE)
    if not can_tell and len(asked.topic) <= _SHORT and hit.says and asked.topic - hit.covers:
        return False
    is_gossip = _is_gossip(hit)
    if whose_words(asked.text) == "user" and (is_gossip or _may_be_borrowed(hit, asked)):
        return False
    has_who = not asked.speakers or asked.speakers & (hit.says if is_gossip else hit.covers)
    return bool(has_who) and (not asked.dated or bool(asked.dated & hit.covers))
