"""The "Export chat" texts of WhatsApp, from Android or iOS in any locale, and of LINE."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from memr3.core.messages import Message
from memr3.importers import reasons
from memr3.importers.context import FileContext
from memr3.importers.dates import CLOCK, DATE, JOIN, with_numeric_month
from memr3.importers.formats.whatsapp_text import MARKS, typed_text
from memr3.importers.ids import content, digest
from memr3.importers.input_files import InputFile
from memr3.importers.text_file import TextFile
from memr3.importers.turns import titled

# WhatsApp

_TIDY = str.maketrans("\u202f\xa0\u2009", "   ", MARKS)
_HEADER = re.compile(
    rf"[{MARKS}]*(?:\[([^\]]{{8,60}})\]\s?(?:- )?"  # iOS
    r"|(\w.{5,20}?\s\d\d?:\d\d:\d\d(?:\s[AP]M)?): "  # iOS before 2017
    rf"|((?:\d|[^\s\d]{{2,15}},? \d).{{7,58}}?)\s[{MARKS}]*[-–]\s)"  # Android
)
_STYLES: tuple[str, ...] = ("date first", "clock first", "month name")
_DATE_FIRST = re.compile(f"{DATE}{JOIN}{CLOCK}", re.I)
_CLOCK_FIRST = re.compile(f"{CLOCK}{JOIN}{DATE}", re.I)  # some locales, and text copied from a chat
# A Japanese year, R4, or a short Buddhist one: WhatsApp began in 2552, so 67 is no 1967 or 2067.
_OTHER_ERA = re.compile(r"R(\d\d?)\b|(?<=/)(5[2-9]|[67]\d)\b(?: BE)?")
_QUOTE = re.compile('["“”„«»]')
_NAME = re.compile(r"(.{1,120}?)(?::\s|\s?：|:$)")
# With no space after its colon, a name must be told from a notice's link, time or full stop.
_TIGHT_NAME = re.compile(r'(\+[^:]{6,24}|(?:[^\s:"“„«]+\s?){1,4}+):(?!//|\s|\.$|(?<=\d:)\d\d\b)')
_NAMED_FILE = re.compile(
    r"(?:(?:\w+ ){1,2}WhatsApp|WhatsApp[- ]\w+) (?:-|[^\W\d]{1,6}) (.+)"
    r"|(.+) ile WhatsApp Sohbeti|[与與](.+)的 ?WhatsApp ?\w+|(.+)とのWhatsApp ?\w+",
    re.I,
)
_QUOTED_LAST = re.compile(r'["“„«]([^"“”„«»]{1,100})["”“»][^"“”„«»]*$')


class _HeadedLines(NamedTuple):
    stamp: tuple[str, ...]  # the groups of DATE, then of CLOCK
    ios: bool
    flagged: bool  # the line starts with a direction mark
    lines: list[str]


def _entries(lines: Iterable[str], skipped: Counter[str]) -> Iterator[_HeadedLines]:
    entry, styles = None, _STYLES
    for line in lines:
        header = _HEADER.match(line)
        if header and (found := _stamp(header, styles)):
            style, stamp = found
            if entry:
                yield entry
            else:  # a line in another style is pasted text
                styles = (style, "date first")
            entry = _HeadedLines(
                stamp, not header[3], line[0] in "\u200e\u200f", [line[header.end() :]]
            )
        elif entry:
            entry.lines.append(line)
        elif line.strip():
            skipped[reasons.UNKNOWN] += 1
    if entry:
        yield entry


def _stamp(header: re.Match[str], styles: tuple[str, ...]) -> tuple[str, tuple[str, ...]] | None:
    """Which of these styles the header has, and the groups of DATE, then of CLOCK."""
    text = header[1] or header[2] or header[3]
    if not text.isascii():
        text = text.translate(_TIDY)
    text = _OTHER_ERA.sub(_common_year, text)
    if match := _DATE_FIRST.fullmatch(text):
        return "date first", match.groups()
    if "clock first" in styles and (match := _CLOCK_FIRST.fullmatch(text)):
        return "clock first", match.groups()[5:] + match.groups()[:5]
    if "month name" in styles and (match := _DATE_FIRST.fullmatch(with_numeric_month(text))):
        return "month name", match.groups()
    return None


def _common_year(year: re.Match[str]) -> str:
    return str(2018 + int(year[1]) if year[1] else 1957 + int(year[2]))


def _speaker_and_text(entry: _HeadedLines, known: Container[str] = ()) -> tuple[str, str] | None:
    match = _NAME.match(entry.lines[0])
    tight = _TIGHT_NAME.match(entry.lines[0]) if not match or ":" in match[1] else None
    if tight and (not match or tight[1].translate(_TIDY) in known):
        match = tight
    if not match:
        return None
    name = match[1] if match[1].isascii() else match[1].translate(_TIDY)
    # In `Ana changed the subject to "Plan: B"`, the colon is inside quotes.
    lines = [entry.lines[0][match.end() :], *entry.lines[1:]]
    is_open = len(_QUOTE.findall(name)) % 2 and not _QUOTE.match(name[-1])
    if (is_open and _QUOTE.search(lines[0])) or not name.strip():
        return None
    return name.strip(), "\n".join(map(str.rstrip, lines))


def is_whatsapp(file: TextFile) -> bool:
    head, before = file.head, Counter[str]()
    entries = list(islice(_entries(head.split("\n"), before), 200))
    named = sum(_speaker_and_text(entry) is not None for entry in entries)
    if lines_before := before[reasons.UNKNOWN]:  # a title, or a document that quotes a chat
        return lines_before <= 3 and named >= 2 and not head.startswith("# ")
    if not entries or any(re.search("WhatsApp|end-to-end", e.lines[0]) for e in entries[:2]):
        return bool(entries)
    # A diary or a log has dated lines too. Read as a chat, those with no name would be dropped.
    is_doubtful = file.suffix == ".md" or len(entries[0].stamp[0]) == 4
    return named > 0 and (not is_doubtful or named * 2 >= len(entries))


def read_whatsapp(file: TextFile) -> Iterator[Message]:
    file.log.found("whatsapp")
    entries = list(_entries(file.lines(progress=True), file.log.skipped))
    context = FileContext(file, lambda: ("/".join(e.stamp[:3]) for e in entries), in_order=True)
    spoken = list(_spoken(entries, context))
    people = list(dict.fromkeys(speaker for _, speaker, _ in spoken))
    title = _name_in_path(file.source) or _name_in_notices(entries)
    # A group in which only two have written is not the chat between those two.
    group = [title] if title and title not in people else []
    session = "-".join(["whatsapp", *sorted(people), *group]) if len(people) == 2 else ""
    previous, other = "", people[1] if len(people) > 1 else ""
    for entry, speaker, text in spoken:
        time = context.times.from_header(entry.stamp)
        said = content(Message(text, None, speaker, time))
        if previous and speaker != previous:
            other = previous
        previous = speaker
        session = session or f"whatsapp-{digest(said)[:10]}"
        # The file has no chat id, and a later export may start later. Whoever spoke before
        # tells apart one text sent to two chats in the same minute.
        id_ = context.ids.unique(digest(other, said))
        yield Message(text, id_, speaker, time, session, titled(title))


def _name_in_path(source: InputFile) -> str | None:
    """Return the chat's name as WhatsApp gives it to the file, or to its folder or zip."""
    names = [source.path.name]
    if source.path.name == "_chat.txt":
        archive = source.name.removeprefix(f"{source.path} in ")
        names = [source.path.parent.name, re.split(r"[/\\]", archive)[-1]]
    for name in names:
        stem = re.sub(r"( ?\(\d+\))?(\.txt|\.zip)?$", "", name.translate(_TIDY), count=1)
        if found := _NAMED_FILE.fullmatch(stem):
            return next(filter(None, found.groups())).strip()
    return None


