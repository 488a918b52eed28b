"""A question's intent, and the opening moves that suit it. Both reasoners start with these."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time

from memr3.reasoners.protocol import Situation
from memr3.text.dates import mentions
from memr3.text.followup import standalone
from memr3.text.intents import ASKER, Kind, asks_if_ever, is_talk, kind_of, subject_of, topic_of
from memr3.text.questions import the_question, without_request_words
from memr3.text.spelling import respelled
from memr3.types import Move, Order, Snippet

_SHORT_TOPIC = 5  # words; the matches of a longer one are too loose to count or to date
_LONGEST_READ = 1000  # characters of a question


@dataclass(frozen=True)
class Intent:
    kind: Kind
    question: str  # it stands alone, and has a name for "I" if one was given
    topic: str = ""
    subject: str = ""  # the speaker's name or role, if the question tells it
    is_about_talk: bool = False

    @property
    def as_fact(self) -> str:
        """What to look for where no listing serves: the question less its request words."""
        is_end = self.kind in ("first", "last") and self.topic
        return self.topic if is_end else without_request_words(self.question)

    @property
    def order(self) -> Order:
        return "newest" if self.kind == "last" else "oldest"


def read_intent(situation: Situation, hits: Iterable[Snippet] = ()) -> Intent:
    """`hits` tell of any word that the store took for a typing mistake."""
    question = respelled(standalone(situation.question, situation.history), corrections(hits))
    named = _with_name(question, situation.me)
    if len(asked := the_question(question)) > _LONGEST_READ:
        return Intent("fact", named)
    kind, topic = kind_of(asked, situation.now), topic_of(_with_name(asked, situation.me))
    if kind == "fact" or (kind == "count" and not _is_short(topic)):
        return Intent("fact", named, topic)
    if not topic and kind != "summary" and not is_talk(asked):
        # "When was the last time?" goes on from the question before.
        earlier = [text for who, text in situation.history if who != "assistant"]
        topic = next(filter(None, map(topic_of, earlier[::-1])), "")
    who = "I" if kind == "summary" and ASKER.search(asked) else subject_of(asked)
    subject = {"i": situation.me or "user", "you": "assistant", "we": ""}.get(who.lower(), who)
    return Intent(kind, named, topic, subject, is_talk(asked))


def corrections(hits: Iterable[Snippet]) -> dict[str, str]:
    return {old: new for hit in hits if hit.match for old, new in hit.match.corrected.items()}


def opening_moves(situation: Situation) -> list[Move]:
    intent = read_intent(situation)
    kind, topic, question = intent.kind, intent.topic, Move(query=intent.question)
    if not {"order", "spread"} <= situation.supports:
        return [_plain_move(intent, situation)]
    if topic and asks_if_ever(situation.question):  # a denial would contradict any other answer
        return [question, Move(query=f"I never {topic}")]
    if kind == "fact" or (kind == "now" and not _is_short(topic)):
        return [question]
    if kind == "now":
        return [question, Move(query=intent.question, order="newest")]
    is_spread = kind in ("period", "sequence", "summary")
    move = Move(query=topic, spread=True) if is_spread else Move(query=topic, order=intent.order)
    moves = [move]
    # In a chat with an assistant, its long replies would crowd out what the user said.
    if intent.subject in ("user", "assistant") and kind != "period":
        moves.insert(0, move.model_copy(update={"speaker": intent.subject}))
    if intent.is_about_talk or kind in ("sequence", "summary"):
        return moves
    # What happened may have been told in other words, or on another day.
    return [*moves, Move(query=intent.as_fact)]


def _plain_move(intent: Intent, situation: Situation) -> Move:
    """For a backend that cannot list. Its hits are put in order afterwards."""
    is_listing = intent.kind not in ("fact", "now") and intent.is_about_talk
    if not (intent.topic and (is_listing or intent.kind == "summary")):
        return Move(query=without_request_words(intent.question))
    dates = [date for date in mentions(intent.topic, situation.now) if not date.any_year]
    if intent.kind == "period" and dates and {"since", "until"} <= situation.supports:
        first, last = dates[0].period
        since, until = datetime.combine(first, time.min), datetime.combine(last, time.max)
        return Move(query=intent.topic, since=since, until=until)
    return Move(query=intent.topic)


def _is_short(topic: str) -> bool:
    return len(topic.split()) <= _SHORT_TOPIC


def _with_name(question: str, me: str | None) -> str:
    """Asked by Ana, "my job" is "Ana's job"."""
    if me is None or me == "user":
        return question
    return ASKER.sub(lambda word: f"{me}'s" if word[0].lower() == "my" else me, question)
