"""A worker's or agent's copies of the controller's files, within a limit of size.

The cache has a folder of its own, so it can't touch the only copies that a controller keeps in the
same home. A job reads its inputs through hard links in its slot's folder, and writes its outputs
there, so that nothing is ever taken from under it.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stapes_core.blobs import BlobStore
from stapes_core.message import Digest

# Most files are models, which are needed once. Few files keep the search for old ones quick.
MOST_FILES = 200
_LOCK_CHECK_S = 0.2


class BlobCache:
    """Any number of threads and processes may share one folder."""

    def __init__(self, root: Path, limit_bytes: float) -> None:
        self._kept = BlobStore(root / "files")
        self._slots = root / "slots"
        self._locks = root / "locks"
        self._limit_bytes = limit_bytes

    @contextmanager
    def slot(self) -> Iterator[BlobStore]:
        """A folder for one job at a time. Its lock shows that its owner lives."""
        folder = self._slots / secrets.token_hex(8)
        self._slots.mkdir(parents=True, exist_ok=True)
        with FileLock(self._locks / "slots"):
            self._sweep_slots()
            folder.mkdir()
            (owner := FileLock(folder / "lock")).acquire()
        try:
            yield BlobStore(folder / "files")
        finally:
            with suppress(OSError), FileLock(self._locks / "slots"):
                owner.release()
                shutil.rmtree(folder)

    def lend(
        self,
        digests: Iterable[Digest],
        slot: BlobStore,
        download: Callable[[list[Digest], BlobStore], None],
        check: Callable[[], None],
    ) -> None:
        """Puts the files in `slot`. While it waits or downloads, `check` may raise to end that."""
        missing = [digest for digest in digests if not self._link(digest, slot)]
        if missing:
            self._trim()
        for digest in missing:
            # All slots of a machine want a new data set at once, and one download serves them.
            with self._turn(digest, check):
                if not self._link(digest, slot):
                    download([digest], _Interruptible(slot.root, check))
                    _hard_link(slot.path(digest), self._kept.path(digest))

    def clear(self, slot: BlobStore) -> None:
        """After a job: its outputs go, and its inputs may."""
        shutil.rmtree(slot.root, ignore_errors=True)
        self._trim()

    def _link(self, digest: Digest, slot: BlobStore) -> bool:
        with suppress(FileNotFoundError):
            os.utime(self._kept.path(digest))
            _hard_link(self._kept.path(digest), slot.path(digest))
        return digest in slot

    @contextmanager
    def _turn(self, digest: Digest, check: Callable[[], None]) -> Iterator[None]:
        lock = FileLock(self._locks / digest[:2])
        while not lock.is_locked:
            check()
            with suppress(Timeout):
                lock.acquire(_LOCK_CHECK_S)
        try:
            yield
        finally:
            lock.release()

    def _trim(self) -> None:
        """Keeps what jobs are using, and then what was used last."""
        entries = []
        for path in self._kept.root.glob("*/*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_nlink > 1, status.st_mtime_ns, status.st_size, path))
        total_bytes = 0
        for count, (in_use, _, size_bytes, path) in enumerate(sorted(entries, reverse=True)):
            if in_use or (total_bytes + size_bytes <= self._limit_bytes and count < MOST_FILES):
                total_bytes += size_bytes
            else:
                path.unlink(missing_ok=True)

    def _sweep_slots(self) -> None:
        for folder in self._slots.iterdir():
            with suppress(Timeout), FileLock(folder / "lock", timeout=0):
                shutil.rmtree(folder, ignore_errors=True)


class _Interruptible(BlobStore):
    def __init__(self, root: Path, check: Callable[[], None]) -> None:
        super().__init__(root)
        self._check = check

    def add_chunks(self, chunks: Iterable[bytes], expected: Digest | None = None) -> Digest:
        def checked() -> Iterator[bytes]:
            for chunk in chunks:
                self._check()
                yield chunk

        return super().add_chunks(checked(), expected)


def _hard_link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        target.hardlink_to(source)
