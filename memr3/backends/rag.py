"""The paper's own backend: token chunks in FAISS, with an optional reranker."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Self
from zipfile import BadZipFile

import faiss
import numpy as np
from numpy.typing import NDArray

from memr3.backends.chunks import chunks, constant_speakers, varying_keys
from memr3.backends.hits import to_snippet
from memr3.backends.protocol import UnsupportedError, failures_of, refuse_unsupported
from memr3.core.arguments import as_path, whole_number
from memr3.core.errors import BackendError, InputError, OptionNeededError
from memr3.core.filters import Filter
from memr3.core.live_files import refuse_live
from memr3.core.times import in_period, parse_time
from memr3.core.types import Request, Snippet
from memr3.models.encoders import TextEncoder, built_in, checked_embeddings, model_name
from memr3.models.hub import REVISIONS
from memr3.models.language import embedder_for
from memr3.text.words import key_terms

Reranker = Callable[[str, list[str]], Sequence[float]]
File = str | PathLike[str]

_FORMAT = 1
_LETTER = r"[^\W\u0e00-\ud7a3]"  # of the scripts that part a name from the next word
_SMALLEST_CHUNK = 32  # room for a date line, a speaker and a few words


class RAG:
    """Chunks of texts or of a chat, searched by meaning.

    Args:
        texts: Strings, `Document`s, or turns: snippets, or dicts with "text", "speaker", "time",
            "session" and "id". A chunk's `metadata["message_ids"]` lists the ones it holds whole.
        embeddings: Any LangChain `Embeddings`. By default the built-in model for their language.
        chunk_tokens: The most tokens in a chunk.
        reranker: A function from a query and texts to scores, such as `models.CrossEncoder()`.
        candidates: How many of the nearest chunks the reranker reads.
    """

    name = "RAG"
    supports = frozenset({"session", "since", "until", "where"})

    def __init__(
        self,
        texts: Iterable[Any],
        embeddings: Any = None,
        *,
        chunk_tokens: int = 256,
        reranker: Reranker | None = None,
        candidates: int = 20,
    ) -> None:
        if reranker is not None and not callable(reranker):
            raise InputError(f"reranker is {reranker!r:.60}. Give a function (query, texts).")
        items = list(_read(texts))
        if embeddings is None:
            embeddings = built_in(embedder_for([item.text for item in items]))
        self._embeddings = checked_embeddings(embeddings)
        self._embedder_name = model_name(self._embeddings) or type(self._embeddings).__name__
        self._reranker = reranker
        self._candidates = whole_number(candidates, "candidates")
        self.pool = self._candidates if reranker else None  # the reranker would read a whole pool
        made = chunks(items, whole_number(chunk_tokens, "chunk_tokens", _SMALLEST_CHUNK))
        self._varying: list[str] | None = varying_keys(items, made)
        with failures_of("RAG's embedder"):
            vectors = made and self._embeddings.embed_documents([chunk.text for chunk in made])
            self._fill(made, _unit(vectors) if made else np.zeros((0, 1), np.float32))

    @classmethod
    def from_files(
        cls, paths: File | Iterable[File], embeddings: Any = None, **options: Any
    ) -> Self:
        """From documents, chat exports or folders: whatever `Memory.import_file` reads."""
        each = [paths] if isinstance(paths, str | PathLike) else paths
        try:
            return cls((turn for path in each for turn in _read_file(path)), embeddings, **options)
        except OptionNeededError as error:
            raise InputError(
                f"{error} RAG.from_files takes no such option: call memory.import_file(path, "
                f"{error.option}=…), then RAG(memory.messages())."
            ) from error

    def save(self, path: File) -> None:
        """Write the chunks and their vectors to one file."""
        refuse_live(as_path(path))
        header = {
            "format": _FORMAT,
            "embedder": self._embedder_name,
            "varying_keys": self._varying,
            "chunks": [chunk.model_dump(mode="json") for chunk in self.chunks],
        }
        vectors = self._index.reconstruct_n(0, len(self.chunks))
        encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
        try:
            with as_path(path).open("wb") as file:
                np.savez(file, header=encoded, vectors=vectors)
        except OSError as error:
            raise InputError(f"cannot write {path} ({error.strerror}). Check the path.") from error

    @classmethod
    def load(
        cls,
        path: File,
        embeddings: Any = None,
        *,
        reranker: Reranker | None = None,
        candidates: int = 20,
    ) -> Self:
        """Read what `save` wrote, with the same embeddings. Nothing is embedded again."""
        refuse_live(as_path(path))
        try:
            with np.load(as_path(path)) as file:
                header, vectors = json.loads(file["header"].tobytes()), file["vectors"]
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"cannot load {path}. Give a file that RAG.save wrote.") from error
        if header["format"] > _FORMAT:
            raise InputError(f"{path} was saved by a newer memr3. Upgrade, or build it again.")
        if embeddings is None and header["embedder"] in REVISIONS:
            embeddings = built_in(header["embedder"])
        elif isinstance(embeddings, TextEncoder):
            embeddings = embeddings.as_recorded(header["embedder"])
        rag = cls([], embeddings, reranker=reranker, candidates=candidates)
        if header["embedder"] != (given := rag._embedder_name):
            raise InputError(
                f"{path} was embedded by {header['embedder']}, not {given}. "
                "Pass the same embeddings, or build it again."
            )
        rag._fill([Snippet.model_validate(chunk) for chunk in header["chunks"]], vectors)
        rag._varying = header.get("varying_keys")  # older files do not say
        return rag

    def retrieve(self, request: Request) -> list[Snippet]:
        refuse_unsupported(request, self.name, self.supports)
        if not self.chunks:
            return []
        count = max(request.k, self._candidates) if self._reranker else request.k
        scores, rows = self._nearest(request, min(count, len(self.chunks)))
        if self._reranker and rows:
            texts = [self.chunks[row].text for row in rows]
            scores = [float(score) for score in self._reranker(request.query, texts)]
            if len(scores) != len(rows):
                raise BackendError(
                    f"RAG's reranker gave {len(scores)} scores for {len(rows)} texts. "
                    "Have it return one for each."
                )
        best = sorted(zip(scores, rows, strict=True), key=lambda pair: -pair[0])[: request.k]
        return [self.chunks[row].model_copy(update={"score": s}, deep=True) for s, row in best]

    def _fill(self, made: list[Snippet], matrix: NDArray[np.float32]) -> None:
        self.chunks = made
        self._speakers = constant_speakers(made)
        self._rows = {chunk.id: row for row, chunk in enumerate(made)}
        self._index = faiss.IndexFlatIP(matrix.shape[1])
        self._index.add(matrix)

    def _check_where(self, wanted: Filter) -> None:
        """A chunk passes or fails whole, so its turns must agree on each key that is asked for."""
        for key in (condition.path[0] for condition in wanted.where):
            sizes = (len(chunk.metadata.get("message_ids", ())) for chunk in self.chunks)
            if self._varying is None and max(sizes) > 1:
                raise UnsupportedError("this saved RAG cannot filter by where. Build it again.")
            if key in (self._varying or ()):
                raise UnsupportedError(
                    f"RAG cannot filter by {key!r:.60}: turns that differ in it share a chunk. "
                    "Give them different sessions, or keep them in a Memory."
                )

    def _nearest(self, request: Request, count: int) -> tuple[list[float], list[int]]:
        barred = [self._rows[id_] for id_ in request.exclude if id_ in self._rows]
        if wanted := Filter.of_request(request):
            self._check_where(wanted)
            meets = Filter(where=wanted.where).keeps
            passing = (_is_in_scope(chunk, request) and meets(chunk) for chunk in self.chunks)
            barred += [row for row, passes in enumerate(passing) if not passes]
        batch = faiss.IDSelectorBatch(np.array(barred, np.int64))
        others = faiss.IDSelectorNot(batch)
        query = _unit([self._embeddings.embed_query(_without(self._speakers, request.query))])
        params = faiss.SearchParameters()
        params.sel = others
        scores, rows = self._index.search(query, count, params=params)
        found = rows[0] >= 0
        return scores[0][found].tolist(), rows[0][found].tolist()


def _is_in_scope(chunk: Snippet, request: Request) -> bool:
    """Whether the chunk is in the request's session, and any part of it in the period."""
    if request.session not in (None, chunk.metadata.get("session")):
        return False
    last = parse_time(chunk.metadata.get("last_time")) or chunk.time
    return in_period(last, request.since, None) and in_period(chunk.time, None, request.until)


