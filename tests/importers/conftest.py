import io
import json
import zipfile
from dataclasses import dataclass

import pytest

from memr3.importers import ImportLog, ImportOptions, read_messages


@dataclass
class Imported:
    messages: list
    log: ImportLog

    @property
    def said(self):
        return [(m.speaker, m.text) for m in self.messages]

    @property
    def texts(self):
        return [m.text for m in self.messages]

    @property
    def ids(self):
        return [m.id for m in self.messages]

    @property
    def times(self):
        return [m.time and m.time.isoformat() for m in self.messages]

    @property
    def sessions(self):
        return list(dict.fromkeys(m.session for m in self.messages))


def _as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Save bytes, text or a JSON value under `name`, and import it. All content is invented."""
    folder = tmp_path_factory.mktemp("exports")

    def load(content, name="export", **options):
        path, log = folder / name, ImportLog()
        path.write_bytes(_as_bytes(content))
        return Imported(list(read_messages(path, ImportOptions(**options), log)), log)

    return load


@pytest.fixture(scope="session")
def zipped():
    def zipped(files):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), _as_bytes(content), zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    return zipped
