"""What a chat message asks for."""

import re

from memr3.text.sentences import sentences
from memr3.text.words import key_terms, terms

_ORDER = re.compile(
    r"\W*(?:(?:please|pls|hey|hi|ok|okay|so|and|just|now|quick)\W+)*"
    r"(?:(?:remind|tell|show|give|get|send) (?:me|us)\b(?! to )|(?:look up|find|recall|check)\b"
    r"|(?:what|where|when|who|which|how)(?:'s| is| was| are| were| did| do)\b"
    r"|(?:can|could|do|would) you\b|i (?:forgot|forget|(?:can't|don't) (?:remember|recall))\b)",
    re.IGNORECASE,
)
_ASKING = frozenset(
    key_terms("remind tell show give get send look find recall check remember forgot forget")
    + key_terms("please pls hey hi ok okay just quick again thanks")
)
_PLEASANTRIES = frozenset(
    terms(
        "hi hello hey good morning evening night bye goodbye thanks thank you so very much a lot "
        "ok okay cool great nice perfect awesome lol haha cheers got it 谢 谢谢 你好 好的"
    )
)


def is_request(text: str) -> bool:
    """Return whether every sentence that says something is a question or asks to be told."""
    return all(
        part.endswith(("?", "？")) or _ORDER.match(part.replace("’", "'")) or not asked_terms(part)
        for part in sentences(text)
    )


def asked_terms(text: str) -> set[str]:
    """Return the key terms, without those that only phrase a request."""
    return set(key_terms(text)) - _ASKING


def needs_no_search(text: str) -> bool:
    """Return whether a message is empty, or nothing but greetings and thanks."""
    return _PLEASANTRIES.issuperset(terms(text))
