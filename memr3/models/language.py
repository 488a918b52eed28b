"""Which built-in embedder suits a text, by how much of it is English."""

import re
from collections.abc import Sequence

from memr3.models.hub import DEFAULT_EMBEDDER, MULTILINGUAL_EMBEDDER
from memr3.models.reader.rarity import rarity
from memr3.text.blocks import FENCED
from memr3.text.words import STOP_TERMS, ordered_terms

SAMPLED_TEXTS = 200
_SAMPLED_CHARACTERS = 500
_FEWEST_WORDS = 20  # distinct ones, to tell another language in Latin letters from a list of names
_KNOWN = 0.4  # the least share of common English words in an English text
_MOST_UNREAD = 0.25  # of a query
_LATIN = re.compile(r"[a-zA-Z\u00c0-\u024f\u1e00-\u1eff]")
_WIDE = "\u2e80"  # from here on, a character says as much as three letters


def embedder_for(texts: Sequence[str]) -> str:
    """Return the multilingual model's name if most of the text is not English, else the default."""
    whole = foreign = unread = 0
    words: set[str] = set()
    for one in texts[:: len(texts) // SAMPLED_TEXTS | 1]:
        text = FENCED.sub("", one[:_SAMPLED_CHARACTERS])  # code is in no language
        latin, other = _letters(text)
        whole, unread = whole + latin + other, unread + other
        found = [term for term in ordered_terms(text) if term.isalpha() and _LATIN.match(term)]
        if sum(term in STOP_TERMS or rarity(term) < 1 for term in found) < _KNOWN * len(found):
            foreign += latin
            words.update(found)
    not_english = unread + (foreign if len(words) >= _FEWEST_WORDS else 0)
    return MULTILINGUAL_EMBEDDER if 2 * not_english > whole else DEFAULT_EMBEDDER


def is_in_latin_letters(query: str) -> bool:
    """Return whether the English model can read a query. It finds any two Chinese texts alike."""
    latin, unread = _letters(query)
    return unread <= _MOST_UNREAD * (latin + unread)


def _letters(text: str) -> tuple[int, int]:
    """Return how many letters are Latin, and how many letters the other scripts amount to."""
    rest, latin = _LATIN.subn("", text)
    return latin, sum(3 if letter >= _WIDE else 1 for letter in rest if letter.isalpha())
