"""Masks API tokens, private keys and passwords in URLs, by LangSmith's rules and a few more."""

import re
from functools import cache
from typing import Any

MASK = "[SECRET_DETECTED]"  # the library's

# Its rule for private keys needs the last line, which a cut key lacks.
_CUT_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:(?:\s|\\n)+[\w+/=]{16,})+")
# Tokens that it lacks. Only a maker's own prefix tells one from an id or a checksum.
_TOKEN = re.compile(
    r"\b(?:(?:hf|gsk|r8|sbp|whsec|lin_api|do[por]_v1|shp(?:at|ca|pa|ss))_|(?:xai|pplx|sk-or-v1)-"
    r"|dapi|AGE-SECRET-KEY-)[A-Za-z0-9]{32,}"
    r"|\b(?:GOCSPX-|dckr_pat_)[\w-]{27,}|\bhv[sb]\.[\w-]{90,}|(?<!\d)\d{8,10}:AA[\w-]{33}\b",
    re.ASCII,
)
# In place of its rule for URLs, which stops at a password's first "@" and runs past a port.
_LOGIN = re.compile(
    r"""(://[^\s:@/"]*:)(?!\d{1,5}[?,')])[^\s/"`]+(?=@)"""
    r"""|(://)[\w-]{32,}(?=@)"""
    r"""|([?&;](?:password|pwd|AccountKey)=)[^\s&;"'`]+"""
    r"""|(\bcurl\b[^\n|;&]{0,500}? (?:-u|--user) ["']?[^\s:]+:)(?!\$)[^\s"'`]+"""
    r"""|(--[\w-]{0,20}(?:token|api-key|secret) ["']?)(?=[\w+=-]*\d)[\w+=-]{20,}(?![\w./])""",
    re.ASCII | re.IGNORECASE,
)
_GENERATED = re.compile(r"(?=.*\d)[\w.+/=~-]{16}")
_VARIABLE = re.compile(r"[A-Z0-9_]+=[\"']?")
_PLAIN_PASSWORD = re.compile(r"(wi-?fi\w?)?pass(word|wd)\b", re.I)


def masked(text: str) -> str:
    """Return the text with `MASK` in place of each secret."""
    for pattern, keeps_start in _rules():
        text = pattern.sub(_after_its_name if keeps_start else MASK, text)
    text = _LOGIN.sub(lambda found: found[found.lastindex or 0] + MASK, text)
    return _CUT_KEY.sub(MASK, _TOKEN.sub(MASK, text))


def masked_json(value: Any) -> Any:
    """Mask each string in a JSON value. A string's key counts as its name."""
    if isinstance(value, dict):
        return {key: _masked_field(str(key), part) for key, part in value.items()}
    if isinstance(value, list):
        return [*map(masked_json, value)]
    return masked(value) if isinstance(value, str) else value


def _masked_field(key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return masked_json(value)
    named = masked(f"{key}: {value}")
    return named[len(key) + 2 :] if named.startswith(f"{key}: ") else masked(value)


@cache
def _rules() -> list[tuple[re.Pattern[str], bool]]:
    """Return each pattern, and whether it finds a secret by the words in front of it."""
    from langsmith.anonymizer import DEFAULT_SECRET_RULES

    rules = []
    for rule in DEFAULT_SECRET_RULES:
        pattern = rule["pattern"].pattern
        if keeps_start := rule["replace"] != MASK:
            if "://" in pattern:
                continue
            # Start only where a word does, or a long one takes quadratic time.
            pattern = rf"(?<![\w.+-])[.+-]*+{pattern}"
        # With ASCII, a key that follows a Chinese word still starts a word.
        flags = rule["pattern"].flags & ~re.UNICODE | re.ASCII
        rules.append((re.compile(pattern, flags), keeps_start))
    return rules


def _after_its_name(found: re.Match[str]) -> str:
    """These rules also match prose and code, as in "password: sunflower" or `token = next(it)`.

    So the value must be given to an environment variable, or look generated.
    """
    text, name, start = found.string, found[1], found.end(found.lastindex or 1)
    value = text[start : found.end()]
    if _VARIABLE.fullmatch(name):
        is_secret = not value.startswith(("$", MASK))
    else:
        is_secret = bool(_GENERATED.match(value.split()[-1])) and not _PLAIN_PASSWORD.match(name)
    return text[found.start() : start] + (MASK if is_secret else value)
