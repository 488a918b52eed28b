"""How much a turn tells, whatever its topic."""

import re

from memr3.text.names import names
from memr3.text.words import key_terms

# Words that keep a chat going and say nothing of their own.
_CHATTER = frozenset(
    key_terms(
        """hi hey hello bye goodbye thanks thank cheers welcome please sorry yes yeah yep nope ok
        okay sure right wow oh ah haha lol hmm great good nice awesome amazing cool lovely wonderful
        fine glad happy excited sounds looks seems really totally definitely absolutely lot well
        talk chat speak see hear catch take care keep go get know think mean hope let like love
        thing stuff time long day today tomorrow tonight morning night later soon always anyway
        way one new 你好 谢谢 再见 好 嗯 哈哈"""
    )
)
_ABOUT_SELF = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b|[我私]")
_ENOUGH_WORDS = 12


def substance(text: str) -> float:
    """0 for small talk, and up to about 2 for news with names or numbers in it."""
    words = set(key_terms(text)) - _CHATTER
    specific = any(map(str.isdigit, text)) or bool(names(text, addressed=False))
    weight = 1 + 0.5 * bool(_ABOUT_SELF.search(text)) + 0.5 * specific
    return weight * float((min(len(words), _ENOUGH_WORDS) / _ENOUGH_WORDS) ** 0.5)
