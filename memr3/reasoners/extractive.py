"""An answer made of quotes, for when no model words one."""

import re
from collections.abc import Sequence

from memr3.text.dates import annotate
from memr3.text.periods import spell
from memr3.types import Evidence

_NOT_HELD = (
    (re.compile(r"[\u3041-\u30ff]"), "記憶にはこの質問の答えがありません。"),
    (re.compile(r"[\u3400-\u9fff]"), "记忆中没有这个问题的答案。"),
    (re.compile(""), "Not mentioned: memory does not hold an answer to this question."),
)


def quoted_answer(question: str, evidence: Sequence[Evidence]) -> str:
    outdated = {id_ for item in evidence for id_ in item.supersedes}
    lines = [_line(item) for item in evidence if item.id not in outdated]
    return "\n".join(lines) or next(text for script, text in _NOT_HELD if script.search(question))


def _line(item: Evidence) -> str:
    if item.quote is None:
        return f"{item.claim} [{item.id}]"
    source = ", ".join(filter(None, [item.speaker, spell(item.time) if item.time else None]))
    quote = " ".join(annotate(item.quote, item.time).split())
    return f'{source}: "{quote}" [{item.id}]' if source else f'"{quote}" [{item.id}]'
