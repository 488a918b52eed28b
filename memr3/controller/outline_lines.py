"""Choosing an outline: which of a topic's hits get a line, and which of their words it shows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from math import log

import numpy as np

from memr3.core.messages import MACHINE_ROLES
from memr3.core.sources import lost_by_cutting
from memr3.core.spoken import in_spoken_order
from memr3.core.types import Snippet
from memr3.prompts.budget import Budget
from memr3.prompts.tokens import estimate_tokens, snippet_tokens
from memr3.text.sentences import sentence_spans
from memr3.text.substance import substance
from memr3.text.words import key_terms

_LINE_TOKENS = 36  # a line is longer where a topic has so few turns that there is room
_TOKENS_PER_LONG_LINE = 200  # the likeliest hits get a line of twice the length
_ROOM_FOR_TEXT = 0.7  # the rest is for speakers and dates
_SLACK = 8  # tokens by which a turn may be longer than a line, and still be shown whole
_FLATTEN = 0.5  # a search's best hit is far likelier than the rest, but is only one stage
_FLOOR = 1e-3  # of the best hit's chance: a hit with less is off the topic
_LATER_IN_MESSAGE = 0.3  # a long message states its matter at its start
_BESIDE_TAKEN = 0.8  # of a hit's weight, for each line right beside it
_STRETCHES = 40  # a line lowers the hits within about one such part of the topic
_SAME = 0.75  # the cosine from which two lines say the same
_LATER_SENTENCE = 0.7  # of a line's worth, for each sentence that it skips
_TOPIC_WORD = 2  # added to a word's rarity
_MOST_SENTENCES = 12
_PROSE = re.compile(r"[^\W\d_]|[,.'’，。、]")
_NUMBER = re.compile(r"\d+")
_LAST_PIECE = re.compile(r"\s+\S{0,20}$")


def outline_lines(
    hits: Sequence[Snippet],
    topic: str,
    tokens: int,
    sessions_shown: Collection[str | None],
    machines_share: float,
) -> tuple[list[Snippet], int]:
    """Return lines that fit `tokens`, the most telling first, and their cost. Hits come best first.

    Each line lowers the hits that are near it in time, and stands for those that say the same.
    An assistant and its tools get `machines_share` of the tokens, or what the others leave.
    """
    weights = _weights(hits)
    turns = in_spoken_order(hit for hit in hits if hit.id in weights)
    if not turns:
        return [], 0
    holders = Counter(term for turn in turns for term in set(key_terms(turn.text)))
    asked = set(key_terms(topic))

    def telling(term: str) -> float:
        return _TOPIC_WORD * (term in asked) + log(1 + len(turns) / (1 + holders[term]))

    length = max(_LINE_TOKENS, int(_ROOM_FOR_TEXT * tokens / len(turns)))
    leading = sorted(weights, key=lambda id_: -weights[id_])[: tokens // _TOKENS_PER_LONG_LINE]
    lines = [
        _line(turn, max(length, 2 * _LINE_TOKENS * (turn.id in leading)), telling) for turn in turns
    ]
    likeness, places = _likeness(lines, telling), np.arange(len(lines))
    left = np.array([weights[line.id] * (0.1 + substance(line.text)) for line in lines])
    by_machine = np.array([line.speaker in MACHINE_ROLES for line in lines])
    budget, sessions, machines_spent = Budget(tokens), set(sessions_shown), 0
    chosen = []
    while left.any():
        due = left * (by_machine == (machines_spent < machines_share * budget.spent))
        line = lines[best := int((due if due.any() else left).argmax())]
        left[best] = 0
        if budget.take(cost := snippet_tokens(line, sessions)):
            chosen.append(line)
            sessions.add(line.session)
            machines_spent += cost * by_machine[best]
            left[likeness[best] >= _SAME] = 0
            near = np.exp(-abs(places - best) * _STRETCHES / len(lines))
            left *= 1 - (1 - _BESIDE_TAKEN) * near * (by_machine == by_machine[best])
    return chosen, budget.spent


def _weights(hits: Sequence[Snippet]) -> dict[str, float]:
    """Return, by id, how well each message's best passage stands for the topic."""
    chances = [hit.match.chance if hit.match else 0 for hit in hits]
    if not any(chances):
        chances = [1 / rank for rank in range(1, len(hits) + 1)]
    best: dict[str, tuple[float, str]] = {}
    floor = _FLOOR * max(chances, default=0)
    for hit, chance in zip(hits, chances, strict=True):
        message = str(hit.metadata.get("message_id", hit.id))
        is_later = hit.id.startswith(f"{message}#") and hit.id != f"{message}#1"
        weight = chance**_FLATTEN * (_LATER_IN_MESSAGE if is_later else 1)
        if chance >= floor:
            best[message] = max(best.get(message, (0, "")), (weight, hit.id))
    return {id_: weight for weight, id_ in best.values()}


def _line(hit: Snippet, length: int, telling: Callable[[str], float]) -> Snippet:
    """Return the hit cut to its most telling `length` tokens, from the start of a sentence on."""
    if estimate_tokens(hit.text) <= length + _SLACK:
        return hit
    starts = [start for start, _ in sentence_spans(hit.text)[:_MOST_SENTENCES]]
    # A line must not be parted from its heading or its table's header.
    starts = [at for at in starts if lost_by_cutting(hit, at) == lost_by_cutting(hit, starts[0])]
    parts = [_first_tokens(hit.text[start:].lstrip(), length) for start in starts]

    def worth(number: int) -> float:
        part = parts[number]
        # Code and markup are full of rare words, and tell little.
        prose = len(_PROSE.findall(part)) / (len(part) - part.count(" ") or 1)
        return sum(map(telling, set(key_terms(part)))) * prose**4 * _LATER_SENTENCE**number

    text = parts[max(range(len(parts)), key=lambda number: (worth(number), bool(parts[number])))]
    return hit.model_copy(update={"text": text, "cut_from": hit.text})


def _first_tokens(text: str, tokens: int) -> str:
    """Return the start of a text, cut at a space if it has any near there."""
    part = text[: 8 * tokens]
    while (cost := estimate_tokens(part)) > tokens:
        part = part[: min(len(part) - 1, len(part) * (tokens + 1) // cost)]
    return (part if part == text else _LAST_PIECE.sub("", text[: len(part) + 1])).rstrip()


def _likeness(lines: Sequence[Snippet], telling: Callable[[str], float]) -> np.ndarray:
    """Return the cosine of each two lines' words, or 0 if their speakers or numbers differ."""
    columns: dict[str, int] = {}
    rows = [[columns.setdefault(t, len(columns)) for t in key_terms(line.text)] for line in lines]
    vectors = np.zeros((len(lines), len(columns)), np.float32)
    for vector, row in zip(vectors, rows, strict=True):
        vector[row] = 1
    vectors *= np.array([*map(telling, columns)], np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    kinds = np.array([f"{line.speaker} {_NUMBER.findall(line.text)}" for line in lines])
    kinds = np.unique(kinds, return_inverse=True)[1]
    return np.asarray(vectors @ vectors.T * (kinds[:, None] == kinds))
