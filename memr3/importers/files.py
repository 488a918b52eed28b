"""Tells each file's format from its content, and walks folders and archives."""

from collections.abc import Iterator

from memr3.errors import InputError
from memr3.importers import jsonfile, limits
from memr3.importers.decoding import TextFile
from memr3.importers.options import ImportLog, ImportOptions, NoChatError
from memr3.importers.sources import Source, is_archive, unpacked
from memr3.messages import Message


class Files:
    """Reads the files of one import."""

    def __init__(self, options: ImportOptions, log: ImportLog) -> None:
        self._options, self._log = options, log
        self._text_bytes = 0
        self.left_out: list[tuple[Source, NoChatError]] = []

    def read(self, sources: list[Source], depth: int = 0) -> Iterator[Message]:
        log = self._log
        log.bytes_total += sum(source.size for source in sources)
        for source in sources:
            unread, warnings = log.bytes_total - log.bytes_read, len(log.warnings)
            try:
                if is_archive(source.head(4)):
                    yield from self._archive(source, depth)
                else:
                    yield from self._file(source)
            except NoChatError as error:
                self.left_out.append((source, error))
                del log.warnings[warnings:]
            log.bytes_read = log.bytes_total - unread + source.size

    def _archive(self, source: Source, depth: int) -> Iterator[Message]:
        if depth >= limits.MAX_ARCHIVE_DEPTH:
            raise InputError(
                f"{source.name} is past the limit of {limits.MAX_ARCHIVE_DEPTH} archives inside "
                "one another. Unpack it and import the result."
            )
        with unpacked(source) as members:
            self._log.bytes_total -= source.size
            yield from self.read(members, depth + 1)

    def _text(self, source: Source) -> TextFile:
        file = TextFile(source, self._options, self._log)
        self._text_bytes += source.size
        if self._text_bytes > limits.MAX_BYTES:
            source.check_size(self._text_bytes)
        return file

    def _file(self, source: Source) -> Iterator[Message]:
        file = self._text(source)
        head = file.head()
        if not head:
            raise NoChatError(f"{file.name} is empty, so it has no messages. Export it again.")
        if jsonfile.matches(head):
            return jsonfile.read(file, self._options, self._log)
        raise NoChatError(f"{file.name} is of no known format.")
