"""What kind of thing a question asks for, of whom, and about what."""

import re
from datetime import datetime
from typing import Literal

from memr3.text.dates import mentions
from memr3.text.questions import asks_for_list, without_request_words
from memr3.text.words import key_terms, key_words

Kind = Literal["fact", "now", "first", "last", "period", "count", "sequence", "summary"]


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_WRITES = r"(?:sen[dt]|wr(?:ite|ote|itten))(?= (?:to|me|us|about|last|first)\b|\W*$)"
_TALK = (
    r"(?:mention\w*|talk\w*|discuss\w*|chat\w*|sp(?:eak|oke)\w*|sa(?:y|id)\w*|t(?:ell|old)(?! me)"
    rf"|ask\w*|{_WRITES}|text(?:ed)?|messaged?|c[ao]mes? up|raised?"
    r"|br(?:ing|ought) (?:\w+ ){0,3}?up|hear\w* (?:from|about))"
)
_SAYING = r"(?:time|mention|message|thing|word|question|reply|text|conversation|chat)s?"
_WHO = r"(?!(?:the|a|my|our|his|her|their|was|is|did|has|have)\b)[\w.-]+(?!['’\w])"


def _at_an_end(words: str) -> str:
    """As in "first mention" or "did I first go", but not "my first date" or "last week"."""
    end = rf"(?:very )?(?:{words})\b(?! (?:night|week\w*|month|year|\w+day|summer|winter)\b)"
    return (
        rf"\b{end} (?:ever )?(?:{_SAYING}|{_TALK})\b"
        rf"|(?<=\bwhen )(?:did|have|has|was|were) (?:{_WHO} ){{1,2}}{end}(?= \w)"
        rf"|^\W*(?:when|what did)\b(?!.* or ).*\b{end}\W*$"
    )


_KINDS: dict[Kind, re.Pattern[str]] = {
    "sequence": _pattern(
        r"\bin (?:what|which) order\b|^\W*(?:what|which) order\b|\bin order\b(?! to| for| that)"
        r"|\bchronolog"
        r"|\bthe (?:order|sequence) in which\b|\b(?:a|the) (?:timeline|sequence) of\b|顺序"
    ),
    "summary": _pattern(
        r"\bsummari[sz]e|\b(?:(?:give|write|provide|want|need)(?: me)? an?|quick|short|brief)"
        r" (?:\w+,? ){0,3}(?:summary|overview|rundown)\b|^\W*(?:an? )?(?:summary|overview)\b"
        r"|\brecap\b|\bsum up\b|\bcatch me up\b|\btl;?dr\b|\bthe gist\b|总结|概括"
        r"|\bhow (?:did|has|have) .* (?:(?:evolve|develop|progress)e?d?(?=\W*$| (?:over|from|since"
        r"|through\w*|across|so)\b)|go(?:ne)? (?:overall|so far)|changed? over time)"
    ),
    "count": _pattern(
        r"\bhow many (?:different |separate )?(?:times|messages|mentions|occasions)\b"
        r"(?! (?:a|per|each) )|\bhow often (?:did|ha(?:s|ve))\b|\bnumber of times\b"
        r"|^\W*count\b|多少次|几次"
    ),
    "first": _pattern(_at_an_end("first|earliest") + rf"|\bstart (?={_TALK})|第一次|最早"),
    "last": _pattern(
        _at_an_end("last|latest|most recent(?:ly)?")
        + r"|\bthe latest from [\w.-]+\W*$|最后一|最近一次|上一?次"
    ),
}
_COUNTS_THINGS = _pattern(
    r"\bhow many (?!(?:\w+ )?(?:second|minute|hour|day|week|month|year)s\b)(?:\w+ ){1,3}?"
    r"(?:have|has|did) (?!been)\w+ (?!have\b)\w"
)
_IF_EVER = _pattern(r"^\W*(?:have I|did I ever)\b")
_WHEN = _pattern(r"\bwhen\b|\bhow long\b|\bwh(?:at|ich) (?:day|date)\b|时候|哪天")
_WHAT_WAS_SAID = _pattern(r"\bwhat\b.*\b(?:talk|discuss|chat)|聊[了过]?些?什么")
_TALKS = _pattern(
    rf"\b{_TALK}\b|\b(?:messages?|conversations?)\b|提|聊|说|谈"
    r"|\b(?:first|last|latest|earliest) (?:question|reply|text|words?|from)\b"
)
_STATE = _pattern(
    r"^\W*(?:\w+ )?(?:wh(?:at|ich|ere|o|en)|how (?:many|much|long|old))"
    r"(?:['’]?s\b|\b(?: [\w/-]+){0,3}? (?:is|are|am|do|does)\b)"
    r"|^\W*(?:is|are|am|do|does)\b(?! you\b)"
    r"|\b(?:now|currently|current|these days|still|latest)\b|现在|目前|住在"
)
_NO_STATE = _pattern(r"\b(?:should|would|could|did|was|were|ever|between)\b")
_SUBJECT = _pattern(
    rf"\b(?:did|has|have|times?|thing|message|words?|latest(?= from))(?: that| from)? ({_WHO})"
    r"|\b([\w.-]+)['’]s (?:very )?(?:first|last|latest|earliest|most)\b"
)
_PARTNER = _pattern(rf"\b(?:with|to|and) ({_WHO})")
ASKER = _pattern(r"\b(?:i(?:['’](?:ve|m|d))?|my|mine|myself)\b|我(?!们)")
_SET_PHRASES = _pattern(
    r"\bwalk me through\b|\b(?:\w+ and \w+|\w+) (?=summary|overview|recap|rundown)"
    r"|\b(?:different|various|main|key) (?:aspects|topics|things|points)\b|\bin total\b"
    r"|\b(?:evolve|develop|progress)e?d?\b(?=\W*$|,| (?:over|from|since|through\w*|across|so)\b)"
    rf"|\bchanged? over\b|\bso far\b|\bcatch me up\b|\b{_WRITES}"
    r"|(?:第|最后|最近|上)一?[次句]话?|最早|总结|概括|几次|多少次|顺序|聊天|对话|发生|[提聊说谈][到起过了]?"
)
_OWNED_END = _pattern(r"\b(?:my|our|his|her|their|a|\w+['’]s) ((?:first|last) \w+)")
# How such questions are put, whatever they are about.
_FRAME = frozenset(
    key_terms(
        """first last latest earliest recent recently time thing word message question reply text
        conversation chat session history day date ago long often count number occasion different
        separate order chronological chronologically timeline sequence summary summarise summarize
        overview rundown recap sum gist tldr overall everything happen go get see start come bring
        raise say tell ask hear speak talk discuss mention give provide show list please topic cover
        throughout across including"""
    )
)


