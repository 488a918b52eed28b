"""Texts and turns, cut into chunks of a fixed number of tokens."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from memr3.backends.hits import content_id
from memr3.core.sources import lost_by_cutting
from memr3.core.types import Snippet
from memr3.prompts.tokens import count_tokens
from memr3.text.sentences import short_spans

_SPEAKER = re.compile(r"^(\w[^:\n]{0,40}): ", re.MULTILINE)
_MOST = 2 / 3


def chunks(items: Iterable[Snippet], size: int) -> list[Snippet]:
    """Return the chunks. Turns of one session and day share them; each text has its own."""
    made: list[Snippet] = []
    for day, group in groupby(items, _session_day):
        if day is None:
            made += (chunk for text in group for chunk in _of_text(text, size))
        else:
            made += _of_turns(group, size)
    seen: Counter[str] = Counter()
    for chunk in made:
        seen[chunk.id] += 1
        if seen[chunk.id] > 1:
            chunk.id += f"~{seen[chunk.id]}"
    return made


def varying_keys(items: Iterable[Snippet], made: Iterable[Snippet]) -> list[str]:
    """The metadata keys that a chunk lacks because its turns disagree on them."""
    keys: defaultdict[str, set[str]] = defaultdict(set)
    for item in items:
        keys[item.id].update(item.metadata)
    held = ((chunk, id_) for chunk in made for id_ in chunk.metadata.get("message_ids", ()))
    return sorted({key for chunk, id_ in held for key in keys[id_] - chunk.metadata.keys()})


def constant_speakers(made: Sequence[Snippet]) -> set[str]:
    """The names that speak in most chunks, whole and as first names. Roles are left out."""
    counts = Counter(name for chunk in made for name in set(_SPEAKER.findall(chunk.text)))
    names = [name for name, n in counts.items() if n > _MOST * len(made) and not name.islower()]
    return {*names, *(name.split()[0] for name in names)}


def _session_day(item: Snippet) -> object:
    if item.speaker is None and item.session is None:
        return None
    return item.session, item.time and item.time.date()


def _of_text(item: Snippet, size: int) -> Iterator[Snippet]:
    parts, start = _split(item.text, size - 1), 0
    for number, part in enumerate(parts, 1):
        whole, start = len(parts) == 1, item.text.find(part, start)
        holds: dict[str, Any] = {"message_ids": [item.id]} if whole else {"message_id": item.id}
        holds |= {} if whole else lost_by_cutting(item, start)
        id_ = item.id if whole else f"{item.id}#{number}"
        yield Snippet(id=id_, text=part, time=item.time, metadata=item.metadata | holds)


def _of_turns(turns: Iterable[Snippet], size: int) -> Iterator[Snippet]:
    held: list[Snippet] = []
    for turn in turns:
        if held and count_tokens(_text([*held, turn]) + "\n") > size:
            yield _chunk(held)
            held = []
        if held or count_tokens(_text([turn]) + "\n") <= size:
            held.append(turn)
        else:
            room = size - count_tokens(_date_line(turn) + _speaker(turn)) - 2
            yield from _of_long_turn(turn, max(room, size // 4))
    if held:
        yield _chunk(held)


def _of_long_turn(turn: Snippet, room: int) -> Iterator[Snippet]:
    for number, part in enumerate(_split(turn.text, room), 1):
        chunk = _chunk([turn.model_copy(update={"text": part})])
        chunk.id = f"{turn.id}#{number}"
        chunk.metadata.update(message_ids=[], message_id=turn.id)
        yield chunk


def _chunk(turns: list[Snippet]) -> Snippet:
    """Join turns into a chunk. It has no `session`, or a budget would count its date line twice."""
    first, last = turns[0], turns[-1]
    text = _text(turns)
    metadata = {
        key: value
        for key, value in first.metadata.items()
        if all(turn.metadata.get(key) == value for turn in turns)
    } | {"message_ids": [turn.id for turn in turns]}
    if first.session is not None:
        metadata["session"] = first.session
    if last.time and last.time != first.time:
        metadata["last_time"] = last.time.isoformat()
    return Snippet(id=content_id(first.id, text), text=text, time=first.time, metadata=metadata)


def _text(turns: list[Snippet]) -> str:
    return _date_line(turns[0]) + "\n".join(_speaker(turn) + turn.text for turn in turns)


def _date_line(turn: Snippet) -> str:
    return f"[{turn.time.day} {turn.time:%B %Y, %H:%M}]\n" if turn.time else ""


def _speaker(turn: Snippet) -> str:
    return f"{turn.speaker}: " if turn.speaker else ""


def _split(text: str, size: int) -> list[str]:
    """Parts of at most `size` tokens, cut at sentence ends where there are any."""
    if count_tokens(text) <= size:
        return [text]
    parts, room = [""], size
    # Alone, a first word may take one token more than after a space, and an estimate rounds.
    for start, stop in short_spans(text, lambda part: len(part) == 1 or count_tokens(part) < size):
        if (cost := count_tokens(text[start:stop]) + 1) > room:
            parts.append("")
            room = size
        parts[-1] += text[start:stop]
        room -= cost
    return [part.strip() for part in parts if part.strip()]
