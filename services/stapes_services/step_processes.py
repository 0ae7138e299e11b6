"""Takes searches' steps in other processes, so that breeding does not hold up requests."""

import multiprocessing
import os
import queue
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path

from stapes_core.blobs import BlobStore
from stapes_core.errors import StapesError
from stapes_services.search import loop
from stapes_services.store.database import OUTAGES, Database

MOST_PROCESSES = 4


class StepProcesses:
    """Each is started when first needed. One that dies takes no other search's step with it."""

    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._places = database.engine.url.render_as_string(hide_password=False), blobs.root
        self._closed = False
        self._idle: queue.LifoQueue[ProcessPoolExecutor] = queue.LifoQueue()
        for _ in range(MOST_PROCESSES):
            self._idle.put(_new_process())

    def advance(self, search_id: str) -> bool:
        """As `loop.advance`. Raises `ConnectionError` for an outage. Safe from any thread."""
        for _ in range(2):  # the first may have died while it was idle
            process = self._idle.get()
            try:
                if self._closed:
                    raise ConnectionError("The controller is stopping.")
                return process.submit(_advance, *self._places, search_id).result()
            except BrokenProcessPool:
                process = _new_process()
            finally:
                self._idle.put(process)
        raise StapesError("The process that breeds it ended twice. Is memory short?")

    def close(self) -> None:
        """A step that is under way is rolled back."""
        self._closed = True
        for child in multiprocessing.active_children():
            child.kill()
        while not self._idle.empty():
            self._idle.get().shutdown()


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)


def _end_with_parent() -> None:
    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=wait, daemon=True).start()


@cache
def _database(url: str, home: Path) -> Database:
    try:
        return Database(home, url)
    except StapesError as error:  # the parent has opened it, so it is only away
        raise ConnectionError(str(error)) from None


def _advance(url: str, artifacts: Path, search_id: str) -> bool:
    try:
        return loop.advance(_database(url, artifacts.parent), BlobStore(artifacts), search_id)
    except OUTAGES as error:
        raise ConnectionError(str(getattr(error, "orig", error))) from None
