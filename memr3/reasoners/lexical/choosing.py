"""Which clues count as evidence, and which of their words to quote."""

import re
from collections.abc import Sequence
from math import inf

from memr3.reader.asked import Asked, Terms
from memr3.reasoners.lexical.clues import Clue
from memr3.text.sentences import short_spans
from memr3.text.words import terms
from memr3.times import instant

_CJK = re.compile(r"[\u2e80-\ud7ff]")
_SOME_WORDS, _MOST_WORDS, _NAMES_ALONE = 0.35, 0.5, 0.7  # shares of the topic
_SOME_LIKENESS, _ALIKE = 0.35, 0.42  # cosines
_RIVAL = 0.8  # of the best clue's strength
_LIST_RIVAL = 0.55
_MOST_CHAINS, _MOST_LIST_CHAINS = 2, 6
_MOST_ITEMS = 20
_DOUBT = 0.2  # of the question, which a weak clue must cover beyond a strong one to lead
_WHOLE_LENGTH = 200
_MOST_SENTENCES = 3


def choose(clues: Sequence[Clue], asked: Asked) -> tuple[list[Clue], Terms]:
    """The evidence, and what it covers of the question.

    Words scattered over unrelated snippets settle nothing. So only the best chain counts as cover,
    and beside it chains about another name in the question, as in a comparison.
    """
    supported = [clue for clue in clues if _bears_on(clue, asked)]
    if not supported:
        return [], frozenset()
    # A question in memory is worth quoting only if nothing else speaks of the topic.
    supported = [c for c in supported if c.chain_states() & asked.topic or not c.says] or supported
    best = supported[0]
    rival, most = (_LIST_RIVAL, _MOST_LIST_CHAINS) if asked.is_list else (_RIVAL, _MOST_CHAINS)
    near_best = [clue for clue in supported if clue.strength >= rival * best.strength][:most]
    lead = max(
        [best, *supported],
        key=lambda clue: (
            asked.share(clue.chain_states())
            - _DOUBT * (clue not in near_best and best not in clue.chain())
        ),
    )
    ends, covered = [lead, *near_best], lead.chain_states()
    equals = [clue for clue in supported if clue.is_talk and clue.chain_states() >= covered]
    if asked.is_list and covered >= asked.terms:
        ends += equals[:_MOST_ITEMS]
    elif asked.is_about_now and covered >= asked.topic:
        ends.insert(0, max([lead, *equals], key=_time))  # it may have changed since
    for name in asked.names.values() if asked.compares or not lead.is_talk else ():
        about = next((c for c in clues if name <= c.covers and c.says & asked.plain), None)
        if about and not name <= covered:
            ends.append(about)
            covered |= about.chain_states() if asked.compares else frozenset()
    return list(dict.fromkeys(link for end in ends for link in end.chain())), covered


def _time(clue: Clue) -> tuple[float, float]:
    return instant(clue.snippet.time) if clue.snippet.time else -inf, clue.place or 0


def _bears_on(clue: Clue, asked: Asked) -> bool:
    covered = clue.chain_covers()
    share = asked.share(covered, asked.topic)
    if asked.plain and not covered & asked.plain and share < _NAMES_ALONE:
        share = 0  # that Ana is mentioned says nothing of her passport
    # The default embedder finds any two Chinese texts alike.
    if clue.cosine is None or (_CJK.search(asked.text) and _CJK.search(clue.snippet.text)):
        return share >= _SOME_WORDS
    is_alike = clue.cosine >= (_SOME_LIKENESS if share >= _SOME_WORDS else _ALIKE)
    return is_alike or share > _MOST_WORDS or (share == _MOST_WORDS and bool(clue.leads))


def quote(clue: Clue, asked: Asked, chosen: Sequence[Clue]) -> str:
    """A short text whole. Of a longer one, the few sentences in a row that matter most."""
    text = clue.snippet.text
    if len(text) <= _WHOLE_LENGTH:
        return text.strip()
    # The name that leads to the next clue belongs in the quote.
    onward = [other.subject or other.terms for other in chosen if other.parent is clue]
    links = frozenset().union(
        *(its for its in clue.leads.values() for next_ in onward if next_ <= its or its <= next_)
    )
    spans = list(short_spans(text, lambda part: len(part) <= 2 * _WHOLE_LENGTH))
    found = [frozenset(terms(text[start:stop])) for start, stop in spans]

    def value(run: range) -> float:
        said = frozenset().union(*found[run.start : run.stop])
        length = spans[run[-1]][1] - spans[run[0]][0]
        share = asked.share(asked.covered_by(said), asked.topic) + 0.5 * bool(links & said)
        return share - abs(length - _WHOLE_LENGTH) / (20 * _WHOLE_LENGTH)

    runs = (
        range(start, stop)
        for start in range(len(spans))
        for stop in range(start + 1, min(start + _MOST_SENTENCES, len(spans)) + 1)
    )
    best = max(runs, key=value)
    return text[spans[best[0]][0] : spans[best[-1]][1]].strip()
