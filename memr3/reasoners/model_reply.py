"""The model reasoner's reply: its schema, and how it becomes a `Reading`.

Small models bend the form, so anything with one clear meaning is accepted. Whatever could hide an
open gap is refused.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from memr3.chat.replies import BadReplyError, Json, encodable
from memr3.core.errors import InputError
from memr3.core.times import parse_time
from memr3.core.types import Action, Gap, Move, Order, Snippet
from memr3.reasoners.model_prompt import date_heading, is_first_reading
from memr3.reasoners.protocol import MOST_MOVES, Finding, NewGap, Reading, Situation
from memr3.text.relative_dates import relative_dates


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
_GAP = _object(id=_TEXT, text=_TEXT, closed_by=_IDS, more={"type": "boolean"})
_SEARCH = _object(query=_TEXT, speaker=_TEXT, since=_TEXT, until=_TEXT, order=_TEXT, around=_TEXT)
SCHEMA = {
    "title": "reading",
    **_object(
        evidence={"type": "array", "items": _FINDING},
        gaps={"type": "array", "items": _GAP},
        action={"type": "string", "enum": ["retrieve", "reflect", "answer"]},
        # A small model may list searches without end.
        searches={"type": "array", "items": _SEARCH, "maxItems": MOST_MOVES},
        draft=_TEXT,
    ),
}

_ACTIONS: dict[str, Action] = {
    "retrieve": "retrieve",
    "search": "retrieve",
    "reflect": "reflect",
    "answer": "answer",
}
_ORDERS: dict[str, Order] = {"oldest": "oldest", "newest": "newest"}
_NOTHING = {"none", "null", "n/a"}
_ID = re.compile(r"[\w.]*\w")
_CITATION = re.compile(r"\[\s*[A-Za-z]\d+(?:\s*[,;]\s*[A-Za-z]\d+)*\s*\]")
_LABEL = re.compile(r'^[se]\d+\b(?:[^:"]|:\d|"[^"]*"(?=:))*: ?')
_FENCE = re.compile(r"```\w*\n(.*?)\s*```", re.DOTALL)
_REFUSAL = re.compile(
    r"(I['’]m sorry|I am sorry|Sorry)?[,. ]*(but )?I(['’]m| am)? (can['’]?t|cannot|won['’]t|"
    r"unable to|not able to) (help|assist|comply|fulfil)",
    re.IGNORECASE,
)


def to_reading(reply: Json, shown: dict[str, Snippet], situation: Situation) -> Reading:
    """Return what a reply means. `shown` holds the prompt's snippets by label."""
    gaps, first = situation.gaps, is_first_reading(situation)  # a first prompt lists no gap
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
    reading = Reading(findings, action=action, draft=draft or None)
    sources = {item.id: item.snippet_id for item in situation.evidence} | labels.sources(findings)
    reading.moves = [_move(one, sources) for one in _listed(fields.get("searches") or [])]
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
            text = encodable(", ".join(map(_text, _listed(value))))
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

    def sources(self, findings: Sequence[Finding]) -> dict[str, str | None]:
        """Return the id of the snippet that each name in the reply stands for."""
        by_label = {finding.label: finding.snippet_id for finding in findings}
        quoted = {name: by_label[labels[0]] for name, labels in self._meanings.items()}
        return quoted | {name: snippet.id for name, snippet in self._shown.items()}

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
        if source and quote:
            quote = _stored_words(quote, self._shown[source])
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


def _stored_words(quote: str, snippet: Snippet) -> str:
    """Return the quote without our label, escapes and dates. Anything shown can thus be quoted."""
    for cleaned in _cleanings(quote, snippet):
        if cleaned and cleaned in snippet.text:
            return cleaned
    heading = date_heading(snippet.time) if snippet.time else ""
    is_about_it = cleaned == snippet.speaker or (len(quote) > 3 and quote.lstrip("# ") in heading)
    return snippet.text if is_about_it else cleaned or quote


