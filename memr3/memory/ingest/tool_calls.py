"""Tool calls and their results, as text that a search finds and metadata that rebuilds them.

A call's text is the message's own words and then one line for each call. A result's text is one
line on the outcome and then the result. `own_words` takes those lines away again. Secrets in a
call's arguments are masked.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from memr3.core.errors import InputError
from memr3.text.credentials import masked_json

Fields = Mapping[str, Any]

_FAILED = ("error", "failed", "failure", "incomplete")
_WORKED = ("success", "succeeded", "ok")  # OpenAI's "completed" only says that the call is over
_OUTCOME_LINE = re.compile(r"\A(The tool .+|A tool) (failed|succeeded \(it worked\)|returned):\n")
_READS_AS_ERROR = re.compile(r'\s*(\w*(error|exception):|traceback \(|\{\s*"error": *["{])', re.I)
_TAKEN_APART = frozenset(
    "content text output tool_calls function_call tool_call_id call_id arguments is_error".split()
)


def in_words(fields: Fields, tools: dict[str, str]) -> Fields:
    """The message as `add` stores it. One with no call or result comes back as it is.

    `tools` gathers the tool of each call id, since OpenAI's results do not name it.
    """
    kind = fields.get("type")
    if kind == "function_call" and "arguments" in fields:  # an item of OpenAI's Responses API
        return _calls(fields, [{**fields, "id": fields.get("call_id")}], tools)
    if calls := fields.get("tool_calls") or fields.get("function_call"):
        return _calls(fields, calls if isinstance(calls, list | tuple) else [calls], tools)
    is_legacy_result = fields.get("role") == "function" and "name" in fields
    if "tool_call_id" in fields or kind == "function_call_output" or is_legacy_result:
        is_result = fields.get("tool_call_id") or fields.get("call_id") or is_legacy_result
        return _result(fields, tools) if is_result else fields
    return fields


def own_words(text: str, metadata: Fields) -> str:
    """The content that a whole stored message was given with."""
    if calls := stored_calls(metadata):
        return "\n".join(text.split("\n")[: -len(calls)])
    return text.partition("\n")[2] if is_result(metadata) else text


def stored_calls(metadata: Fields) -> list[dict[str, Any]]:
    """The calls that `in_words` stored. A user's own metadata may have the same key."""
    calls = metadata.get("tool_calls")
    if not isinstance(calls, list) or metadata.get("role") != "assistant":
        return []
    is_ours = (isinstance(c, dict) and c.keys() == {"id", "name", "args"} for c in calls)
    return calls if all(is_ours) else []


def is_result(metadata: Fields) -> bool:
    """Whether `in_words` stored this as a tool's result."""
    return metadata.get("role") == "tool" and "tool_call_id" in metadata


def without_outcome(text: str) -> str:
    """Return a text less a result's first line, which differs if it comes again with no status."""
    return _OUTCOME_LINE.sub("", text)


def likely_status(text: str, metadata: Fields) -> str:
    """Return a result's "error" or "success". If it came with neither, guess, but only to rank."""
    if (status := metadata.get("status")) in ("error", "success"):
        return str(status)
    return "error" if _READS_AS_ERROR.match(without_outcome(text)) else "success"


def _calls(fields: Fields, given: Any, tools: dict[str, str]) -> Fields:
    calls = [_call(call) for call in given]
    tools.update((call["id"], call["name"]) for call in calls if call["id"])
    said = _text(fields.get("text", fields.get("content")))
    lines = [f"Called the tool {call['name']} with {_json(call['args'])}." for call in calls]
    text = "\n".join([said, *lines] if said else lines)
    return _stored(fields, text, "assistant", {"tool_calls": calls})


def _call(call: Any) -> dict[str, Any]:
    """In LangChain's shape, from that or OpenAI's."""
    inner = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if not isinstance(inner, dict) or "name" not in inner:
        raise InputError(f'a tool call is {call!r:.60}. Give a dict with "name" and "args".')
    args = inner.get("args") or inner.get("arguments") or inner.get("input") or {}
    if isinstance(args, str):
        with suppress(ValueError, RecursionError):  # models do write broken JSON
            args = json.loads(args)
    args = args if isinstance(args, dict) else {"input": args}
    return {
        "id": call.get("id") and str(call["id"]),
        "name": _one_line(inner["name"] or "unknown"),
        "args": masked_json(json.loads(_json(args), parse_constant=str)),
    }


def _result(fields: Fields, tools: Mapping[str, str]) -> Fields:
    call_id = fields.get("tool_call_id") or fields.get("call_id")
    call_id = call_id and str(call_id)
    name = _one_line(fields.get("name") or tools.get(call_id or "", "")) or None
    result = _text(fields.get("text", fields.get("content", fields.get("output"))))
    status, outcome = fields.get("status"), "returned"
    if status in _FAILED or fields.get("is_error"):
        status, outcome = "error", "failed"
    elif status in _WORKED or fields.get("is_error") is not None:
        status, outcome = "success", "succeeded (it worked)"
    text = f"{f'The tool {name}' if name else 'A tool'} {outcome}:\n{result}"
    return _stored(fields, text, "tool", {"tool_call_id": call_id, "name": name, "status": status})


def _stored(fields: Fields, text: str, role: str, call: dict[str, Any]) -> Fields:
    kept = {key: value for key, value in fields.items() if key not in _TAKEN_APART}
    metadata = fields.get("metadata") or {}
    if isinstance(metadata, dict):  # anything else is refused later, as for any message
        metadata = {**metadata, "role": role, **call}
    return {**kept, "text": text, "role": role, "metadata": metadata}


def _text(content: Any) -> str:
    """Of content blocks, the words. Any other value, as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(_is_block(part) for part in content):
        words = (part if isinstance(part, str) else part.get("text") for part in content)
        return "\n".join(text for text in words if isinstance(text, str) and text)
    return _json(content)


def _is_block(part: Any) -> bool:
    return isinstance(part, str) or (isinstance(part, dict) and "type" in part)


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"its tool call is not JSON ({error}). Use plain values.") from None


def _one_line(name: Any) -> str:
    return " ".join(str(name).split())
