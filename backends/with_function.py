"""Any function from a query and k to hits, sync or async. The notes are invented."""

from memr3 import MemR3

NOTES = [
    "Ana's sister Rita drove up with a van.",
    "Ben is training for a half marathon.",
    "Rita works at the city aquarium.",
]


def search(query: str, k: int) -> list[str]:
    words = set(query.lower().split())
    return sorted(NOTES, key=lambda note: -len(words & set(note.lower().split())))[:k]


print(MemR3(search).ask("Who is Ana's sister?"))
