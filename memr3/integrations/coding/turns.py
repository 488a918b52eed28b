"""Reads a project's messages as turns: a prompt, the tool calls that it led to, and the reply."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile

from memr3.core.filters import Filter
from memr3.core.types import Snippet
from memr3.memory import snippets
from memr3.memory.storage.protocol import Snapshot, StoredMessage, User
from memr3.text.words import key_terms

_LONGEST_TURN, _TOOLS_SHOWN, _TOOLS_READ = 200, 4, 400  # messages
_MOST_TURNS, _MOST_COMMANDS, _LONGEST_COMMAND = 3, 12, 120
# A turn needs a relevant hit. Or else its hits have several times the chance of any other turn's,
# as when they share a rare word with the prompt.
_RELEVANT, _LEAD, _LEAST_RELEVANCE = 0.15, 3, 0.01


@dataclass
class _Found:
    first: StoredMessage
    pieces: list[tuple[str, Snippet]] = field(default_factory=list)
    relevances: list[float] = field(default_factory=list)
    chance: float = 0


class Turns:
    """Each method gives messages with the most wanted first."""

    def __init__(self, snapshot: Snapshot, user: User, within: Filter) -> None:
        self._snapshot, self._user, self._within = snapshot, user, within

    def last(self, sessions_left_out: frozenset[str]) -> list[Snippet]:
        """Return the last two prompts and replies of the latest session, and its last tools."""
        latest = snippets.in_spoken_order(self._snapshot, self._user, self._within, backwards=True)
        if not (last := next((m for m in latest if m.session not in sessions_left_out), None)):
            return []
        said = [last, *self._beside(last, backwards=True)]
        prompts, replies = _by("user", said), _by("assistant", said)
        tools = _by("tool", [*takewhile(lambda one: one.speaker != "user", said)])
        wanted = [*prompts[:1], *replies[:1], *prompts[1:2], *replies[1:2], *tools[:_TOOLS_SHOWN]]
        return [*map(snippets.as_snippet, wanted or [last])]

    def usual_commands(self) -> list[Snippet]:
        """Return recent commands that worked, by how many sessions ran one that starts alike.

        No word of "what runs the tests?" need be in them, so a search would miss them.
        """
        tools = replace(self._within, speaker="tool")
        latest = snippets.in_spoken_order(self._snapshot, self._user, tools, backwards=True)
        alike = defaultdict(list)
        for one in islice(latest, _TOOLS_READ):
            command = one.text.removeprefix("Ran `").partition("`: succeeded.")[0]
            if one.text == f"Ran `{command}`: succeeded." and len(command) <= _LONGEST_COMMAND:
                # Two words are too few for `uv run pytest`, and a `cd` is not the command.
                words = command.partition("&&")[2] if command.startswith("cd ") else command
                alike[tuple(words.split()[:3])].append(one)
        usual = sorted(alike.values(), key=lambda runs: -len({one.session for one in runs}))
        plainest = (min(runs, key=lambda one: len(one.text)) for runs in usual[:_MOST_COMMANDS])
        return [*map(snippets.as_snippet, plainest)]

    def bearing_on(self, prompt: str, hits: list[Snippet]) -> Iterator[tuple[str, Snippet]]:
        """Yield the turns that a search's hits point to. Each piece has its message's whole text.

        A bug's words are in the prompt, its file in a tool call, and its cause in the reply.
        """
        turns: dict[int, _Found] = {}
        for hit in hits:
            message = snippets.find(self._snapshot, self._user, snippets.message_id(hit))
            if message and hit.match:
                first = self._prompt_of(message)
                turn = turns.setdefault(first.key, _Found(first))
                turn.pieces.append((message.text, hit))
                turn.chance += hit.match.chance
                turn.relevances.append(hit.match.relevance)
        best = sorted(turns.values(), key=lambda turn: -turn.chance)[:_MOST_TURNS]
        for turn in best:
            leads = all(turn is other or turn.chance >= _LEAD * other.chance for other in best)
            stands_out = leads and sum(turn.relevances) >= _LEAST_RELEVANCE
            if max(turn.relevances) >= _RELEVANT or (stands_out and len(key_terms(prompt)) > 1):
                rest = [*takewhile(lambda one: one.speaker != "user", self._beside(turn.first))]
                ends = [turn.first, *_by("assistant", rest)[-1:]]
                yield turn.pieces[0]
                yield from ((one.text, snippets.as_snippet(one)) for one in ends)
                yield from turn.pieces[1:_TOOLS_SHOWN]

    def _prompt_of(self, message: StoredMessage) -> StoredMessage:
        if message.speaker not in ("tool", "assistant"):
            return message
        earlier = self._beside(message, backwards=True)
        return next((one for one in earlier if one.speaker == "user"), message)

    def _beside(self, message: StoredMessage, backwards: bool = False) -> Iterator[StoredMessage]:
        """Notes with no session, as MCP stores them, are no conversation."""
        within = replace(self._within, session=message.session)
        said = snippets.in_spoken_order(
            self._snapshot, self._user, within, message, backwards=backwards
        )
        return islice(said, _LONGEST_TURN if message.session else 0)


def _by(speaker: str, said: list[StoredMessage]) -> list[StoredMessage]:
    return [one for one in said if one.speaker == speaker]
