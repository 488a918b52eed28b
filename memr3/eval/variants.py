"""Expands method names such as `memr3:retriever=bm25,k=2`, and sweeps, into variants."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from pydantic import ValidationError

from memr3.errors import InputError
from memr3.eval.methods import METHODS, ONE_ROUND_TOKENS
from memr3.eval.options import Options
from memr3.eval.records import Variant

SWEPT = ("k", "max_rounds", "token_budget")
DEFAULT_ROUNDS = 5
PAPER_K = 5
CHUNKED = ("rag", "rag-rerank")


def make_variants(options: Options, retriever: str) -> list[Variant]:
    variants = (
        variant
        for spec in options.methods
        for variant in _variants(spec.strip(), options, retriever)
    )
    return list({variant.label: variant for variant in variants}.values())


def one_search(loop: Variant, budget: int) -> Variant:
    label = f"single:retriever={loop.retriever},token_budget={budget}"
    return Variant(label=label, method="single", retriever=loop.retriever, token_budget=budget)


def _variants(spec: str, options: Options, retriever: str) -> Iterator[Variant]:
    name, own = _parse(spec)
    method = METHODS[name]
    free = [field for field in method.takes if field not in method.fixed]
    if unknown := own.keys() - free:
        raise InputError(
            f"the method {name} has no setting {min(unknown)!r}. "
            f"It takes {', '.join(free) or 'none'}."
        )
    sweeps = {f: getattr(options, f) for f in SWEPT if f in free and f not in own}
    sweeps = {field: values for field, values in sweeps.items() if values}
    defaults: dict[str, Any] = {"retriever": retriever, "max_rounds": DEFAULT_ROUNDS}
    for values in product(*sweeps.values()):
        point = dict(zip(sweeps, values, strict=True))
        varied = ",".join(f"{f}={value}" for f, value in point.items() if len(sweeps[f]) > 1)
        fields = {f: v for f, v in defaults.items() if f in free} | point | own | {**method.fixed}
        if "token_budget" in free and not fields.keys() & set(SWEPT):  # one search of no size
            chunked = fields["retriever"] in CHUNKED
            fields |= {"k": PAPER_K} if chunked else {"token_budget": ONE_ROUND_TOKENS}
        label = f"{spec}{',' if '=' in spec else ':'}{varied}" if varied else spec
        try:
            yield Variant(label=label, method=method.like or name, **fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"in the method {spec}, {first['loc'][0]}: {first['msg']}.") from None


def _parse(spec: str) -> tuple[str, dict[str, Any]]:
    name, _, rest = spec.partition(":")
    if name not in METHODS:
        raise InputError(
            f"there is no method {name!r}. Choose from {', '.join(METHODS)}. "
            "For a backend of your own, add --retriever module:function."
        )
    pairs = [part.partition("=") for part in rest.split(",")] if rest else []
    if not all(value for _, _, value in pairs):
        raise InputError(f"cannot read the method {spec!r}. Write it like memr3:k=2,max_rounds=3.")
    return name, {field.strip().replace("-", "_"): value.strip() for field, _, value in pairs}
