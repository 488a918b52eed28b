"""The API's requests, and those of its replies that `operations` does not define."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, Json

from memr3.core.types import Order
from memr3.notes.timeline import Fact
from memr3.operations import QUESTION_CHARACTERS, Erase, FilterFields, Threshold, Time
from memr3.server import limits

Words = Annotated[str, Field(min_length=1, max_length=QUESTION_CHARACTERS)]
Me = Annotated[str | None, Field(description='The speaker whom "I" means.')]


class Strict(BaseModel, extra="forbid"):
    """A misspelt filter must not be taken for no filter."""

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class NewMessage(BaseModel, extra="allow"):
    """It may have `content` and `role` for `text` and `speaker`. Other keys become metadata."""

    text: str | None = None
    id: str | int | None = Field(None, description="With an id, sending it again adds nothing.")
    speaker: str | None = None
    time: Time = None
    session: str | int | None = None
    metadata: dict[str, Any] | None = None


class NewMessages(Strict):
    messages: list[NewMessage | str] = Field(max_length=limits.NEW_MESSAGES)
    session: str | None = Field(None, description="For the messages that name none.")


class PageQuery(Strict, FilterFields):
    where: Json[Any] = Field(None, description="Conditions on metadata, as JSON.")
    limit: int = Field(100, ge=1, le=limits.PAGE_MESSAGES)
    after: str | None = Field(None, description="The `next` of the page before.")


class MessageChange(Strict):
    text: str | None = Field(None, description="The old text is erased.")
    pinned: bool | None = Field(None, description="A pinned message never fades.")
    dismissed: bool | None = Field(None, description="It is kept out of standing memory.")


class Erasure(Strict):
    erase: Erase = Field("now", description="`later` waits for `memr3 purge`.")


class ForgetBody(Erasure, FilterFields):
    ids: list[str] | None = None
    dry_run: bool = Field(False, description="Only count.")


class SearchBody(Strict, FilterFields):
    query: Words
    k: int = Field(10, ge=1, le=limits.HITS)
    threshold: Threshold = 0
    order: Order = "relevance"
    offset: int = Field(0, ge=0, le=10**9, description="The `next` of the page before.")
    loose: bool | None = Field(None, description="False: only real matches. True: only the rest.")


class AskBody(Strict, FilterFields):
    question: Words
    me: Me = None
    now: Time = None
    history: list[dict[str, Any] | str] | None = Field(None, description="The recent chat.")
    k: int | None = Field(None, ge=1, le=limits.HITS, description="Snippets per round.")
    max_rounds: int | None = Field(None, ge=1, le=limits.ROUNDS)
    stream: bool = Field(False, description="The same as `Accept: text/event-stream`.")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in super().given().items() if name != "stream"}


class StandingQuery(Strict):
    max_tokens: int | None = Field(None, ge=1, le=limits.STANDING_TOKENS)
    query: Words | None = Field(None, description="If not all fits, what matches this is kept.")
    me: Me = None


class ImportQuery(Strict):
    name: str = Field("upload", max_length=255, description="The file's name, such as chat.txt.")
    dry_run: bool = False
    restore: bool = Field(False, description="Bring back the messages that were forgotten.")
    day_first: bool | None = None
    timezone: str | None = None
    encoding: str | None = None
    columns: Json[Any] = Field(
        None, description='For a CSV, as JSON: {"text": "Body", "time": null}.'
    )


class ImportRow(BaseModel):
    id: str
    time: datetime
    file: str
    formats: list[str]
    messages: int = Field(description="Those that it added, and that are still stored.")


class ImportList(BaseModel):
    imports: list[ImportRow]


class Names(Strict):
    names: list[str] = Field(description='The speakers who are the user, and so who "I" is.')


class NotesBody(Strict):
    dry_run: bool = Field(False, description="Only count the calls (`passes`) and their `tokens`.")


class OneFact(Strict):
    subject: Words
    relation: Words
    value: Words


class FactChange(Strict):
    value: Words


class FactList(BaseModel):
    facts: list[Fact]


class Needs(BaseModel):
    """The option with which a refused import can be sent again."""

    cause: str
    option: str = Field(description="day_first, columns or encoding.")
    fields: list[str] = Field(description="For columns: the fields whose headers are wanted.")
    choices: list[str] = Field(description="The table's headers, or the likely encodings.")


class Failure(BaseModel):
    detail: str = Field(description="The cause and the fix.")
    needs: Needs | None = None
