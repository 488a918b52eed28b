"""Why a reply ended. Each provider has its own field and its own words for that."""

from langchain_core.messages import BaseMessage

from memr3.llm.replies import CUT_OFF, BadReplyError, has_thinking

_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = set("length max_tokens model_length incomplete model_context_window_exceeded".split())
_REFUSED = set(
    "refusal content_filter content_filtered guardrail_intervened sensitive "
    "safety recitation blocklist prohibited_content spii".split()
)
_BROKEN = set(
    "error network_error abort failed cancelled timeout insufficient_system_resource "
    "malformed_model_output".split()
)


class BrokenReplyError(Exception):
    """The server failed while it wrote a reply, and sent the part that it had."""

    is_retryable = True


def raise_if_broken(reply: BaseMessage) -> None:
    if broken := _endings(reply) & _BROKEN:
        raise BrokenReplyError(f"the reply was cut off, with the finish reason {min(broken)!r}")


def cut_off_by_thinking(reply: BaseMessage) -> bool:
    """Whether the reply reached its length limit after spending tokens on reasoning."""
    usage = getattr(reply, "usage_metadata", None) or {}
    thought = usage.get("output_token_details", {}).get("reasoning") or has_thinking(reply.text)
    # Servers that keep the reasoning in a field of its own send an empty text.
    return bool(_endings(reply) & _CUT_OFF and (thought or not reply.text.strip()))


def finished_text(reply: BaseMessage) -> str:
    """Return the reply's text. Raise `BadReplyError` if it was refused or cut off."""
    if _endings(reply) & _REFUSED or reply.additional_kwargs.get("refusal"):
        raise BadReplyError("it was a refusal")
    if _endings(reply) & _CUT_OFF:
        raise BadReplyError(CUT_OFF)
    return str(reply.text)


def _endings(reply: BaseMessage) -> set[str]:
    return {str(reply.response_metadata.get(name)).lower() for name in _FIELDS}
