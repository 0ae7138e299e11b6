"""Routes for a search's life."""

from fastapi import APIRouter, Response
from sqlalchemy import select

from stapes_core.views import CandidateView, EventView, NewSearch, SearchView
from stapes_services.api.parameters import Page, TheController
from stapes_services.search import views
from stapes_services.search.export import export
from stapes_services.store.tables import CandidateRow, EventRow, SearchRow

router = APIRouter(prefix="/searches", tags=["searches"])


@router.post("", status_code=201)
def start_search(controller: TheController, search: NewSearch) -> SearchView:
    return controller.start_search(search)


@router.get("")
def list_searches(controller: TheController, page: Page) -> list[SearchView]:
    """The oldest first."""
    query = select(SearchRow.id).order_by(SearchRow.created_at, SearchRow.id)
    with controller.database.reading() as session:
        ids = session.scalars(query.offset(page.offset).limit(page.limit)).all()
    return [controller.view(search_id) for search_id in ids]


@router.get("/{search_id}")
def show_search(controller: TheController, search_id: str) -> SearchView:
    return controller.view(search_id)


@router.post("/{search_id}/cancel")
def cancel_search(controller: TheController, search_id: str) -> SearchView:
    """Stops it. All that has finished is kept."""
    return controller.cancel(search_id)


@router.post("/{search_id}/resume")
def resume_search(controller: TheController, search_id: str) -> SearchView:
    """Goes on with one that was interrupted or cancelled, or that failed."""
    return controller.resume(search_id)


@router.get("/{search_id}/candidates")
def list_candidates(controller: TheController, search_id: str, page: Page) -> list[CandidateView]:
    with controller.read(search_id) as search:
        query = select(CandidateRow).where(search.mine).order_by(CandidateRow.id)
        rows = search.session.scalars(query.offset(page.offset).limit(page.limit))
        return [views.candidate_view(row, search.fitness) for row in rows]


@router.get("/{search_id}/front")
def show_front(controller: TheController, search_id: str) -> list[CandidateView]:
    """Those that no other beats in accuracy, energy and flash; the most accurate first."""
    with controller.read(search_id) as search:
        return views.front_view(search)


@router.get("/{search_id}/events")
def list_events(controller: TheController, search_id: str, page: Page) -> list[EventView]:
    """What has happened, the oldest first. To follow it, pass the count so far as `offset`."""
    with controller.read(search_id) as search:
        query = select(EventRow).where(EventRow.search_id == search_id).order_by(EventRow.id)
        rows = search.session.scalars(query.offset(page.offset).limit(page.limit))
        return [EventView.model_validate(row, from_attributes=True) for row in rows]


@router.get(
    "/{search_id}/export",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}}}},
)
def export_bundle(controller: TheController, search_id: str, pick: str = "recommended") -> Response:
    """The bundle of a pick, or of the measured candidate with that id."""
    with controller.read(search_id) as search:
        archive = export(search, pick, controller.blobs)
    disposition = f'attachment; filename="stapes-{search_id}.zip"'
    return Response(archive, 200, {"Content-Disposition": disposition}, "application/zip")
