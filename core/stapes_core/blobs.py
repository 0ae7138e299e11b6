"""Files named by their content."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from stapes_core.errors import StapesError
from stapes_core.message import Digest

CHUNK_BYTES = 1 << 20
ABANDONED_AFTER_S = 6 * 3600


@contextmanager
def scratch_file(folder: Path) -> Iterator[tuple[IO[bytes], Path]]:
    """A file to fill and then rename into place, so that a crash never leaves half of one."""
    folder.mkdir(parents=True, exist_ok=True)
    sweep_scratch(folder)
    descriptor, name = tempfile.mkstemp(dir=folder, suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file, Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def sweep_scratch(folder: Path) -> None:
    """Removes what killed processes left half written."""
    for path in folder.glob("*.partial"):
        with suppress(FileNotFoundError):  # another process may be sweeping too
            if path.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


class BlobStore:
    """A folder that any number of processes may read and add to at once."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, digest: Digest) -> Path:
        return self.root / digest[:2] / digest

    def __contains__(self, digest: Digest) -> bool:
        return self.path(digest).is_file()

    def add(self, content: bytes) -> Digest:
        return self.add_chunks([content])

    def add_chunks(self, chunks: Iterable[bytes], expected: Digest | None = None) -> Digest:
        checksum = hashlib.sha256()
        with scratch_file(self.root) as (file, partial):
            for chunk in chunks:
                checksum.update(chunk)
                file.write(chunk)
            digest = checksum.hexdigest()
            if expected not in (None, digest):
                raise StapesError(f"The file sent as {expected} has the SHA-256 {digest}.")
            if digest not in self:
                file.flush()
                os.fsync(file.fileno())
                file.close()
                self.path(digest).parent.mkdir(exist_ok=True)
                partial.replace(self.path(digest))
        return digest
