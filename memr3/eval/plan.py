"""Turns options into a run that is ready to start, and refuses bad ones before any trial."""

import hashlib
import inspect
import os
import platform
import random
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

import memr3
from memr3.core.errors import InputError
from memr3.core.live_files import is_live
from memr3.eval import datasets, retrievers
from memr3.eval.datasets import Dataset
from memr3.eval.files import digest, read_text
from memr3.eval.methods import METHODS, ONE_ROUND_TOKENS, SWEPT, one_call_instructions
from memr3.eval.records import EvalQuestion, Manifest, Variant
from memr3.eval.retrievers import CHUNKED, Builder, OwnRetriever, describe
from memr3.eval.scoring import judge_instructions, judges_for
from memr3.models import CrossEncoder, LocalEmbeddings
from memr3.models.encoders import LocalModel
from memr3.models.hub import ModelUnavailableError
from memr3.models.language import embedder_for
from memr3.prompts.tokens import counts_are_exact
from memr3.reasoners.model_prompt import instructions

_AS_LIST = BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple | range) else [v])
_Sweep = Annotated[list[PositiveInt], _AS_LIST]
_Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_OWN_BACKEND = (
    "For a backend of your own, give retriever a function that builds it from a list of messages"
)
_DEFAULT_ROUNDS = _PAPER_K = 5
_REMEDIES = {
    "methods": f'Give names, such as ["memr3", "bm25"]. {_OWN_BACKEND}',
    "retriever": f"Each conversation needs its own index. {_OWN_BACKEND}",
}
_PACKAGES = "bm25s faiss-cpu langchain-core langchain-openai langgraph nltk numpy onnxruntime "
_PACKAGES += "pystemmer scipy tiktoken tokenizers"
_SAMPLING = ("temperature", "top_p", "seed", "max_tokens", "reasoning_effort")


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str
    title: str | None = None
    data: Path | None = None
    split: Literal["all", "tune", "test"] = "all"
    limit: PositiveInt | None = None
    seed: int = 0
    even: bool = False
    categories: Annotated[list[str], _AS_LIST] = []
    methods: Annotated[list[str], _AS_LIST, Field(min_length=1)] = ["memr3", "bm25"]
    retriever: str | Callable[..., Any] | None = None
    k: _Sweep = []
    max_rounds: _Sweep = []
    token_budget: _Sweep = []
    equal_tokens: bool = True
    embeddings: Any = "auto"
    reranker: Any = None
    model: Any = None
    base_url: str | None = None
    judge: Any = True
    judge_base_url: str | None = None
    price: tuple[_Money, _Money] | None = None
    judge_price: tuple[_Money, _Money] | None = None
    out: Path | None = None
    overwrite: bool = False
    replies: Path | None = None
    concurrency: PositiveInt | None = None
    timeout: Annotated[float, Field(gt=0, lt=1e9)] | None = None

    @property
    def grader(self) -> tuple[Any, str | None]:
        """The judge and its server. By default they are those of the model."""
        if self.judge is False or self.model is None:
            return None, None
        model = self.model if self.judge is True else self.judge
        return model, self.judge_base_url or (self.base_url if isinstance(model, str) else None)


def read_options(source: str | PathLike[str], given: Mapping[str, Any]) -> Options:
    """`source` names a data set, a .jsonl file or a .toml experiment. `given` has the last word."""
    path = Path(source).expanduser()
    preset: dict[str, Any] = {"dataset": str(source)}
    if path.suffix.lower() == ".toml":
        preset = _experiment(path)
    elif ".jsonl" in map(str.lower, path.suffixes):
        preset = {"dataset": "jsonl", "data": path}
    # None means "not given", except that it is how to ask for no embeddings.
    given = {name: v for name, v in given.items() if v is not None or name == "embeddings"}
    try:
        options = Options.model_validate({**preset, **given})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            known = ", ".join(Options.model_fields)
            raise InputError(f"there is no option {name!r}. The options are {known}.") from None
        value = "missing" if first["type"] == "missing" else f"{first['input']!r:.60}"
        raise InputError(f"{name} is {value}. {_REMEDIES.get(name, first['msg'])}.") from None
    if options.even and not options.limit:
        raise InputError("even spreads a sample over the categories. Give its size with --limit.")
    if options.model is None:
        for name in "base_url", "judge_base_url", "price", "judge_price":
            if getattr(options, name):
                raise InputError(f"{name} is set but model is not. Name a model with --model.")
        if not isinstance(options.judge, bool):
            raise InputError("a judge grades a model's answers. Name that model with --model.")
    return options


