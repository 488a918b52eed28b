"""LoCoMo (Maharana et al. 2024): ten long conversations, with questions in five categories."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from memr3.errors import MemR3Error, MemR3Warning
from memr3.eval.cache import cache_folder
from memr3.eval.data import Dataset, Question, as_snippet
from memr3.eval.datasets.download import Pinned, fetch
from memr3.eval.datasets.files import find, read_json
from memr3.importers.formats.locomo import sample_messages

DATA = Pinned(
    "LoCoMo (Maharana et al. 2024)",
    "https://raw.githubusercontent.com/snap-research/locomo/"
    "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json",
    "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4",
    "CC BY-NC 4.0: non-commercial use, with credit",
)
AUDIT = Pinned(
    "the audit of LoCoMo's gold answers (dial481/locomo-audit)",
    "https://raw.githubusercontent.com/dial481/locomo-audit/9493fb4/errors.json",
    "f298ef46263fada20688a1d672be37d4f488c6da3b19343eea55ae5c1b5fe55e",
    DATA.licence,
)
AUDIT_FILE = "audit-errors.json"
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}

_TURN = re.compile(r"D:?(\d+):(\d+)")


def download() -> Path:
    folder = cache_folder("data", "locomo")
    path = fetch(DATA, folder / "locomo10.json")
    try:
        fetch(AUDIT, folder / AUDIT_FILE)
    except MemR3Error as error:
        warnings.warn(f"the run goes on without the audit: {error}", MemR3Warning, stacklevel=1)
    return path


def read(path: Path) -> Dataset:
    path = find(path, "locomo*.json*")
    samples, sha256 = read_json(path)
    dataset = Dataset({}, [], sha256)
    disputed = _disputed(path.with_name(AUDIT_FILE), dataset)
    for number, sample in enumerate(samples):
        name = str(sample["sample_id"])
        turns = {message.id: as_snippet(message) for message in sample_messages(sample)}
        dataset.haystacks[name] = list(turns.values())
        for place, item in enumerate(sample["qa"]):  # by place, since question texts repeat
            adversarial = item["category"] == 5
            gold = [turns[id_] for id_ in turn_ids(item.get("evidence") or []) if id_ in turns]
            if gold or adversarial:
                question = Question(
                    id=f"{name}/{place}",
                    haystack=name,
                    text=item["question"],
                    category=CATEGORIES[item["category"]],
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


def tuning_half(conversations: list[str]) -> list[str]:
    return conversations[: len(conversations) // 2]


def _disputed(audit: Path, dataset: Dataset) -> set[tuple[str, str]]:
    if not audit.is_file():
        dataset.notes.append(f"No {AUDIT_FILE} lay beside the data, so no audit is applied.")
        return set()
    faults, dataset.audit_sha256 = read_json(audit)
    return {
        (fault["question_id"], fault["question"])
        for fault in faults
        if fault["error_type"] != "WRONG_CITATION"  # those answers are right
    }
