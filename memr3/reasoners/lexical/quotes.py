"""Which part of a snippet to quote: a turn of a chunk, or a few sentences of a long message."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memr3.core.sources import document_of, table_lines, written_headings
from memr3.core.spoken import turns_in
from memr3.core.types import Snippet
from memr3.models.reader.coverage import Coverage
from memr3.models.reader.relevance import from_coverage, from_text
from memr3.reasoners.lexical.judging import JudgedHit
from memr3.text.blocks import units
from memr3.text.words import terms

_WHOLE_LENGTH, _QUOTE_LENGTH, _LONGEST_CODE = 700, 200, 1500  # characters
_BODY = re.compile(r"^[^#\s]", re.MULTILINE)
_MOST_SENTENCES = 3
_MOST_JUDGED = 8
_BY_READER = 0.5
_FROM_QUESTION = 0.5  # what a reply gains of the relevance of the turn that asked


def quote(hit: JudgedHit, chosen: Sequence[JudgedHit]) -> str:
    """A short text or a piece of code whole. Of a longer text, a few sentences in a row."""
    text, asked = hit.snippet.text, hit.asked
    longest = _LONGEST_CODE if "```" in text else _WHOLE_LENGTH
    is_document = document_of(hit.snippet) is not None
    if is_document and hit.says:  # a splitter cut it, so it is no one statement
        longest = 2 * _QUOTE_LENGTH
    headings = {start for start, _ in written_headings(hit.snippet)} if is_document else set()
    # Whole, a text of several sections would be cited under the first one's heading.
    if len(text) <= longest and not any(_BODY.search(text, 0, start) for start in headings):
        return text.strip()
    # The name that leads to the next hit belongs in the quote.
    onward = [other.subject or other.terms for other in chosen if other.parent is hit]
    links = frozenset().union(
        *(its for next_ in onward for its in hit.leads.values() if next_ <= its or its <= next_)
    )
    parts = _parts(hit.snippet)
    found = [frozenset(terms(f"{part.header}{text[part.start : part.stop]}")) for part in parts]
    covered = [*map(asked.covered_by, found)]
    fits, headers = {}, {}
    for first, (start, _, header) in enumerate(parts):
        for last, (_, stop, _) in enumerate(parts[first : first + _MOST_SENTENCES], first + 1):
            share = asked.share(frozenset().union(*covered[first:last]), asked.topic)
            share += 0.5 * any(links & said for said in found[first:last])
            excess = abs(stop - start - _QUOTE_LENGTH) / (20 * _QUOTE_LENGTH)
            run = text[start:stop].strip()
            fits[run], headers[run] = share - excess, header
            # A quote stays under one heading, and within or outside a table.
            if stop in headings or (last < len(parts) and parts[last].header != header):
                break
    # Of the runs that have the question's words, the reader prefers one that gives an answer.
    runs = sorted(fits, key=lambda run: -fits[run])[:_MOST_JUDGED]
    judged = from_coverage(
        [Coverage(hit.snippet.model_copy(update={"text": headers[r] + r}), asked) for r in runs]
    )
    return max(zip(runs, judged, strict=True), key=lambda run: fits[run[0]] + _BY_READER * run[1])[
        0
    ]


class _Part(NamedTuple):
    start: int
    stop: int
    header: str = ""  # for a table's row, with a line break


def _parts(snippet: Snippet) -> list[_Part]:
    """Return the sentences, pieces of code and rows. A table's header is read with each row."""
    text, parts, done = snippet.text, [], 0
    lines = [*table_lines(snippet)]
    lines = lines if any(header for _, _, header in lines) else []
    for start, stop, header in [*lines, (len(text), len(text), None)]:
        if (between := text[done:start]).strip():
            spans = units(between, lambda part: len(part) <= 2 * _QUOTE_LENGTH)
            parts += [_Part(done + a, done + b) for a, b in spans]
        if header:
            spans = units(text[start:stop], lambda row: len(row) <= _LONGEST_CODE)
            cuts = spans if stop - start > _LONGEST_CODE else [(0, stop - start)]
            parts += [_Part(start + a, start + b, f"{header}\n") for a, b in cuts]
        done = stop
    return parts


def best_turns(question: str, snippets: Sequence[Snippet]) -> list[Snippet]:
    """Return each chunk of several turns as the turn that best fits, under the chunk's id.

    Words scattered over a whole chunk would pass for an answer.
    """
    return [_best_turn(question, snippet) for snippet in snippets]


def _best_turn(question: str, chunk: Snippet) -> Snippet:
    turns = [
        chunk.model_copy(update={"speaker": turn.speaker, "text": turn.text})
        for turn in turns_in(chunk)
        if turn.text
    ]
    if not turns:
        return chunk
    own = from_text(question, turns, is_ranked=False)
    asked = [0, *(its * turn.text.endswith("?") for its, turn in zip(own, turns, strict=True))]
    return turns[max(range(len(turns)), key=lambda n: own[n] + _FROM_QUESTION * asked[n])]
