"""The options of `evaluate`, checked, and experiment files that preset them."""

import tomllib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from memr3.errors import InputError
from memr3.eval.datasets.files import read_text

_AS_LIST = BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple | range) else [v])
_Count = Annotated[int, Field(gt=0)]
_Sweep = Annotated[list[_Count], _AS_LIST]
_Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_OWN_BACKEND = (
    "For a backend of your own, give retriever a function that builds it from a list of messages"
)
_REMEDIES = {
    "methods": f'Give names, such as ["memr3", "bm25"]. {_OWN_BACKEND}',
    "retriever": f"Each conversation needs its own index. {_OWN_BACKEND}",
}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str
    title: str | None = None
    data: Path | None = None
    split: Literal["all", "tune", "test"] = "all"
    limit: _Count | None = None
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
    concurrency: _Count | None = None
    timeout: Annotated[float, Field(gt=0, lt=1e9)] | None = None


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
