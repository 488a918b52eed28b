"""MuSiQue (Trivedi et al. 2022) and HotpotQA (Yang et al. 2018): questions over one corpus.

The corpus is every passage that any question lists, and `corpus.json` if it lies beside them.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from memr3.eval.data import Dataset, Question, digest
from memr3.eval.datasets.files import find, read_json
from memr3.types import Snippet

_CORPUS = "corpus"


def read_musique(path: Path) -> Dataset:
    items, more, sha256 = _files(path)
    passages = [_passage(entry["title"], entry["text"]) for entry in more or []]
    questions = []
    for item in items:
        listed = [_passage(p["title"], p["paragraph_text"]) for p in item["paragraphs"]]
        passages += listed
        gold = [
            p for p, raw in zip(listed, item["paragraphs"], strict=True) if raw["is_supporting"]
        ]
        if item.get("answerable", True):
            questions.append(_question(item["id"], item, f"{item['id'][0]}-hop", gold))
    return _dataset(passages, questions, sha256)


def read_hotpotqa(path: Path) -> Dataset:
    items, more, sha256 = _files(path)
    listed = [*(more or {}).items(), *(entry for item in items for entry in item["context"])]
    passages = {title: _passage(title, "".join(sentences)) for title, sentences in listed}
    questions = [
        _question(
            item["_id"], item, item["type"], [passages[t] for t, _ in item["supporting_facts"]]
        )
        for item in items
    ]
    return _dataset(passages.values(), questions, sha256)


def _files(path: Path) -> tuple[Any, Any, str]:
    path = find(path, "questions.json*")
    items, sha256 = read_json(path)
    if not (corpus := path.with_name("corpus.json")).is_file():
        return items, None, sha256
    more, corpus_sha256 = read_json(corpus)
    return items, more, digest([sha256, corpus_sha256])


def _passage(title: str, text: str) -> Snippet:
    return Snippet(id=digest([title, text])[:16], text=f"{title}\n{text}")


def _question(id_: str, item: Any, category: str, gold: list[Snippet]) -> Question:
    return Question(
        id=id_,
        haystack=_CORPUS,
        text=item["question"],
        category=category,
        gold=list({passage.id: passage for passage in gold}.values()),
        answers=[item["answer"], *item.get("answer_aliases", [])],
    )


def _dataset(passages: Iterable[Snippet], questions: list[Question], sha256: str) -> Dataset:
    # The files keep one question's passages together. In that order, a hit's neighbours would
    # give the gold away, so the corpus goes in the order of its hashes.
    by_id = {passage.id: passage for passage in passages}
    return Dataset({_CORPUS: [by_id[id_] for id_ in sorted(by_id)]}, questions, sha256)
