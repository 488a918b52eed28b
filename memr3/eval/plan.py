"""Turns options into a run that is ready to start, and refuses bad ones before any trial."""

import hashlib
import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import memr3
from memr3.errors import InputError
from memr3.eval import datasets, judge, local_models
from memr3.eval.custom_retriever import find_builder, retriever_name
from memr3.eval.data import Dataset, Question, sample
from memr3.eval.local_models import LocalModels, describe
from memr3.eval.methods import one_call_instructions
from memr3.eval.options import Options
from memr3.eval.records import Manifest, Variant
from memr3.eval.retrievers import EMBEDDING, Builder
from memr3.eval.variants import CHUNKED, make_variants
from memr3.live_files import is_live
from memr3.llm.tokens import counts_are_exact
from memr3.reasoners.model_prompt import instructions

_PACKAGES = "bm25s faiss-cpu langchain-core langchain-openai langgraph nltk numpy onnxruntime "
_PACKAGES += "pystemmer scipy tiktoken tokenizers"
_SAMPLING = ("temperature", "top_p", "seed", "max_tokens", "reasoning_effort")
_NO_BEARING = ("cli", "integrations", "testing", "viz")  # code that decides no figure


@dataclass(frozen=True)
class Plan:
    run: Manifest
    dataset: Dataset
    builders: dict[str, Builder]
    models: LocalModels


def make_plan(options: Options, *, load_models: bool) -> Plan:
    default = retriever_name(options.retriever)
    variants = make_variants(options, default)
    if options.retriever and all(variant.retriever != default for variant in variants):
        raise InputError(f"no method here searches {default}. Add --method single or memr3.")
    builders = {
        name: find_builder(options.retriever or name if name == default else name)
        for name in dict.fromkeys(variant.retriever for variant in variants if variant.retriever)
    }
    dataset = datasets.load(options.dataset, options.data, options.split)
    questions = _questions(dataset, options, variants)
    models = local_models.choose(
        options.embeddings if builders.keys() & EMBEDDING else None,
        options.reranker if builders.keys() & EMBEDDING else None,
        reranks_chunks="rag-rerank" in builders,
        load=load_models,
    )
    if models.embeddings is None and builders.keys() & CHUNKED:
        raise InputError("rag searches by vectors alone. Give it embeddings, or leave rag out.")
    run = Manifest(
        settings=_settings(options, dataset, models, default),
        packages=_versions(),
        notes=dataset.notes,
        title=options.title,
        price=options.price,
        judge_price=options.judge_price or (options.price if options.judge is True else None),
        variants=variants,
        questions=questions,
    )
    return Plan(run, dataset, builders, models)


def _questions(dataset: Dataset, options: Options, variants: list[Variant]) -> list[Question]:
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


def _settings(
    options: Options, dataset: Dataset, models: LocalModels, retriever: str
) -> dict[str, Any]:
    grader, grader_url = judge_of(options)
    prompts = {name: instructions(name) for name in ("read", "answer")}
    prompts["one_call"] = one_call_instructions()
    if grader is not None:
        judges = (name for question in dataset.questions for name in judge.judges_for(question))
        prompts |= {name: judge.instructions(name) for name in judges}
    plain = {"dataset", "split", "limit", "seed", "methods", "k", "max_rounds", "token_budget"}
    return options.model_dump(include={*plain, "even", "categories", "equal_tokens"}) | {
        "data_sha256": dataset.sha256,
        "audit_sha256": dataset.audit_sha256,
        "retriever": retriever,
        "embeddings": models.embedder_name,
        "reranker": describe(models.reranker),
        "chunk_reranker": describe(models.chunk_reranker),
        "model": _chat_model(options.model, options.base_url),
        "judge": _chat_model(grader, grader_url),
        "exact_token_counts": counts_are_exact(),
        "memr3_code": _code_digest(),
        "prompts": prompts if options.model is not None else {},
    }


def judge_of(options: Options) -> tuple[Any, str | None]:
    """The judge and its server. By default they are those of the model."""
    if options.judge is False or options.model is None:
        return None, None
    model = options.model if options.judge is True else options.judge
    return model, options.judge_base_url or (options.base_url if isinstance(model, str) else None)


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


@cache
def _code_digest() -> str:
    """A hash of memr3's files, since an edit can change a figure without changing the version."""
    root, code = Path(memr3.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.*")):  # weights and prompts too
        is_source = path.is_file() and "__pycache__" not in path.parts and not is_live(path)
        if is_source and path.relative_to(root).parts[0] not in _NO_BEARING:
            code.update(path.read_bytes())
    return code.hexdigest()[:16]


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "memr3": memr3.__version__}
    for name in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
