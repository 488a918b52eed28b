"""From a model's name to its endpoint: the provider or server, the key and the reply limit."""

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from typing import Any
from urllib.parse import SplitResult, urlsplit

from pydantic import SecretStr

from memr3.errors import InputError, MemR3Warning
from memr3.extras import MissingExtraError
from memr3.llm.endpoint import OPENAI_HOST, Endpoint, cache_mark_for, given_endpoint

DEFAULT_REPLY_TOKENS = 4096  # a small local model may otherwise repeat itself without end

_warned_hosts: set[str] = set()


def named_endpoint(
    name: str, base_url: str | None, api_key: str | None, timeout: float, reply_limit: int | None
) -> Endpoint:
    """Return the endpoint of "provider:model", or of a name on an OpenAI-compatible server."""
    provider, colon, model = name.partition(":")
    if not (model if colon else name).strip():
        raise InputError("the model's name is empty. Give one, such as gpt-4.1-mini.")
    reply_limit = _checked_limit(reply_limit)
    key_name = "api_key"
    if api_key is None:
        api_key, key_name = os.environ.get("MEMR3_API_KEY"), "MEMR3_API_KEY"
    # A base URL with a path, such as /v1, is an OpenAI-compatible server. It gets the whole name.
    if colon and not (base_url and _checked_url(base_url).path.strip("/")):
        if provider == "openai":
            name = model
        elif endpoint := _at_provider(provider, model, base_url, api_key, reply_limit):
            return endpoint if api_key is None else replace(endpoint, key_name=key_name)
    base_url = (base_url or _url_from_environment() or f"https://{OPENAI_HOST}/v1").strip()
    url = _checked_url(base_url)
    at_openai = url.hostname == OPENAI_HOST
    if at_openai and ":" in name and not name.startswith("ft:"):  # "ft:" marks a fine-tuned model
        raise InputError(
            f"{name!r} is not a model at OpenAI, and {provider!r} is not a provider that LangChain "
            f"knows. Name its provider, as in ollama:{name}, or give its server's base URL."
        )
    if api_key is None:
        api_key, key_name = _openai_key(url), "OPENAI_API_KEY, MEMR3_API_KEY or api_key"
    key = _checked_key(api_key)
    if at_openai and not key:
        raise InputError(
            f"no API key for the model {name!r}. Set {key_name.partition(',')[0]}, or give the base"
            " URL of a server of your own (base_url or --base-url), such as http://localhost:8080/v1."
        )

    from langchain_openai import ChatOpenAI
    from openai import Omit

    chat_model = ChatOpenAI(
        model=name,
        base_url=base_url,
        api_key=SecretStr(key or "none"),  # the client insists on one; `headers` leaves it out
        timeout=timeout,
        max_retries=0,
        use_responses_api=False,
        disable_streaming=True,
    )
    headers = {} if key else {"Authorization": Omit()}
    settings = {"temperature": 0}
    if not at_openai:
        settings["max_tokens"] = reply_limit or DEFAULT_REPLY_TOKENS
    elif reply_limit:  # OpenAI's models end on their own
        settings["max_completion_tokens"] = reply_limit
    return Endpoint(
        chat_model,
        name=f"the model {name!r} at {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}",
        key_name=key_name,
        identity=[name, url.hostname, url.path.rstrip("/"), settings],
        api="chat",
        cache_mark=cache_mark_for(name, url.hostname, set()),
        settings=settings,
        user_set_reply_limit=reply_limit is not None,
        call_options={"extra_headers": headers},
        # A kept connection belongs to one event loop, and would fail in the next `asyncio.run`.
        async_options={"extra_headers": {**headers, "Connection": "close"}},
        secrets=[secret for secret in (key, url.password) if secret],
    )


def _at_provider(
    provider: str, model: str, base_url: str | None, api_key: str | None, reply_limit: int | None
) -> Endpoint | None:
    """Return the endpoint that `init_chat_model` makes, or None if it has no such provider."""
    from langchain.chat_models import init_chat_model

    given: dict[str, Any] = {
        "base_url": base_url or None,
        "api_key": api_key and _checked_key(api_key),
        "num_predict" if provider == "ollama" else "max_tokens": reply_limit,
    }
    options = {name: value for name, value in given.items() if value is not None}
    try:
        chat_model = init_chat_model(model, model_provider=provider or "?", **options)
    except ImportError as error:
        raise MissingExtraError(f"{provider}:{model} needs another package. {error}") from error
    except Exception as error:
        if str(error).startswith("Unsupported"):
            return None
        reason = " ".join(str(error).split()).partition(" [type=")[0]  # pydantic adds the input
        raise InputError(f"cannot set up the model {provider}:{model}: {reason}") from None
    # Providers' async clients keep connections, which would fail in the next `asyncio.run`.
    return replace(given_endpoint(chat_model), async_options=None)


def _url_from_environment() -> str:
    return os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or ""


def _openai_key(url: SplitResult) -> str:
    """Return OPENAI_API_KEY. Warn once for each host that it was probably not meant for."""
    key, host = os.environ.get("OPENAI_API_KEY", ""), url.hostname or ""
    expected = host in _warned_hosts or f".{host}".endswith((f".{OPENAI_HOST}", ".localhost"))
    with suppress(ValueError):
        expected = expected or host == urlsplit(_url_from_environment().strip()).hostname
    with suppress(ValueError):
        expected = expected or ip_address(host).is_loopback
    if key.strip() and not expected:
        _warned_hosts.add(host)
        warnings.warn(
            f"OPENAI_API_KEY is being sent to {host}, which is not OpenAI. Give that server's own "
            'key as api_key or MEMR3_API_KEY, or set either to "" to send none.',
            MemR3Warning,
            stacklevel=1,
        )
    return key


def _checked_url(base_url: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(base_url.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise InputError(
        f"the base URL {base_url.rpartition('@')[2]!r} is not an http address. "
        "Write it like http://localhost:8080/v1."
    )


def _checked_key(key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("the API key holds a line break or a non-ASCII character. Copy it again.")
    return key


def _checked_limit(limit: int | None) -> int | None:
    name, given = "max_reply_tokens", str(limit)
    if limit is None:
        name = "MEMR3_MAX_REPLY_TOKENS"
        if not (given := os.environ.get(name, "").strip()):
            return None
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"{name} is {given}. Give a whole number above 0.")
    return int(given)
