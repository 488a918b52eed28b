"""A follow-up question, made to stand alone with no model."""

import re
from collections.abc import Sequence

from memr3.text.names import names
from memr3.text.words import WORD, key_terms

_POINTS_BACK = re.compile(
    r"\b(?:he|him|his|she|her|hers|they|them|their|it|its|those)\b|\b(?:that|there|then)\W*$"
    r"|[他她它]|那里|那儿|那个",
    re.IGNORECASE,
)
_ELLIPSIS = re.compile(
    r"^(?:(?:and|but) )?(?:what|how) about\b|^and \S+$|^那.*呢\W*$", re.IGNORECASE
)
_MOST_TURNS = 4


def standalone(question: str, history: Sequence[tuple[str, str]]) -> str:
    """The question, followed by whom or what it points back to: "Where does she work? (Rita)"."""
    if not history:
        return question
    recent = [(speaker, text) for speaker, text in history[-_MOST_TURNS:] if text != question]
    asked = next((text for speaker, text in reversed(recent) if speaker != "assistant"), "")
    subject: list[str] = []
    if _ELLIPSIS.search(question):  # "What about Rita?" keeps the topic and changes the name
        replaced = {term for name in names(asked) for term in key_terms(name) if names(question)}
        subject = _topic(asked, replaced)
    elif _POINTS_BACK.search(question) and not names(question):
        named = (name for _, text in reversed(recent[-2:]) for name in names(text))
        subject = list(dict.fromkeys(named))[:3] or _topic(asked, set())
    return f"{question} ({' '.join(subject)})" if subject else question


def _topic(text: str, without: set[str]) -> list[str]:
    return [match[0] for match in WORD.finditer(text) if set(key_terms(match[0])) - without][:8]
