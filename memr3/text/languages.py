"""Whether text is English, judged by its words like "the" and "you"."""

from collections.abc import Sequence

from memr3.text.wordlists import STOP_WORDS
from memr3.text.words import STOP_TERMS, terms

# They are about half the words of English talk. Dutch or Danish shares a few of them.
_LEAST_SHARE = 0.2
_ONLY_ENGLISH = frozenset(word for word in STOP_WORDS if len(word) > 2).union(
    ["did", "had", "the", "were", "my"]
) - set("also are can for her off over per under will".split())
ENGLISH_TERMS = frozenset(term for term in terms(" ".join(_ONLY_ENGLISH)) if len(term) > 2)


def mostly_english(sample: Sequence[str]) -> bool:
    """Whether a sample of terms, with their repeats, comes from mostly English text."""
    words = [term for term in sample if not term.isdigit()]
    return sum(word in STOP_TERMS for word in words) >= _LEAST_SHARE * len(words)


def has_english_word(text: str) -> bool:
    """Whether a text has a function word that other languages lack."""
    return not _ONLY_ENGLISH.isdisjoint(text.lower().replace("'", " ").split())
