"""What a snippet's own words, speaker and date cover of a question."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain, pairwise
from math import log

import numpy as np
from numpy.typing import NDArray

from memr3.core.types import Snippet
from memr3.models.lasting import lasting
from memr3.models.reader.asked import Asked, Terms
from memr3.models.reader.rarity import rarity
from memr3.models.reader.wording import wording_of
from memr3.text.questions import asks_about_now, asks_when, whose_words
from memr3.text.words import STOP_TERMS, terms

_SMALL_TALK = frozenset(
    terms(
        "hi hello hey thanks thank cheers ok okay sure yes yeah yep nope bye goodbye good great "
        "nice cool fine perfect awesome lol haha wow oh hmm sorry please morning night evening "
        "sounds got see later welcome right alright lot today go sense make help appreciate"
    )
)
_FORMS = {
    name: re.compile(pattern, re.IGNORECASE)
    for name, pattern in {
        "is_question": r"[?？]|^(?:\w+ )?(?:wh(?:at|o|om|ose|ere|en|ich|y)|how)\b"
        r"|什么|哪|多少|谁|吗|^(?:do|does|did|is|are|am|was|were|has|have|can|could|would|will|should)\b",
        "is_request": r"\b(?:recommend|suggest|advice|tips|ideas?|should|help me|plan me)"
        r"|^(?:please |(?:can|could) you )?(?:write|draft|make|give|find|book|plan|show)\b",
        "is_sum": r"\d\s*(?:[*+×÷^]|\s[-/x]\s|times|plus|minus|divided by|% of)\s*\d",
        "wants_name": r"\b(?:who|whom|where|which|called|named?)\b",
        "wants_number": r"\bhow (?:many|much|old|long|far|tall)\b|\bnumber\b",
    }.items()
}


class Coverage:
    def __init__(self, snippet: Snippet, asked: Asked) -> None:
        self.snippet = snippet
        self.asked = asked
        self.wording = wording = wording_of(snippet.text)
        self.sentences = wording.sentences
        self.is_talk = bool(snippet.speaker) or wording.is_personal
        self.in_english = asked.is_english_with(wording.terms)
        self.bearing = asked.bearing(wording.terms)
        self.says = asked.covered_by(self.bearing)
        self.speaker = asked.naming(snippet.speaker)
        match = snippet.match
        is_dated = (match and match.dated) or asked.is_dated(snippet.text, snippet.time)
        self.date = asked.dated if is_dated else frozenset()
        self.covers = self.says.union(self.speaker, self.date)

    @cached_property
    def terms(self) -> Terms:
        return frozenset(self.wording.terms)

    @cached_property
    def said_in(self) -> dict[str, Terms]:
        """What each sentence covers."""
        covered_by, among = self.asked.covered_by, self.bearing.intersection
        return {one: covered_by(among(its)) for one, its in self.sentences.items()}

    @cached_property
    def statements(self) -> dict[str, Terms]:
        """The same for the sentences that cover something and do not ask."""
        return {s: said for s, said in self.said_in.items() if said and s[-1] not in "?？"}

    @cached_property
    def own_statements(self) -> list[Terms]:
        """What each statement covers, leaving out gossip such as "My brother works…"."""
        return [
            said
            for sentence, said in self.statements.items()
            if not (other := self.is_talk and self.wording.other_subject(sentence))
            or self.asked.covered_by(frozenset(other))
        ]

    def pairs(self) -> set[tuple[str, str]]:
        """The question's topic words that stand side by side here, stop words apart."""
        found: set[tuple[str, str]] = set()
        for its in self.sentences.values():
            content = [term for term in its if term not in STOP_TERMS]
            found.update(pairwise(content))
        return found


def is_question(text: str) -> bool:
    return bool(_FORMS["is_question"].search(text))


