"""An answer made of quotes, for when no model words one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memr3.printable import chat_title
from memr3.reasoners.intent import corrections, read_intent
from memr3.reasoners.protocol import Situation
from memr3.spoken import evidence_in_spoken_order
from memr3.text.dates import date_notes
from memr3.text.periods import spell
from memr3.types import Evidence, Gap, Snippet


class _Words(NamedTuple):
    script: re.Pattern[str]
    not_held: str
    not_found: str
    earlier: str


_LANGUAGES = (
    _Words(
        re.compile(r"[\u3041-\u30ff]"),
        "記憶にはこの質問の答えがありません。",
        "見つからない部分：",
        "以前：",
    ),
    _Words(re.compile(r"[\u3400-\u9fff]"), "记忆中没有这个问题的答案。", "未找到：", "此前："),
    _Words(
        re.compile(""),
        "Not mentioned: memory does not hold an answer to this question.",
        "Not found: ",
        "Earlier: ",
    ),
)
_CODE = re.compile(r"```|\n(?:\t|  )|[{};=]\s*\n|\n.*(?:=|\w\(| --?\w)")  # so its lines matter
NOTHING_READ = "Not found: the budget ended before anything from memory could be read."


def quoted_answer(
    question: str,
    evidence: Sequence[Evidence],
    gaps: Sequence[Gap] = (),
    snippets: Sequence[Snippet] = (),
) -> str:
    """The parts that no quote covers are named, lest a near miss pass for the answer."""
    words = next(words for words in _LANGUAGES if words.script.search(question))
    outdated = {id_ for item in evidence for id_ in item.supersedes}
    if read_intent(Situation(question)).kind in ("period", "sequence", "summary"):
        evidence = evidence_in_spoken_order(evidence, snippets)
    titles = {snippet.id: chat_title(snippet) for snippet in snippets}
    lines = [
        words.earlier * (item.id in outdated) + _line(item, titles.get(item.snippet_id or ""))
        for item in sorted(evidence, key=lambda item: not item.supersedes or item.id in outdated)
    ]
    if lines and (missing := [gap.text for gap in gaps if gap.parent]):
        lines.append(words.not_found + ", ".join(missing))
    fixes = [f'Searched for "{new}", not "{old}".' for old, new in corrections(snippets).items()]
    return "\n".join([*(lines or [words.not_held]), *fixes])


def _line(item: Evidence, title: str | None) -> str:
    if item.quote is None:
        return f"{item.claim} [{item.id}]"
    where = title and f'in "{title}"'
    source = ", ".join(filter(None, [item.speaker, spell(item.time) if item.time else "", where]))
    text = item.quote if _CODE.search(item.quote) else " ".join(item.quote.split())
    quote = f'"{text}"{date_notes(item.quote, item.time)} [{item.id}]'
    return f"{source}: {quote}" if source else quote
