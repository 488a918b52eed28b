"""Which search hits go into a prompt, beside standing memory."""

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
_LONG_TAIL = 0.03  # of the best hit's promise
_OWN_REPLIES = 0.3  # what the assistant's earlier replies count for, unless they are asked about
_LINE_TOKENS = 16


class Candidate(NamedTuple):
    forms: Sequence[Snippet]  # the hit, and shorter forms of it for when it does not fit
    updates: Sequence[Snippet] = ()  # what replaced it, as far as the caller knows
    weight: float = 1  # above 1 for evidence, which needs no relevance to be kept


def bearing_on(message: str, found: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates that are worth a place, those that promise most for a token first."""
    hits = [one.forms[0] for one in found]
    by_text = [] if all(hit.match for hit in hits) else from_text(message, hits)
    relevance = [hit.match.relevance if hit.match else by_text[n] for n, hit in enumerate(hits)]
    least = _LEAST_IF_PERSONAL if is_personal(message) else _LEAST_RELEVANCE
    if max(relevance, default=0) < least and not any(one.weight > 1 for one in found):
        return []
    promise = [
        # Another backend's order may rest on meaning that its words do not show.
        (its + (hit.match.chance if hit.match else 1 / (n + 2)))
        * (_OWN_REPLIES if hit.speaker == "assistant" != whose_words(message) else 1)
        for n, (hit, its) in enumerate(zip(hits, relevance, strict=True))
    ]
    floor = _LONG_TAIL * max(promise)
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
