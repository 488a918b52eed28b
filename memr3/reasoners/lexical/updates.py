"""Two statements that differ: a change, of which the later holds, or a contradiction."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from memr3.reader.asked import Asked
from memr3.reasoners.intent import Intent
from memr3.reasoners.lexical.listings import telling_part
from memr3.reasoners.protocol import Finding, Reading, Situation
from memr3.spoken import in_spoken_order
from memr3.text.questions import whose_words
from memr3.text.related import FRAMING_TERMS, related_terms
from memr3.text.sentences import sentences
from memr3.text.words import STOP_TERMS, key_terms, terms
from memr3.types import Snippet

_CHANGE = re.compile(
    r"\b(?:now|moved?|changed?|switched|updated|renamed|replaced|rescheduled|postponed|raised"
    r"|lowered|increased|reduced|migrated|upgraded|instead|no longer|anymore|new)\b|现在|改|换|搬",
    re.IGNORECASE,
)
_LIKING = frozenset(terms("like love enjoy adore fan hate dislike loathe detest stand"))
_AGAINST = re.compile(r"\b(?:hate|dislike|loathe|detest|not|no longer)|n['’]t\b", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_DENIAL = re.compile(r"\b(?:I|we)(?:['’]ve| have| had)? never\b|从[来没未]", re.IGNORECASE)
_HAS_DONE = re.compile(
    r"\b(?:I|we)(?:['’]ve)? (?:\w+ )?(?:have|\w+ed|went|did|was|had|got|took)\b|[了过]"
)
_ASKS_IF_EVER = re.compile(r"^\W*(?:have|has|did|do|does)\b|[吗没]", re.IGNORECASE)


def with_differences(
    reading: Reading, intent: Intent, situation: Situation, new: Sequence[Snippet]
) -> Reading:
    """Add to a reading the statements that change or contradict its best quote."""
    snippets = {snippet.id: snippet for snippet in [*situation.seen, *new]}
    quoted = {item.snippet_id: item.id for item in situation.evidence}
    labels = quoted | {finding.snippet_id: finding.label for finding in reading.findings}
    speakers = {term for one in snippets.values() for term in terms(one.speaker or "")}
    topic = set(key_terms(intent.topic)) - speakers - FRAMING_TERMS
    best = next((snippets[id_] for id_ in labels if id_ in snippets), None)
    if not (topic and best and (intent.kind == "now" or _ASKS_IF_EVER.search(intent.question))):
        return reading
    # "I moved" changes only where its own speaker lives.
    is_personal = bool(_ASKS_IF_EVER.search(intent.question)) or best.speaker == "user"
    is_personal = is_personal or not speakers.isdisjoint(terms(intent.topic))
    is_personal = is_personal or whose_words(intent.question) == "user"
    asked = Asked(
        intent.question, situation.now, {s.speaker for s in snippets.values() if s.speaker}
    )
    statements = [
        (one, statement)
        for one in in_spoken_order(snippets.values())
        if one.time and (one.speaker == best.speaker or not is_personal)
        if not one.metadata.get("layer") and (statement := _statement(one, topic))
        if not asked.reversed_in(statement)
        if not asked.asks_for_job or asked.topic.issubset(asked.terms_in(statement))
    ]
    contradiction = _contradiction(statements) if _ASKS_IF_EVER.search(intent.question) else []
    found = contradiction or (_changes(statements, best) if intent.kind == "now" else [])
    stated = [
        Finding(labels.get(one.id) or f"d{n}", "", one.id, telling_part(one.text, topic))
        for n, one in enumerate(found)
        if n < 2 or one.id in labels
    ]
    if not stated:
        return reading
    named, ids = [finding.label for finding in stated], {finding.snippet_id for finding in stated}
    findings = [finding for finding in stated if finding.snippet_id not in quoted]
    findings += [finding for finding in reading.findings if finding.snippet_id not in ids]
    if not contradiction:
        stated[0].supersedes = named[1:]
    else:
        findings.append(Finding("differ", "These may contradict each other.", based_on=named))
    return replace(reading, findings=findings)


def _changes(statements: list[tuple[Snippet, str]], best: Snippet) -> list[Snippet]:
    """The statements that each changed the one before, latest first, if `best` is one of them."""
    changes = statements[:1]
    for one, statement in statements[1:]:
        if _differs(statement, changes[-1][1]):
            changes.append((one, statement))
    found = [one for one, _ in changes[::-1]]
    return found if len(found) > 1 and any(one is best for one, _ in statements) else []


def _contradiction(statements: list[tuple[Snippet, str]]) -> list[Snippet]:
    """A "never" and a statement of having done it. No date settles which is wrong."""
    denials = [one for one, statement in statements if _DENIAL.search(statement)]
    done = [one for one, said in statements if one not in denials and _HAS_DONE.search(said)]
    return [denials[-1], done[0]] if denials and done else []


def _statement(snippet: Snippet, topic: set[str]) -> str:
    """The first sentence that states something of the topic, or else "".

    One that tells of a change may leave words out, as "the password" for "the office password",
    but not put another in their place, as "the guest password".
    """
    for sentence in sentences(snippet.text):
        said = terms(sentence)
        held = {term for term in topic if not _stand_ins(term).isdisjoint(said)}
        if sentence.endswith(("?", "？")) or 2 * len(held) <= len(topic):
            continue
        if 4 * len(held) >= 3 * len(topic):
            return sentence
        before = {one for one, then in pairwise(said) if then in topic} - topic - STOP_TERMS
        if _CHANGE.search(sentence) and before.issubset(terms(" ".join(_CHANGE.findall(sentence)))):
            return sentence
    return ""


def _stand_ins(term: str) -> frozenset[str]:
    """To hate a thing is to say whether one likes it."""
    return _LIKING if term in _LIKING else related_terms(term) | {term}


def _differs(later: str, earlier: str) -> bool:
    """It gives another number or the opposite liking, or tells of a change in other words."""
    numbers = [set(_NUMBER.findall(text)) for text in (later, earlier)]
    if all(numbers) and numbers[0] - numbers[1]:
        return True
    if not _LIKING.isdisjoint(terms(later)) and not _LIKING.isdisjoint(terms(earlier)):
        return bool(_AGAINST.search(later)) != bool(_AGAINST.search(earlier))
    has_news = set(key_terms(later)) - set(terms(earlier))
    return bool(_CHANGE.search(later) and has_news)
