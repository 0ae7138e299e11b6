"""Takes an uploaded zip through `unpacking`, and watches over that program."""

import asyncio
import errno
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import anyio
import psutil
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from stapes_core.blobs import CHUNK_BYTES, BlobStore
from stapes_core.dataset import Dataset
from stapes_core.errors import StapesError
from stapes_datasets.inspection import Inspection
from stapes_services.api import unpacking
from stapes_services.api.disk import FREE_AFTER_UPLOAD_BYTES, Disk
from stapes_services.store.artifacts import note_upload

MOST_DECODING_AT_ONCE = 2
MOST_MEMORY_BYTES = 8_000_000_000
CHECK_EVERY_S = 0.05


async def decode_upload(
    request: Request, file: IO[bytes], how: unpacking.Reading, blobs: BlobStore, disk: Disk
) -> tuple[Dataset, Inspection]:
    """Leaves the set's files in `blobs`, or else nothing at all."""
    blobs.root.mkdir(exist_ok=True)
    async with request.app.state.decoders:
        with tempfile.TemporaryDirectory(dir=blobs.root, suffix=".partial") as scratch:
            folder = Path(scratch)
            (folder / unpacking.OPTIONS).write_text(how.model_dump_json(), "utf-8")
            await run_in_threadpool(_copy, file, folder / unpacking.ARCHIVE, disk)
            await _supervise(request, folder, disk)
            return await run_in_threadpool(_collect, folder, blobs)


def _copy(file: IO[bytes], archive: Path, disk: Disk) -> None:
    with archive.open("wb") as copy:
        while chunk := file.read(CHUNK_BYTES):
            disk.require_room(FREE_AFTER_UPLOAD_BYTES)
            copy.write(chunk)


async def _supervise(request: Request, folder: Path, disk: Disk) -> None:
    most_s = unpacking.time_limit_s(folder)
    deadline = time.monotonic() + most_s
    command = [sys.executable, "-P", "-m", unpacking.__name__, str(folder)]
    async with await anyio.open_process(command, stdout=None, stderr=None) as process:
        try:
            while process.returncode is None:
                disk.require_room(FREE_AFTER_UPLOAD_BYTES)
                if await request.is_disconnected():
                    raise ClientDisconnect
                if time.monotonic() > deadline:
                    raise StapesError(f"The upload takes over {most_s:.0f} s to read.")
                with suppress(psutil.NoSuchProcess):
                    if psutil.Process(process.pid).memory_info().rss > MOST_MEMORY_BYTES:
                        raise StapesError("The upload takes too much memory to read.")
                await asyncio.sleep(CHECK_EVERY_S)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
    if process.returncode in (errno.ENOSPC, errno.EDQUOT):
        raise OSError(process.returncode, "")
    if process.returncode:
        raise StapesError("Reading the upload failed. The controller's log may say why.")


def _collect(folder: Path, blobs: BlobStore) -> tuple[Dataset, Inspection]:
    result = unpacking.Unpacked.model_validate_json((folder / unpacking.RESULT).read_bytes())
    if not result.found:
        raise StapesError(result.refusal)
    decoded = BlobStore(folder / unpacking.FILES)
    for digest in set(result.found[0].blobs()):
        blobs.path(digest).parent.mkdir(exist_ok=True)
        decoded.path(digest).replace(blobs.path(digest))
        note_upload(blobs, digest)
    return result.found