def _experiment(path: Path) -> dict[str, Any]:
    try:
        preset = tomllib.loads(read_text(path)[0])
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from None
    if isinstance(preset.get("data"), str):
        preset["data"] = path.parent / Path(preset["data"]).expanduser()
    if preset.get("embeddings") is False:  # TOML has no null
        preset["embeddings"] = None
    return preset


def variants_of(spec: str, options: Options, retriever: str) -> Iterator[Variant]:
    """Expand a method such as `memr3:retriever=bm25,k=2` over the settings that are swept."""
    name, _, rest = spec.partition(":")
    if name not in METHODS:
        raise InputError(
            f"there is no method {name!r}. Choose from {', '.join(METHODS)}. "
            "For a backend of your own, add --retriever module:function."
        )
    pairs = [part.partition("=") for part in rest.split(",")] if rest else []
    if not all(value for _, _, value in pairs):
        raise InputError(f"cannot read the method {spec!r}. Write it like memr3:k=2,max_rounds=3.")
    own: dict[str, Any] = {
        field.strip().replace("-", "_"): value.strip() for field, _, value in pairs
    }
    if name == "facts" and options.model is None:
        raise InputError("the method facts needs a model to extract them. Name one with --model.")
    method = METHODS[name]
    free = [field for field in method.takes if field not in method.fixed]
    if unknown := own.keys() - free:
        raise InputError(
            f"the method {name} has no setting {min(unknown)!r}. "
            f"It takes {', '.join(free) or 'none'}."
        )
    sweeps = {
        f: swept for f in SWEPT if f in free and f not in own and (swept := getattr(options, f))
    }
    defaults: dict[str, Any] = {"retriever": retriever, "max_rounds": _DEFAULT_ROUNDS}
    for values in product(*sweeps.values()):
        point = dict(zip(sweeps, values, strict=True))
        varied = ",".join(f"{f}={value}" for f, value in point.items() if len(sweeps[f]) > 1)
        fields = {f: v for f, v in defaults.items() if f in free} | point | own | {**method.fixed}
        if "token_budget" in free and not fields.keys() & set(SWEPT):  # one search of no size
            chunked = fields["retriever"] in CHUNKED
            fields |= {"k": _PAPER_K} if chunked else {"token_budget": ONE_ROUND_TOKENS}
        label = f"{spec}{',' if '=' in spec else ':'}{varied}" if varied else spec
        try:
            yield Variant(label=label, method=method.like or name, **fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"in the method {spec}, {first['loc'][0]}: {first['msg']}.") from None


