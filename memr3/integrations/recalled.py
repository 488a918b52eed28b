"""What a run found, as an agent's model is shown it."""

from memr3.core.types import Answer, Snippet
from memr3.memory.own_output import TOOL_HEADING
from memr3.notes.recall import Candidate
from memr3.prompts.lines import hit_notes, memory_line, quoted
from memr3.text.words import wording

_CLOSEST = 3  # hits that a tool shows when its run left a gap


def best_first(answer: Answer) -> list[Snippet]:
    """Return the snippets that gave evidence, then the rest by their rank in their own search."""
    by_id = {snippet.id: snippet for snippet in answer.snippets}
    ranked = sorted(
        (pair for step in answer.steps for pair in enumerate(step.snippets)), key=lambda p: p[0]
    )
    cited = [item.snippet_id for item in answer.evidence if item.snippet_id]
    # A line of an outline may stop in the middle of a sentence, and an agent cannot open it.
    whole = [hit.id for _, hit in ranked if not hit.cut_from]
    return [by_id[id_] for id_ in dict.fromkeys([*cited, *whole])]


def best_hits(answer: Answer) -> list[Snippet]:
    """Return the best hit of each search of the first round, that for the question first."""
    by_id = {snippet.id: snippet for snippet in answer.snippets}
    moves = sorted(answer.steps[0].moves, key=lambda move: move.query != answer.question)
    firsts = [id_ for move in moves for id_ in move.snippet_ids[:1]]
    return [by_id[id_] for id_ in dict.fromkeys(firsts) if not by_id[id_].cut_from]


def candidates(answer: Answer) -> list[Candidate]:
    """Return a run's snippets for a prompt. For one that is too long, its quotes stand in."""
    snippets = {snippet.id: snippet for snippet in answer.snippets}
    # A model's evidence goes first. With no model, a run that ends with gaps quotes near misses.
    weight = 1e6 if answer.usage.calls else 2 if answer.stop_reason == "complete" else 1
    found, best = [], best_hits(answer)[:1]
    for hit in best_first(answer):
        own = [item for item in answer.evidence if item.snippet_id == hit.id]
        quotes = " … ".join(item.quote for item in own if item.quote)
        later = (e for e in answer.evidence if any(old.id in e.supersedes for old in own))
        updates = [snippets[e.snippet_id] for e in later if e.snippet_id and e.snippet_id != hit.id]
        shorter = [hit.model_copy(update={"text": quotes})] if quotes else []
        found.append(Candidate([hit, *shorter], updates, weight if own else 1, hit in best))
    return found


def answer_in_words(answer: Answer) -> str:
    """Return the answer, its sources, the best hits that they leave out, and what is missing."""
    if not answer.evidence:
        lines = [answer.text]
    else:
        lines = [] if answer.extractive else [f"Answer: {quoted(answer.text)}"]
    lines.append(TOOL_HEADING)
    snippets = {snippet.id: snippet for snippet in answer.snippets}
    replaced_by = {old: item.id for item in answer.evidence for old in item.supersedes}
    for item in answer.evidence:
        words = memory_line(item, f"[{item.id}]")
        if item.snippet_id in snippets:
            words += hit_notes(snippets[item.snippet_id])
        if item.quote is None:
            words += f" (inferred from {', '.join(item.based_on)})"
        if item.id in replaced_by:
            words += f" (superseded by {replaced_by[item.id]})"
        lines.append(words)
    if closest := _unquoted(answer):
        lines += ["The closest hits, which may not be relevant:", *map(memory_line, closest)]
    elif not answer.evidence:
        lines.append("(none)")
    if answer.evidence and answer.usage.calls:
        lines += [f"Not found: {quoted(gap.text)}" for gap in answer.gaps]
    elif answer.evidence and answer.gaps:  # with no model, a gap is only a word that no quote has
        lines.append("These quotes may not answer all of the question.")
    return "\n".join(lines)


def _unquoted(answer: Answer) -> list[Snippet]:
    """Return the best hits that the evidence does not show whole. Whoever reads them can judge."""
    hits = best_hits(answer)
    hits = [*hits, *answer.steps[0].snippets[:_CLOSEST]] if answer.gaps else hits[:1]
    shown = {wording(item.quote) for item in answer.evidence if item.quote}
    distinct: dict[str, Snippet] = {}
    for hit in hits:
        distinct.setdefault(wording(hit.text), hit)
    return [hit for text, hit in distinct.items() if text not in shown]
