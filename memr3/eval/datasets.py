"""Reads a data set: a published one by its name, or a user's own JSON Lines."""

import hashlib
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from typing import Annotated, Any
from urllib.request import urlopen

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from memr3.core.errors import InputError, MemR3Error
from memr3.core.live_files import refuse_live
from memr3.core.messages import Message
from memr3.core.types import Snippet
from memr3.eval.files import cache_folder, digest, find, read_json, read_text, write_whole
from memr3.eval.records import EvalQuestion
from memr3.importers import ImportLog, ImportOptions
from memr3.importers.dates import TIME_KEYS, TimeParser
from memr3.importers.formats.benchmarks import (
    item_messages,
    message_id,
    parse_date,
    sample_messages,
)
from memr3.importers.records import first

LOCOMO_FILES = {  # each file's pinned address and SHA-256
    "locomo10.json": (
        "https://raw.githubusercontent.com/snap-research/locomo/"
        "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json",
        "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4",
    ),
    "audit-errors.json": (
        "https://raw.githubusercontent.com/dial481/locomo-audit/9493fb4/errors.json",
        "f298ef46263fada20688a1d672be37d4f488c6da3b19343eea55ae5c1b5fe55e",
    ),
}
_LICENCE = "CC BY-NC 4.0: non-commercial use, with credit"
_TIMEOUT_SECONDS = 20
_MOST_BYTES = 50_000_000
_CHUNK_CHARACTERS = 700  # past this, a meeting's next turn starts a chunk
_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}
_TURN = re.compile(r"D:?(\d+):(\d+)")
_GENERATOR_MARK = re.compile(r"\s*->->\s*\d+,\S+\s*$")
_IDEAL_ANSWER = ("answer", "ideal_answer", "ideal_summary", "expected_compliance")
_Words = Annotated[str, Field(pattern=r"\S")]
_List = Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


@dataclass
class Dataset:
    """Haystacks of messages, by name, and questions with their gold labels."""

    sha256: str
    haystacks: dict[str, list[Snippet]] = field(default_factory=dict)
    questions: list[EvalQuestion] = field(default_factory=list)
    audit_sha256: str | None = None
    notes: list[str] = field(default_factory=list)  # what a reader of the figures must know