def _cleanings(quote: str, snippet: Snippet) -> Iterator[str]:
    """Yield the quote with less and less of ours in it."""
    yield quote
    for mention in relative_dates(snippet.text, snippet.time):
        words, date = snippet.text[mention.start : mention.stop], mention.period.label
        note = f"{words} = {date}"
        if quote.strip("() ") in (note, date):
            yield words
        quote = re.sub(rf" ?(?:\({re.escape(date)}\)|[(;] ?{re.escape(note)}\)?)", "", quote)
    yield quote
    quote = _LABEL.sub("", quote).removeprefix(f"{snippet.speaker}:").strip().strip('"')
    yield quote
    with suppress(ValueError):
        yield json.loads('"' + re.sub(r'(?<!\\)"', r'\\"', quote) + '"', strict=False)


def _move(item: Any, sources: Mapping[str, str | None]) -> Move:
    """Return a search of the reply. A field that cannot be read is left out, which widens it."""
    fields = _lowered(item) if isinstance(item, dict) else {"query": item}
    given = {key: _text(value) for key, value in fields.items() if not _says_nothing(_text(value))}
    order = given.get("order", "").lower().removesuffix(" first")
    around = next(iter(_ids(fields.get("around"))), "")
    move = Move(
        query=given.get("query", ""),
        speaker=given.get("speaker") or None,
        order=_ORDERS.get(order, "relevance"),
        around=sources.get(f"s{around}" if around.isdigit() else around),
        spread=order == "spread" or fields.get("spread") is True,
        outline=order == "outline" or fields.get("outline") is True,
    )
    for name in "since", "until":
        with suppress(InputError):
            setattr(move, name, parse_time(given.get(name) or None, day_end=name == "until"))
    return move


def _read_gaps(
    reading: Reading, items: Sequence[Any], labels: _Labels, gaps: Sequence[Gap], *, first: bool
) -> None:
    known = {key: gap.id for gap in gaps for key in (gap.text.casefold(), gap.id)}
    entries = [_gap(item, labels) for item in items]
    named: dict[str, NewGap] = {}
    for entry in entries:
        if first:
            entry.text, entry.parent = entry.text or gaps[0].text, None
        elif gap_id := known.get(entry.id or "") or known.get(entry.text.casefold()):
            entry.id, entry.text = gap_id, ""
        elif not (entry.text or entry.closed_by):
            raise BadReplyError("a new gap in it had no text")
        key = f"text {entry.text.casefold()}" if entry.text else f"id {entry.id}"
        if key not in named or not entry.closed_by:  # named twice, once as open, it is open
            named[key] = entry
    reading.opened = [entry for entry in named.values() if entry.text]
    closing = {e.id: e for e in named.values() if e.id and e.closed_by and not e.text}
    reading.closed = {gap_id: entry.closed_by for gap_id, entry in closing.items()}
    reading.lists = {gap_id for gap_id, entry in closing.items() if entry.is_list}


def _gap(item: Any, labels: _Labels) -> NewGap:
    fields = _lowered(item) if isinstance(item, dict) else {"text": item}
    name = _text(fields.get("id")).lower()
    text = _text(_either(fields, "text", "gap", "question", "description"))
    if not isinstance(item, dict | str) or not (name or text):
        raise BadReplyError("one of its gaps had no id and no text")
    name = f"g{name}" if name[:1].isdigit() else name
    closed_by = labels.resolve(_ids(fields.get("closed_by")))
    is_list = fields.get("more") in (True, "true")
    return NewGap(text, name.rpartition(".")[0] or None, closed_by, name or None, is_list)


def _items(fields: Json, key: str) -> list[Any]:
    """A list that must be there. Only an empty list or a word for "none" says it is empty."""
    value = fields.get(key)
    if not (isinstance(value, list) or (value and isinstance(value, dict | str))):
        raise BadReplyError(f'it had no "{key}" list')
    return [item for item in _listed(value) if not (isinstance(item, str) and _says_nothing(item))]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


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
    return [name for item in _listed(value) for name in _ID.findall(_text(item).lower())]
