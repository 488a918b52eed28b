"""Where another backend's hits stand beside each other, as far as their fields tell."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from math import ceil

from memr3.core.sources import document_of, header_of, part_of
from memr3.core.spoken import turns_in
from memr3.core.times import DAY, instant
from memr3.core.types import Snippet

OUT_OF_REACH = 4  # with this many texts between them, two are no neighbours to any signal

_COUNTERS = ("chunk_index", "chunk_number", "chunk_id", "chunk", "turn", "seq_num", "index")
_COUNTED_ID = re.compile(r"(.*?)([0-9]{1,7})", re.DOTALL)
_TELLING = 10  # hits
_PAUSE = 300  # seconds, for each message that may lie unseen between two hits


def threads(hits: Sequence[Snippet]) -> dict[Hashable, list[tuple[int, int]]]:
    """Group hits that were said or written together, each group in its order.

    A pair is a hit's index, and about how many texts that were not fetched lie just before it.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, hit in enumerate(hits):
        groups.setdefault(_thread(hit), []).append(index)
    return {name: list(_in_order(hits, group)) for name, group in groups.items()}


def with_table_headers(hits: Sequence[Snippet]) -> list[Snippet]:
    """Give the rows that open a hit the header from the hits that are known to lie just before."""
    found = list(hits)
    for thread in threads(hits).values() if any("|" in hit.text for hit in hits) else ():
        own = [hits[index] for index, _ in thread]
        if not (_by_offset(own) or _by_count(own)):  # times do not tell what lies between
            continue
        for (before, _), (index, unseen) in pairwise(thread):
            last, hit = found[before], hits[index]
            if unseen or hit.speaker or part_of(last) != part_of(hit):
                continue
            if header := _carried_header(last, hit):
                metadata = {"table_header": header} | hit.metadata
                found[index] = hit.model_copy(update={"metadata": metadata})
    return found


def is_running_text(hits: Sequence[Snippet]) -> bool:
    """Return whether hits are from talk or from long documents, rather than each a text apart."""
    first = hits[:_TELLING]
    chunks_of_talk = sum(bool(turns_in(hit)) for hit in first)
    if any(hit.speaker for hit in hits) or 2 * chunks_of_talk > len(first):
        return True
    sizes = Counter(map(_thread, hits))
    return 2 * sum(sizes[_thread(hit)] > 2 for hit in first) > len(first)


def _carried_header(last: Snippet, hit: Snippet) -> str | None:
    """Return the header of the row that opens `hit`, which follows `last` or overlaps its end."""
    start, last_start = _number(hit, "start_index"), _number(last, "start_index")
    stop = None if start is None or last_start is None else start - last_start
    before = last.text[:stop].rstrip()
    joined = last.model_copy(update={"text": f"{before}\n{hit.text}" if before else hit.text})
    return header_of(joined, len(joined.text) - len(hit.text))


def _thread(hit: Snippet) -> Hashable:
    """As in the store, a day's chat belongs together, and a text with no speaker stands alone."""
    if name := hit.session or hit.metadata.get("session") or document_of(hit):
        return hit.metadata.get("backend"), str(name)
    return ("day", hit.time and instant(hit.time) // DAY) if hit.speaker else hit.id


def _in_order(hits: Sequence[Snippet], group: list[int]) -> Iterator[tuple[int, int]]:
    own = [hits[index] for index in group]
    if (spans := _spans(own)) is None:
        yield from ((index, OUT_OF_REACH * bool(own[0].speaker)) for index in group)
        return
    ordered = sorted(zip(spans, group, strict=True))
    for ((_, stop), _), ((start, _), index) in pairwise([((0, 0), 0), *ordered]):
        yield index, min(max(ceil(start - stop), 0), OUT_OF_REACH)


Spans = list[tuple[float, float]] | None  # each hit's start and stop, counted in texts


def _spans(hits: list[Snippet]) -> Spans:
    return _by_offset(hits) or _by_count(hits) or _by_time(hits)


def _by_offset(hits: list[Snippet]) -> Spans:
    """A splitter's `start_index` counts characters, afresh on each page and under each heading."""
    starts = [_number(hit, "start_index") for hit in hits]
    if None in starts:
        return None
    size, spans = max(len(hit.text) for hit in hits), []
    pages = [_number(hit, "page", "page_number", "page_label") or 0 for hit in hits]
    page = max((start or 0) + len(hit.text) for start, hit in zip(starts, hits, strict=True))
    section = (max(pages) + 1) * page + OUT_OF_REACH * size  # their order is unknown
    sections: dict[Hashable, int] = {}
    texts: dict[int, str] = {}
    for hit, start, number in zip(hits, starts, pages, strict=True):
        at = sections.setdefault(part_of(hit)[1:], len(sections)) * section
        at += number * page + (start or 0)
        if texts.setdefault(at, hit.text) != hit.text:  # they were not cut from one text
            return None
        spans.append((at / size, (at + len(hit.text)) / size + 0.1))  # a splitter drops blank lines
    return spans


def _by_count(hits: list[Snippet]) -> Spans:
    """A counter in the metadata, or ids that differ only in a last number, as D1:9 and D1:10."""
    counts = [_number(hit, *_COUNTERS) for hit in hits]
    if None in counts:
        found = [_COUNTED_ID.fullmatch(hit.id) for hit in hits]
        if len({id_ and id_[1] for id_ in found}) > 1:
            return None
        counts = [id_ and int(id_[2]) for id_ in found]
    known = {count for count in counts if count is not None}
    return [((count or 0) - 1, count or 0) for count in counts] if len(known) == len(hits) else None


def _by_time(hits: list[Snippet]) -> Spans:
    times = [instant(hit.time) / _PAUSE for hit in hits if hit.time]
    if len(times) < len(hits) or 2 * len(set(times)) <= len(times):  # a session's date tells none
        return None
    return [(time, time + 1) for time in times]


def _number(hit: Snippet, *keys: str) -> int | None:
    values = (str(hit.metadata.get(key)) for key in keys)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 12), None)
