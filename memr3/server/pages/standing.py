"""Standing memory."""

from fastapi import APIRouter, Response

from memr3.server.pages.visit import Visiting

router = APIRouter(include_in_schema=False)


@router.get("/standing")
def standing_page(visit: Visiting) -> Response:
    memory, user, model = visit.memory, visit.user, visit.caller.service.model
    lines = [line for line in memory.standing(user=user) if line.metadata["message_ids"]]
    pins = [line for line in lines if line.metadata["kind"] == "pinned"]
    return visit.show(
        "standing.html",
        pins=pins,
        notes=[line for line in lines if line.metadata.get("noted")],
        tail=[line for line in lines if not (line.metadata.get("noted") or line in pins)],
        facts=memory.facts.get(user=user),
        plan=model and memory.update_notes(model, user=user, dry_run=True),
    )