def make_plan(
    options: Options, *, load_models: bool
) -> tuple[Manifest, Dataset, dict[str, Builder], Any]:
    """The run, its data, the function that builds each retriever, and the embedder."""
    default = retrievers.retriever_name(options.retriever)
    expanded = (v for spec in options.methods for v in variants_of(spec.strip(), options, default))
    variants = list({variant.label: variant for variant in expanded}.values())
    searched = {variant.retriever for variant in variants if variant.retriever}
    if options.retriever and default not in searched:
        raise InputError(f"no method here searches {default}. Add --method single or memr3.")
    dataset = datasets.load(options.dataset, options.data, options.split)
    ranked = searched if any(v.loops for v in variants) else searched & {"store", *CHUNKED}
    embeddings, reranker, chunk_reranker = _local_models(options, dataset, ranked, load_models)
    builders: dict[str, Builder] = {
        "store": partial(retrievers.store, embeddings=embeddings, reranker=reranker),
        "bm25": retrievers.bm25,
        "rag": partial(retrievers.rag, embeddings=embeddings),
        "rag-rerank": partial(retrievers.rag, embeddings=embeddings, reranker=chunk_reranker),
    }
    own = {default: options.retriever} if callable(options.retriever) else {}
    own |= {n: retrievers.import_retriever(n) for n in searched - builders.keys() - own.keys()}
    builders |= {name: partial(OwnRetriever, make) for name, make in own.items()}
    questions = _questions(dataset, options, variants)
    run = Manifest(
        settings={
            **_settings(options, dataset),
            "retriever": default,
            "retriever_code": {name: _source_digest(make) for name, make in own.items()} or None,
            "embeddings": describe(embeddings),
            "reranker": describe(reranker),
            "chunk_reranker": describe(chunk_reranker),
        },
        packages=_versions(),
        notes=dataset.notes,
        title=options.title,
        price=options.price,
        judge_price=options.judge_price or (options.price if options.judge is True else None),
        variants=variants,
        questions=questions,
    )
    return run, dataset, builders, embeddings


def server_digest(model: Any, base_url: str | None) -> str:
    """Tells servers apart, since two may serve different models under one name."""
    own = getattr(model, "openai_api_base", None) or getattr(model, "base_url", None)
    default = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE", "")
    return digest(str(base_url or own or default).rstrip("/"))[:16]


def _local_models(
    options: Options, dataset: Dataset, searched: set[str], load: bool
) -> tuple[Any, Any, Any]:
    """The embedder, the store's reranker and the chunks' reranker, where the run needs them."""
    if not searched:
        return None, None, None
    embeddings, reranker = options.embeddings, options.reranker or None
    if isinstance(embeddings, str):
        if embeddings == "auto":  # one model for the whole run, as for a store of all its users
            embeddings = embedder_for([m.text for chat in dataset.haystacks.values() for m in chat])
        embeddings = LocalEmbeddings(embeddings)
    elif embeddings is None and searched & CHUNKED:
        raise InputError("rag searches by vectors alone. Give it embeddings, or leave rag out.")
    elif not (embeddings is None or hasattr(embeddings, "embed_documents")):
        raise InputError(
            f"embeddings is {embeddings!r:.60}. "
            'Give "auto", "multilingual", a model\'s name, None or a LangChain Embeddings.'
        )
    if reranker is True or isinstance(reranker, str):
        reranker = CrossEncoder() if reranker is True else CrossEncoder(reranker)
    elif reranker and not callable(reranker):
        raise InputError(f"reranker is {reranker!r:.60}. Give True, a model's name or a function.")
    chunk_reranker = (reranker or CrossEncoder()) if "rag-rerank" in searched else None
    for model in embeddings, reranker, chunk_reranker:
        try:
            if load and isinstance(model, LocalModel):
                model.load()
        except ModelUnavailableError as error:
            if model is not embeddings:
                raise
            raise InputError(f"{error}. For words only, give --no-embeddings.") from error
    return embeddings, reranker, chunk_reranker


def _questions(dataset: Dataset, options: Options, variants: list[Variant]) -> list[EvalQuestion]:
    """With no model, those with gold evidence, and for a loop the unanswerable ones too."""
    known = sorted({question.category for question in dataset.questions})
    if unknown := [name for name in options.categories if name not in known]:
        raise InputError(f"there is no category {unknown[0]!r}. The data has {', '.join(known)}.")
    chosen = [q for q in dataset.questions if q.category in (options.categories or known)]
    has_model, has_loop = options.model is not None, any(variant.loops for variant in variants)
    questions = [q for q in chosen if q.gold or has_model or (q.unanswerable and has_loop)]
    if all(question.unanswerable for question in questions):
        raise InputError(
            "the data has no question to score. A question needs gold evidence, "
            "or a gold answer and --model."
        )
    if left_out := len(chosen) - len(questions):
        dataset.notes.append(f"Questions that only an answer can score are left out ({left_out}).")
    if options.limit:
        return sample(questions, options.limit, options.seed, even=options.even)
    return questions


