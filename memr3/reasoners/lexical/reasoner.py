"""The policy: what counts as settled, and when another search is worth its tokens."""

import re
from collections.abc import Sequence
from dataclasses import replace

from memr3.calls import compute, needs_no_loop
from memr3.reader.asked import Asked, Terms
from memr3.reasoners.extractive import quoted_answer
from memr3.reasoners.intent import opening_moves, read_intent
from memr3.reasoners.lexical.choosing import choose
from memr3.reasoners.lexical.chunks import best_turns
from memr3.reasoners.lexical.clues import Clue, read_clues
from memr3.reasoners.lexical.listings import listed_reading
from memr3.reasoners.lexical.queries import bridge, hop, in_other_words, topic
from memr3.reasoners.lexical.quotes import quote
from memr3.reasoners.lexical.updates import with_differences
from memr3.reasoners.protocol import Finding, NewGap, Reading, Reasoner, Situation
from memr3.text.questions import without_request_words
from memr3.text.words import key_words, terms
from memr3.types import Move, Snippet

# A hit's worth is a chance of being evidence for each 10 tokens. Below this, reading on is
# not worth it. A list has several items, so there the bar is lower.
_LEAST_WORTH, _LEAST_WORTH_FOR_LIST = 6e-4, 1.5e-4
_SURE = 0.7  # the quotes' relevances, summed
_POSSESSIVE = re.compile(r"['’]s$")


class LexicalReasoner:
    """The trained reader picks the quotes. `wording`, if given, words the answer from them."""

    def __init__(self, wording: Reasoner | None = None) -> None:
        self._wording = wording
        self.extractive = wording is None

    @needs_no_loop
    async def plan(self, situation: Situation) -> Sequence[Move]:
        return opening_moves(situation)

    @needs_no_loop
    async def read(self, situation: Situation, snippets: Sequence[Snippet]) -> Reading:
        return await compute(_reading, situation, snippets)

    @needs_no_loop
    async def reflect(self, situation: Situation, reread: Sequence[Snippet]) -> Reading:
        """Every reading looks at all that the run has seen, so this only finds another query."""
        return await compute(_reading, situation, [])

    @needs_no_loop
    async def answer(self, situation: Situation) -> str:
        if self._wording:
            return await self._wording.answer(situation)
        return quoted_answer(situation.question, situation.evidence, situation.gaps, situation.seen)


def _reading(situation: Situation, new: Sequence[Snippet]) -> Reading:
    intent = read_intent(situation, [*situation.seen, *new])
    situation = replace(situation, seen=best_turns(intent.question, situation.seen))
    new = best_turns(intent.question, new)
    if listed := listed_reading(intent, situation, new):
        return listed
    is_listed = "order" in situation.supports
    question = intent.as_fact if is_listed else without_request_words(intent.question)
    return with_differences(_Review(question, situation, new).reading(), intent, situation, new)


