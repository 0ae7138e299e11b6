"""Routes that bring recordings in."""

from pathlib import PureWindowsPath
from typing import Annotated

from fastapi import APIRouter, Form, Path, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from stapes_core.dataset import Dataset
from stapes_core.errors import NotFoundError
from stapes_core.message import Digest
from stapes_core.views import DatasetView
from stapes_datasets.inspection import Inspection
from stapes_datasets.text import printable
from stapes_services.api.parameters import Page, TheController, TheDisk
from stapes_services.api.prepared import check_files
from stapes_services.api.problems import documented
from stapes_services.api.unpacking import Reading
from stapes_services.api.uploads import decode_upload
from stapes_services.search.views import dataset_view
from stapes_services.store.access_tables import InspectionRow
from stapes_services.store.tables import DatasetRow

router = APIRouter(prefix="/datasets", tags=["datasets"])
DatasetId = Annotated[Digest, Path()]


class Upload(Reading):
    file: UploadFile = Field(description="A zip, in any layout that `stapes search` reads")


class InspectedDataset(DatasetView):
    inspection: Inspection | None = Field(description="What `stapes data inspect` found, if known")


@router.post("", status_code=201)
async def upload_dataset(
    controller: TheController,
    disk: TheDisk,
    upload: Annotated[Upload, Form(media_type="multipart/form-data")],
    request: Request,
) -> InspectedDataset:
    """Decodes and splits a zip of recordings. The same zip again gives the same `id`."""
    how = Reading(**{name: getattr(upload, name) for name in Reading.model_fields})
    dataset, found = await decode_upload(request, upload.file.file, how, controller.blobs, disk)
    name = printable(PureWindowsPath(upload.file.filename or "").stem[:100]) or "upload"
    dataset = dataset.model_copy(update={"name": name})
    found = found.model_copy(update={"name": name})
    await run_in_threadpool(controller.add_dataset, dataset)
    await run_in_threadpool(keep_inspection, controller, dataset.digest(), found)
    return InspectedDataset(**dict(dataset_view(dataset)), inspection=found)


@router.post("/prepared", status_code=201)
def add_prepared_dataset(controller: TheController, dataset: Dataset) -> DatasetView:
    """A set that the caller has decoded and split, once its files are in `/blobs`."""
    check_files(dataset, controller.blobs)
    controller.add_dataset(dataset)
    return dataset_view(dataset)


@router.put("/{dataset_id}/inspection", status_code=204)
def keep_inspection(controller: TheController, dataset_id: DatasetId, found: Inspection) -> None:
    """What the caller found while it prepared the set."""
    with controller.database.writing() as session:
        _row(session, dataset_id, lock=True)
        session.merge(InspectionRow(dataset_id=dataset_id, found=found.model_dump(mode="json")))


@router.get("")
def list_datasets(controller: TheController, page: Page) -> list[DatasetView]:
    """The oldest first."""
    query = select(DatasetRow.manifest).order_by(DatasetRow.created_at, DatasetRow.id)
    with controller.database.reading() as session:
        return [dataset_view(Dataset(**manifest)) for manifest in page.of(session, query)]


@router.get("/{dataset_id}")
def show_dataset(controller: TheController, dataset_id: DatasetId) -> InspectedDataset:
    """With its labels, speakers, split and skipped files."""
    with controller.database.reading() as session:
        dataset = Dataset(**_row(session, dataset_id).manifest)
        kept = session.get(InspectionRow, dataset_id)
    return InspectedDataset(**dict(dataset_view(dataset)), inspection=kept and kept.found)


@router.delete("/{dataset_id}", status_code=204, responses=documented(409))
def delete_dataset(controller: TheController, dataset_id: DatasetId) -> None:
    """With its audio. Refused while a search of it is stored."""
    controller.delete_dataset(dataset_id)


def _row(session: Session, dataset_id: Digest, lock: bool = False) -> DatasetRow:
    if row := session.get(DatasetRow, dataset_id, with_for_update=lock):
        return row
    raise NotFoundError(f"There is no dataset {dataset_id}.")
