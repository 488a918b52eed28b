"""An answer made of quotes, for when no model words one. It claims only what the run knows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memr3.core.messages import MACHINE_ROLES
from memr3.core.printable import chat_title
from memr3.core.types import Answer, Evidence, Snippet
from memr3.prompts.lines import ECHO_NOTE
from memr3.text.dates import date_notes
from memr3.text.periods import spell
from memr3.text.questions import whose_words
from memr3.text.words import terms


class _Words(NamedTuple):
    script: re.Pattern[str]
    nothing: str
    unsure: str
    not_found: str
    earlier: str
    who: str
    others: str


_HOW_TO_NAME = "set_names([NAME]) / me=NAME / memr3 names NAME"
_LANGUAGES = (
    _Words(
        re.compile(r"[\u3041-\u30ff]"),
        "この質問の答えは見つかりませんでした。",
        "これが答えかどうかは不確かです。",
        "見つからない部分：",
        "以前：",
        f"「私」がどの話者か分かりません。指定方法：{_HOW_TO_NAME}",
        "これらは他の人の発言で、ユーザー本人のものではありません。",
    ),
    _Words(
        re.compile(r"[\u3400-\u9fff]"),
        "没有找到这个问题的答案。",
        "不确定这是否就是答案。",
        "未找到：",
        "此前：",
        f"不知道“我”是哪位说话人。设置方法：{_HOW_TO_NAME}",
        "这些是别人说的话，不是用户本人说的。",
    ),
    _Words(
        re.compile(""),
        "Not found: the search turned up no answer to this question.",
        "Unsure: this is the closest that the search found.",
        "Not found: ",
        "Earlier: ",
        f'Several people speak here. Say which of them "I" is, with {_HOW_TO_NAME}',
        "These are other people's words, not the user's own.",
    ),
)
# Code or a table, whose lines matter.
_CODE = re.compile(r"```|\n(?:\t|  |.*\|)|[{};=]\s*\n|\n.*(?:=|\w\(| --?\w)")
NOTHING_READ = "Not found: the budget ended before anything from memory could be read."


def quoted_answer(
    answer: Answer, filters: Sequence[str] = (), *, own: Sequence[str] | None = ()
) -> str:
    """Return the evidence, quoted, and then what the reader should know of the search."""
    words = next(words for words in _LANGUAGES if words.script.search(answer.question))
    replaced = {id_ for item in answer.evidence for id_ in item.supersedes}  # as a model says
    hits: dict[str | None, Snippet] = {snippet.id: snippet for snippet in answer.snippets}
    lines = [
        (words.earlier if item.id in replaced else "") + _line(item, hits.get(item.snippet_id))
        for item in sorted(answer.evidence, key=lambda item: item.id in replaced)
    ]
    if not lines:
        lines = [words.nothing]
    elif answer.gaps:
        # Only a model can tell that a part of the question is missing. Words that a quote lacks
        # may still be answered by it, as "drive" is by "I have a Volvo".
        missing = [gap.text for gap in answer.gaps if gap.parent and answer.usage.calls]
        lines.append(words.not_found + ", ".join(missing) if missing else words.unsure)
    quoted = {item.snippet_id for item in answer.evidence}
    matches = [hit.match for hit in answer.snippets if hit.match and hit.id in quoted]
    lines += [
        f'No message has "{typed}", so "{word}" was searched for too. They may not be the same.'
        for typed, word in dict(pair for one in matches for pair in one.corrected.items()).items()
    ]
    sources = [hits.get(id_) for id_ in quoted] if whose_words(answer.question) == "user" else []
    if own is None:
        lines.append(words.who)
    elif own and sources and all(h and is_by_another(h, own, answer.question) for h in sources):
        lines.append(words.others)
    if filters and (answer.gaps or not answer.evidence):
        lines.append(filter_note(filters))
    return "\n".join(lines)


def with_sources(text: str, evidence: Sequence[Evidence]) -> str:
    """Return a model's answer, with a line under it for each document that it cites."""
    cited: dict[str, str] = {}
    for item in evidence:
        if item.source and f"[{item.id}]" in text:
            cited[item.source] = f"{cited.get(item.source, '')}[{item.id}]"
    lines = (f"{ids} {source}" for source, ids in cited.items())
    return "\n".join([text, "", *lines]) if cited else text


def is_by_another(hit: Snippet, own: Sequence[str], question: str) -> bool:
    """Return whether it is by a person who is neither the user nor asked about."""
    if not hit.speaker or hit.speaker in own or "layer" in hit.metadata:
        return False
    is_person = hit.metadata.get("role", hit.speaker) not in MACHINE_ROLES
    return is_person and set(terms(question)).isdisjoint(terms(hit.speaker))


def filter_note(filters: Sequence[str]) -> str:
    return f"Only messages that pass these filters were searched: {', '.join(filters)}."


def _line(item: Evidence, hit: Snippet | None) -> str:
    if item.quote is None:
        return f"{item.claim} [{item.id}]"
    where = item.source or (f'in "{title}"' if hit and (title := chat_title(hit)) else "")
    source = ", ".join(filter(None, [item.speaker, spell(item.time) if item.time else "", where]))
    text = item.quote if _CODE.search(item.quote) else " ".join(item.quote.split())
    quote = f'"{text}"{date_notes(item.quote, item.time)} [{item.id}]'
    if item.header:
        quote += f' (table header: "{item.header}")'
    if hit and hit.match and hit.match.echo_of is not None:
        quote += f" ({ECHO_NOTE})"
    return f"{source}: {quote}" if source else quote
