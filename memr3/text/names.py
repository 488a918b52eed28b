"""Proper names, as far as capital letters show them."""

import re

from memr3.text.periods import MONTHS, WEEKDAYS
from memr3.text.sentences import sentences
from memr3.text.words import key_terms

_CAPITALISED = r"[A-ZÀ-ÖØ-ÞĀ-ŽΑ-ΩА-Я][\w-]*"
_NAME = re.compile(rf"\b{_CAPITALISED}(?: (?:(?:of|de|da|van|von|the) )?{_CAPITALISED})*")
_GREETING = re.compile(r"\b(?:hey|hi|hello|thanks|wow|yeah|yes|sure),? \w+$", re.IGNORECASE)
_CALENDAR = frozenset(MONTHS + WEEKDAYS)


def names(text: str, *, addressed: bool = True) -> list[str]:
    """Runs of capitalised words, in order. One that merely opens a sentence is not a name.

    Without `addressed`, one that is only greeted ("Thanks, Ana!") is left out too.
    """
    found = []
    for sentence in sentences(text):
        for match in _NAME.finditer(sentence):
            if not addressed and _GREETING.search(sentence, 0, match.end()):
                continue
            words = match[0].split()
            opens_sentence = match.start() == 0
            while words and not key_terms(words[0]):
                words, opens_sentence = words[1:], False
            while words and not key_terms(words[-1]):
                words.pop()
            if len(words) > opens_sentence and not _CALENDAR.issuperset(words):
                found.append(" ".join(words))
    return list(dict.fromkeys(found))
