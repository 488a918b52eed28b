"""What kind of answer a question wants."""

import re

_WHEN = re.compile(
    r"^\W*(?:\w+ ){0,2}when\b|\bhow long\b|\b(?:what|which) (?:year|month|week|day|date)\b"
    r"|\bhow many (?:days|weeks|months|years)\b|什么时候|哪一?天|哪一?年|几月|几号|多久|何时|いつ",
    re.IGNORECASE,
)
_LISTENER_SAID = re.compile(
    r"\b(?<!can )(?<!could )(?<!do )(?<!would )(?<!will )your?\b|你(?:曾经?|之前|当时)?(?:给|向|为|推荐|建议|说)",
    re.IGNORECASE,
)
_LIST = re.compile(
    r"^(?:what|which) (?:\w+ ){0,2}\w+[^s']s (?:has|have|do|does|did|are|were)\b"
    r"|^(?:what|who|which) are\b|^(?:where|what|who|how) ha(?:s|ve)\b|^list\b"
    r"|\bhow many\b|\b(?:all|both|some|total)\b|哪些|多少[次个]|几[次个]|所有",
    re.IGNORECASE,
)
_ASKER = re.compile(r"\b(?:i|my)\b|我|私", re.IGNORECASE)


def asks_when(question: str) -> bool:
    return bool(_WHEN.search(question))


def whose_words(question: str) -> str:
    """In a chat with an assistant, "you said" points to its words and "my" to the user's."""
    if _LISTENER_SAID.search(question):
        return "assistant"
    return "user" if _ASKER.search(question) else ""


def asks_for_list(question: str) -> bool:
    """Whether the answer is several things, or a count of them."""
    return bool(_LIST.search(question))
