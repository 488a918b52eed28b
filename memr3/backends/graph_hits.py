"""The facts, entities and episodes of Zep and Graphiti, as snippets."""

from typing import Any

from memr3.backends.hits import make_snippet, to_json
from memr3.types import Snippet


def graph_snippet(kind: str, item: Any) -> Snippet:
    fields = to_json(item.model_dump(exclude_none=True))
    id_, score = fields.pop("uuid_", None) or fields["uuid"], fields.pop("score", None)
    for name in "uuid", "fact_embedding", "name_embedding":
        fields.pop(name, None)
    time = None  # an entity's summary has none: when it was written is not when it was so
    if kind == "facts":
        text, time = fields.pop("fact", ""), fields.get("valid_at")
        # A reader sees text, not metadata, and must not take an ended fact for a current one.
        if text and (end := fields.get("invalid_at") or fields.get("expired_at")):
            text += f" (until {end[:10]})"
    elif kind == "entities":
        text = fields.pop("summary", "") and ": ".join(filter(None, (item.name, item.summary)))
    else:
        text = fields.pop("content", "")
        time = fields.get("reference_time") or fields.get("valid_at") or fields.get("created_at")
    made = make_snippet(
        text,
        id=id_,
        score=score,
        time=time,
        speaker=fields.get("role_name") or fields.get("role"),
        session=fields.get("thread_uuid"),
        metadata=fields.pop("metadata", {}) | {"kind": kind},
    )
    made.metadata = fields | made.metadata
    return made
