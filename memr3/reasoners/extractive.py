"""An answer made of quotes, for when no model words one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memr3.text.dates import date_notes
from memr3.text.periods import spell
from memr3.types import Evidence, Gap


class _Words(NamedTuple):
    script: re.Pattern[str]
    not_held: str
    not_found: str


_LANGUAGES = (
    _Words(
        re.compile(r"[\u3041-\u30ff]"), "記憶にはこの質問の答えがありません。", "見つからない部分："
    ),
    _Words(re.compile(r"[\u3400-\u9fff]"), "记忆中没有这个问题的答案。", "未找到："),
    _Words(
        re.compile(""),
        "Not mentioned: memory does not hold an answer to this question.",
        "Not found: ",
    ),
)
NOTHING_READ = "Not found: the budget ended before anything from memory could be read."


def quoted_answer(question: str, evidence: Sequence[Evidence], gaps: Sequence[Gap] = ()) -> str:
    """The parts that no quote covers are named, lest a near miss pass for the answer."""
    words = next(words for words in _LANGUAGES if words.script.search(question))
    outdated = {id_ for item in evidence for id_ in item.supersedes}
    lines = [_line(item) for item in evidence if item.id not in outdated]
    if lines and (missing := [gap.text for gap in gaps if gap.parent]):
        lines.append(words.not_found + ", ".join(missing))
    return "\n".join(lines) or words.not_held


def _line(item: Evidence) -> str:
    if item.quote is None:
        return f"{item.claim} [{item.id}]"
    source = ", ".join(filter(None, [item.speaker, spell(item.time) if item.time else None]))
    quote = f'"{" ".join(item.quote.split())}"{date_notes(item.quote, item.time)} [{item.id}]'
    return f"{source}: {quote}" if source else quote
