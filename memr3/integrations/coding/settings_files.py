"""Changes another program's settings file, and leaves its other bytes as they are."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import tomlkit

from memr3.core.errors import InputError

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\r\n]*|/\*.*?\*/', re.S)
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class SettingsFile:
    """Change `values`, and then `save`. It is TOML, or JSON that may have comments."""

    def __init__(self, path: Path) -> None:
        self.path, self._is_toml = path, path.suffix == ".toml"
        try:
            self._bytes = self._read()
            self._text = self._bytes.decode("utf-8-sig")
            self.values, self._before = self._parse(self._text), self._parse(self._text)
            if not isinstance(self.values, dict):
                raise ValueError("it is not an object")
        except (OSError, ValueError, RecursionError) as error:
            raise self.unreadable(str(error)) from None

    @property
    def is_changed(self) -> bool:
        return bool(self.values != self._before)

    def unreadable(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} cannot be read ({cause}), so nothing was changed. Mend it and try again."
        )

    def check(self) -> bytes:
        """Return the new content, if it reads back as `values` and the file may be written."""
        if self._is_toml:
            text: str = tomlkit.dumps(self.values)
        else:
            text = self._text if _bare(self._text).strip() else f"{self._text}{{}}\n"
            text = _patched(text, _bare(text).index("{"), self._before, self.values)
        if self._parse(text) != self.values:
            raise self.unreadable("a key is repeated, or its layout is unusual")
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path} is read-only, so nothing was changed.")
        return text.encode("utf-8-sig" if self._bytes.startswith(b"\xef\xbb\xbf") else "utf-8")

    def save(self) -> None:
        """Replace the file in one step. A link stays a link, and a new file is private."""
        target, content = Path(os.path.realpath(self.path)), self.check()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=target.parent, delete=False) as file:
                draft = Path(file.name)
            try:
                draft.write_bytes(content)
                if target.exists():
                    shutil.copymode(target, draft)
                if self._read() != self._bytes:
                    raise OSError("another program has just changed it")
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{self.path} was left as it is ({error}). Try again.") from None

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _parse(self, text: str) -> Any:
        return tomlkit.parse(text) if self._is_toml else json.loads(_bare(text).rstrip() or "{}")


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def _bare(text: str) -> str:
    """Return the text with spaces for its comments, so that all else keeps its place."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)


def _members(bare: str, opening: int) -> Iterator[_Member]:
    def after_gap(at: int) -> int:
        return gap.end() if (gap := _GAP.match(bare, at)) else at

    end, number = opening + 1, 0
    while bare[start := after_gap(end)] not in "]}":
        key, at = _decode(bare, start) if bare[opening] == "{" else (number, start)
        end, number = _decode(bare, at := after_gap(at))[1], number + 1
        yield _Member(key, start, at, end)


def _patched(text: str, at: int, old: Any, new: Any) -> str:
    """Return the text with the object or list at `at` changed, member by member."""
    if old == new:
        return text
    if not (isinstance(old, dict | list) and type(old) is type(new)):
        return text[:at] + _written(new, text, at) + text[_decode(_bare(text), at)[1] :]
    if isinstance(old, list):  # by the places that its items had
        is_shorter = len(new) < len(old)
        places = [n for n, item in enumerate(old) if item in new] if is_shorter else []
        places = places if len(places) == len(new) else [*range(len(new))]
        old, new = dict(enumerate(old)), dict(zip(places, new, strict=True))
    for one in reversed([*_members(_bare(text), at)]):
        if one.key in new:
            text = _patched(text, one.value_start, old[one.key], new[one.key])
        else:
            text = _without(text, one)
    for key in (key for key in new if key not in old):
        text = _with(text, at, f"{json.dumps(key)}: " if isinstance(key, str) else "", new[key])
    return text


def _without(text: str, member: _Member) -> str:
    bare = _bare(text)
    before, after = len(bare[: member.start].rstrip()) - 1, bare[member.end :].lstrip()
    head, tail = text[: member.start].rstrip(), text[member.end :]
    if after.startswith(","):
        comma = len(bare) - len(after) - member.end
        tail = tail[:comma] + tail[comma + 1 :]
    elif bare[before] == ",":
        head = head[:before] + head[before + 1 :]
    elif head[-1] in "[{":
        tail = tail.lstrip()
    ends_in_comment = head[-1:] != _bare(head)[-1:] and not tail.startswith(("\n", "\r"))
    return head + ("\n" if ends_in_comment else "") + tail


def _with(text: str, opening: int, name: str, value: Any) -> str:
    """Add a last member. A comment at the end of a line stays on that line."""
    bare = _bare(text)
    members, closing = [*_members(bare, opening)], _decode(bare, opening)[1] - 1
    end, rest = members[-1].end if members else opening + 1, len(text[:closing].rstrip())
    outer = _line_start(text, opening)
    start = _line_start(text, members[-1].start) if members else f"{outer}  "
    added = start + name + json.dumps(value, indent=2).replace("\n", start)
    comma, gap = ("," if members else ""), text[rest:closing] or ("" if members else outer)
    return text[:end] + comma + text[end:rest] + added + gap + text[closing:]


def _written(value: Any, text: str, at: int) -> str:
    return json.dumps(value, indent=2).replace("\n", _line_start(text, at))


def _line_start(text: str, at: int) -> str:
    """Return a line break and the indentation of the line that `at` is in."""
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return ("\r\n" if "\r\n" in text else "\n") + line[: len(line) - len(line.lstrip())]
