"""Routes that move files by their hash. Workers and agents get only what their jobs need."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from anyio import CapacityLimiter, from_thread, to_thread
from fastapi import APIRouter, Path, Request
from fastapi.responses import FileResponse
from sqlalchemy import Text, cast, select

from stapes_core.errors import ConflictError, NotFoundError
from stapes_core.message import Digest
from stapes_core.tokens import Caller
from stapes_services.api.access import JOB_ROLES
from stapes_services.api.limits import MOST_RESULT_BYTES, refuse_over
from stapes_services.api.parameters import TheCaller, TheController, TheDisk
from stapes_services.api.problems import documented, is_disk_full
from stapes_services.controller import Controller
from stapes_services.store.artifacts import note_upload
from stapes_services.store.tables import JobRow

MOST_UPLOADS_AT_ONCE = 64
MOST_JOBS_REMEMBERED = 10_000
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/blobs", tags=["files"])
Sha256 = Annotated[Digest, Path(description="The SHA-256 of the file")]


class Uploads:
    """What is shared by the uploads to one controller."""

    def __init__(self) -> None:
        # Apart from the routes' threads, which slow senders would use up.
        self.threads = CapacityLimiter(MOST_UPLOADS_AT_ONCE)
        self._bytes_by_job = Counter[int]()

    def charged(self, chunks: Iterable[bytes], job_ids: list[int]) -> Iterator[bytes]:
        """Workers share a token, so the running job that has stored the least pays for a file."""
        if not job_ids:
            raise ConflictError("No training job is running, so no file is expected.")
        if len(self._bytes_by_job) > MOST_JOBS_REMEMBERED:
            self._bytes_by_job = Counter({job: self._bytes_by_job[job] for job in job_ids})
        job_id = min(job_ids, key=self._bytes_by_job.__getitem__)
        for chunk in chunks:
            refuse_over(MOST_RESULT_BYTES, self._bytes_by_job[job_id] + len(chunk))
            self._bytes_by_job[job_id] += len(chunk)
            yield chunk


@router.head("/{digest}", include_in_schema=False)
@router.get(
    "/{digest}",
    response_class=FileResponse,
    responses={200: {"content": _BYTES}} | documented(409),
)
def download_blob(
    controller: TheController, caller: TheCaller, digest: Sha256, request: Request
) -> FileResponse:
    """A worker or an agent may read only the files that a running job of its role names."""
    if digest not in controller.blobs:
        raise NotFoundError(f"There is no file {digest}.")
    unlimited = caller.role == "user" or (caller.role, request.method) == ("worker", "HEAD")
    # Not 403: to a holder whose lease has just ended, this says the same as a renewal would.
    if not unlimited and not _running_jobs(controller, caller, digest):
        raise ConflictError(f"No running job of this role needs the file {digest}.")
    return FileResponse(controller.blobs.path(digest), media_type="application/octet-stream")


@router.put(
    "/{digest}",
    status_code=204,
    responses=documented(409),
    openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
)
async def upload_blob(
    controller: TheController, disk: TheDisk, caller: TheCaller, digest: Sha256, request: Request
) -> None:
    """A worker may store 100 MB for each job, and only while one runs. An agent stores none."""
    body, uploads = request.stream(), request.app.state.uploads

    async def receive() -> bytes:
        return await anext(body, b"")

    def arriving() -> Iterator[bytes]:
        while chunk := from_thread.run(receive):
            disk.require_room()
            yield chunk

    def store() -> None:
        chunks = arriving()
        if caller.role != "user":
            chunks = uploads.charged(chunks, _running_jobs(controller, caller))
        controller.blobs.add_chunks(chunks, expected=digest)
        note_upload(controller.blobs, digest)

    try:
        await to_thread.run_sync(store, limiter=uploads.threads)
    except OSError as error:
        if caller.role == "worker" and is_disk_full(error):
            disk.note_lost_result()
        raise


def _running_jobs(
    controller: Controller, caller: Caller, naming: Digest | None = None
) -> list[int]:
    query = select(JobRow.id).where(JobRow.state == "leased", JobRow.role == JOB_ROLES[caller.role])
    if naming:
        query = query.where(cast(JobRow.spec, Text).contains(naming)).limit(1)
    with controller.database.reading() as session:
        return list(session.scalars(query))
