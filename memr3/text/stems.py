"""One word's stem, with the spellings that people mix up folded together.

A word's script picks its stemmer, so a word has the same stem in a message and in a query. Latin
script is stemmed as English; `subwords` matches the forms of its other languages.
"""

import re
import unicodedata
from functools import cache
from typing import Any

import Stemmer

from memr3.core.locks import ProcessLock
from memr3.text.wordlists import BASE_FORMS

_LONGEST_TERM = 64
_LANGUAGE_OF_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARMENIAN": "armenian",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
}
# Accents, vowel points and Arabic's stretch mark. The breve of й is no accent.
_ACCENTS = re.compile(r"[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670](?<!и\u0306)")
# Letters that Unicode does not take apart, Arabic's and Persian's variants, and Hebrew's finals.
_LETTERS = str.maketrans("ıłøđðħةىیکٱךםןףץ", "iloddhهييكاכמנפצ") | {ord("æ"): "ae", ord("œ"): "oe"}
_ELISION = re.compile(r"^(?:[cdjlmnst]|qu|un|\w+ll)'(?=[aeiouh]\w\w)")  # l'assurance, dell'anno
# Snowball's Arabic takes root letters for prefixes, and so parts فندق from الفندق.
_ARABIC_STEM = re.compile(r"(?:[وف]?(?:[بك]?ال|لل))?(.{3,}?)(?:ات|ون|ين|ها|يه|تي|ه|ي)?")

_lock = ProcessLock()  # a stemmer serves one thread at a time


def stem(word: str) -> str:
    """Return the term of a lower-case word."""
    bare = word.replace("’", "'").strip("'")
    if "'" in bare:
        head, _, tail = bare.rpartition("'")
        if bare.endswith("n't"):
            return "not"
        bare = head if tail in ("s", "d", "m", "ll", "re", "ve") else bare
        bare = _ELISION.sub("", bare).replace("'", "")
    if not bare.isascii():
        bare = folded(bare)[:_LONGEST_TERM]
    if bare.isascii():
        return snowball("english", BASE_FORMS.get(bare, bare)[:_LONGEST_TERM])
    script = unicodedata.name(bare[0], "").partition(" ")[0]
    if script == "ARABIC":
        return found[1] if (found := _ARABIC_STEM.fullmatch(bare)) else bare
    return snowball(_LANGUAGE_OF_SCRIPT.get(script, "english"), bare) or bare


def folded(word: str) -> str:
    """Return a lower-case word without accents or variant letters."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", word)).translate(_LETTERS)
    return unicodedata.normalize("NFC", plain)


def snowball(language: str, word: str) -> str:
    with _lock.current():
        return str(_stemmer(language).stemWord(word))


@cache
def _stemmer(language: str) -> Any:
    return Stemmer.Stemmer(language, 0)  # with no cache, which would keep forgotten words
