"""The model reasoner's reply: its schema, and how it becomes a `Reading`.

Small models bend the form, so anything with one clear meaning is accepted. Whatever could hide an
open gap is refused.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from memr3.llm.replies import BadReplyError, Json, encodable
from memr3.reasoners.protocol import Finding, NewGap, Reading
from memr3.types import Action, Gap, Snippet


def _object(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


_TEXT: Json = {"type": "string"}
_IDS: Json = {"type": "array", "items": _TEXT}
_FINDING = _object(**{"id": _TEXT, "from": _IDS, "quote": _TEXT, "claim": _TEXT, "replaces": _IDS})
SCHEMA = {
    "title": "reading",
    **_object(
        evidence={"type": "array", "items": _FINDING},
        gaps={"type": "array", "items": _object(id=_TEXT, text=_TEXT, closed_by=_IDS)},
        action={"type": "string", "enum": ["retrieve", "reflect", "answer"]},
        query=_TEXT,
        draft=_TEXT,
    ),
}

_ACTIONS: dict[str, Action] = {
    "retrieve": "retrieve",
    "search": "retrieve",
    "reflect": "reflect",
    "answer": "answer",
}
_NOTHING = {"none", "null", "n/a"}
_ID = re.compile(r"[\w.]*\w")
_CITATION = re.compile(r"\[\s*[A-Za-z]\d+(?:\s*[,;]\s*[A-Za-z]\d+)*\s*\]")
_FENCE = re.compile(r"```\w*\n(.*?)\s*```", re.DOTALL)
_REFUSAL = re.compile(
    r"(I['’]m sorry|I am sorry|Sorry)?[,. ]*(but )?I(['’]m| am)? (can['’]?t|cannot|won['’]t|"
    r"unable to|not able to) (help|assist|comply|fulfil)",
    re.IGNORECASE,
)


def to_reading(
    reply: Json, shown: dict[str, Snippet], gaps: Sequence[Gap], *, first: bool
) -> Reading:
    """`gaps` are the open ones. In the `first` reading the model was not shown them."""
    fields = _lowered(reply)
    if len(fields) == 1 and isinstance(inner := next(iter(fields.values())), dict):
        fields = _lowered(inner)  # wrapped, as in {"reading": {...}}
    found, named = _items(fields, "evidence"), _items(fields, "gaps")
    action = _ACTIONS.get(_text(fields.get("action")).lower())
    if action is None:
        raise BadReplyError('its action was not "retrieve", "reflect" or "answer"')
    labels = _Labels(shown)
    findings = labels.findings(found)
    draft = _CITATION.sub(labels.citation, _text(_either(fields, "draft", "answer")))
    reading = Reading(findings, action=action, query=_text(fields.get("query")) or None)
    reading.draft = draft or None
    cited = _ids(_CITATION.findall(draft))
    if first and not named and action == "answer" and cited:
        # The model went straight to its answer, and named the evidence there.
        reading.closed = {gap.id: cited for gap in gaps}
    else:
        _read_gaps(reading, named, labels, gaps, first=first)
    return reading


def to_wording(text: str) -> str:
    """The final answer. Asked for plain words, some models still fence it or send JSON."""
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1]
    if text.startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecursionError):
            value = json.loads(text)
            if isinstance(value, dict):
                value = _either(_lowered(value), "answer", "draft", "text")
            text = encodable(", ".join(map(_text, value if isinstance(value, list) else [value])))
    if not _CITATION.sub("", text).strip(" \n.,;") or re.match(r'\[?\s*\{\s*"', text):
        raise BadReplyError("it held no answer")
    if _REFUSAL.match(text) and not _CITATION.search(text):
        raise BadReplyError("it was a refusal")
    return text


class _Labels:
    """The names in one reply. A model may cite a snippet where it means its quote from it."""

    def __init__(self, shown: dict[str, Snippet]) -> None:
        self._shown = shown
        self._meanings: dict[str, list[str]] = {}

    def findings(self, items: Sequence[Any]) -> list[Finding]:
        # Our own labels cannot be mistaken for earlier evidence, or for one another.
        findings = [self._finding(f"n{number}", item) for number, item in enumerate(items, 1)]
        for finding in findings:  # only now are all names known
            finding.based_on = self.resolve(finding.based_on, besides=finding.label)
            finding.supersedes = self.resolve(finding.supersedes, besides=finding.label)
        return findings

    def resolve(self, names: Sequence[str], besides: str = "") -> list[str]:
        """Our labels for these names. Any other name can only be earlier evidence."""
        labels = []
        for name in names:
            meant = [label for label in self._meanings.get(name, ()) if label != besides]
            labels += meant or ([name] if name.startswith("e") else [])
        return list(dict.fromkeys(labels))

    def citation(self, cited: re.Match[str]) -> str:
        return "".join(f"[{name}]" for name in self.resolve(_ids(cited[0])))

    def _finding(self, label: str, item: Any) -> Finding:
        fields = _lowered(item) if isinstance(item, dict) else {"quote": item}
        sources = _ids(_either(fields, "from", "source", "snippet", "snippet_id", "based_on"))
        given = _ids(fields.get("id"))[:1]
        quote = _text(fields.get("quote"))
        source = self._source([*sources, *given], quote)
        for name in {*(given or [label]), *([source] if source and quote else [])}:
            self._meanings.setdefault(name, []).append(label)
        return Finding(
            label=label,
            claim=_text(fields.get("claim")),
            snippet_id=self._shown[source].id if source else None,
            quote=quote or None,
            based_on=[] if source and quote else sources,
            supersedes=_ids(_either(fields, "replaces", "supersedes")),
        )

    def _source(self, names: Sequence[str], quote: str) -> str | None:
        """Of the snippets named, the one that holds the quote, or else the first."""
        labels = [f"s{name}" if name.isdigit() else name for name in names]
        named = [label for label in labels if label in self._shown]
        return max(named, key=lambda label: quote in self._shown[label].text, default=None)


def _read_gaps(
    reading: Reading, items: Sequence[Any], labels: _Labels, gaps: Sequence[Gap], *, first: bool
) -> None:
    known = {key: gap.id for gap in gaps for key in (gap.text.casefold(), gap.id)}
    opened: dict[str, NewGap] = {}
    entries = [_gap(item, labels) for item in items]
    # A gap that is named twice, once as open, is open: so those come last.
    for name, text, closed_by in sorted(entries, key=lambda entry: not entry[2]):
        if first:
            text = text or gaps[0].text
            opened[text.casefold()] = NewGap(text, closed_by=closed_by)
        elif gap_id := known.get(name) or known.get(text.casefold()):
            reading.closed[gap_id] = closed_by
        elif text:
            opened[text.casefold()] = NewGap(text, name.partition(".")[0] or None, closed_by)
        elif not closed_by:
            raise BadReplyError("a new gap in it had no text")
    reading.closed = {gap_id: by for gap_id, by in reading.closed.items() if by}
    reading.opened = list(opened.values())


def _gap(item: Any, labels: _Labels) -> tuple[str, str, list[str]]:
    """Its id, its text and the evidence that closes it."""
    fields = _lowered(item) if isinstance(item, dict) else {"text": item}
    name = _text(fields.get("id")).lower()
    text = _text(_either(fields, "text", "gap", "question", "description"))
    if not isinstance(item, dict | str) or not (name or text):
        raise BadReplyError("one of its gaps had no id and no text")
    name = f"g{name}" if name[:1].isdigit() else name
    return name, text, labels.resolve(_ids(fields.get("closed_by")))


def _items(fields: Json, key: str) -> list[Any]:
    """A list that must be there. Only an empty list or a word for "none" says it is empty."""
    value = fields.get(key)
    if not (isinstance(value, list) or (value and isinstance(value, dict | str))):
        raise BadReplyError(f'it had no "{key}" list')
    items = value if isinstance(value, list) else [value]
    return [item for item in items if not (isinstance(item, str) and _says_nothing(item))]


def _lowered(fields: Json) -> Json:
    return {str(key).strip().lower(): value for key, value in fields.items()}


def _either(fields: Json, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [])), None)


def _says_nothing(text: str) -> bool:
    return text.strip(" .").lower() in _NOTHING


def _text(value: Any) -> str:
    usable = isinstance(value, str | int | float) and not isinstance(value, bool)
    return str(value).strip() if usable else ""


def _ids(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [name for item in items for name in _ID.findall(_text(item).lower())]
