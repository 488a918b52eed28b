"""One lasting thing that was said, and whether a later one takes its place."""

import re
from dataclasses import dataclass
from functools import cached_property

from memr3.memory.layers.standing.classifier import word_classes, words_of
from memr3.text.words import key_terms
from memr3.types import Snippet

# Word classes that only phrase a statement, and those of which an instruction picks one value.
_PHRASING = frozenset("ALWAYS NOT NOW STOP LEFT SAY REPLY NAME ALLERGY EAT PREFER LIKE".split())
_SETTINGS = frozenset(
    "LANGUAGE LENGTH UNITS DEGREES CURRENCY TONE EMOJI LAYOUT SPELLING CODE".split()
)
_NO_TOPIC = frozenset(
    key_terms(
        "keep make sure want need like rule instruction thing said told earlier previous last back "
        "go going fine ok okay free feel mind take changed usual normal way cut knock point thanks "
        "severe severely serious mild turns found lets longer instead allowed"
    )
)


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b", re.IGNORECASE)


_CONDITION = _pattern(r"(?:when|whenever|if|(?:every|each|any) ?time) [^,]+")
_FORBIDS = _pattern("not|never|no(?! matter)|avoid|without|stop|quit|skip|out of")
_ORDERS_A_STOP = _pattern(r"(?:stop|quit) (?!doing)\w+ing|no more|^do not (?!need|have)")
_ALL = _pattern("instructions|rules")
_ADDRESS = _pattern(
    "(?:call|address|refer)(?:s|ing)? (?:to )?me|go by|be(?:ing)? (?:called|addressed)|the title"
    "|nickname|llámame|nenn mich|appelle moi|chame|叫 我"
)
_OWN_NAME = _pattern("name (?:is|s)|pronouns|llamo|heiße|appelle(?! moi)")
_WITHDRAWS = _pattern(
    "(?:am|do) not(?! (?:allowed|able|eat|drink))|no longer|anymore|outgr[eo]wn?|grew out|got over"
    "|stopped|off|after all"
)
_EMPLOYER = _pattern(
    r"(?:for|with|by|joined|bei|chez|en|na) (?-i:[A-Z])\w*|for (?:an?|the)|at (?!work)\w+"
)
_ROLE = _pattern(r"as an?|work(?:ing)? in|teach|run|own|living|como|als|comme|是")
_TRADE = _pattern("(?:am|been) an?")
_NEW_JOB = _pattern("new|now|quit|lost|unemployed|redundant|between jobs|anymore|longer|现 在")
_FAVOURITE = _pattern(r"favou?rite \w+")


@dataclass(eq=False)
class Statement:
    kind: str  # a label of the classifier, "fact" or "pinned"
    source: Snippet  # the message, or a fact that has no one message
    start: int
    stop: int
    replaced_by: "Statement | None" = None

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.stop]

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(key_terms(self.text))

    @cached_property
    def topic(self) -> frozenset[str]:
        """The terms that say what it is about. For a constraint, the food, drug or illness."""
        classes, words = word_classes(), _CONDITION.sub("", self._plain).lower().split()
        if self.kind == "constraint":
            words = [w for w in words if classes.get(w) in ("FOOD", "DRUG", "ILLNESS")] or words
        telling = (word for word in words if classes.get(word) not in _PHRASING)
        return frozenset(key_terms(" ".join(telling))) - _NO_TOPIC

    @cached_property
    def condition(self) -> frozenset[str]:
        """The terms of an instruction's "when I ask about ...", if it has one."""
        clause = " ".join(_CONDITION.findall(self.text))
        return frozenset(key_terms(clause)) - set(key_terms("ask talk chat reply answer time"))

    @cached_property
    def facets(self) -> frozenset[str]:
        """What it gives a value to, of the things that have one value at a time."""
        plain, classes = self._plain, self._classes
        if self.kind == "work":
            is_change = classes & {"LEFT", "BECAME"} or _NEW_JOB.search(plain)
            found = {
                "employer": _EMPLOYER.search(plain) or "在" in plain,
                "role": "JOB" in classes or _ROLE.search(plain),
                "change": is_change,
                "trade": _TRADE.search(plain),  # perhaps a job, though not of those listed
            }
            return frozenset(name for name, is_there in found.items() if is_there)
        if self.kind == "diet":
            return classes & {"DIET", "MEAT"}
        if self.kind == "preference":
            return frozenset(found.lower().split()[1] for found in _FAVOURITE.findall(plain))
        if _OWN_NAME.search(plain):
            return frozenset(["pronouns" if "pronouns" in plain else "name"])
        return frozenset(["address"]) if _ADDRESS.search(plain) else classes & _SETTINGS

    @cached_property
    def forbids(self) -> bool:
        main = _CONDITION.sub("", self.text).split(", not ")[0]
        return bool(_FORBIDS.search(" ".join(words_of(main))))

    @cached_property
    def _plain(self) -> str:
        return ", ".join(" ".join(words_of(part)) for part in self.text.split(",")).replace(
            ",", " ,"
        )

    @cached_property
    def _classes(self) -> frozenset[str]:
        classes = word_classes()
        return frozenset(classes[w] for w in self._plain.lower().split() if w in classes)

    def replaces(self, old: "Statement") -> bool:
        """Return whether `old`, an earlier statement of the same kind, no longer holds."""
        covers = bool(old.topic) and old.topic <= self.topic
        if self.kind == "home" or self._plain == old._plain:
            return True
        if self.kind == "constraint":  # in doubt both stay, since losing one does harm
            return covers and (old.terms <= self.terms or bool(_WITHDRAWS.search(self._plain)))
        if self.kind == "work":
            if "change" not in self.facets and self.terms < old.terms:
                return False
            shared = self.facets & old.facets - {"trade"}
            return "change" in self.facets or bool(shared) or old.is_leaving
        if self.kind == "diet":
            eats_meat = "MEAT" in self.facets and not (self.forbids or "LEFT" in self._classes)
            return covers or (bool(old.facets) and ("DIET" in self.facets or eats_meat))
        if self.condition != old.condition:
            return False
        sets_again = bool(old.facets) and old.facets <= self.facets
        is_single = self.kind == "preference" or len(old.topic) <= len(old.facets) + 2
        return covers or (sets_again and is_single and not (self.forbids or old.forbids))

    @property
    def is_leaving(self) -> bool:
        return self.forbids or "LEFT" in self._classes or "lost" in self._plain

    def ended(self, instructions: list["Statement"]) -> list["Statement"]:
        """Return those of the instructions, which come oldest first, that this one withdraws."""
        orders = [one for one in instructions if one.facets.isdisjoint(("name", "pronouns"))]
        if not (self.topic or self.facets):  # "Stop doing that."
            return orders if _ALL.search(self._plain) else orders[-1:]

        def fit(old: Statement) -> float:
            shared = len(self.topic & old.terms) / (len(self.topic) or 1)
            same_facet = self.facets & old.facets
            return shared + 0.5 * bool(same_facet and (shared or "address" in same_facet))

        best = max(map(fit, orders), default=0)
        return [one for one in orders if fit(one) == best >= 0.5]

    def is_an_order(self, ended: list["Statement"]) -> bool:
        """Return whether a withdrawal, such as "Stop using emojis", is an instruction itself."""
        orders = bool(self.topic and _ORDERS_A_STOP.search(self._plain))
        return orders and all(old.forbids for old in ended)
