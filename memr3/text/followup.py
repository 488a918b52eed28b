"""A follow-up question, made to stand alone with no model."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memr3.text.names import names
from memr3.text.periods import MONTHS, WEEKDAYS
from memr3.text.sentences import sentences
from memr3.text.words import key_terms, key_words

_POINTER = re.compile(
    r"\b(?:(?P<person>he|him|his|she|her|hers)|(?P<people>they|them|their)"
    r"|(?P<thing>(?<!time is )it(?! (?:true|possible|take))|its|that(?=\W*$)|those(?=\W*$))"
    r"|(?P<place>(?<!is )(?<!are )(?<!was )(?<!were )there(?! (?:is|are|was|were)\b)))\b"
    r"|(?P<cjk>(?<!其)(?<!吉)[他她它]们?|彼女?|那[里儿个])",
    re.IGNORECASE,
)
_ELLIPSIS = re.compile(
    r"^(?:(?:and|but|so),? )?(?:what|how) about (.+?)\W*$"
    r"|^and (?!(?:wh\w+|how|is|are|was|do|does|did)\b)((?:\S+ ){0,2}\S+?)\W*$|^那?(\w{1,6}?)呢\W*$",
    re.IGNORECASE,
)
_OPENING_NAME = re.compile(
    r"[A-ZÀ-Þ][a-zà-ÿ]+(?=['’]s\b|\W*$| (?:is|was|has|had|and|\w+s|\w+ed|went|got|took|met)\b)"
)
_NOT_NAMES = {*"Yes Sure Okay Ok Thanks Hi Hello Hey Sorry Great Tell Likely".split()}
_NOT_NAMES |= {*MONTHS, *WEEKDAYS}
_OWNED = re.compile(r"\b(?:[Mm]y|[Oo]ur|[A-Z]\w+['’]s) [a-z]+")
_AFTER_PLACE_WORD = r"\b(?:in|(?<!married )(?<!talked )(?<!spoke )to|at|from|near|for|visited) "
_ASKS_WHO = re.compile(r"\b(?:who|whom|name|called)\b", re.IGNORECASE)
_CJK_SUBJECT = re.compile(r"^(?:请问|那)?(我?的?\w{1,5}?)(?=[是在住喜有会去做叫最は]|的)")
_DECORATION = re.compile(r'\[e\d+\]|^[^":\n]{1,60}: (?=")|"', re.MULTILINE)  # of a quoted answer
_MOST_TURNS = 8
_LONGEST_TURN = 1000  # characters
_MOST_TOPIC_WORDS = 8


class _Focus(NamedTuple):
    """What the chat is about so far."""

    asked: str = ""
    people: Sequence[str] = ()
    places: Sequence[str] = ()


def standalone(question: str, history: Sequence[tuple[str, str]]) -> str:
    """After "Where does Rita live?", "And where does she work?" asks where Rita works."""
    turns = list(history[-_MOST_TURNS:])
    if turns and turns[-1][1].strip() == question.strip():
        turns.pop()
    focus = _Focus()
    for speaker, text in turns:
        text = text[:_LONGEST_TURN]
        focus = _after_reply(focus, text) if speaker == "assistant" else _after_turn(focus, text)
    return _resolved(question, focus) if turns else question


def _after_turn(focus: _Focus, text: str) -> _Focus:
    text = _resolved(text, focus)
    people, places = _named(text)
    owned = _OWNED.search(text)
    if owned and not any(
        f"{owned[0]}{gap}{name}" in text for name in people for gap in (" ", ", ")
    ):
        people = [*people, owned[0]] if people and owned[0].islower() else [owned[0], *people]
    elif not people and (subject := _CJK_SUBJECT.search(text)):
        people = [subject[1]]
    is_new_topic = bool(people) and not set(people) & set(focus.people)
    return _Focus(text, people or focus.people, places or (() if is_new_topic else focus.places))


def _after_reply(focus: _Focus, text: str) -> _Focus:
    """A name in a reply takes over where the question sought one: "Who is Ana's sister?"."""
    people, places = _named(_DECORATION.sub("", text))
    new = [name for name in people if name not in focus.asked]
    if "where" in focus.asked.lower() and len(text.split()) <= 4 and not places:
        new, places = [], new
    is_unnamed = not focus.people or _OWNED.fullmatch(focus.people[0])
    takes_over = new and (is_unnamed or _ASKS_WHO.search(focus.asked))
    return _Focus(focus.asked, new if takes_over else focus.people, places or focus.places)


def _named(text: str) -> tuple[list[str], list[str]]:
    """People and places, as far as the word before a name tells them apart."""
    found: list[str] = []
    for sentence in sentences(text):
        inner = names(sentence, addressed=False)
        first = _OPENING_NAME.match(sentence)
        if first and key_terms(first[0]) and first[0] not in _NOT_NAMES:
            found += [first[0]] * (not any(name.startswith(first[0]) for name in inner))
        found += inner
    found = list(dict.fromkeys(found))
    places = [name for name in found if re.search(_AFTER_PLACE_WORD + re.escape(name), text)]
    return [name for name in found if name not in places], places


def _resolved(question: str, focus: _Focus) -> str:
    if not (focus.asked or focus.people):
        return question
    text = question
    if pointer := _POINTER.search(text):
        text = _pointed_at(text, pointer, focus)
        if (place := _POINTER.search(text)) and place["place"] and focus.places:
            text = f"{text[: place.start()]}in {focus.places[0]}{text[place.end() :]}"
    if focus.asked and (ellipsis := _ELLIPSIS.search(text)):
        return _asked_again(next(filter(None, ellipsis.groups())), text, focus)
    return text if key_terms(text) else _with_topic(text, focus.asked)  # "Why?", "Since when?"


def _pointed_at(question: str, pointer: re.Match[str], focus: _Focus) -> str:
    before, after, kind = question[: pointer.start()], question[pointer.end() :], pointer.lastgroup
    if kind == "place":
        return question if focus.places else _with_topic(question, focus.asked)
    if any(_named(before)) or _OWNED.search(before):
        return question  # it points within itself: "Where did Ana meet her husband?"
    if kind == "thing" or not focus.people or pointer[0].startswith("那"):
        return _with_topic(question, focus.asked)
    whom = " and ".join(focus.people[:3]) if kind == "people" else focus.people[0]
    follows = next(iter(after.split()), "")
    is_possessive = pointer[0].lower() in ("his", "their", "hers") or (
        pointer[0].lower() == "her" and after.startswith(" ") and key_terms(follows)
    )
    return before + whom + ("'s" if is_possessive else "") + after


def _asked_again(other: str, question: str, focus: _Focus) -> str:
    """ "What about Ben?" keeps the question and changes the name. Other words change the topic."""
    whom = next((name for name in focus.people if name in focus.asked), None)
    is_name = names(f"of {other}") == [other] or _OWNED.fullmatch(other) or not other.isascii()
    if whom and is_name and whom not in other:
        return focus.asked.replace(whom, other)
    if re.match(r"(?:in|on|at|before|after|last|this|next)\b", other, re.IGNORECASE):
        return f"{focus.asked.rstrip('?？. ')} {other}?"
    return f"{question} ({whom})" if whom and whom not in question else question


def _with_topic(question: str, asked: str) -> str:
    gap = " " if asked.isascii() or " " in asked else ""
    words = list(dict.fromkeys(asked[start:stop] for _, start, stop in key_words(asked)))
    return f"{question} ({gap.join(words[:_MOST_TOPIC_WORDS])})" if words else question
