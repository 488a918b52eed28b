"""A data set in memory: haystacks of messages, and questions with their gold labels."""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from memr3.messages import Message
from memr3.types import Snippet


class Question(BaseModel):
    """Only `text` and `now` ever reach a method."""

    id: str
    haystack: str
    text: str
    category: str
    now: datetime | None = None
    gold: list[Snippet] = []  # the messages that hold the evidence
    answers: list[str] = []  # the gold answer, then its aliases
    rubric: list[str] = []  # points that an answer must meet; the judge then uses these alone
    unanswerable: bool = False  # the right reply is that memory does not say
    disputed: bool = False  # an audit found the gold answer wrong


@dataclass
class Dataset:
    haystacks: dict[str, list[Snippet]]
    questions: list[Question]
    sha256: str
    audit_sha256: str | None = None
    notes: list[str] = field(default_factory=list)  # what a reader of the figures must know


def as_snippet(message: Message) -> Snippet:
    text, id_, speaker, time, session, *_ = message
    return Snippet(id=str(id_), text=text, speaker=speaker, time=time, session=session)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def sample(
    questions: Sequence[Question], limit: int, seed: int, *, even: bool = False
) -> list[Question]:
    """`limit` answerable questions, and as large a share of the unanswerable ones."""
    answerable = [q for q in questions if not q.unanswerable]
    others = [q for q in questions if q.unanswerable]
    share = max(1, round(len(others) * limit / (len(answerable) or len(others) or 1)))
    chosen = {*_across_categories(answerable, seed, even)[:limit]}
    chosen.update(_across_categories(others, seed, even)[:share])
    return [q for q in questions if q.id in chosen]


def _across_categories(questions: Sequence[Question], seed: int, even: bool) -> list[str]:
    """Shuffled ids. Any first few hold the categories in proportion, or evenly if so asked."""
    groups: dict[str, list[str]] = defaultdict(list)
    for question in questions:
        groups[question.category].append(question.id)
    places = {}
    for category, ids in groups.items():
        random.Random(f"{seed} {category}").shuffle(ids)
        for n, id_ in enumerate(ids):
            places[id_] = (n if even else n > 0, (n + 0.5) / len(ids))
    return sorted(places, key=places.__getitem__)
