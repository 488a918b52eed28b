"""The data sets by name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from memr3.errors import InputError, MemR3Error
from memr3.eval.data import Dataset
from memr3.eval.datasets import beam, locomo, longmemeval, multihop, own

READERS: dict[str, Callable[[Path], Dataset]] = {
    "locomo": locomo.read,
    "longmemeval": longmemeval.read,
    "beam": beam.read,
    "musique": multihop.read_musique,
    "hotpotqa": multihop.read_hotpotqa,
    "jsonl": own.read,
}
_TUNING_HALVES = {"locomo": locomo.tuning_half, "beam": beam.tuning_half}


def load(name: str, path: Path | None, split: str = "all") -> Dataset:
    """`path` is a file, the data set's folder, or a folder that has one named after it."""
    if name not in READERS:
        raise InputError(
            f"there is no data set {name!r}. Give one of {', '.join(READERS)}, "
            "or the path of a .jsonl file or of a .toml experiment."
        )
    if split != "all" and name not in _TUNING_HALVES:
        raise InputError(f"only locomo and beam have a {split} split. Leave the split out.")
    if path is None and name != "locomo":
        raise InputError(f"{name} is not downloaded for you. Give its file with --data.")
    path = locomo.download() if path is None else path.expanduser()
    if not path.exists():
        raise InputError(f"there is no file or folder at {path}. Check --data.")
    try:
        dataset = READERS[name](path / name if (path / name).is_dir() else path)
    except MemR3Error:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else f"{error}"[:200]
        raise InputError(f"{path} is not in {name}'s format: {problem}. Check --data.") from error
    seen: set[str] = set()
    for question in dataset.questions:
        if question.id in seen:
            raise InputError(f"{path} has two questions with the id {question.id!r}. Rename one.")
        seen.add(question.id)
    return dataset if split == "all" else half(dataset, name, split)


def half(dataset: Dataset, name: str, split: str) -> Dataset:
    """The conversations of the "tune" or the "test" split, with their questions."""
    tuning = _TUNING_HALVES[name](list(dataset.haystacks))
    kept = {key: v for key, v in dataset.haystacks.items() if (key in tuning) == (split == "tune")}
    if not kept:
        raise InputError(f"the data has no conversation of {name}'s {split} split. Check --data.")
    questions = [question for question in dataset.questions if question.haystack in kept]
    return replace(dataset, haystacks=kept, questions=questions)
