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
        "hi hello hey there good morning evening night day weekend bye goodbye see later talk soon "
        "for now thanks thank you you're so very much a lot the best ok okay cool great nice "
        "perfect awesome interesting funny hmm wow lol haha cheers got it that that's sounds makes "
        "sense have how are doing today sorry yes no sure 谢 谢谢 你好 好的"
    )
)
_PERSONAL = re.compile(
    r"\b(?:i|i['’]\w+|my|mine|we|our|remind|remember|recall|recommend\w*|suggest\w*|earlier"
    r"|previous\w*|last time|you (?:said|told|gave|wrote|mentioned))\b|[我私]|推荐",
    re.IGNORECASE,
)
_SUM = re.compile(r"^\W*(?:[\w'’]+ ){0,4}\(?\d[\d.,]*\w? ?(?:[*×÷+^]| [-/x] |% of) ?\(?\d")


def is_request(text: str) -> bool:
    """Return whether every sentence that says something is a question or asks to be told."""
    return all(
        part.endswith(("?", "？")) or _ORDER.match(part.replace("’", "'")) or not asked_terms(part)
        for part in sentences(text)
    )


def asked_terms(text: str) -> set[str]:
    """Return the key terms, without those that only phrase a request."""
    return set(key_terms(text)) - _ASKING


def is_personal(text: str) -> bool:
    """Return whether a message speaks of its writer or of earlier talk, or asks for advice."""
    return bool(_PERSONAL.search(text))


def needs_no_search(text: str) -> bool:
    """Return whether a message is only pleasantries or a sum, or has no topic at all."""
    words = set(terms(text))
    if _SUM.search(text) and not is_personal(text):
        return True
    return words <= _PLEASANTRIES or not (key_terms(text) or is_personal(text))
