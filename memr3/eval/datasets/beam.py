"""BEAM (Tavakoli et al. 2025): long chats with an assistant, with questions of ten kinds."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from memr3.errors import InputError
from memr3.eval.data import Dataset, Question, digest
from memr3.eval.datasets.files import find, read_json
from memr3.types import Snippet

WHOLE_HISTORY = ("event_ordering", "multi_session_reasoning", "summarization")
STANDING = ("instruction_following", "preference_following")

_DEFAULT_SIZE = "100K"
_TUNING_CHATS = {str(number) for number in range(1, 11)}
_GENERATOR_MARK = re.compile(r"\s*->->\s*\d+,\S+\s*$")
_IDEAL_ANSWER = ("answer", "ideal_answer", "ideal_summary", "expected_compliance")


def read(path: Path) -> Dataset:
    """`path` is one chat's folder, a size's folder of chats, or the folder of all sizes."""
    dataset, hashes = Dataset({}, [], ""), []
    for folder in _chat_folders(path):
        batches, chat_hash = read_json(find(folder, "chat.json*"))
        kinds, questions_hash = read_json(
            find(folder / "probing_questions", "probing_questions.json*")
        )
        hashes += [chat_hash, questions_hash]
        name = folder.resolve().name
        messages = dataset.haystacks[name] = list(_messages(batches))
        for kind, items in kinds.items():
            for place, item in enumerate(items):
                id_ = f"{name}/{kind}/{place}"
                dataset.questions.append(_question(id_, name, kind, item, messages))
    dataset.sha256 = digest(hashes)
    return dataset


def tuning_half(chats: list[str]) -> list[str]:
    return [name for name in chats if name in _TUNING_CHATS]


def _chat_folders(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.parent]
    for pattern in "chat.json*", "*/chat.json*", f"{_DEFAULT_SIZE}/*/chat.json*":
        if folders := {file.parent for file in path.glob(pattern)}:
            return sorted(folders, key=lambda folder: (len(folder.name), folder.name))
    raise InputError(f"{path} holds no chat.json. Give --data a folder such as BEAM's chats/100K.")


def _messages(batches: list[Any]) -> Iterator[Snippet]:
    """A batch is a session. A message's time is the latest time anchor so far."""
    time = None
    for batch in batches:
        for message in (message for turn in batch["turns"] for message in turn):
            if anchor := message.get("time_anchor"):
                time = datetime.strptime(anchor, "%B-%d-%Y")
            if (text := _GENERATOR_MARK.sub("", message["content"])).strip():
                session = f"batch-{batch['batch_number']}"
                speaker = message["role"]
                yield Snippet(
                    id=str(message["id"]), text=text, speaker=speaker, time=time, session=session
                )


def _question(id_: str, chat: str, kind: str, item: Any, messages: list[Snippet]) -> Question:
    question = Question(
        id=id_, haystack=chat, text=item["question"], category=kind, now=messages[-1].time
    )
    if kind == "abstention":
        question.unanswerable = True
        return question
    sources = set(_flattened(item.get("source_chat_ids")))
    question.gold = [message for message in messages if message.id in sources]
    question.rubric = [str(point) for point in item["rubric"]]
    ideal = (str(item[key]) for key in _IDEAL_ANSWER if item.get(key))
    question.answers = [next(ideal, "; ".join(question.rubric))]
    return question


def _flattened(ids: Any) -> Iterator[str]:
    """The ids of a list or of a nested object."""
    if isinstance(ids, dict | list):
        for part in ids.values() if isinstance(ids, dict) else ids:
            yield from _flattened(part)
    elif ids is not None:
        yield str(ids)
