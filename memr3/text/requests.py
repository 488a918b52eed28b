"""What a chat message asks for."""

import re

from memr3.text.names import names
from memr3.text.sentences import sentences
from memr3.text.words import key_terms, terms

_ORDER = re.compile(
    r"\W*(?:(?:please|pls|hey|hi|ok|okay|so|and|just|now|quick)\W+)*"
    r"(?:(?:remind|tell|show|give|get|send) (?:me|us)\b(?! to )|(?:look up|find|recall|check)\b"
    r"|(?:what|where|when|who|which|how)(?:'s| is| was| are| were| did| do)\b"
    r"|(?:can|could|do|would) you\b|i (?:forgot|forget|(?:can't|don't) (?:remember|recall))\b"
    r"|i(?: need| want|'d like| would like|'m looking for) (?:to know|my|our)\b)",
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
    # The "I" of "How do I boil an egg?" is anyone.
    r"\b(?:(?<!how do )(?<!can )(?<!could )(?<!would )(?:i|we)(?! wonder| do if)|my|mine|our"
    r"|remind|remember|recall|recommend\w*|suggest\w*|earlier|previous\w*|last time"
    r"|you (?:said|told|gave|wrote|mentioned))\b|[我私]|推荐",
    re.IGNORECASE,
)
_EXCLAIMS = re.compile(r"\b(?:oh )?my (?:bad|mistake|fault|pleasure|apologies|god|gosh)\b(?! \w)")
_REMARK = re.compile(r"(?:\w+\W+){0,2}(?:i|im|we)\b(?!.*\b(?:my|our|need|want|looking)\b)")
_ASKS = re.compile(
    r"[?？吗]|什么|哪|推荐|\b(?:wh(?:at|ere|en|o|ich|y)|how|help|recommend|suggest|advice|tips)\b"
    r"|^\W*(?:am|is|are|was|were|do|does|did|have|has|can|should|will|plan|write|draft|list)\b",
    re.IGNORECASE,
)
_MOST_REMARKED = 2  # key terms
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
    """Return whether a message asks about its writer or earlier talk, or asks for advice."""
    return bool(_PERSONAL.search(text)) and _asks(text)


def needs_no_search(text: str) -> bool:
    """Return whether a message is pleasantries, a sum or a passing remark, or has no topic."""
    plain = _EXCLAIMS.sub("", text.lower())
    if set(terms(plain)) <= _PLEASANTRIES:
        return True
    topic = set(key_terms(plain))
    if _REMARK.match(plain) and not (_asks(text) or names(text) or re.search(r"\d", text)):
        return len(topic - _PLEASANTRIES) <= _MOST_REMARKED  # "I'm off to bed"
    return bool(_SUM.search(text) or not topic) and not _PERSONAL.search(plain)


def _asks(text: str) -> bool:
    return any(_ASKS.search(part) or _ORDER.match(part) for part in sentences(text))