def sample(
    questions: Sequence[EvalQuestion], limit: int, seed: int, *, even: bool = False
) -> list[EvalQuestion]:
    """`limit` answerable questions, and as large a share of the unanswerable ones."""
    answerable = [q for q in questions if not q.unanswerable]
    others = [q for q in questions if q.unanswerable]
    share = max(1, round(len(others) * limit / (len(answerable) or len(others) or 1)))
    chosen = {*_across_categories(answerable, seed, even)[:limit]}
    chosen.update(_across_categories(others, seed, even)[:share])
    return [q for q in questions if q.id in chosen]


def _across_categories(questions: Sequence[EvalQuestion], seed: int, even: bool) -> list[str]:
    """Shuffled ids. Any first few hold the categories in proportion, or evenly if so asked."""
    places = {}
    for category in dict.fromkeys(question.category for question in questions):
        ids = [question.id for question in questions if question.category == category]
        random.Random(f"{seed} {category}").shuffle(ids)
        for n, id_ in enumerate(ids):
            places[id_] = (n if even else n > 0, (n + 0.5) / len(ids))
    return sorted(places, key=places.__getitem__)


def _settings(options: Options, dataset: Dataset) -> dict[str, Any]:
    chats = (options.model, options.base_url), options.grader
    prompts = {name: instructions(name) for name in ("read", "answer")}
    prompts["one_call"] = one_call_instructions()
    if options.grader[0] is not None:
        prompts |= {n: judge_instructions(n) for q in dataset.questions for n in judges_for(q)}
    plain = {"dataset", "split", "limit", "seed", "methods", "k", "max_rounds", "token_budget"}
    return options.model_dump(include={*plain, "even", "categories", "equal_tokens"}) | {
        "data_sha256": dataset.sha256,
        "audit_sha256": dataset.audit_sha256,
        "model": _chat_model(options.model, options.base_url),
        "judge": _chat_model(*options.grader),
        "servers": [server_digest(*chat) for chat in chats if chat[0] is not None] or None,
        "exact_token_counts": counts_are_exact(),
        "memr3_code": _code_digest(),
        "prompts": prompts if options.model is not None else {},
    }


def _chat_model(model: Any, base_url: str | None) -> str | None:
    """A chat model's name, sampling and host. A whole URL might hold a password."""
    host = None
    with suppress(ValueError):
        host = base_url and urlsplit(base_url).hostname
    if model is None:
        return None
    fields = {name: getattr(model, name, None) for name in _SAMPLING}
    sampling = [f"{name}={value}" for name, value in fields.items() if value is not None]
    return " ".join(filter(None, [describe(model), *sampling, host and f"at {host}"]))


def _source_digest(make: Any) -> str:
    """A hash of the file or notebook cell that defines a retriever, and of a partial's values."""
    if isinstance(make, partial):
        values = re.sub(r" at 0x\w+", "", repr([make.args, make.keywords]))
        return digest([_source_digest(make.func), values])[:16]
    with suppress(OSError, TypeError):  # it was compiled, or typed at a prompt
        lines, _ = inspect.findsource(make if hasattr(make, "__qualname__") else type(make))
        return digest(lines)[:16]
    return "unknown"


@cache
def _code_digest() -> str:
    """A hash of memr3's files, since an edit can change a figure without changing the version."""
    root, code = Path(memr3.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.*")):  # weights and prompts too
        if path.is_file() and "__pycache__" not in path.parts and not is_live(path):
            code.update(path.read_bytes())
    return code.hexdigest()[:16]


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "memr3": memr3.__version__}
    for name in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
