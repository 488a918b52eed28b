"""The model reasoner's prompt, read back as a model would read it."""

import json
import re
from dataclasses import dataclass, field

from memr3.reasoners.model_prompt import instructions

_STRING = r'"(?:[^"\\]|\\.)*+"'
_LINE = re.compile(rf'^([seg]\d[\d.]*|Question)(?:[^":\n]|:(?! )|{_STRING})*+: ({_STRING})', re.M)


@dataclass
class Shown:
    """Each dict maps a label to its text."""

    wording: bool  # the call asks for the final answer, not for a reading
    question: str = ""
    snippets: dict[str, str] = field(default_factory=dict)
    evidence: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)


def read_prompt(system: str, user: str) -> Shown:
    shown = Shown(wording=system == instructions("answer"))
    kinds = {"s": shown.snippets, "e": shown.evidence, "g": shown.gaps}
    for label, written in _LINE.findall(user):
        text = json.loads(written) if "\\" in written else written[1:-1]
        if label == "Question":
            shown.question = text
        else:
            kinds[label[0]][label] = text
    return shown
