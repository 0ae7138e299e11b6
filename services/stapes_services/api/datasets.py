"""Routes that bring recordings and other files in."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Annotated

from anyio import from_thread
from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import FileResponse
from sqlalchemy import select

from stapes_core.dataset import Dataset
from stapes_core.errors import NotFoundError, StapesError
from stapes_core.message import Digest
from stapes_core.views import DatasetView
from stapes_datasets.inspection import Inspection
from stapes_services.api.parameters import Page, TheController
from stapes_services.search.views import dataset_view
from stapes_services.store.tables import DatasetRow

router = APIRouter(tags=["datasets"])


class UploadedDataset(DatasetView):
    inspection: Inspection


@router.post("/datasets", status_code=201)
def upload_dataset(
    controller: TheController,
    file: UploadFile,
    pattern: Annotated[str | None, Form()] = None,
    split_seed: Annotated[int, Form(ge=0)] = 0,
    window_ms: Annotated[int | None, Form()] = None,
) -> UploadedDataset:
    """A zip of recordings, in any layout that `stapes search` reads."""
    from stapes_datasets.prepare import prepare  # the decoders are slow to load

    name = PureWindowsPath(file.filename or "").stem[:100] or "upload"
    controller.blobs.root.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=controller.blobs.root, suffix=".partial") as scratch:
        archive = Path(scratch, "upload.zip")
        with archive.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        try:
            dataset, inspection = prepare(archive, controller.blobs, pattern, split_seed, window_ms)
        except StapesError as error:
            raise StapesError(str(error).replace(str(archive), "The upload")) from None
    dataset = dataset.model_copy(update={"name": name})
    controller.add_dataset(dataset)
    inspection = inspection.model_copy(update={"name": name})
    return UploadedDataset(**dict(dataset_view(dataset)), inspection=inspection)


@router.post("/datasets/prepared", status_code=201)
def add_prepared_dataset(controller: TheController, dataset: Dataset) -> DatasetView:
    """A set that the caller has decoded and split, once its files are in `/blobs`."""
    controller.add_dataset(dataset)
    return dataset_view(dataset)


@router.get("/datasets")
def list_datasets(controller: TheController, page: Page) -> list[DatasetView]:
    query = select(DatasetRow.manifest).order_by(DatasetRow.created_at, DatasetRow.id)
    with controller.database.reading() as session:
        manifests = session.scalars(query.offset(page.offset).limit(page.limit))
        return [dataset_view(Dataset(**manifest)) for manifest in manifests]


@router.head("/blobs/{digest}", include_in_schema=False)
@router.get("/blobs/{digest}", response_class=FileResponse)
def download_blob(controller: TheController, digest: Digest) -> FileResponse:
    if digest not in controller.blobs:
        raise NotFoundError(f"There is no file {digest}.")
    return FileResponse(controller.blobs.path(digest), media_type="application/octet-stream")


@router.put("/blobs/{digest}", status_code=204)
def upload_blob(controller: TheController, digest: Digest, request: Request) -> None:
    """The body is a file whose SHA-256 is `digest`."""
    body = request.stream()

    async def receive() -> bytes:
        return await anext(body, b"")

    def chunks() -> Iterator[bytes]:
        while chunk := from_thread.run(receive):
            yield chunk

    controller.blobs.add_chunks(chunks(), expected=digest)
