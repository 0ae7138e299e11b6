"""Routes for a cross-validation's life."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response
from sqlalchemy import select

from stapes_core.crossval import CrossvalView, NewCrossval
from stapes_core.errors import NotFoundError
from stapes_services.api.parameters import Page, TheController, TheDisk
from stapes_services.api.problems import documented
from stapes_services.crossval.runs import Crossvals
from stapes_services.store.tables import CrossvalRow

router = APIRouter(prefix="/crossvals", tags=["cross-validation"])


async def _crossvals(controller: TheController) -> Crossvals:
    return Crossvals(controller)


TheCrossvals = Annotated[Crossvals, Depends(_crossvals)]
CrossvalId = Annotated[str, Path(examples=["cv3fa85f6457"])]


@router.post("", status_code=201, responses=documented(404, 409))
def start_crossval(
    crossvals: TheCrossvals, disk: TheDisk, crossval: NewCrossval, response: Response
) -> CrossvalView:
    """The same body again goes on with the same one."""
    disk.require_room()
    view = crossvals.start(crossval)
    response.headers["Location"] = f"/crossvals/{view.id}"
    return view


@router.get("")
def list_crossvals(controller: TheController, page: Page) -> list[CrossvalView]:
    """The oldest first."""
    query = select(CrossvalRow.id).order_by(CrossvalRow.created_at, CrossvalRow.id)
    with controller.database.reading() as session:
        ids = page.of(session, query)
    found = []
    for crossval_id in ids:
        with suppress(NotFoundError):  # deleted meanwhile
            found.append(Crossvals(controller).view(crossval_id))
    return found


@router.get("/{crossval_id}")
def show_crossval(crossvals: TheCrossvals, crossval_id: CrossvalId) -> CrossvalView:
    return crossvals.view(crossval_id)


@router.delete("/{crossval_id}", status_code=204, responses=documented(409))
def delete_crossval(crossvals: TheCrossvals, crossval_id: CrossvalId) -> None:
    """With its searches, trials and folds' data, but for those that something else uses."""
    crossvals.delete(crossval_id)


@router.post("/{crossval_id}/cancel", responses=documented(409))
def cancel_crossval(crossvals: TheCrossvals, crossval_id: CrossvalId) -> CrossvalView:
    return crossvals.cancel(crossval_id)


@router.post("/{crossval_id}/resume", responses=documented(409))
def resume_crossval(
    crossvals: TheCrossvals, disk: TheDisk, crossval_id: CrossvalId
) -> CrossvalView:
    disk.require_room()
    return crossvals.resume(crossval_id)
