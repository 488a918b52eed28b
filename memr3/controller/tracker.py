"""Evidence and gaps. Whatever a reasoner proposes, evidence stays grounded and only grows."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from memr3.core.sources import header_of, source_of
from memr3.core.spoken import turns_in
from memr3.core.types import Evidence, Gap, Snippet, Step
from memr3.reasoners.protocol import Finding, NewGap, Reading

_CITATION = re.compile(r"(\s*)[\[【]\s*([A-Za-z]\d+(?:\s*[,;，、]\s*[A-Za-z]\d+)*)\s*[\]】]")
_LABEL = re.compile(r"[A-Za-z]\d+")
_GAP_ID = re.compile(r"g\d{1,3}(?:\.\d{1,3}){0,4}", re.ASCII)
_MOST_OPEN_GAPS = 12
# Where a quote may leave words out: at an ellipsis, or between two of its sentences.
_OMISSION = re.compile(r"\.{3}|…|[.!?]\s|[。！？]")
# Punctuation that changes a number's value: a minus sign, a separator, a percent sign.
_IN_NUMBER = re.compile(r"(?<!\w)[-−.](?=\d)|(?<=\d)\W(?=\W*\d)|%")
# Punctuation that joins, as in 3.5, 10:30, -5 or can't.
_JOINED = re.compile(r"(?<=\d)[.,:]\d|(?<=\d[.,:])\d|(?<=(?<!\w)[-−])\d|(?<=\w)['’]\w")


class Tracker:
    """Replays a run's steps, and writes what a new reading changes into the step in hand."""

    def __init__(self, question: str, steps: Sequence[Step]) -> None:
        taken = [snippet for step in steps for snippet in step.snippets]
        opened = {snippet.id for snippet in taken if not snippet.cut_from}
        self.snippets = [one for one in taken if not (one.cut_from and one.id in opened)]
        self.evidence = [item for step in steps for item in step.evidence]
        self._recorded = {gap.id: gap for step in steps for gap in step.gaps}
        self._gaps = dict(self._recorded) or {"g1": Gap(id="g1", text=question)}
        self._ids: dict[str, str | None] = {item.id: item.id for item in self.evidence}
        self.lists: dict[str, list[str]] = {}  # open gaps, each with its items so far

    @property
    def open_gaps(self) -> list[Gap]:
        return [gap for gap in self._gaps.values() if not gap.closed_by]

    def changed_gaps(self) -> list[Gap]:
        return [gap for gap in self._gaps.values() if self._recorded.get(gap.id) is not gap]

    def apply(self, reading: Reading, step: Step) -> None:
        sources = [*step.snippets, *self.snippets]
        # Quotes first, since an inference may name one that comes after it.
        findings = sorted(reading.findings, key=lambda f: not f.quote and bool(f.based_on))
        for finding, item in [(one, self._add_evidence(one, sources, step)) for one in findings]:
            if item:  # of two that replace each other, the first stands
                replaced = self._known(finding.supersedes)
                spared = [e.id for e in self.evidence if e is item or item.id in e.supersedes]
                item.supersedes = [id_ for id_ in replaced if id_ not in spared]
        opened = [gap for gap in reading.opened if gap.text.strip()]
        if opened and not self._recorded and not any(gap.parent in self._gaps for gap in opened):
            self._gaps.clear()  # the first reading names the question's parts
        were_open = [gap.id for gap in self.open_gaps]
        # A reply may also name a gap by its number in the run, as g3 for g2.1.
        names = {f"g{n}": id_ for n, id_ in enumerate(self._gaps, 1)} | {i: i for i in self._gaps}
        closed: dict[str, list[str]] = {}
        for name, labels in reading.closed.items():
            if (gap_id := names.get(name)) in were_open and (closed_by := self._intact(labels)):
                (self.lists if name in reading.lists else closed)[gap_id] = closed_by
        self.close(closed)
        for new in opened:
            self._open(new, were_open)

    def close(self, closed: Mapping[str, list[str]]) -> None:
        """Close these gaps by their evidence ids, and with each its sub-gaps."""
        were_open = [gap.id for gap in self.open_gaps]
        for gap in self.open_gaps:  # a parent comes before its sub-gaps
            inherited = self._gaps[gap.parent].closed_by if gap.parent in were_open else []
            if closed_by := closed.get(gap.id) or inherited:
                self._gaps[gap.id] = gap.model_copy(update={"closed_by": closed_by})

    def cite(self, text: str) -> str:
        """Turn a reasoner's citations into evidence ids, and remove those that name none."""
        ids = {item.id: item.id for item in self.evidence} | self._ids

        def real(match: re.Match[str]) -> str:
            named = dict.fromkeys(filter(None, map(ids.get, _LABEL.findall(match[2]))))
            cited = "".join(f"[{id_}]" for id_ in named)
            return match[1] + cited if cited else ""

        def only_real(match: re.Match[str]) -> str:
            return match[0] if any(match[2] == item.id for item in self.evidence) else ""

        text = _CITATION.sub(real, text)
        while text != (cleaned := _CITATION.sub(only_real, text)):  # "[e[n7]9]" leaves "[e9]"
            text = cleaned
        return text.strip()

    def _known(self, labels: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._ids.get, labels))))

    def _intact(self, labels: Sequence[str]) -> list[str]:
        """Return the evidence that `labels` name, or nothing if a piece of it was dropped."""
        return (
            [] if any(self._ids.get(label, "") is None for label in labels) else self._known(labels)
        )

    def _add_evidence(
        self, finding: Finding, sources: Sequence[Snippet], step: Step
    ) -> Evidence | None:
        """Return the evidence if it is grounded and new."""
        item = self._ground(finding, sources)
        if item is None:
            step.dropped += 1
            self._ids[finding.label] = None
            return None
        for earlier in self.evidence:
            same_source = (earlier.snippet_id, earlier.quote) == (item.snippet_id, item.quote)
            if same_source and (item.quote or earlier.claim == item.claim):
                self._ids[finding.label] = earlier.id
                return None
        self.evidence.append(item)
        step.evidence.append(item)
        self._ids[finding.label] = item.id
        return item

    def _ground(self, finding: Finding, sources: Sequence[Snippet]) -> Evidence | None:
        next_id, claim = f"e{len(self.evidence) + 1}", finding.claim.strip()
        if found := _locate(finding, sources):
            snippet, quote = found
            place = snippet.text.find(quote)
            return Evidence(
                id=next_id,
                claim=claim or quote,
                quote=quote,
                snippet_id=snippet.id,
                speaker=speaker_of(quote, snippet),
                time=snippet.time,
                source=source_of(snippet, place),
                header=header_of(snippet, place),
            )
        claim = self.cite(claim)  # a quoted answer shows it as it is
        if claim and (based_on := self._intact(finding.based_on)):
            return Evidence(id=next_id, claim=claim, based_on=based_on)
        return None

    def _open(self, new: NewGap, parents: list[str]) -> None:
        text = new.text.strip()
        known = any(gap.text.casefold() == text.casefold() for gap in self._gaps.values())
        if known or len(self.open_gaps) >= _MOST_OPEN_GAPS:
            return
        numbered = (f"g{number}" for number in count(len(self._gaps) + 1))
        wanted = [new.id] if new.id and _GAP_ID.fullmatch(new.id) else []
        gap_id = next(name for name in chain(wanted, numbered) if name not in self._gaps)
        closed_by = self._intact(new.closed_by)
        if new.is_list and closed_by:
            self.lists[gap_id], closed_by = closed_by, []
        parent = new.parent if new.parent in parents else next(iter(parents), None)
        self._gaps[gap_id] = Gap(id=gap_id, text=text, parent=parent, closed_by=closed_by)


