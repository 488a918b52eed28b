"""Small numbers as people write them."""

_ENGLISH = "one two three four five six seven eight nine ten eleven twelve".split()
_VALUES = {word: n for n, word in enumerate(_ENGLISH, 1)} | {"a": 1, "an": 1}
_DIGITS = {digit: n for n, digit in enumerate("一二三四五六七八九", 1)} | {"两": 2, "兩": 2}

ENGLISH_NUMBER = rf"(?:\d{{1,3}}|{'|'.join(_VALUES)})"
CHINESE_NUMBER = (
    r"(?:\d{1,3}|[一二三四五六七八九]?十[一二三四五六七八九]?|[一二两兩三四五六七八九])"
)


def read_number(text: str) -> int:
    """The value of a match of either pattern."""
    if text.isdecimal():
        return int(text)
    if "十" in text:
        tens, _, units = text.partition("十")
        return 10 * _DIGITS.get(tens, 1) + _DIGITS.get(units, 0)
    return _DIGITS.get(text) or _VALUES[text.lower()]
