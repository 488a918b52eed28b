"""What each snippet covers, and the chains that names form between snippets."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from memr3.reader.asked import Asked, Terms
from memr3.text.names import names, subject_other_than_speaker
from memr3.text.sentences import sentences
from memr3.text.words import key_terms, terms
from memr3.types import Snippet

_PERSONAL = re.compile(r"\b(?:I(?:'| [a-z])|[Mm]y |[Yy]our? |[Ww]e )|[我你私]")
_LONGEST_TITLE = 12  # words
_SUBJECT_BONUS = 0.8  # for a text that is about something which the question names
_CHANCE_BONUS = 1.5
_FIRST_HIT_BONUS = 0.1
_INHERITED = 0.5  # of a clue's strength, by one that it leads to
_MOST_EXPANDED = 12


class Clue:
    """A snippet, read against the question."""

    def __init__(self, snippet: Snippet, asked: Asked) -> None:
        self.snippet = snippet
        self._asked = asked
        self.terms: Terms = frozenset(terms(snippet.text))
        self.is_talk = bool(snippet.speaker or _PERSONAL.search(snippet.text))
        self.says = asked.covered_by(self.terms)
        self.speaker = asked.speakers.intersection(terms(snippet.speaker or ""))
        match = snippet.match
        is_dated = (match and match.dated) or asked.is_dated(snippet.text, snippet.time)
        self.date = asked.dated if is_dated else frozenset()
        self.covers = self.says | self.speaker | self.date
        self.is_reply = False
        self.chance = match.chance if match else None
        self.cosine = match.cosine if match else None
        self.place = match.place if match else None
        self.parent: Clue | None = None  # the clue that leads here
        self.strength = (asked.share(self.covers) + asked.share(self._states())) / 2
        self.strength += _CHANCE_BONUS * (self.chance or 0)
        if self.subject and self.subject <= asked.terms:
            self.strength += _SUBJECT_BONUS

    @cached_property
    def sentences(self) -> list[str]:
        return sentences(self.snippet.text)

    @cached_property
    def _said_in(self) -> dict[str, Terms]:
        """What each sentence covers."""
        return {one: self._asked.covered_by(frozenset(terms(one))) for one in self.sentences}

    @cached_property
    def subject(self) -> Terms:
        """What a document is about: its title, or else the name that it opens with."""
        if self.is_talk:
            return frozenset()
        opening = self.sentences[0]
        is_title = len(opening.split()) < _LONGEST_TITLE and not opening.endswith((".", "!", "?"))
        if not (is_title and len(self.sentences) > 1):
            opening = next((n for n in names(f"of {opening}")[:1] if opening.find(n) < 5), "")
        return frozenset(key_terms(opening.partition("(")[0]))

    @cached_property
    def leads(self) -> dict[str, Terms]:
        """New names, first those in the sentences that match the question best."""
        asked, known = self._asked, self._asked.terms | self.subject
        fit = {
            sentence: asked.share(said - self.subject, asked.topic)
            for sentence, said in self._said_in.items()
        }
        found = {
            name: frozenset(key_terms(name))
            for sentence in sorted(fit, key=lambda sentence: -fit[sentence])
            if fit[sentence] or not self.is_talk
            for name in names(sentence, addressed=False)
        }
        return {name: its for name, its in found.items() if not its <= known}

    def chain(self) -> list["Clue"]:
        return [*self.parent.chain(), self] if self.parent else [self]

    def chain_covers(self) -> Terms:
        return self.covers | self.parent.chain_covers() if self.parent else self.covers

    def chain_states(self) -> Terms:
        return self._states() | self.parent.chain_states() if self.parent else self._states()

    def _states(self) -> Terms:
        """What it covers firmly. A question states nothing, and gossip is not about its teller."""
        if not (self.is_talk and (self.says or self.is_reply)):
            return self.covers
        if self.parent and self.is_reply:
            return self.covers | self.parent.says
        return self._own_statements

    @cached_property
    def _own_statements(self) -> Terms:
        stated: Terms = frozenset()
        for sentence, said in self._said_in.items():
            if said and not sentence.endswith(("?", "？")):
                other = subject_other_than_speaker(sentence)
                is_own = not other or self._asked.covered_by(frozenset(terms(other)))
                stated |= said | self.date | (self.speaker if is_own else frozenset())
        return stated

    def leads_to(self, other: "Clue") -> bool:
        if other.subject:
            is_new = not other.subject <= self._asked.terms
            return is_new and any(other.subject <= lead for lead in self.leads.values())
        return any(lead <= other.terms for lead in self.leads.values())


def read_clues(snippets: Sequence[Snippet], asked: Asked) -> list[Clue]:
    """Strongest first. A clue joins the chain of one that names it, if it is stronger there."""
    rest = [Clue(snippet, asked) for snippet in {s.id: s for s in snippets}.values()]
    for place, clue in enumerate(rest):
        clue.strength += _FIRST_HIT_BONUS / (1 + place)
    for question, reply in _replies(rest):
        reply.parent, reply.is_reply = question, True
        reply.strength += asked.share(question.says - reply.covers)
    done: list[Clue] = []
    while rest and len(done) < _MOST_EXPANDED:
        clue = max(rest, key=lambda clue: clue.strength)
        rest.remove(clue)
        done.append(clue)
        missing = asked.terms - clue.chain_covers()
        for other in rest:
            gain = asked.share(missing & other.says)
            strength = _INHERITED * clue.strength + gain + _CHANCE_BONUS * (other.chance or 0)
            if not (gain or other.subject) or strength <= other.strength:
                continue
            if clue.leads_to(other) and other not in clue.chain():
                other.parent, other.strength, other.is_reply = clue, strength, False
    # The strongest may itself have been found by following a name in a weaker one.
    for clue in done[1:]:
        best = done[0]
        adds = (clue.says - best.covers) & asked.plain and (best.says - clue.covers) & asked.plain
        if (
            adds
            and best.is_talk
            and not best.parent
            and best not in clue.chain()
            and clue.leads_to(best)
        ):
            best.parent = clue
    return sorted(done + rest, key=lambda clue: -clue.strength)


def _replies(clues: Sequence[Clue]) -> Iterator[tuple[Clue, Clue]]:
    """A reply seldom repeats the words of the question that it answers."""
    asking = {
        (clue.snippet.session, clue.place): clue
        for clue in clues
        if clue.place is not None and clue.snippet.text.rstrip().endswith(("?", "？"))
    }
    for clue in clues:
        question = clue.place is not None and asking.get((clue.snippet.session, clue.place - 1))
        if not question or question.parent or question.snippet.speaker == clue.snippet.speaker:
            continue
        if question.says - clue.covers:
            yield question, clue
