"""Text as search terms: folded, stemmed words, and letter pairs in scripts that have no spaces."""

import re
import string
import threading
import unicodedata
from collections.abc import Container, Iterator

import Stemmer

from memr3.text.wordlists import BASE_FORMS, CJK_STOP_PHRASES, STOP_WORDS

STEMMER_VERSION: str = Stemmer.version()

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    r"\U00020000-\U0003134f"
)
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # not in \w
_EMOJI = r"\u2600-\u27bf\U0001f300-\U0001faff"
WORD = re.compile(
    rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_MARKS}]|(?<=\w)['’](?=[a-z]))+|[{_EMOJI}]"
)
_CASED_WORD = re.compile(rf"[{_UNSPACED}]|{WORD.pattern}", re.IGNORECASE)
_ACCENTS = re.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_STOP_PHRASE = re.compile("|".join(sorted(CJK_STOP_PHRASES, key=len, reverse=True)))
_KEPT = (string.ascii_letters + string.digits + "'").encode()
_ASCII_FOLD = bytes(byte if byte in _KEPT else 32 for byte in range(256)).lower()
_LONGEST_TERM = 64
_MOST_CACHED = 500_000


class _Stems(dict[str, str]):
    """Each lower-case word's term, worked out once."""

    _stemmer = Stemmer.Stemmer("english", 0)
    _lock = threading.Lock()  # a stemmer serves one thread at a time

    def __missing__(self, word: str) -> str:
        if len(self) > _MOST_CACHED:
            self.clear()
        bare = word.replace("’", "'").strip("'")
        head, _, tail = bare.rpartition("'")
        if bare.endswith("n't"):
            bare = "not"
        elif head and tail in ("s", "d", "m", "ll", "re", "ve"):
            bare = head
        bare = _ACCENTS.sub("", unicodedata.normalize("NFD", bare.replace("'", "")))
        with self._lock:
            term: str = self._stemmer.stemWord(BASE_FORMS.get(bare, bare)[:_LONGEST_TERM])
        self[word] = term
        return term


_stems = _Stems()
_stem = _stems.__getitem__
STOP_TERMS = frozenset(map(_stem, STOP_WORDS))


def clear_cache() -> None:
    """After a forget, no word of the text may stay behind."""
    _stems.clear()


def terms(text: str) -> list[str]:
    """Every term of a text, in order."""
    if text.isascii():
        return [*filter(None, map(_stem, text.encode().translate(_ASCII_FOLD).decode().split()))]
    found: list[str] = []
    for match in WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if run := match[1]:
            found += [run[i : i + n] for i in range(len(run)) for n in (1, 2) if i + n <= len(run)]
        elif term := _stem(match[0]):
            found.append(term)
    return found


def key_terms(text: str) -> list[str]:
    """The terms that carry meaning: no "what", "the" or "什么"."""
    if not text.isascii():
        text = _STOP_PHRASE.sub(" ", text)
    return [term for term in terms(text) if term not in STOP_TERMS]


def key_words(text: str, spared: Container[str] = ()) -> Iterator[tuple[str, int, int]]:
    """Each key term with its place in the text. In unspaced scripts, each character.

    A stop word counts if it is in `spared`, as for a person called Will.
    """
    if not text.isascii():
        text = _STOP_PHRASE.sub(lambda phrase: " " * len(phrase[0]), text)
    for match in _CASED_WORD.finditer(text):
        for term in terms(match[0]):
            if term not in STOP_TERMS or match[0].removesuffix("'s") in spared:
                yield term, *match.span()
