"""One controller drives a search at a time, though many may share a database.

The locks are freed however their process ends. No result rests on them: a step that two
controllers take at once is written by one only.
"""

import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from sqlalchemy import ColumnElement, Connection, func, select, true

from stapes_services.store.database import OUTAGES, Database
from stapes_services.store.postgres import lock_key


class Ownership(ABC):
    def __init__(self) -> None:
        self._held: set[str] = set()
        self._guard = threading.Lock()

    def mine(self) -> set[str]:
        with self._guard:
            self._check()
            return set(self._held)

    def take(self, search_id: str) -> bool:
        """True if it was free or already mine."""
        with self._guard:
            if search_id not in self._held and self._lock(search_id):
                self._held.add(search_id)
            return search_id in self._held

    def give_up(self, search_id: str) -> None:
        with self._guard:
            if search_id in self._held:
                self._held.remove(search_id)
                self._unlock(search_id)

    def is_taken(self, search_id: str) -> bool:
        with self._guard:
            self._check()
            if search_id in self._held or not self._lock(search_id):
                return True
            self._unlock(search_id)
            return False

    def close(self) -> None:
        with suppress(*OUTAGES):
            for search_id in self.mine():
                self.give_up(search_id)

    def _check(self) -> None:  # noqa: B027  (a file's lock can't be lost)
        """Forgets the locks that were lost."""

    @abstractmethod
    def _lock(self, search_id: str) -> bool: ...

    @abstractmethod
    def _unlock(self, search_id: str) -> None: ...


class _FileLocks(Ownership):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._files: dict[str, BaseFileLock] = {}

    def _lock(self, search_id: str) -> bool:
        lock = FileLock(self._folder / f"{search_id}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        self._files[search_id] = lock
        return True

    def _unlock(self, search_id: str) -> None:
        self._files.pop(search_id).release()


class _AdvisoryLocks(Ownership):
    """They last as long as one connection, which is kept for them."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._engine = database.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._connection: Connection | None = None

    def close(self) -> None:
        super().close()
        with self._guard:
            self._disconnect()

    def _check(self) -> None:
        if self._connection:
            with suppress(*OUTAGES):
                self._ask(true())

    def _lock(self, search_id: str) -> bool:
        self._check()
        return self._ask(func.pg_try_advisory_lock(lock_key(f"search {search_id}")))

    def _unlock(self, search_id: str) -> None:
        self._ask(func.pg_advisory_unlock(lock_key(f"search {search_id}")))

    def _ask(self, question: ColumnElement[Any]) -> bool:
        try:
            self._connection = self._connection or self._engine.connect()
            return bool(self._connection.scalar(select(question)))
        except OUTAGES:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        self._held.clear()
        if self._connection:
            self._connection.invalidate()  # so that no lock goes back into the pool with it
            self._connection.close()
            self._connection = None


def ownership_in(database: Database) -> Ownership:
    if database.is_postgres:
        return _AdvisoryLocks(database)
    return _FileLocks(Path(database.name).with_name("locks"))
