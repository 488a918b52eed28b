"""A chat model, named or given, and one request to it."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from urllib.parse import SplitResult, urlsplit

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import SecretStr

from memr3.calls import call
from memr3.errors import InputError
from memr3.llm import tokens

OPENAI_URL = "https://api.openai.com/v1"
MAX_REPLY_TOKENS = 4096  # a small local model may otherwise repeat itself without end

_CONFIG: RunnableConfig = {"tags": ["nostream"]}  # keeps raw JSON out of an agent's token stream
_TRANSPORT = re.compile(r"url|base|endpoint|proxy|timeout|retries|key")
_KEY_LIKE = re.compile(r"\bsk-[\w*-]{8,}|(?<=Bearer )\S{8,}")

# LangGraph or a backend may import it later, in a thread. A request that the OpenAI client makes
# meanwhile would find the module half loaded, and fail.
with suppress(ImportError):
    import_module("httpx")


@dataclass(frozen=True)
class Endpoint:
    model: Runnable[Any, Any]
    name: str  # for messages
    identity: Any  # all that decides a reply besides the prompt; JSON, for the reply cache
    speaks_openai: bool = False  # it can be sent `response_format`
    body: Mapping[str, Any] = field(default_factory=dict)  # the user's own `extra_body`
    settings: Mapping[str, Any] = field(default_factory=dict)  # ours; a server may refuse them
    async_options: Mapping[str, Any] = field(default_factory=dict)
    secrets: Sequence[str] = field(default=(), repr=False)

    async def send(
        self, messages: Sequence[BaseMessage], extras: Mapping[str, Any], timeout: float
    ) -> BaseMessage:
        # In `extra_body`, `response_format` brings back the raw text whatever it holds, and
        # `max_tokens` is not renamed to `max_completion_tokens`, which some servers ignore.
        options: dict[str, Any] = {"extra_body": {**self.body, **extras}} if extras else {}
        reply = await call(
            lambda: self.model.invoke(messages, _CONFIG, **options),
            lambda: self.model.ainvoke(messages, _CONFIG, **options, **self.async_options),
            timeout=timeout,
        )
        return reply if isinstance(reply, BaseMessage) else AIMessage(reply)

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            if len(secret) > 3:  # a dummy such as "x" would blot out letters of every word
                text = text.replace(secret, "***")
        return _KEY_LIKE.sub("***", text)


def named_endpoint(
    name: str, base_url: str | None, api_key: str | None, timeout: float
) -> Endpoint:
    if not name.strip():
        raise InputError("the model's name is empty. Give one, such as gpt-4.1-mini.")
    from_environment = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    base_url = (base_url or from_environment or OPENAI_URL).strip()
    url = _checked_url(base_url)
    hosted = url.hostname == "api.openai.com"
    key = _checked_key(api_key, name, needed=hosted)

    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(
        model=name,
        base_url=base_url,
        api_key=SecretStr(key or "none"),
        timeout=timeout,
        max_retries=0,
        use_responses_api=False,
        disable_streaming=True,
    )
    if hosted:
        tokens.fetch_vocabulary()
    # OpenAI's reasoning models spend the limit on thought, and its models end on their own.
    settings = {"temperature": 0} | ({} if hosted else {"max_tokens": MAX_REPLY_TOKENS})
    return Endpoint(
        model,
        name=f"the model {name!r} at {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}",
        identity=[name, url.hostname, url.path.rstrip("/"), settings],
        speaks_openai=True,
        settings=settings,
        # A kept connection belongs to one event loop, and would fail in the next `asyncio.run`.
        async_options={"extra_headers": {"Connection": "close"}},
        secrets=[secret for secret in (key, url.password) if secret],
    )


def given_endpoint(model: Runnable[Any, Any]) -> Endpoint:
    """The user's own model keeps its settings. It may be wrapped, as by `bind` or `with_retry`."""
    inner: Any = model
    bound: dict[str, Any] = {}
    while isinstance(vars(inner).get("bound"), Runnable):
        inner, bound = inner.bound, {**inner.kwargs, **bound}
    fields = vars(inner)
    openai = sys.modules.get("langchain_openai.chat_models.base")
    speaks_openai = openai is not None and isinstance(inner, openai.BaseChatOpenAI)
    host = getattr(getattr(fields.get("root_client"), "base_url", None), "host", None)
    if host == "api.openai.com":
        tokens.fetch_vocabulary()
    names = (fields.get("model_name"), fields.get("model"), type(inner).__name__)
    name = next(name for name in names if isinstance(name, str))
    keys = [value.get_secret_value() for value in fields.values() if isinstance(value, SecretStr)]
    return Endpoint(
        model,
        name=f"the model {name!r}",
        identity=[type(inner).__name__, host, _settings_of(inner), bound],
        speaks_openai=speaks_openai,
        body=bound.get("extra_body") or fields.get("extra_body") or {},
        secrets=[key for key in keys if key],
    )


def _settings_of(model: Any) -> Any:
    """Some providers leave even the model's name out of its identifying parameters."""
    if not isinstance(model, BaseLanguageModel):
        return repr(model)
    plain = {
        name: value
        for name, value in vars(model).items()
        if isinstance(value, str | int | float) and not _TRANSPORT.search(name)
    }
    return {**plain, **model._identifying_params}


def _checked_url(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise InputError(
        f"the base URL {base_url.rpartition('@')[2]!r} is not an http address. "
        "Write it like http://localhost:8080/v1."
    )


def _checked_key(api_key: str | None, name: str, *, needed: bool) -> str:
    key = (api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
    if needed and not key:
        raise InputError(
            f"no API key for the model {name!r}. Set OPENAI_API_KEY, or give the base URL of a "
            "server of your own (base_url or --base-url), such as http://localhost:8080/v1."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError("the API key holds a line break or a non-ASCII character. Copy it again.")
    return key