def _locate(finding: Finding, sources: Sequence[Snippet]) -> tuple[Snippet, str] | None:
    named = next((snippet for snippet in sources if snippet.id == finding.snippet_id), None)
    if named and (quote := source_words(finding.quote or finding.claim, named.text)):
        return named, quote
    # The right words under the wrong label still have a source, if only one snippet holds them.
    quote = (finding.quote or "").strip()
    holders = {snippet.id: snippet for snippet in sources if quote and holds(snippet.text, quote)}
    return (holders.popitem()[1], quote) if len(quote) > 3 and len(holders) == 1 else None


def source_words(quote: str, text: str) -> str | None:
    """Return the part of `text` that `quote` stands for, or None if their words differ."""
    quote = quote.strip()
    parts = [letters for part in _OMISSION.split(quote) if (letters := _letters(part)[0])]
    if holds(text, quote) and (parts or quote == text.strip()):
        return quote or None
    letters, places = _letters(text)

    def spans(part: str) -> list[tuple[int, int]]:
        found = (match.start() for match in re.finditer(f"(?={re.escape(part)})", letters))
        every = ((places[at], places[at + len(part) - 1] + 1) for at in found)
        return [span for span in every if _is_whole(text, *span)]

    candidates = [spans(part) for part in parts]
    end = 0
    for found in candidates:  # the earliest end of all parts in their order
        if not (end := next((stop for start, stop in found if start >= end), 0)):
            return None
    first = end
    for found in reversed(candidates):  # and the latest start for that end
        start, stop = max(span for span in found if span[1] <= first)
        if _is_one_word(text[stop:first]):
            return None  # no one shortens a quote by one word, and it may be "not"
        first = start
    return text[first:end] or None


def holds(text: str, quote: str) -> bool:
    """Return whether `quote` stands in `text` exactly, with no word or number cut short."""
    starts = (match.start() for match in re.finditer(f"(?={re.escape(quote)})", text))
    return any(_is_whole(text, start, start + len(quote)) for start in starts)


def speaker_of(quote: str, snippet: Snippet) -> str | None:
    """Return who said `quote`. In a chunk of "Name: text" turns, the turn in which it starts."""
    if snippet.speaker:
        return snippet.speaker
    place = snippet.text.find(quote)
    return next((turn.speaker for turn in turns_in(snippet)[::-1] if turn.start <= place), None)


def _letters(text: str) -> tuple[str, list[int]]:
    """Return the characters that carry meaning, folded, and the place of each in `text`."""
    in_number = {match.start() for match in _IN_NUMBER.finditer(text)}
    kept = [
        (letter, place)
        for place, character in enumerate(text)
        if place in in_number or unicodedata.category(character).startswith(("L", "M", "N", "Sc"))
        for letter in unicodedata.normalize("NFKD", character.casefold())
    ]
    return "".join(letter for letter, _ in kept), [place for _, place in kept]


def _is_one_word(text: str) -> bool:
    words = [letters for word in text.split() if (letters := _letters(word)[0])]
    return len(words) == 1 and len(words[0]) <= 8  # a longer run may be a sentence with no spaces


def _is_whole(text: str, start: int, stop: int) -> bool:
    return not (_splits_word(text, start) or _splits_word(text, stop))


def _splits_word(text: str, place: int) -> bool:
    """Scripts without case may have no spaces either, so in those only a number can be split."""
    pair = text[place - 1 : place + 1] if place else ""
    inside = len(pair) == 2 and all(c.isnumeric() or c.lower() != c.upper() for c in pair)
    return inside or bool(_JOINED.match(text, place))
