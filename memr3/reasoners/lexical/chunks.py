"""A chunk of several turns is read as the one turn that best fits the question."""

from collections.abc import Sequence

from memr3.reader.relevance import from_text
from memr3.spoken import turns_in
from memr3.types import Snippet

_FROM_QUESTION = 0.5  # what a reply gains of the relevance of the turn that asked


def best_turns(question: str, snippets: Sequence[Snippet]) -> list[Snippet]:
    """Each keeps its chunk's id. Words scattered over a chunk would pass for an answer."""
    return [_best_turn(question, snippet) for snippet in snippets]


def _best_turn(question: str, chunk: Snippet) -> Snippet:
    turns = [
        chunk.model_copy(update={"speaker": turn.speaker, "text": turn.text})
        for turn in turns_in(chunk)
        if turn.text
    ]
    if not turns:
        return chunk
    own = from_text(question, turns, is_ranked=False)
    asked = [0, *(its * turn.text.endswith("?") for its, turn in zip(own, turns, strict=True))]
    return turns[max(range(len(turns)), key=lambda n: own[n] + _FROM_QUESTION * asked[n])]
