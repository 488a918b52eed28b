"""Dates whose month is named in a language other than English: "3 de mayo", "im Mai", "в мае".

The names in months.json are those of Unicode's CLDR; tests/text/cldr_months.py writes the file.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from memr3.text.languages import has_english_word
from memr3.text.periods import MONTHS
from memr3.text.stems import folded
from memr3.text.words import WORD

# CLDR has no case endings for "in" and "from", which these languages add to the name.
_ENDINGS = {"fi": "ssa sta n", "hu": "ban ben tol i", "tr": "da de ta te dan den tan ten"}
_VOWELS = "aeiouyаеиіоуюяй"
_DAY_BEFORE = re.compile(r"(?<![\w.,:])(\d{1,2})(?:\.|er|º|°|-?го)? ?(?:de |di |d['’])?$")
_YEAR_BEFORE = re.compile(r"\b((?:19|20)\d\d)\.? $")
_DAY_AFTER = re.compile(r" (\d{1,2})\b")
_YEAR_AFTER = re.compile(r",? (?:del? |di )?((?:19|20)\d\d)\b")
# A short name, such as Italian's "never" and French's May, needs a number or one of these.
_PREPOSITION = re.compile(
    r"\b(?:(?P<of_time>en|em|im|в)|a|ab|au|anfang|bis|bulan|de|début|depuis|desde|di|ende|fin|i|in"
    r"|în|mitte|nel|od|seit|sinds|u|ve?|we?|до|за|конце|на|начале|през|с|у) $",
    re.IGNORECASE,
)
_MONTH_OF = re.compile(r" ayı")  # Turkish: "Mart ayında"


class _Month(NamedTuple):
    number: int
    capitalised: bool


def foreign_dates(text: str) -> Iterator[tuple[tuple[int, int], dict[str, str | None]]]:
    """Yield each date's place in the text, with its year, month and day in digits."""
    if text.isascii() and has_english_word(text):
        return
    for word in WORD.finditer(text):
        if not (month := _month_named(folded(word[0].casefold()))):
            continue
        start, stop = word.span()
        before = max(0, start - 12)
        day, year = _DAY_BEFORE.search(text, before, start), _YEAR_AFTER.match(text, stop)
        if not (day or year) and (year := _YEAR_BEFORE.search(text, before, start)):
            day = _DAY_AFTER.match(text, stop)  # "2024. május 3."
        if numbers := [match for match in (day, year) if match]:
            start = min(start, *(match.start() for match in numbers))
            stop = max(stop, *(match.end() for match in numbers))
        elif not _stands_alone(word, month):
            continue
        digits = {"year": year and year[1], "month": str(month.number), "day": day and day[1]}
        yield (start, stop), digits


def _stands_alone(word: re.Match[str], month: _Month) -> bool:
    """Whether a name with no number is a month, and not Julio, Mars or a jar of mayo."""
    text, name, start = word.string, word[0], word.start()
    preposition = _PREPOSITION.search(text, max(0, start - 12), start)
    if name[0].isupper() and start and not month.capitalised:
        return bool(preposition and preposition["of_time"])
    if name[0] > "\u052f":  # a script with no capitals
        return True
    if name.isascii():
        is_unmistakable = len(name) > 6 and not name.title().startswith(tuple(MONTHS))
    else:
        is_unmistakable = len(name) > 3
    has_cue = preposition or _MONTH_OF.match(text, word.end())
    return bool(has_cue or is_unmistakable) and not has_english_word(text)


def _month_named(word: str) -> _Month | None:
    word = re.sub(r"['’]", "", word)
    # Hebrew and Arabic write "in" and "from" as the name's first letter.
    return _names().get(word) or _names().get(re.sub("^[במלبل]", "", word))


@cache
def _names() -> dict[str, _Month]:
    """Return each folded name's month. A name that languages give to two months is left out."""
    languages = json.loads(Path(__file__).with_name("months.json").read_bytes())
    exact: dict[str, set[_Month]] = {}
    declined: dict[str, set[_Month]] = {}
    for code, months in languages.items():
        for number, names in enumerate(months.split(), 1):
            for name in names.split("/"):
                month, word = _Month(number, name[0].isupper()), folded(name.casefold())
                exact.setdefault(word, set()).add(month)
                if code in _ENDINGS:
                    forms = [word + ending for ending in _ENDINGS[code].split()]
                elif code == "el":
                    forms = [word.removesuffix("σ")]
                elif word.endswith(("ego", "ого", "ага")):  # an adjective, as February is in Polish
                    forms = [word[:-3] + ending for ending in ("ym", "ому", "ым")]
                else:  # a language that lists two cases has more, which differ in the last vowel
                    declines = "/" in names and word[-1] in _VOWELS and code != "ca"
                    root = word[:-1].removesuffix("i") if word.endswith("ia") else word[:-1]
                    forms = [root + ending for ending in (*_VOWELS, "iu", "ie") if declines]
                for form in forms:
                    declined.setdefault(form, set()).add(month)
    found = (declined | exact).items()
    return {word: max(months) for word, months in found if len({m.number for m in months}) == 1}
