"""The policy: what counts as settled, and whether to search again."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from memr3.core.calls import compute
from memr3.core.sources import header_of
from memr3.core.types import Move, Snippet
from memr3.models.reader.asked import Asked, Terms
from memr3.reasoners.lexical.asker import read_for_asker
from memr3.reasoners.lexical.choosing import choose, corrections_first
from memr3.reasoners.lexical.judging import JudgedHit, judge_hits
from memr3.reasoners.lexical.listings import listed_reading, topic_terms
from memr3.reasoners.lexical.queries import bridge, hop, in_other_words, topic
from memr3.reasoners.lexical.quotes import best_turns, quote
from memr3.reasoners.protocol import Finding, NewGap, Reading, Reasoner, Situation
from memr3.text.followup import names_nobody
from memr3.text.questions import asks_about_the_asker
from memr3.text.words import key_words, terms

# A hit's worth is a chance of being evidence for each 10 tokens. Below this, reading on is
# not worth it. A list has several items, so there the bar is lower.
_LEAST_WORTH, _LEAST_WORTH_FOR_LIST = 6e-4, 1.5e-4
_SURE = 0.7  # the quotes' relevances, summed
_MOST_UNREAD = 0.1  # the chance that the evidence is still unread, for a sure run to stop
_POSSESSIVE = re.compile(r"['’]s$")


class LexicalReasoner:
    """The trained reader picks the quotes. `wording`, if given, words the answer from them."""

    def __init__(self, wording: Reasoner | None = None) -> None:
        self._wording = wording
        self.extractive = wording is None

    async def read(self, situation: Situation, snippets: Sequence[Snippet]) -> Reading:
        return await compute(read_for_asker, _reading, situation, snippets)

    async def reflect(self, situation: Situation, reread: Sequence[Snippet]) -> Reading:
        """Every reading looks at all that the run has seen, so this only finds another query."""
        return await compute(read_for_asker, _reading, situation, [])

    async def answer(self, situation: Situation) -> str:
        assert self._wording, "an extractive reasoner's evidence is quoted by the controller"
        return await self._wording.answer(situation)


def _reading(situation: Situation, new: Sequence[Snippet]) -> Reading:
    question, *others = situation.intent.meanings
    standing = [hit for hit in new if hit.metadata.get("layer") == "standing"]
    if settling := [hit for hit in standing if hit.metadata.get("settles")]:
        return _from_standing(situation, settling)
    if standing and asks_about_the_asker(situation.question):
        return _from_standing(situation, standing)
    situation = replace(situation, seen=best_turns(question, _said(situation.seen)))
    new = best_turns(question, _said(new))
    review = _Review(question, situation, new)
    if others:
        return _for_each_meaning([review, *(_Review(other, situation, new) for other in others)])
    reading = review.reading()
    if listed := listed_reading(situation, new, review.sure_findings()):
        reading = listed
    elif situation.intent.kind not in ("fact", "now") and not review.settled:
        # The listing had nothing, and a hit may share no more than the word "first".
        words = topic_terms(situation, [*situation.seen, *new])
        reading.findings = [one for one in reading.findings if words & {*terms(one.quote or "")}]
        reading.opened = reading.opened if reading.findings else []
    quoted = {item.snippet_id for item in situation.evidence}
    quoted.update(finding.snippet_id for finding in reading.findings)
    # A note may have replaced the best hit. Constraints add up instead, so the reader orders them.
    notes = [
        h.id for h in standing if h.metadata.get("noted") and h.metadata["kind"] != "constraint"
    ]
    reading = replace(reading, leading=[*dict.fromkeys([*notes, *reading.leading])])
    if more := [hit for hit in standing if hit.id not in quoted]:  # any may change the answer
        findings = [*reading.findings, *_from_standing(situation, more).findings]
        return replace(reading, findings=findings, closed={}, action="answer")
    matches = [hit.match for hit in (*situation.seen, *new) if hit.match and hit.id in quoted]
    # A near spelling is only a guess, and so is an answer about a "he" whom nobody named.
    is_guess = names_nobody(question) or any(
        match.corrected or (match.echo_of and match.echo_of not in quoted) for match in matches
    )
    return replace(reading, closed={}, action="answer") if reading.closed and is_guess else reading


def _from_standing(situation: Situation, lines: Sequence[Snippet]) -> Reading:
    """Quote the lines that standing memory added. Only a model's notes settle a question."""
    findings = [Finding(f"line {n}", "", hit.id, hit.text) for n, hit in enumerate(lines)]
    is_settled = all(hit.metadata.get("noted") for hit in lines)
    closed = {gap.id: [one.label for one in findings] for gap in situation.gaps if is_settled}
    return Reading(findings, dict(closed), action="answer", leading=[hit.id for hit in lines])


