"""Which clues count as evidence, and which of their words to quote."""

from collections.abc import Sequence

from memr3.reasoners.lexical.asked import Asked, Terms
from memr3.reasoners.lexical.clues import Clue
from memr3.text.sentences import sentence_spans
from memr3.text.words import terms

_SOME_WORDS, _MOST_WORDS, _NAMES_ALONE = 0.35, 0.5, 0.7  # shares of the topic
_SOME_LIKENESS, _ALIKE = 0.35, 0.42  # cosines
_RIVAL = 0.8  # of the best clue's strength
_LIST_RIVAL = 0.55
_MOST_CHAINS, _MOST_LIST_CHAINS = 2, 6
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
    best = supported[0]
    rival, most = (_LIST_RIVAL, _MOST_LIST_CHAINS) if asked.is_list else (_RIVAL, _MOST_CHAINS)
    near_best = [clue for clue in supported if clue.strength >= rival * best.strength][:most]
    extending = [clue for clue in supported if best in clue.chain()]
    lead = max(extending + near_best, key=lambda clue: asked.share(clue.chain_covers()))
    ends, covered = [lead, *near_best], lead.chain_covers()
    for name in asked.names.values():
        about = next(
            (clue for clue in clues if name <= clue.covers and clue.says & asked.plain), None
        )
        if about and not name <= covered:
            ends.append(about)
            covered |= about.chain_covers()
    return list(dict.fromkeys(link for end in ends for link in end.chain())), covered


def _bears_on(clue: Clue, asked: Asked) -> bool:
    covered = clue.chain_covers()
    share = asked.share(covered, asked.topic)
    if asked.plain and not covered & asked.plain and share < _NAMES_ALONE:
        share = 0  # that Ana is mentioned says nothing of her passport
    if clue.cosine is None:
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
    spans = sentence_spans(text)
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