def _name_in_notices(entries: list[_HeadedLines]) -> str | None:
    """iOS signs its first notice with the chat's name. Android quotes a group's, as it changes."""
    if entries and entries[0].ios:
        said = _speaker_and_text(entries[0])
        return said[0] if said and said[1].startswith("\u200e") and not entries[0].flagged else None
    notices = (entry.lines[0] for entry in reversed(entries) if not _speaker_and_text(entry))
    return next((found[1] for line in notices if (found := _QUOTED_LAST.search(line))), None)


def _spoken(
    entries: list[_HeadedLines], context: FileContext
) -> Iterator[tuple[_HeadedLines, str, str]]:
    """Yield each entry that a person typed, with its speaker and its text."""
    # The marks that start iOS's own text. On a left-to-right phone, U+200F is typed text.
    flags = "\u200e" if ": \u200e" in context.file.head else "\u200e\u200f"
    known = {said[0] for said in map(_speaker_and_text, entries) if said}
    for entry in entries:
        text, reason = "", reasons.NOTICE
        if said := _speaker_and_text(entry, known):
            text, reason = typed_text(said[1], flags if entry.ios else "", entry.flagged)
        if said and text:
            yield entry, said[0], text
        else:
            context.skip(reason)


# LINE writes a line for each day, and then the time, name and text of each message.

