"""The data behind the dashboard's pages."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from stapes_core.dataset import Dataset
from stapes_core.errors import NotFoundError
from stapes_core.message import Digest
from stapes_services.api.parameters import LARGEST_ID, SearchId, TheController
from stapes_services.controller import Controller
from stapes_services.dashboard import clips
from stapes_services.dashboard.candidate import CandidateDetail, Details
from stapes_services.dashboard.genes import GeneSpread, gene_spread
from stapes_services.dashboard.overview import Overview, overview
from stapes_services.dashboard.report import report
from stapes_services.dashboard.table import as_csv, candidate_table
from stapes_services.store.tables import DatasetRow

router = APIRouter(prefix="/dashboard", tags=["dashboard"])
Position = Annotated[int, Path(ge=0, le=LARGEST_ID)]


def _file_of(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


def _download(text: str, media_type: str, name: str) -> Response:
    return Response(
        text, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type
    )


def _dataset(controller: Controller, dataset_id: Digest) -> Dataset:
    with controller.database.reading() as session:
        if row := session.get(DatasetRow, dataset_id):
            return Dataset(**row.manifest)
    raise NotFoundError(f"There is no dataset {dataset_id}.")


@router.get("/searches/{search_id}")
def show_overview(controller: TheController, search_id: SearchId) -> Overview:
    """The search, all its candidates as columns, each generation's figures and the time left."""
    return overview(controller, search_id)


@router.get("/searches/{search_id}/genes")
def show_gene_spread(controller: TheController, search_id: SearchId) -> GeneSpread:
    """How common each value of each gene is, from generation to generation."""
    with controller.read(search_id) as search:
        return gene_spread(search)


@router.get("/searches/{search_id}/candidates.csv", **_file_of("text/csv"))
def download_candidates(controller: TheController, search_id: SearchId) -> Response:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with controller.read(search_id) as search:
        table = candidate_table(search, search.points())
    return _download(as_csv(table), "text/csv", f"stapes-{search_id}.csv")


@router.get("/searches/{search_id}/candidates/{candidate_id}")
def show_candidate(
    controller: TheController, search_id: SearchId, candidate_id: Position
) -> CandidateDetail:
    """Its layers, what it changed in its parents, its training and its mistakes in validation."""
    with controller.read(search_id) as search:
        return Details(search, controller.blobs)(candidate_id)


@router.get("/searches/{search_id}/report", **_file_of("text/html"))
def download_report(
    controller: TheController,
    search_id: SearchId,
    clips: Annotated[bool, Query(description="Include the wrong clips' sound")] = False,
) -> Response:
    """The pages of the search and its candidates, as one file that opens offline."""
    return _download(report(controller, search_id, clips), "text/html", f"stapes-{search_id}.html")


@router.get("/datasets/{dataset_id}/samples")
def list_samples(controller: TheController, dataset_id: Digest) -> list[clips.Clip]:
    """A few training clips of each label."""
    return clips.samples(controller.blobs, _dataset(controller, dataset_id))


@router.get("/datasets/{dataset_id}/clips/{part}/{row}", **_file_of("audio/wav"))
def download_clip(
    controller: TheController, dataset_id: Digest, part: clips.AudiblePart, row: Position
) -> Response:
    """As the models get it. Test clips can't be heard, so that nothing is tuned on them."""
    wav = clips.as_wav(controller.blobs, _dataset(controller, dataset_id), part, row)
    return Response(wav, media_type="audio/wav")
