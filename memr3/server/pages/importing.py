"""Import: the preview, the report, and the past imports."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Json

from memr3.core.errors import OptionNeededError
from memr3.importers.options import COLUMN_FIELDS
from memr3.server import schemas
from memr3.server.pages.visit import Acting, Visit, Visiting
from memr3.server.replies import Events, event_response, explain
from memr3.server.uploads import receive_file

router = APIRouter(include_in_schema=False)


class _ImportQuery(schemas.ImportQuery):
    user: str | None = None
    speakers: Json[Any] = None  # as the preview found them


@router.get("/import")
def import_page(visit: Visiting) -> Response:
    is_empty = not visit.account.page(1).messages
    return visit.show("import.html", is_empty=is_empty, past=visit.memory.imports(user=visit.user))


@router.post("/import")
async def import_on_page(visit: Acting, query: Annotated[_ImportQuery, Query()]) -> Response:
    """A dry run gives the preview. So does a file that is unclear, with what is to be said."""
    run = await receive_file(visit.request, visit.account, query)

    def preview(**values: Any) -> str:
        return visit.render("preview.html", query=query, fields=COLUMN_FIELDS, **values)

    def work(events: Events) -> None:
        try:
            report = run(events)
        except OptionNeededError as error:
            events.send("html", preview(report=None, needs=explain(visit.request, error)[1].needs))
            return
        if query.dry_run:
            events.send("html", preview(report=report, needs=None))
            return
        speakers = query.speakers if report.added and isinstance(query.speakers, list) else []
        strangers = _strangers(visit, [*map(str, speakers)])
        events.send("html", visit.render("report.html", report=report, strangers=strangers))
        events.send("past", visit.render("past.html", past=visit.memory.imports(user=visit.user)))

    return await event_response(visit.request, visit.caller.service.importers, work)


def _strangers(visit: Visit, speakers: list[str]) -> list[str]:
    """Return a file's people, if it is not known which of them is the user."""
    if (people := visit.people) is None or set(speakers) & set(people.own):
        return []
    others = [speaker for speaker in speakers if speaker in people.others]
    return others if others[1:] or not people.is_known else []