class _Review:
    """One look at everything that the run has taken."""

    def __init__(self, question: str, situation: Situation, new: Sequence[Snippet]) -> None:
        snippets = [*situation.seen, *new]
        self._situation = situation
        self._asked = Asked(question, situation.now, {s.speaker for s in snippets if s.speaker})
        rounds = situation.rounds
        opening = {move.query for moves in rounds[:1] for move in moves}
        direct = [move for moves in rounds for move in moves if move.query in opening]
        self._is_direct = bool(rounds) and any(move.query in opening for move in rounds[-1])
        self._clues = read_clues(snippets, self._asked, {i for m in direct for i in m.snippet_ids})
        self._choice = choose(self._clues, self._asked)
        self._chosen, self._covered = self._choice.clues, self._choice.covered
        self._quotes = {clue: quote(clue, self._chosen) for clue in self._chosen}
        self._is_talk = 2 * sum(clue.is_talk for clue in self._clues) > len(self._clues)
        new_ids = {snippet.id for snippet in new}
        self._new = [clue for clue in self._clues if clue.snippet.id in new_ids]
        self._cited = {item.snippet_id: item.id for item in situation.evidence}

    @property
    def settled(self) -> bool:
        if not self._choice.is_chain:
            return self._choice.is_likely
        if self._is_talk:
            return self._asked.terms <= self._covered
        # A long document holds many words by chance, so here the quotes alone must cover it all.
        quoted = frozenset(terms(" ".join(self._quotes.values())))
        found = quoted.union(*(clue.subject for clue in self._chosen))
        return self._asked.terms <= self._covered & self._asked.covered_by(found)

    def reading(self) -> Reading:
        findings = [
            Finding(self._label(clue), "", clue.snippet.id, words)
            for clue, words in self._quotes.items()
            if clue.snippet.id not in self._cited
        ]
        reading = Reading(findings)
        settled = self.settled
        more = self._expects_more(settled, found_new=bool(findings))
        self._update_gaps(reading, settled, more)
        if not self._clues:
            reading.query = in_other_words(self._asked)
        elif not self._is_talk:
            reading.query = hop(self._clues, self._asked, self._situation.queries)
            reading.findings = findings if settled else self._without_guesses(findings)
        elif not settled and (query := bridge(self._chosen, self._asked, self._situation.queries)):
            reading.query, reading.findings = query, self._without_guesses(findings)
        elif not more and self._new:
            reading.action = "answer"
        elif not any(clue.chance for clue in self._clues):
            reading.query = topic(self._clues, self._asked)  # the store does this by itself
        return reading

    def _without_guesses(self, findings: list[Finding]) -> list[Finding]:
        """The runners-up can wait while a name is followed, since no quote is taken back."""
        if self._situation.last_round or self._choice.is_chain:
            return findings
        return [one for one in findings if one.snippet_id == self._chosen[0].snippet.id]

    def _expects_more(self, settled: bool, found_new: bool) -> bool:
        """Whether the question itself is worth searching for again."""
        asked, scored = self._asked, [clue for clue in self._clues if clue.chance is not None]
        if not (self._is_talk and scored):
            return not settled or (asked.is_list and found_new and self._is_talk)
        if self._situation.last_round and not asked.is_list:
            return False
        matches = [clue.snippet.match for clue in self._new if clue.snippet.match]
        is_sure = self._choice.is_chain or sum(c.relevance for c in self._chosen) >= _SURE
        if settled and is_sure and not asked.is_list and not self._leaves_rivals():
            return False
        if not (self._is_direct or settled):
            return True
        unread = 1 - sum(clue.chance or 0 for clue in scored)
        worth = min((match.worth for match in matches if match.worth), default=0)
        return min(worth, unread) >= (_LEAST_WORTH_FOR_LIST if asked.is_list else _LEAST_WORTH)

    def _leaves_rivals(self) -> bool:
        """Whether the store knows of unread hits that come near the best, as in long chats."""
        return self._is_direct and any(move.unread for move in self._situation.rounds[-1])

    def _update_gaps(self, reading: Reading, settled: bool, more: bool) -> None:
        """The question stays open until it is settled. Its uncovered parts are its sub-gaps."""
        for gap in self._situation.gaps:
            if gap.parent is None:
                if settled and not more:
                    reading.closed[gap.id] = [self._label(clue) for clue in self._chosen]
                elif self._chosen and not settled and not self._situation.evidence:
                    missing = self._asked.phrases(self._asked.terms - self._covered)
                    reading.opened = [NewGap(_POSSESSIVE.sub("", part), gap.id) for part in missing]
            elif settled and not self._choice.is_chain:
                reading.closed[gap.id] = [self._label(self._chosen[0])]
            elif (
                part := self._asked.terms.intersection(w[0] for w in key_words(gap.text))
            ) <= self._covered:
                reading.closed[gap.id] = self._covering(part)

    def _covering(self, part: Terms) -> list[str]:
        return [self._label(clue) for clue in self._chosen if clue.covers & part]

    def _label(self, clue: Clue) -> str:
        return self._cited.get(clue.snippet.id) or f"n{self._chosen.index(clue)}"