def _said(snippets: Sequence[Snippet]) -> list[Snippet]:
    """Return all but the summaries, which join several people's words as if one had said them."""
    return [snippet for snippet in snippets if snippet.metadata.get("layer") != "summaries"]


def _for_each_meaning(reviews: Sequence["_Review"]) -> Reading:
    """Quote the best hit for each, and settle nothing: only the asker knows who "he" is."""
    best = {one.snippet_id: one for review in reviews for one in review.findings()[:1]}
    return Reading(list(best.values()), action="answer")


class _Review:
    """One look at everything that the run has taken."""

    def __init__(self, question: str, situation: Situation, new: Sequence[Snippet]) -> None:
        snippets = [*situation.seen, *new]
        self._question, self._situation = question, situation
        speakers = {snippet.speaker for snippet in snippets if snippet.speaker}
        self._asked = Asked(question, situation.now, speakers, _near_terms(snippets))
        # The store's figures are about the question only where the question was the query. The
        # run's first query is the user's own words, perhaps with hints.
        rounds = situation.rounds
        queries = {question} if question == situation.intent.meanings[0] else set()
        if question == situation.question:
            queries.update(situation.queries[:1])
        direct = [move for moves in rounds for move in moves if move.query in queries]
        self._is_direct = bool(rounds) and any(move.query in queries for move in rounds[-1])
        self._direct = {id_ for move in direct for id_ in move.snippet_ids}
        self._hits = judge_hits(snippets, self._asked, self._direct)
        self._choice = corrections_first(choose(self._hits, self._asked), self._hits)
        self._chosen, self._covered = self._choice.hits, self._choice.covered
        self._quotes = {hit: quote(hit, self._chosen) for hit in self._chosen}
        self._is_talk = 2 * sum(hit.is_talk for hit in self._hits) > len(self._hits)
        new_ids = {snippet.id for snippet in new}
        self._new = [hit for hit in self._hits if hit.snippet.id in new_ids]
        self._cited = {item.snippet_id: item.id for item in situation.evidence}

    @property
    def settled(self) -> bool:
        if not self._choice.is_chain:
            return self._choice.is_likely and not self._is_another_row()
        if self._is_talk:
            return self._asked.terms <= self._covered
        # A long document holds many words by chance, so here the quotes alone must cover it all.
        quoted = frozenset(terms(" ".join(self._quotes.values())))
        found = quoted.union(*(hit.subject for hit in self._chosen))
        return self._asked.terms <= self._covered & self._asked.covered_by(found)

    def _is_another_row(self) -> bool:
        """Whether the best quote is from a table, and lacks a name or date of the question.

        The header fits the question equally well for every row.
        """
        best = self._chosen[0]
        place = best.snippet.text.find(self._quotes[best])
        end = place + len(self._quotes[best])
        if best.is_talk or not any(header_of(best.snippet, at) for at in (place, end)):
            return False
        return not self._asked.terms - self._asked.plain <= self._covered

    def findings(self) -> list[Finding]:
        return [
            Finding(self._label(hit), "", hit.snippet.id, words)
            for hit, words in self._quotes.items()
            if hit.snippet.id not in self._cited
        ]

    def sure_findings(self) -> list[Finding]:
        """Return the best quote, if the reader takes it for the answer and it has the topic."""
        is_sure = self.settled and self._chosen and self._chosen[0].says >= self._asked.plain
        return self.findings()[:1] if is_sure else []

    def reading(self) -> Reading:
        findings, settled, tried = self.findings(), self.settled, self._situation.queries
        more = self._expects_more(settled, found_new=bool(findings))
        reading = Reading(findings, leading=[hit.snippet.id for hit in self._choice.dated])
        query, follows_name = None, False
        if not self._hits:
            query = in_other_words(self._asked)
        elif not self._is_talk:
            query, follows_name = hop(self._hits, self._asked, tried), not settled
        elif not settled and (query := bridge(self._chosen, self._asked, tried)):
            follows_name = True
        elif not more and self._new:
            reading.action = "answer"
        elif not any(hit.chance for hit in self._hits):
            query = topic(self._hits, self._asked)  # the store does this by itself
        if follows_name:
            reading.findings = self._without_guesses(findings)
        reading.moves = [Move(query=query.strip())] if query else []
        if follows_name and self._is_talk and more:  # the name is a guess, so the question reads on
            reading.moves.append(Move(query=self._question))
        self._update_gaps(reading, settled, more, follows_name)
        return reading

    def _without_guesses(self, findings: list[Finding]) -> list[Finding]:
        """The runners-up can wait while a name is followed, since no quote is taken back."""
        if self._situation.last_round or self._choice.is_chain:
            return findings
        return [one for one in findings if one.snippet_id == self._chosen[0].snippet.id]

    def _expects_more(self, settled: bool, found_new: bool) -> bool:
        """Whether the question itself is worth searching for again."""
        asked, scored = self._asked, [hit for hit in self._hits if hit.chance is not None]
        if not (self._is_talk and scored):
            return not settled or (asked.is_list and found_new and self._is_talk)
        if self._situation.last_round and not asked.is_list:
            return False
        new = [hit for hit in self._new if hit.snippet.id in self._direct] or self._new
        matches = [hit.snippet.match for hit in new if hit.snippet.match]
        is_sure = self._choice.is_chain or sum(c.relevance for c in self._chosen) >= _SURE
        # The chances of all of a search's hits, read or not, add up to 1.
        unread = 1 - sum(hit.chance or 0 for hit in scored if hit.snippet.id in self._direct)
        # One sure hit is not all of a list, and to "Have I ever…?" another may say the opposite.
        wants_all = asked.is_list or self._situation.intent.asks_if_ever
        if settled and is_sure and not wants_all and unread < _MOST_UNREAD:
            return False
        if not (self._is_direct or settled):
            return True
        worth = min((match.worth for match in matches if match.worth), default=0)
        return min(worth, unread) >= (_LEAST_WORTH_FOR_LIST if wants_all else _LEAST_WORTH)

    def _update_gaps(self, reading: Reading, settled: bool, more: bool, follows_name: bool) -> None:
        """The question stays open until it is settled.

        Its sub-gaps are the names and dates that the quotes lack, and the words for which the next
        search follows a name. Any other word may be answered in other words.
        """
        for gap in self._situation.gaps:
            if gap.parent is None:
                if settled and not more:
                    reading.closed[gap.id] = [self._label(hit) for hit in self._chosen]
                elif self._chosen and not settled and not self._situation.evidence:
                    wanted = self._asked.terms - (set() if follows_name else self._asked.plain)
                    missing = self._asked.phrases(wanted - self._covered)
                    reading.opened = [NewGap(_POSSESSIVE.sub("", part), gap.id) for part in missing]
            elif settled and not self._choice.is_chain:
                reading.closed[gap.id] = [self._label(self._chosen[0])]
            elif (
                part := self._asked.terms.intersection(w[0] for w in key_words(gap.text))
            ) <= self._covered:
                reading.closed[gap.id] = self._covering(part)

    def _covering(self, part: Terms) -> list[str]:
        return [self._label(hit) for hit in self._chosen if hit.covers & part]

    def _label(self, hit: JudgedHit) -> str:
        return self._cited.get(hit.snippet.id) or f"quote {hit.snippet.id}"


def _near_terms(hits: Sequence[Snippet]) -> dict[str, str]:
    """Return the near spellings that the store also searched for, as terms."""
    near = {typed: word for hit in hits if hit.match for typed, word in hit.match.corrected.items()}
    pairs = (zip(terms(typed), terms(word), strict=False) for typed, word in near.items())
    return dict(chain(*pairs))
