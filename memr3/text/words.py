"""Text as search terms: folded, stemmed words, and letter pairs in scripts that have no spaces."""

import re
import string
import unicodedata
from collections.abc import Container, Iterator

import Stemmer

from memr3.text.stems import stem
from memr3.text.wordlists import CJK_STOP_PHRASES, STOP_WORDS

STEMMER_VERSION: str = Stemmer.version()

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    r"\U00020000-\U0003134f"
)
# Combining marks are not in \w. Hebrew's hyphen, \u05be, parts words.
_MARKS = r"\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u0670\u0900-\u0963\u0966-\u0dff"
_EMOJI = r"\u2600-\u27bf\U0001f300-\U0001faff"
WORD = re.compile(
    rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_MARKS}]|(?<=\w)['’](?=[a-z]))+|[{_EMOJI}]"
)
# Names that are told apart by a symbol, such as C++, C#, A+ and .NET.
_SYMBOL_NAME = re.compile(
    r"(?<![\w+'])[a-z](?:\+\+|#|\+(?!\d))(?![a-z+#])|(?<![\w.])\.net\b", re.IGNORECASE | re.ASCII
)
_SYMBOLS = str.maketrans({"+": "plus", "#": "sharp", ".": "dot"})
_CASED_WORD = re.compile(rf"(?a:{_SYMBOL_NAME.pattern})|[{_UNSPACED}]|{WORD.pattern}", re.I)
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z].)|(?<=[A-Z\d].)(?=[a-z]{2}))")  # "aB", "ABcd" or "8Bcd"
_IDENTIFIER = re.compile(r"\b[a-zA-Z\d_]{3,64}\b", re.ASCII)
_STOP_PHRASE = re.compile("|".join(sorted(CJK_STOP_PHRASES, key=len, reverse=True)))
_KEPT = (string.ascii_letters + string.digits + "'").encode()
_ASCII_FOLD = bytes(byte if byte in _KEPT else 32 for byte in range(256)).lower()
_MOST_CACHED = 500_000


class _Stems(dict[str, str]):
    """Each lower-case word's term, worked out once."""

    def __missing__(self, word: str) -> str:
        if len(self) > _MOST_CACHED:
            self.clear()
        self[word] = term = stem(word)
        return term


_stems = _Stems()
_stem = _stems.__getitem__
STOP_TERMS = frozenset(map(_stem, STOP_WORDS))


def clear_cache() -> None:
    """Empty the cache of stems, so that no word of a forgotten text stays in it."""
    _stems.clear()


def terms(text: str) -> list[str]:
    """Return a text's terms in order, and then the parts of its names like `computeTotal`."""
    found = ordered_terms(text)
    if _HUMP.search(text):
        for name in filter(_HUMP.search, _IDENTIFIER.findall(text)):
            parts = ordered_terms(_HUMP.sub(r" \g<0>", name))
            found += [part for part in parts if len(part) > 1 and part not in STOP_TERMS]
    return found


def ordered_terms(text: str) -> list[str]:
    """Return one term for each word, in order. A phrase is a run of these."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if "+" in text or "#" in text or ".N" in text or ".n" in text:
        text = _SYMBOL_NAME.sub(lambda name: f"{name[0].translate(_SYMBOLS)} ", text)
    if text.isascii():
        return [*filter(None, map(_stem, text.encode().translate(_ASCII_FOLD).decode().split()))]
    found: list[str] = []
    for word in text.casefold().split():
        if word.isascii() and word.isalnum():  # most of an English text that has one curly quote
            found.append(_stem(word))
            continue
        for match in WORD.finditer(word):
            if run := match[1]:
                size = len(run)
                found += [run[i : i + n] for i in range(size) for n in (1, 2) if i + n <= size]
            elif term := _stem(match[0]):
                found.append(term)
    return found


def wording(text: str) -> str:
    """Return a key that two copies of a text share, whatever their case, spacing or last stop."""
    return " ".join(text.casefold().split()).rstrip(".!。！ ")


def key_terms(text: str) -> list[str]:
    """The terms that carry meaning: no "what", "the" or "什么"."""
    if not text.isascii():
        text = _STOP_PHRASE.sub(" ", text)
    return [term for term in ordered_terms(text) if term not in STOP_TERMS]


def key_words(text: str, spared: Container[str] = ()) -> Iterator[tuple[str, int, int]]:
    """Each key term with its place in the text. In unspaced scripts, each character.

    A stop word counts if it is in `spared`, as for a person called Will.
    """
    if not text.isascii():
        text = _STOP_PHRASE.sub(lambda phrase: " " * len(phrase[0]), text)
    for match in _CASED_WORD.finditer(text):
        for term in ordered_terms(match[0]):
            if term not in STOP_TERMS or match[0].removesuffix("'s") in spared:
                yield term, *match.span()
