"""Proper names, as far as capital letters show them."""

import re

from memr3.text.periods import MONTHS, WEEKDAYS
from memr3.text.sentences import sentences
from memr3.text.words import key_terms

_CAPITALISED = r"[A-ZÀ-ÖØ-ÞĀ-ŽΑ-ΩА-Я][\w-]*"
_NAME = re.compile(rf"\b{_CAPITALISED}(?: (?:(?:of|de|da|van|von|the) )?{_CAPITALISED})*")
_GREETING = re.compile(r"\b(?:hey|hi|hello|thanks|wow|yeah|yes|sure),? \w+$", re.IGNORECASE)
_INTRODUCED = re.compile(r" (?:is|was) (?:my|our|\w+'s) ")  # "Rita is my sister"
_SPEAKER = re.compile(r"\b(?:I|we)\b", re.IGNORECASE)
_OWN = re.compile(r"\b(?:my|me|our|us)\b", re.IGNORECASE)
_RELATIVE = re.compile(
    r"^\W*(?:\w+,? )?my (?:\w+ )?"
    r"(brother|sister|mother|father|mom|mum|dad|son|daughter|wife|husband"
    r"|partner|friend|boss|cousin|aunt|uncle|colleague|neighbou?r)\b",
    re.IGNORECASE,
)
_OTHER = re.compile(
    rf"(?!It|Th[aeio])({_CAPITALISED}) (?:now |still |just )?(?:\w+s|\w+ed)\b(?<! is)(?<! was)"
)
_CALENDAR = frozenset(MONTHS + WEEKDAYS)


def names(text: str, *, addressed: bool = True) -> list[str]:
    """Runs of capitalised words, in order. One that merely opens a sentence is not a name.

    Without `addressed`, one that is only greeted ("Thanks, Ana!") is left out too.
    """
    found = []
    for sentence in sentences(text):
        for match in _NAME.finditer(sentence):
            if not addressed and _GREETING.search(sentence, max(0, match.start() - 9), match.end()):
                continue
            words = match[0].split()
            opens_sentence = match.start() == 0 and not _INTRODUCED.match(sentence, match.end())
            while words and not key_terms(words[0]):
                words, opens_sentence = words[1:], False
            while words and not key_terms(words[-1]):
                words.pop()
            if len(words) > opens_sentence and not _CALENDAR.issuperset(words):
                found.append(" ".join(words))
    return list(dict.fromkeys(found))


def is_named(name: str, text: str) -> bool:
    """Whether terms that a name shares with a text may be taken to name its bearer.

    One word will do, as "Ana" for "Ana Reis". Chinese terms are single characters and pairs, so
    there the whole name must stand in the text.
    """
    return name[0] < "\u0e00" or name in text


def subject_other_than_speaker(sentence: str) -> str | None:
    """The "brother" of "My brother works…", or the "Rita" of "Rita now works…"."""
    if _SPEAKER.search(sentence):
        return None
    match = _RELATIVE.search(sentence) or (
        None if _OWN.search(sentence) else _OTHER.match(sentence)
    )
    return match[1] if match else None