def _without(names: set[str], query: str) -> str:
    """The query less these names. They tell no chunks apart, and draw those full of greetings."""
    if not names:
        return query
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    case = re.IGNORECASE if query.islower() else 0  # else "bill" is not Bill
    rest = re.sub(rf"(?<!{_LETTER})({either})(['’]s)?(?!{_LETTER})", "", query, flags=case)
    return " ".join(rest.split()) if key_terms(rest) else query


def _unit(vectors: Any) -> NDArray[np.float32]:
    matrix = np.array(vectors, np.float32)
    faiss.normalize_L2(matrix)
    return matrix


def _read(texts: Any) -> Iterator[Snippet]:
    if isinstance(texts, str | Mapping) or not isinstance(texts, Iterable):
        raise InputError(
            f"RAG got {texts!r:.60}. Give a list of texts or turns, such as memory.messages(). "
            "For files, use RAG.from_files."
        )
    for number, item in enumerate(texts, 1):
        try:
            snippet = to_snippet(item._asdict() if hasattr(item, "_asdict") else item)
        except TypeError:
            raise InputError(
                f'text {number} is {item!r:.60}. Give a string, a Document, or a dict with "text".'
            ) from None
        if snippet.text.strip():
            yield snippet


def _read_file(path: File) -> Iterator[Any]:
    from memr3.importers import ImportLog, ImportOptions, read_messages

    log = ImportLog()
    for message in read_messages(as_path(path), ImportOptions(), log):
        if log.names_many_users:
            raise InputError(
                f"{path} holds several users, and a RAG has one. Import it into a Memory, "
                "and build each user's from memory.messages(user=…)."
            )
        yield message