def load(name: str, path: Path | None, split: str = "all") -> Dataset:
    """`path` is a file, the data set's folder, or a folder that has one named after it."""
    if name == "lives":
        raise InputError("lives have figures of their own. Call memr3.eval.lives.evaluate_lives.")
    if name not in READERS:
        raise InputError(
            f"there is no data set {name!r}. Give one of {', '.join(READERS)}, "
            "or the path of a .jsonl file or of a .toml experiment."
        )
    if split != "all" and name not in ("locomo", "beam"):
        raise InputError(f"only locomo and beam have a {split} split. Leave the split out.")
    if path is None and name != "locomo":
        raise InputError(f"{name} is not downloaded for you. Give its file with --data.")
    path = _download_locomo() if path is None else path.expanduser()
    if not path.exists():
        raise InputError(f"there is no file or folder at {path}. Check --data.")
    try:
        dataset = READERS[name](path / name if (path / name).is_dir() else path)
    except MemR3Error:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else f"{error}"[:200]
        raise InputError(f"{path} is not in {name}'s format: {problem}. Check --data.") from error
    if twice := [id_ for id_, n in Counter(q.id for q in dataset.questions).items() if n > 1]:
        raise InputError(f"{path} has two questions with the id {twice[0]!r}. Rename one.")
    if split == "all":
        return dataset
    chats = list(dataset.haystacks)
    tuning = chats[: len(chats) // 2] if name == "locomo" else [str(n) for n in range(1, 11)]
    kept = {key: v for key, v in dataset.haystacks.items() if (key in tuning) == (split == "tune")}
    if not kept:
        raise InputError(f"the data has no conversation of {name}'s {split} split. Check --data.")
    questions = [question for question in dataset.questions if question.haystack in kept]
    return replace(dataset, haystacks=kept, questions=questions)


def _download_locomo() -> Path:
    """Fetch each file that is missing or damaged, and return their folder."""
    folder = cache_folder("data", "locomo")
    for name, (url, sha256) in LOCOMO_FILES.items():
        refuse_live(path := folder / name)
        if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
            continue
        print(f"Downloading {url}, once. Its licence is {_LICENCE}.", file=sys.stderr)
        remedy = f"Try again, save it yourself as {path}, or give a copy of LoCoMo with --data."
        try:
            with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                content = response.read(_MOST_BYTES)
        except (OSError, HTTPException) as error:
            raise MemR3Error(f"cannot download {url} ({error}). {remedy}") from error
        if (found := hashlib.sha256(content).hexdigest()) != sha256:
            raise MemR3Error(f"{url} has the SHA-256 {found}, not {sha256}. {remedy}")
        write_whole(path, content)
    return folder / "locomo10.json"


def read_locomo(path: Path) -> Dataset:
    """LoCoMo (Maharana et al. 2024): ten long conversations, with five kinds of question."""
    path = find(path, "locomo*.json*")
    samples, sha256 = read_json(path)
    dataset = Dataset(sha256)
    disputed = _disputed(path.with_name("audit-errors.json"), dataset)
    for number, sample in enumerate(samples):
        name = str(sample["sample_id"])
        turns = {message.id: _snippet(message) for message in sample_messages(sample)}
        dataset.haystacks[name] = list(turns.values())
        for place, item in enumerate(sample["qa"]):  # by place, since question texts repeat
            adversarial = item["category"] == 5
            gold = [turns[id_] for id_ in turn_ids(item.get("evidence") or []) if id_ in turns]
            if gold or adversarial:
                question = EvalQuestion(
                    id=f"{name}/{place}",
                    haystack=name,
                    text=item["question"],
                    category=_CATEGORIES[item["category"]],
                    gold=[] if adversarial else gold,
                    answers=[] if adversarial else [str(item["answer"])],
                    unanswerable=adversarial,
                    disputed=(f"locomo_{number}_qa{place}", item["question"]) in disputed,
                )
                dataset.questions.append(question)
    if dropped := sum(len(sample["qa"]) for sample in samples) - len(dataset.questions):
        dataset.notes.append(f"Questions with no valid gold turn are left out ({dropped} in all).")
    return dataset


def turn_ids(evidence: Iterable[str]) -> list[str]:
    """Mends the published lists: several ids in one string, a stray colon, a leading zero."""
    found = _TURN.findall(" ".join(evidence))
    return list(dict.fromkeys(f"D{int(session)}:{int(turn)}" for session, turn in found))


def _disputed(audit: Path, dataset: Dataset) -> set[tuple[str, str]]:
    if not audit.is_file():
        dataset.notes.append(f"No {audit.name} lay beside the data, so no audit is applied.")
        return set()
    faults, dataset.audit_sha256 = read_json(audit)
    return {
        (fault["question_id"], fault["question"])
        for fault in faults
        if fault["error_type"] != "WRONG_CITATION"  # those answers are right
    }


def read_longmemeval(path: Path) -> Dataset:
    """LongMemEval (Wu et al. 2024): each question has its own haystack of assistant chats."""
    items, sha256 = read_json(find(path, "longmemeval*.json*"))
    dataset = Dataset(sha256)
    for item in items:
        name = str(item["question_id"])
        unanswerable = name.endswith("_abs")
        turns = [_snippet(message) for message in item_messages(item)]
        marked = {
            message_id(s, t)
            for s, session in enumerate(item["haystack_sessions"])
            for t, turn in enumerate(session)
            if turn.get("has_answer") and not unanswerable
        }
        gold = [turn for turn in turns if turn.id in marked]
        if gold or unanswerable:
            dataset.haystacks[name] = turns
            question = EvalQuestion(
                id=name,
                haystack=name,
                text=item["question"],
                category=item["question_type"],
                now=parse_date(item["question_date"]),
                gold=gold,
                answers=[] if unanswerable else [str(item["answer"])],
                unanswerable=unanswerable,
            )
            dataset.questions.append(question)
    if dropped := len(items) - len(dataset.questions):
        dataset.notes.append(f"Questions with no gold turn are left out ({dropped}).")
    return dataset


def _snippet(said: Message) -> Snippet:
    text, id_, speaker, time, session, *_ = said
    return Snippet(id=str(id_), text=text, speaker=speaker, time=time, session=session)


def read_beam(path: Path) -> Dataset:
    """BEAM (Tavakoli et al. 2025): long chats with an assistant, with questions of ten kinds.

    `path` is one chat's folder, a size's folder of chats, or the folder of all sizes.
    """
    haystacks, questions, hashes = {}, [], []
    for folder in _chat_folders(path):
        batches, chat_hash = read_json(find(folder, "chat.json*"))
        kinds, asked_hash = read_json(find(folder / "probing_questions", "probing_questions.json*"))
        hashes += [chat_hash, asked_hash]
        name = folder.resolve().name
        messages = haystacks[name] = list(_beam_messages(batches))
        for kind, items in kinds.items():
            for place, item in enumerate(items):
                id_, text, now = f"{name}/{kind}/{place}", item["question"], messages[-1].time
                labels = {"unanswerable": True} if kind == "abstention" else _labels(item, messages)
                questions.append(
                    EvalQuestion(id=id_, haystack=name, text=text, category=kind, now=now, **labels)
                )
    return Dataset(digest(hashes), haystacks, questions)


def _chat_folders(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.parent]
    for pattern in "chat.json*", "*/chat.json*", "100K/*/chat.json*":
        if folders := {file.parent for file in path.glob(pattern)}:
            return sorted(folders, key=lambda folder: (len(folder.name), folder.name))
    raise InputError(f"{path} holds no chat.json. Give --data a folder such as BEAM's chats/100K.")


def _beam_messages(batches: list[Any]) -> Iterator[Snippet]:
    """A batch is a session. A message's time is the latest time anchor so far."""
    time = None
    for batch in batches:
        session = f"batch-{batch['batch_number']}"
        for said in (message for turn in batch["turns"] for message in turn):
            if anchor := said.get("time_anchor"):
                time = datetime.strptime(anchor, "%B-%d-%Y")
            if (text := _GENERATOR_MARK.sub("", said["content"])).strip():
                id_ = str(said["id"])
                yield Snippet(id=id_, text=text, speaker=said["role"], time=time, session=session)


def _labels(item: Any, messages: list[Snippet]) -> dict[str, Any]:
    """The gold messages, rubric and answer of one of BEAM's questions."""
    sources = set(_flattened(item.get("source_chat_ids")))
    rubric = [str(point) for point in item["rubric"]]
    answer = next((str(item[key]) for key in _IDEAL_ANSWER if item.get(key)), "; ".join(rubric))
    return {"gold": [m for m in messages if m.id in sources], "rubric": rubric, "answers": [answer]}


def _flattened(ids: Any) -> Iterator[str]:
    """The ids of a list or of a nested object."""
    if isinstance(ids, dict | list):
        for part in ids.values() if isinstance(ids, dict) else ids:
            yield from _flattened(part)
    elif ids is not None:
        yield str(ids)


def read_musique(path: Path) -> Dataset:
    """MuSiQue (Trivedi et al. 2022): questions of two to four hops over one corpus."""
    items, more, sha256 = _questions_and_corpus(path)
    passages = [_passage(entry["title"], entry["text"]) for entry in more or []]
    questions = []
    for item in items:
        listed = [(_passage(p["title"], p["paragraph_text"]), p) for p in item["paragraphs"]]
        passages += [passage for passage, _ in listed]
        if item.get("answerable", True):
            gold = [passage for passage, raw in listed if raw["is_supporting"]]
            questions.append(_hop_question(item["id"], item, f"{item['id'][0]}-hop", gold))
    dataset = _one_corpus(passages, questions, sha256)
    if dropped := len(items) - len(questions):  # the others' passages may well answer them
        dataset.notes.append(f"Questions marked as not answerable are left out ({dropped}).")
    return dataset


def read_hotpotqa(path: Path) -> Dataset:
    """HotpotQA (Yang et al. 2018): questions of two hops over one corpus."""
    items, more, sha256 = _questions_and_corpus(path)
    listed = [*(more or {}).items(), *(entry for item in items for entry in item["context"])]
    passages = {title: _passage(title, "".join(sentences)) for title, sentences in listed}
    questions = [
        _hop_question(q["_id"], q, q["type"], [passages[t] for t, _ in q["supporting_facts"]])
        for q in items
    ]
    return _one_corpus(passages.values(), questions, sha256)


def _questions_and_corpus(path: Path) -> tuple[Any, Any, str]:
    path = find(path, "questions.json*")
    items, sha256 = read_json(path)
    if not (corpus := path.with_name("corpus.json")).is_file():
        return items, None, sha256
    more, corpus_sha256 = read_json(corpus)
    return items, more, digest([sha256, corpus_sha256])


def _passage(title: str, text: str) -> Snippet:
    return Snippet(id=digest([title, text])[:16], text=f"{title}\n{text}")


def _hop_question(id_: str, item: Any, category: str, gold: list[Snippet]) -> EvalQuestion:
    return EvalQuestion(
        id=id_,
        haystack="corpus",
        text=item["question"],
        category=category,
        gold=list({passage.id: passage for passage in gold}.values()),
        answers=[item["answer"], *item.get("answer_aliases", [])],
    )


def _one_corpus(passages: Iterable[Snippet], questions: list[EvalQuestion], sha256: str) -> Dataset:
    # The files keep one question's passages together. In that order, a hit's neighbours would
    # give the gold away, so the corpus goes in the order of its hashes.
    by_id = {passage.id: passage for passage in passages}
    return Dataset(sha256, {"corpus": [by_id[id_] for id_ in sorted(by_id)]}, questions)


def read_qmsum(path: Path) -> Dataset:
    """QMSum (Zhong et al. 2021): meetings as long documents, with a stretch to find for a query."""
    text, sha256 = read_text(find(path, "*.jsonl*"))
    dataset = Dataset(sha256)
    for number, item in enumerate(map(from_json, filter(str.strip, text.split("\n"))), 1):
        name = f"meeting-{number}"
        chunk_of_turn = _meeting_chunks(name, item["meeting_transcripts"])
        dataset.haystacks[name] = list({chunk.id: chunk for chunk in chunk_of_turn}.values())
        for place, asked in enumerate(item["specific_query_list"]):
            spans = (chunk_of_turn[int(a) : int(b) + 1] for a, b in asked["relevant_text_span"])
            question = EvalQuestion(
                id=f"{name}/{place}",
                haystack=name,
                text=asked["query"],
                category="specific",
                gold=list({chunk.id: chunk for span in spans for chunk in span}.values()),
                answers=[asked["answer"]],
            )
            dataset.questions.append(question)
    return dataset


def _meeting_chunks(name: str, turns: list[Any]) -> list[Snippet]:
    """Join whole turns into chunks, and return the chunk of each turn."""
    groups: list[list[str]] = [[]]
    for turn in turns:
        if len("\n".join(groups[-1])) > _CHUNK_CHARACTERS:
            groups.append([])
        groups[-1].append(f"{turn['speaker']}: {turn['content']}")
    return [
        Snippet(id=f"chunk-{number}", text="\n".join(lines), session=name)
        for number, lines in enumerate(groups, 1)
        for _ in lines
    ]


class _DataLine(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    id: _Words
    user: _Words = "default"


class _MessageLine(_DataLine):
    text: _Words
    speaker: str | None = None
    time: datetime | None = None
    session: str | None = None


class _QuestionLine(_DataLine, extra="forbid"):  # so that a misspelt "evidence" is an error
    question: _Words
    evidence: _List = []
    answer: _List = []
    category: str = "all"
    now: datetime | None = None
    unanswerable: bool = False


def read_own(path: Path) -> Dataset:
    """A line with "question" is a question, and any other is a message."""
    text, sha256 = read_text(path := find(path, "*.jsonl"))
    lines: dict[int, dict[str, Any]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        with _at_line(path, number):
            if line.strip():
                lines[number] = _fields(line.lstrip("\ufeff"))
    times = {n: first(f, *(["now"] if "question" in f else TIME_KEYS)) for n, f in lines.items()}
    parser = TimeParser(str(path), ImportOptions(), ImportLog(), lambda: map(str, times.values()))
    messages: dict[str, dict[str, Snippet]] = defaultdict(dict)
    questions = []
    for number in sorted(lines, key=lambda number: "question" in lines[number]):  # messages first
        with _at_line(path, number):
            fields, time = {"id": f"line-{number}", **lines[number]}, _time(parser, times[number])
            if "question" in fields:
                asked = _QuestionLine.model_validate(fields | {"now": time})
                questions.append(_own_question(asked, messages.get(asked.user)))
                continue
            said = _MessageLine.model_validate(fields | {"time": time})
            if said.id in messages[said.user]:
                raise ValueError(f"an earlier message has the id {said.id!r}. Rename one")
            messages[said.user][said.id] = Snippet(**said.model_dump(exclude={"user"}))
    return Dataset(sha256, {user: [*by_id.values()] for user, by_id in messages.items()}, questions)


@contextmanager
def _at_line(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        name, problem = error.errors()[0]["loc"][0], error.errors()[0]["msg"].rstrip(".")
        kind = _QuestionLine if error.title == _QuestionLine.__name__ else _MessageLine
        usage = f"Such a line takes {', '.join(kind.model_fields)}."
        raise InputError(f'{path}, line {number}, "{name}": {problem}. {usage}') from None
    except ValueError as error:
        raise InputError(f"{path}, line {number}: {error}.") from None


def _fields(line: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := from_json(line), dict):
            return {key: value for key, value in fields.items() if value is not None}
    raise ValueError("it is not a JSON object. Write one object a line")


def _time(parser: TimeParser, given: Any) -> datetime | None:
    """The time that an import would read. Where that would skip it or ask, this refuses."""
    with suppress(InputError):
        if (time := parser.read(given, exact=True)) or not given:
            return time
    raise ValueError(
        f"{given!r:.60} is not a time, or could be day first or month first. "
        "Write it like 2024-03-02T10:00"
    )


def _own_question(item: _QuestionLine, messages: dict[str, Snippet] | None) -> EvalQuestion:
    if not messages:
        raise ValueError(f'the user {item.user!r} has no messages. Check "user"')
    if missing := [id_ for id_ in item.evidence if id_ not in messages]:
        raise ValueError(f'this user has no message {missing[0]!r}. Check "evidence"')
    if bool(item.evidence or item.answer) == item.unanswerable:
        raise ValueError('give "evidence" or "answer", or else "unanswerable": true')
    return EvalQuestion(
        id=f"{item.user}/{item.id}",
        haystack=item.user,
        text=item.question,
        category=item.category,
        now=item.now,
        gold=[messages[id_] for id_ in dict.fromkeys(item.evidence)],
        answers=item.answer,
        unanswerable=item.unanswerable,
    )


READERS = {
    "locomo": read_locomo,
    "longmemeval": read_longmemeval,
    "beam": read_beam,
    "musique": read_musique,
    "hotpotqa": read_hotpotqa,
    "qmsum": read_qmsum,
    "jsonl": read_own,
}
