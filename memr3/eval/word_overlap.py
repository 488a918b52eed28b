"""Scores that compare an answer's words with the gold answer's."""

import re
import string
from collections import Counter
from collections.abc import Callable
from functools import cache
from math import exp

from memr3.extras import require

# Every form that the loop tidies in its own answers, or a baseline would lose F1 by them.
_CITATION = re.compile(r"\s*[\[【]\s*[ens]\d+(?:\s*[,;，、]\s*[ens]\d+)*\s*[\]】]", re.IGNORECASE)
_DROPPED = re.compile(r"\b(?:a|an|the|and)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_IDEOGRAPH = re.compile(r"([\u3040-\u9fff])")


def without_citations(answer: str) -> str:
    return _CITATION.sub("", answer).strip()


def abstains(answer: str) -> bool:
    """LoCoMo's own test for its adversarial category."""
    return any(words in answer.lower() for words in ("no information available", "not mentioned"))


def f1(answer: str, gold: str, locomo_category: str | None = None) -> float:
    """LoCoMo's own F1, with its rules for two of its categories."""
    if locomo_category == "multi-hop":
        best = [max(f1(part, wanted) for part in answer.split(",")) for wanted in gold.split(",")]
        return sum(best) / len(best)
    if locomo_category == "open-domain":
        gold = gold.split(";")[0]
    said, wanted = _stems(answer), _stems(gold)
    common = (said & wanted).total()
    return 2 * common / (said.total() + wanted.total()) if common else 0.0


def bleu1(answer: str, gold: str) -> float:
    """Clipped precision of single words, with the penalty for brevity."""
    said, wanted = (Counter(_WORD.findall(text.lower())) for text in (answer, gold))
    if not said:
        return 0.0
    return (said & wanted).total() / said.total() * min(1, exp(1 - wanted.total() / said.total()))


def _stems(text: str) -> Counter[str]:
    spaced = _IDEOGRAPH.sub(r" \1 ", text.lower().translate(_NO_PUNCTUATION))
    return Counter(map(stemmer(), _DROPPED.sub(" ", spaced).split()))


@cache
def stemmer() -> Callable[[str], str]:
    """NLTK's, as in LoCoMo's code: it departs from other Porter stemmers on some words."""
    stem: Callable[[str], str] = require("nltk.stem.porter", "eval").PorterStemmer().stem
    return stem
