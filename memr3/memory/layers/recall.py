"""Which search hits go into a prompt, beside standing memory."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from memr3.llm.tokens import count_tokens
from memr3.memory.layers.standing.ledger import Ledger
from memr3.memory.snippets import message_id
from memr3.spoken import in_spoken_order
from memr3.text.words import wording
from memr3.types import Snippet

_OUTDATED = " (a later line updates this)"


class Candidate(NamedTuple):
    forms: Sequence[Snippet]  # the hit, and shorter forms of it for when it does not fit
    updates: Sequence[Snippet] = ()  # what replaced it, as far as the caller knows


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

    for forms, known_updates in candidates:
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