_DAY = re.compile(rf"(?:[^\d\s]{{1,12}},? )?{DATE} ?(?:[^\d\s]{{1,12}})?")  # with its weekday
_TABBED = re.compile(rf"{CLOCK}\t(?:([^\t]*)\t)?(.*)", re.I)
# The desktop app writes spaces, so only a name's first word is known to be one.
_DESKTOP_DAY = re.compile(r"\d{4}\.\d\d\.\d\d \w+\n\d\d:\d\d \S+ ")
_SPACED = re.compile(rf"{CLOCK} (?:(\S+) )?(.*)", re.I)
_PLACEHOLDER = re.compile(
    r"\[(Photo|Sticker|Video|Voice message|File|Contact|Album|Gift|写真|スタンプ|動画|ファイル"
    "|ボイスメッセージ|連絡先|アルバム|照片|貼圖|影片|語音訊息|檔案|聯絡資訊|相簿|사진|스티커|동영상"
    r"|파일|รูป|สติกเกอร์|วิดีโอ|ไฟล์|Foto|Stiker)\]|Photos|Stickers|Videos|画像|スタンプ|圖片|貼圖"
)

# The groups of DATE and CLOCK, the name, and the lines of text.
_Said = tuple[tuple[str, ...], str | None, list[str]]


def is_line(head: str) -> bool:
    lines = head.lstrip().split("\n")
    if lines[0].startswith("[LINE]") or _DESKTOP_DAY.match(head):
        return any(name for _, name, _ in _said(lines, head))
    return any(name for _, name, _ in islice(_said(lines[:6], head), 1))


def _day(line: str) -> re.Match[str] | None:
    return _DAY.fullmatch(with_numeric_month(line.strip())) if len(line) < 50 else None


def _said(lines: Iterable[str], head: str) -> Iterator[_Said]:
    header = _SPACED if _DESKTOP_DAY.match(head) and "\t" not in head else _TABBED
    day, said = None, None
    for line, following in pairwise(chain(lines, [""])):
        if day and (match := header.fullmatch(line)):
            if said:
                yield said
            said = day.groups() + match.groups()[:5], match[6], [match[7]]
        elif (not day or header.fullmatch(following)) and (new_day := _day(line)):
            day = new_day
        elif said:
            said[2].append(line)
    if said:
        yield said


def read_line(file: TextFile) -> Iterator[Message]:
    file.log.found("line")
    said = list(_said(file.lines(progress=True), file.head))
    context = FileContext(file, lambda: ("/".join(one[0][:3]) for one in said), in_order=True)
    heading = re.match(r"\s*\[LINE\] *(.*)", file.head)
    session, title = "", heading[1].strip() if heading else ""
    for stamp, name, lines in said:
        text = "\n".join(lines).strip()
        if "\n" in text and text[0] == text[-1] == '"':
            text = text[1:-1].replace('""', '"').strip()
        if not (name and name.strip()) or text.startswith("☎ "):
            context.skip(reasons.NOTICE)
        elif not text or _PLACEHOLDER.fullmatch(text):
            context.skip(reasons.MEDIA)
        else:
            if stamp[4] == "24":  # how some phones write the day's first hour
                stamp = (*stamp[:4], "0", *stamp[5:])
            time = context.times.from_header(stamp)
            message = Message(text, None, name.strip(), time, None, titled(title))
            session = session or f"line-{digest(title or content(message))[:10]}"
            id_ = context.ids.unique(digest(session, content(message)))
            yield message._replace(id=id_, session=session)
