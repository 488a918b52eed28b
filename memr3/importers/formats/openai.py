"""OpenAI-style messages: objects with a `role`. Anthropic's and Gemini's APIs have the same."""

from memr3.importers import reasons
from memr3.importers.records import FileContext, JsonObject, as_text, first
from memr3.importers.turns import turn
from memr3.messages import Message

KEYS = {"role", "type"}
_CONTENT = ("content", "parts", "text", "message", "refusal")


def matches(record: JsonObject) -> bool:
    if isinstance(record.get("role"), str):
        return any(key in record for key in (*_CONTENT, "tool_calls", "function_call"))
    return as_text(record.get("type")).endswith(("_call", "_call_output", "reasoning"))


def message(record: JsonObject, context: FileContext) -> Message | None:
    if not isinstance(record.get("role"), str):  # an item of the Responses API
        context.skip(reasons.REASONING if record["type"] == "reasoning" else reasons.TOOL)
        return None
    return turn(record["role"], first(record, *_CONTENT), record, context)
