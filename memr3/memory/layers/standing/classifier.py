"""Tells what kind of thing a clause says: logistic regressions over words and word classes.

eval/standing/train.py fits the weights to invented, model-labelled examples.
"""

import re
from functools import cache
from hashlib import blake2b
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LABELS = (
    *("constraint", "instruction", "home", "work", "diet", "preference"),
    "end",  # withdraws an instruction
    "frame",  # what follows in the message is quoted or supposed
    *("play", "unplay"),  # a role-play starts or stops
)
WEIGHTS = Path(__file__).with_name("weights.npz")

_CLASSES = Path(__file__).with_name("word_classes.txt")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|:$")
_SHORT_FORMS = {
    "can't": "can not",
    "cant": "can not",
    "cannot": "can not",
    "won't": "will not",
    "dont": "do not",
    "im": "i am",
    "ive": "i have",
    "let's": "lets",
    "any more": "anymore",
    "any time": "anytime",
    "plant-based": "plantbased",
    "plant based": "plantbased",
    "role-play": "roleplay",
    "role play": "roleplay",
    "n't": " not",
    "'m": " am",
    "'ve": " have",
    "'d": " would",
    "'ll": " will",
    "'re": " are",
}
_SHORT = re.compile(
    r"\b(?:can'?t|cannot|won't|dont|im|ive|let's|any more|any time|role[- ]play|plant[- ]based)\b"
    r"|n't\b|'(?:m|ve|d|ll|re)\b",
    re.IGNORECASE,
)
_OPENING = re.compile(
    r"^(?:(?:and|but|so|also|oh|ok|okay|well|hey|hi|hmm|anyway|btw|by the way|fyi|plus|because"
    r"|since(?= i\b)|yes|yeah|(?:remember|note|know|considering|given|(?:keep|bear) in mind"
    r"|do not forget)(?: that)?(?=,? (?:i|my)\b)|do me a favou?r and|these days|nowadays"
    r"|just so you (?:know|are aware)"
    r"|(?:last|this|in|on|as of|by|a|\w+(?= \w+ ago)) \w+(?: ago)?(?=,? (?:i|we)\b))\b\W*)+(?=\w)",
    re.IGNORECASE,
)
_FILLERS = frozenset(
    "just really actually also still please pls kindly totally definitely very kinda recently "
    "finally currently officially already basically honestly usually generally tend".split()
)
_AUXILIARIES = frozenset("i we am are is have has been do did a an the to".split())
_LEAST_ODDS = -0.5  # as a logarithm; new wording scores lower than the examples do
_MOST_WORDS = 14  # the opening says what kind of clause it is
_PAIRED = 7  # the first classes of a clause, each of which is paired with the later ones
# A label needs one of its cues: a class, a word, or two in a row. They rule out clauses that are
# unlike any example, on which the regressions would only guess.
_CUES = {
    label: frozenset(cues.split("|"))
    for label, cues in {
        "constraint": "ALLERGY|ILLNESS|DRUG|FOOD|diagnosed|suffer|NOT EAT|stairs|walk|drive|swim"
        "|fly|NOT hear|NOT see|lift|of hearing|pressure|vision|reader|aid|dog|scooter|inhaler"
        "|stand for|sabbath|shabbat|fear|病|压|喘",
        "instruction": "ALWAYS|later ALWAYS|NOT|NAME|REPLY|LANGUAGE|UNITS|DEGREES|EMOJI|only|rule"
        "|habit|now on|here on|point on|when|all|go by|called|calls|avoid|everything|if|unless|后"
        "|whatever|from today|addressed|general",
        "home": "LIVE|MOVED|home|move|moving|relocating|settling|left|swapped|address|place|flat"
        "|house|apartment|local|located|Name NOW",
        "work": "WORK|JOB|LEFT|BECAME Name|BECAME at|BECAME to|BECAME by|quit|run a|own a|run MY"
        "|teach|jobs|redundant|a living|MY living|am a|am an|NOW a|first day|上 班|我 是",
        "diet": "DIET|REGIME|EAT|MEAT|FOOD",
        "preference": "PREFER|LIKE|NOT stand|ALWAYS|only|更",
        "end": "STOP|need|NOT have|anymore|longer|again|back|mind|rule|instruction|cut|knock|lose"
        "|allowed|deja|auf|arrête|pare|再",
        "play": "roleplay|roleplaying|rp|pretend|pretending|character|act out|a scene|game where"
        "|role|improv|will PLAY the|will PLAY a|^ YOU PLAY|YOU be the|will be the|am PLAY a"
        "|simulate|rehearse|adventure|d d|this game|扮|rol|rollenspiel",
    }.items()
}


@cache
def word_classes() -> dict[str, str]:
    """Return each listed word's class."""
    rows = (line.partition(": ") for line in _CLASSES.read_text("utf-8").splitlines())
    return {word: name for name, _, words in rows if name.isupper() for word in words.split()}


def words_of(clause: str) -> list[str]:
    """Return the words, with short forms written out, and no "by the way" or "really"."""
    text = _SHORT.sub(lambda form: _SHORT_FORMS.get(form[0].lower(), ""), clause.replace("’", "'"))
    words = _WORD.findall(_OPENING.sub("", text.strip()))
    return [word for word in words if word.lower() not in _FILLERS]


def features(clause: str) -> set[str]:
    words, classes = words_of(clause), word_classes()
    lower = ["^", *(word.lower() for word in words), "$"]
    general = [classes.get(word, word) for word in lower]
    for at, word in enumerate(words[1:], 2):
        if word[0].isupper() and general[at] == lower[at]:
            general[at] = "Name"
    later = {f"later {word}" for word in general[_MOST_WORDS:] if word in ("ALWAYS", ":")}
    lower, general = lower[:_MOST_WORDS], general[:_MOST_WORDS]
    marked = [word for word in general if word[0].isupper()][:_PAIRED]
    # Who it is about and the first word that is no auxiliary, as in "I WORK" for "I have worked".
    pairs = zip(lower[1:], general[1:], strict=True)
    verb = next((name for word, name in pairs if word not in _AUXILIARIES), "")
    head = f"^{general[1]}>{verb}"
    return {
        *later,
        *lower,
        *marked,
        *map(" ".join, pairwise(lower)),
        *map(" ".join, pairwise(general)),
        *map(" ".join, zip(general, general[1:], general[2:], strict=False)),
        *map("..".join, combinations(marked, 2)),
        *(f"^{general[1]}..{word}" for word in marked),
        *(f"{head}..{word}" for word in ("", *marked)),
    }


def labels_of(clause: str) -> list[str]:
    """Return the labels that are likely, and for which the clause has a cue."""
    (rows, weights), found = _model(), features(clause)
    odds = weights[[rows[name] for name in found if name in rows]].sum(axis=0)
    likely = (label for label, odd in zip(LABELS, odds.tolist(), strict=True) if odd > _LEAST_ODDS)
    return [one for one in likely if one not in _CUES or found & _CUES[one]]


@cache
def version() -> str:
    """Return a digest that changes with the model."""
    return blake2b(WEIGHTS.read_bytes() + _CLASSES.read_bytes(), digest_size=6).hexdigest()


@cache
def _model() -> tuple[dict[str, int], NDArray[np.float32]]:
    with np.load(WEIGHTS) as stored:
        names = stored["features"].tobytes().decode().split("\n")
        return {name: row for row, name in enumerate(names)}, stored["weights"] * stored["step"]
