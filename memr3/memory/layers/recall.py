"""Which search hits go into a prompt, beside standing memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from memr3.llm.tokens import count_tokens
from memr3.memory.layers.standing.ledger import Ledger
from memr3.memory.snippets import message_id
from memr3.reader.relevance import from_text
from memr3.spoken import in_spoken_order
from memr3.text.questions import whose_words
from memr3.text.requests import is_personal
from memr3.text.words import wording
from memr3.types import Snippet

_OUTDATED = " (a later line updates this)"


# The best hit's relevance below which a message gets no searched chat.
_LEAST_RELEVANCE, _LEAST_IF_PERSONAL = 0.15, 0.005
_LONG_SHOT = 0.05  # and below which it gets only the best few hits
_LONG_TAIL, _SHORT_TAIL = 0.03, 0.7  # of the best hit's promise
_OWN_REPLIES = 0.3  # what the assistant's earlier replies count for, unless they are asked about
_LINE_TOKENS = 16
_SAME_REPLY = 0.2  # of a reply's whole promise, added to that of each of its pieces
_OUR_TALK = re.compile(
    r"\bour (?:\w+ ){0,2}(?:chat|conversation|discussion)|\bwe (?:discussed|talked|spoke)\b",
    re.IGNORECASE,
)


class Candidate(NamedTuple):
    forms: Sequence[Snippet]  # the hit, and shorter forms of it for when it does not fit
    updates: Sequence[Snippet] = ()  # what replaced it, as far as the caller knows
    weight: float = 1  # above 1 for evidence, which needs no relevance to be kept


def asks_about_a_reply(message: str) -> bool:
    return whose_words(message) == "assistant" or bool(_OUR_TALK.search(message))


def bearing_on(message: str, found: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates that are worth a place, those that promise most for a token first."""
    hits = [one.forms[0] for one in found]
    by_text = [] if all(hit.match for hit in hits) else from_text(message, hits)
    relevance = [hit.match.relevance if hit.match else by_text[n] for n, hit in enumerate(hits)]
    least = _LEAST_IF_PERSONAL if is_personal(message) else _LEAST_RELEVANCE
    surest = 1 if any(one.weight > 1 for one in found) else max(relevance, default=0)
    if surest < least:
        return []
    of_reply = asks_about_a_reply(message)
    promise = [
        # Another backend's order may rest on meaning that its words do not show.
        (its + (hit.match.chance if hit.match else 1 / (n + 2)))
        * (_OWN_REPLIES if hit.speaker == "assistant" and not of_reply else 1)
        for n, (hit, its) in enumerate(zip(hits, relevance, strict=True))
    ]
    if of_reply:  # the answer may be in any piece of the reply, so they share its promise
        replies: dict[str, float] = defaultdict(float)
        for hit, its in zip(hits, promise, strict=True):
            replies[message_id(hit)] += its * (hit.speaker == "assistant")
        best, total = max(replies.items(), key=lambda pair: pair[1])
        promise = [
            its + _SAME_REPLY * total * (message_id(hit) == best)
            for hit, its in zip(hits, promise, strict=True)
        ]
    floor = max(promise) * (_LONG_TAIL if surest >= _LONG_SHOT else _SHORT_TAIL)
    ranked = [
        (its * one.weight / (count_tokens(hit.text) + _LINE_TOKENS), one)
        for one, hit, its in zip(found, hits, promise, strict=True)
        if one.weight > 1 or its >= floor
    ]
    return [one for _, one in sorted(ranked, key=lambda pair: -pair[0])]


def fitted(
    candidates: Iterable[Candidate],
    ledger: Ledger,
    standing: Sequence[Snippet],
    in_prompt: Collection[str | None],
    budget: int,
    write: Callable[[Snippet], str],
) -> list[tuple[Snippet, str]]:
    """Return the first candidates that fit, each with its line, in spoken order.

    One that is outdated comes with what replaced it or not at all. Nothing comes twice.
    """
    shown: dict[str, str] = {line.id: line.text for line in standing}
    chosen: dict[str, tuple[Snippet, str]] = {}
    said: set[tuple[object, ...]] = set()

    def is_shown(hit: Snippet) -> bool:
        return message_id(hit) in in_prompt or hit.text.strip() in shown.get(message_id(hit), "")

    for forms, known_updates, _ in candidates:
        whole = forms[0]
        copy = whole.speaker, whole.time and whole.time.date(), wording(whole.text)
        if is_shown(whole) or (copy in said and not known_updates):
            continue
        for hit in forms:
            updates = [*known_updates, *ledger.updates(hit)]
            lines = {one.id: (one, write(one)) for one in updates if not is_shown(one)}
            lines[hit.id] = hit, write(hit) + _OUTDATED * bool(updates)
            if (cost := sum(count_tokens(line) + 1 for _, line in lines.values())) <= budget:
                chosen, budget = chosen | lines, budget - cost
                for one, _ in lines.values():
                    shown[message_id(one)] = f"{shown.get(message_id(one), '')}\n{one.text}"
                said.add(copy)
                break
    return [chosen[hit.id] for hit in in_spoken_order(hit for hit, _ in chosen.values())]
