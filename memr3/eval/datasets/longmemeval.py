"""LongMemEval (Wu et al. 2024): each question has its own haystack of assistant chats."""

from pathlib import Path

from memr3.eval.data import Dataset, Question, as_snippet
from memr3.eval.datasets.files import find, read_json
from memr3.importers.formats.longmemeval import item_messages, message_id, parse_date


def read(path: Path) -> Dataset:
    items, sha256 = read_json(find(path, "longmemeval*.json*"))
    dataset = Dataset({}, [], sha256)
    for item in items:
        name = str(item["question_id"])
        unanswerable = name.endswith("_abs")
        turns = [as_snippet(message) for message in item_messages(item)]
        marked = {
            message_id(s, t)
            for s, session in enumerate(item["haystack_sessions"])
            for t, turn in enumerate(session)
            if turn.get("has_answer") and not unanswerable
        }
        gold = [turn for turn in turns if turn.id in marked]
        if gold or unanswerable:
            dataset.haystacks[name] = turns
            question = Question(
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
