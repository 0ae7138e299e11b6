"""What has happened in a search, as a list or as a stream of server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, format_sse_event
from sqlalchemy import Select, select

from stapes_core.errors import NotFoundError
from stapes_core.views import EventView
from stapes_services.api.parameters import LARGEST_ID, Page, SearchId, TheController
from stapes_services.controller import Controller
from stapes_services.store.database import OUTAGES
from stapes_services.store.tables import UNFINISHED, EventRow

POLL_S = 0.5
KEEP_ALIVE_S = 15.0
LONGEST_STREAM_S = 600.0  # the caller then reconnects, and its token is checked again
EVENTS_AT_ONCE = 500
_EXAMPLE = 'data: {"id": 7, "at": "2027-01-01T09:00:00Z", "kind": "done", "detail": {}}\nid: 7\n\n'

router = APIRouter(tags=["searches"])


@router.get(
    "/searches/{search_id}/events",
    response_model=list[EventView],
    responses={
        200: {"content": {EventSourceResponse.media_type: {"example": _EXAMPLE}}},
        204: {"description": "The search has ended, and the stream has nothing more"},
    },
)
def list_events(
    controller: TheController,
    search_id: SearchId,
    page: Page,
    request: Request,
    last_event_id: Annotated[int, Header(ge=0, le=LARGEST_ID)] = 0,
) -> list[EventView] | Response:
    """The oldest first. With `Accept: text/event-stream`, they are followed to an `end` event."""
    if EventSourceResponse.media_type not in request.headers.get("accept", ""):
        with controller.read(search_id) as search:
            return list(map(_view, page.of(search.session, _after(search_id, last_event_id))))
    events, state = _news(controller, search_id, last_event_id)
    if not events and state not in UNFINISHED:
        return Response(status_code=204)  # which tells a browser not to connect again
    stream = _follow(controller, search_id, last_event_id)
    return EventSourceResponse(stream, headers={"X-Accel-Buffering": "no"})


async def _follow(controller: Controller, search_id: str, last_id: int) -> AsyncIterator[bytes]:
    """Holds a thread only while it reads the database."""
    started_at_s = time.monotonic()
    yield format_sse_event(retry=1000)
    sent_at_s = started_at_s
    while not controller.stopping and time.monotonic() < started_at_s + LONGEST_STREAM_S:
        events: list[EventView] = []
        state: str = UNFINISHED[0]
        try:
            with suppress(*OUTAGES):  # a browser that is answered 503 never tries again
                events, state = await run_in_threadpool(_news, controller, search_id, last_id)
        except NotFoundError:
            state = "deleted"
        for event in events:
            yield format_sse_event(data_str=event.model_dump_json(), id=str(event.id))
            last_id, sent_at_s = event.id, time.monotonic()
        if len(events) == EVENTS_AT_ONCE:
            continue
        if state not in UNFINISHED:
            yield format_sse_event(event="end", data_str=json.dumps({"state": state}))
            return
        if time.monotonic() > sent_at_s + KEEP_ALIVE_S:
            yield format_sse_event(comment="alive")
            sent_at_s = time.monotonic()
        await asyncio.sleep(POLL_S)


def _news(controller: Controller, search_id: str, last_id: int) -> tuple[list[EventView], str]:
    with controller.read(search_id) as search:
        rows = search.session.scalars(_after(search_id, last_id).limit(EVENTS_AT_ONCE))
        return list(map(_view, rows)), search.row.state


def _after(search_id: str, last_id: int) -> Select[EventRow]:
    mine = select(EventRow).where(EventRow.search_id == search_id, EventRow.id > last_id)
    return mine.order_by(EventRow.id)


def _view(row: EventRow) -> EventView:
    return EventView.model_validate(row, from_attributes=True)
