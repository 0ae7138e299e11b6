"""One controller drives a search at a time, though many may share a home."""

import threading
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


class Ownership:
    """File locks, which the system frees however their process ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, BaseFileLock] = {}
        self._guard = threading.Lock()

    @property
    def mine(self) -> list[str]:
        with self._guard:
            return list(self._held)

    def take(self, search_id: str) -> bool:
        """True only if it was free."""
        with self._guard:
            if lock := self._try(search_id):
                self._held[search_id] = lock
            return lock is not None

    def give_up(self, search_id: str) -> None:
        with self._guard:
            self._held.pop(search_id).release()

    def is_taken(self, search_id: str) -> bool:
        with self._guard:
            if lock := self._try(search_id):
                lock.release()
            return lock is None

    def _try(self, search_id: str) -> BaseFileLock | None:
        lock = FileLock(self._folder / f"{search_id}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock
