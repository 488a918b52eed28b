"""Turns that only greet, thank or say goodbye."""

from collections.abc import Iterable

from memr3.text.words import key_terms

_COURTESIES = frozenset(
    key_terms("hi hey hello bye goodbye thanks thx cheers welcome care later soon ttyl cya night")
)
_PADDING = frozenset(
    key_terms(
        """take talk chat see catch speak hear great good nice awesome cool glad have lot really
        ya wow oh ok okay anytime always long time go things day one keep stay safe touch worries
        problem appreciate"""
    )
)
# Alone, "later" or "at night" may answer a question.
_WEAK = frozenset(key_terms("care later soon night"))
_FAREWELL_VERBS = frozenset(key_terms("take talk chat see catch speak good"))
_LONGEST = 120  # characters


def is_pleasantry(text: str, speakers: Iterable[str] = ()) -> bool:
    """Whether an English turn has nothing but courtesies and the speakers' names or nicknames."""
    if len(text) > _LONGEST or _COURTESIES.isdisjoint(words := set(key_terms(text))):
        return False
    if words & _COURTESIES <= _WEAK and words.isdisjoint(_FAREWELL_VERBS):
        return False
    names = [name for speaker in speakers for name in key_terms(speaker)]
    rest = words - _COURTESIES - _PADDING
    return all(len(word) > 2 and any(name.startswith(word) for name in names) for word in rest)


def names_a_courtesy(query: str) -> bool:
    """Whether a query may be after a pleasantry, as "Who said goodbye?" is."""
    return not (_COURTESIES - _WEAK).isdisjoint(key_terms(query))
