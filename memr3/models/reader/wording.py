"""What the reader takes from a text, whatever the question."""

import re
from itertools import chain
from weakref import WeakValueDictionary

from memr3.text.names import subject_other_than_speaker
from memr3.text.sentences import sentences
from memr3.text.words import STOP_TERMS, terms

_PERSONAL = re.compile(r"\b(?:I(?:'| [a-z])|[Mm]y |[Yy]our? |[Ww]e )|[我你私]")
_INNER_NAME = re.compile(r"[A-Z](?<=[a-z] .)\w+")
_NUMBER = frozenset(terms("one two three four five six seven eight nine ten twice dozen hundred"))
_TIME = frozenset(
    terms(
        "yesterday today tonight tomorrow ago last next recently week weekend month year since "
        "monday tuesday wednesday thursday friday saturday sunday january february march april "
        "june july august september october november december"
    )
)


class Wording:
    def __init__(self, text: str) -> None:
        self._text = text
        self.sentences = {one: terms(one) for one in sentences(text)}
        found = frozenset().union(*self.sentences.values())
        self.terms = tuple(found)  # a set would be most of what a wording takes in a cache
        content = found - STOP_TERMS
        self.size = len(content)
        self.numbers = tuple(term for term in content if term[0].isdigit() or term in _NUMBER)
        self.names = tuple(chain(*map(terms, _INNER_NAME.findall(text))))  # their terms
        self.tells_time = not _TIME.isdisjoint(found)
        self.asks = text.rstrip().endswith(("?", "？"))
        self._subjects: dict[str, list[str]] = {}

    def other_subject(self, sentence: str) -> list[str]:
        """The terms of whom a sentence is about, if that is not its speaker."""
        if sentence not in self._subjects:
            self._subjects[sentence] = terms(subject_other_than_speaker(sentence) or "")
        return self._subjects[sentence]

    @property
    def is_personal(self) -> bool:
        return bool(_PERSONAL.search(self._text))


_held: WeakValueDictionary[str, Wording] = WeakValueDictionary()


def wording_of(text: str) -> Wording:
    """Return the one that a user's cache holds, if any. So it lasts no longer than that cache."""
    if (found := _held.get(text)) is None:
        found = _held[text] = Wording(text)
    return found