def kind_of(question: str, now: datetime | None) -> Kind:
    for kind, pattern in _KINDS.items():
        # "What did I wear the first time we met?" asks for a fact, not for a time or a message.
        is_fact = kind in ("first", "last") and not (_WHEN.search(question) or is_talk(question))
        if pattern.search(question) and not is_fact:
            return kind
    if _COUNTS_THINGS.search(question):
        return "count"
    dates = mentions(question, now or datetime.now())
    known = [subject_of(question), *_PARTNER.findall(question)]
    known += [question[date.start : date.stop] for date in dates]
    if not set(key_terms(topic_of(question))).difference(*map(key_terms, known)):
        if dates and not _WHEN.search(question):
            return "period"
        if _WHAT_WAS_SAID.search(question):
            return "summary"
    is_state = _STATE.search(question) and not _NO_STATE.search(question)
    return "now" if is_state and not (dates or asks_for_list(question)) else "fact"


def is_talk(question: str) -> bool:
    """Whether it asks what was said, rather than what happened."""
    return bool(_TALKS.search(question))


def asks_if_ever(question: str) -> bool:
    """Whether the asker wants to know if they have done a thing."""
    return bool(_IF_EVER.search(question))


def counts_occasions(question: str) -> bool:
    """Whether it asks how many times, rather than how many things."""
    return bool(_KINDS["count"].search(question))


def subject_of(question: str) -> str:
    """Who spoke or acted, as the question has it: "I", "you", a name, or else ""."""
    for match in _SUBJECT.finditer(question):
        who = match[1] or match[2]
        if who.lower() in ("i", "we", "you") or set(key_terms(who)) - _FRAME:
            return who
    return "I" if ASKER.search(question) else ""


def topic_of(question: str) -> str:
    """The question's own words for what it is about, with its names and dates."""
    text = _SET_PHRASES.sub(" ", without_request_words(question))
    spans = [(start, stop) for term, start, stop in key_words(text) if term not in _FRAME]
    spans += [(date.start, date.stop) for date in mentions(text, datetime.now())]
    framed = [pattern.search(text) for pattern in _KINDS.values()]
    for owned in _OWNED_END.finditer(text):  # "my first date"
        if not any(found and found.start() <= owned.start(1) < found.end() for found in framed):
            spans.append(owned.span(1))
    kept = {at for start, stop in spans for at in range(start, stop)}
    words = "".join(letter if at in kept else " " for at, letter in enumerate(text))
    return re.sub(r"['’]s\b", "", " ".join(words.split()))