def question_features(asked: Asked) -> dict[str, float]:
    topic, size = asked.topic, len(asked.topic) or 1
    return {name: bool(form.search(asked.text)) for name, form in _FORMS.items()} | {
        "wants_time": asks_when(asked.text),
        "wants_now": asks_about_now(asked.text),
        "is_english": asked.is_english,
        "wants_list": asked.is_list,
        "topic_size": log(1 + sum(map(rarity, topic))),
        "topic_rarity": max(map(rarity, topic), default=0),
        "is_small_talk": topic <= _SMALL_TALK,
        "small_talk_share": len(topic & _SMALL_TALK) / size,
        "names_speaker": bool(asked.speakers),
        "names_date": bool(asked.dates),
        "has_no_topic": not asked.terms - asked.speakers - asked.dated,
        "is_personal": bool(asked.speakers or whose_words(asked.text)),
    }


def text_features(hits: Sequence[Coverage]) -> dict[str, NDArray[np.float64]]:
    """The reader's inputs that come from each hit's text. The hits are of one question."""
    asked = hits[0].asked
    weights = {term: rarity(term) for term in asked.topic}
    whole = sum(weights.values()) or 1
    order = [word.term for word in asked.words if word.term in weights]
    pairs = set(pairwise(order))
    names = frozenset().union(*asked.names.values()) - asked.speakers - asked.dated
    form, role = question_features(asked), whose_words(asked.text)

    def share(covered: Terms) -> float:
        return sum(weights[term] for term in covered & asked.topic) / whole

    @cache  # here and below: many hits are alike in these respects
    def of_cover(exact: Terms, says: Terms, date: Terms, speaker: str | None) -> dict[str, float]:
        named = asked.naming(speaker)
        covers = says | named | date
        missing = asked.topic - covers
        is_role = bool(role and speaker in ("user", "assistant") and not asked.speakers)
        return {
            "covered": share(covers),
            "covered_exactly": share(exact),
            "covered_wholly": not missing,
            "found": log(1 + share(covers) * whole),
            "rarest_missing": max((weights[term] for term in missing), default=0),
            "missing_names": len(names - exact) / len(names) if names else 0,
            "found_names": bool(names & exact),
            "by_named_speaker": bool(named),
            "by_other_speaker": bool(asked.speakers and speaker and not named),
            "tells_of_named_speaker": bool(asked.speakers & says - named),
            "by_asked_role": is_role and speaker == role,
            "by_other_role": is_role and speaker != role,
            "by_assistant": speaker == "assistant",
            "is_on_date": bool(date),
            "is_off_date": bool(asked.dates and not (date or asked.dated <= says)),
        }

    @cache
    def of_statements(every: tuple[Terms, ...], own: tuple[Terms, ...]) -> dict[str, float]:
        return {
            "covered_by_statements": share(frozenset().union(*every)),
            "covered_by_own_statements": share(frozenset().union(*own)),
            "covered_by_one_statement": max(map(share, own), default=0),
        }

    def features(hit: Coverage) -> tuple[dict[str, float], ...]:
        wording, exact = hit.wording, asked.terms & hit.bearing
        cover = of_cover(exact, hit.says, hit.date, hit.snippet.speaker)
        stated = (*hit.statements.values(),) if hit.bearing else ()
        new_terms = wording.size - len(exact - STOP_TERMS)
        may_pair = len(hit.says) > 1 and any(map(exact.issuperset, pairs))
        paired = pairs & hit.pairs() if may_pair else ()
        rest = {
            "covered_pairs": len(paired) / len(pairs) if pairs else cover["covered_exactly"],
            "in_english": hit.in_english,
            "is_talk": hit.is_talk,
            "gives_name": form["wants_name"] and not asked.terms.issuperset(wording.names),
            "gives_number": form["wants_number"] and not asked.terms.issuperset(wording.numbers),
            "gives_time": form["wants_time"] and wording.tells_time,
            "only_asks": wording.asks and not stated,
            "adds_nothing": not new_terms and form["is_question"],
            "length": log(1 + new_terms) / 3,
        }
        return cover, of_statements(stated, stated and (*hit.own_statements,)), rest

    rows = [features(hit) for hit in hits]
    values = np.fromiter(chain.from_iterable(map(dict.values, chain(*rows))), np.float64)
    found = dict(zip(chain(*rows[0]), values.reshape(len(hits), -1).T, strict=True))
    # A low score marks role-play, text to translate and other people's facts.
    lasts = [score.chance for score in lasting([hit.snippet.text for hit in hits])]
    return found | {"lasts": np.array(lasts)}
