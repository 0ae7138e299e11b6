"""Keeps room on the home's disk, and stops the searches cleanly when there is none."""

import errno
import logging
import math
import os
import shutil
import threading
import time
from pathlib import Path

from sqlalchemy import select

from stapes_services.api.problems import DISK_FULL
from stapes_services.controller import Controller
from stapes_services.store.artifacts import sweep_unclaimed
from stapes_services.store.database import OUTAGES
from stapes_services.store.tables import UNFINISHED, SearchRow

LEAST_FREE_BYTES = 20_000_000
FREE_AFTER_UPLOAD_BYTES = 100_000_000  # more, so that an upload stops before any search does
RESERVE_BYTES = 4_000_000
CHECK_EVERY_S = 1.0
SWEEP_EVERY_S = 3600.0

log = logging.getLogger(__name__)


class Disk:
    """A reserve file is given up when the disk is full, so that the database can still say so."""

    def __init__(self, controller: Controller, home: Path) -> None:
        self._controller = controller
        self._home = home
        self._reserve = home / "reserve"
        self._write_failed = False
        self._swept_at_s = -math.inf

    def require_room(self, wanted_bytes: int = LEAST_FREE_BYTES) -> None:
        if shutil.disk_usage(self._home).free < wanted_bytes:
            raise OSError(errno.ENOSPC, DISK_FULL)

    def note_lost_result(self) -> None:
        """A quota, or the database's own disk, can run out while the home's shows room."""
        self._write_failed = True

    def watch(self, stopping: threading.Event) -> None:
        while not stopping.wait(CHECK_EVERY_S):
            self.check()
        self.check()  # a full disk may be why the process is ending

    def check(self) -> None:
        try:
            if self._write_failed or shutil.disk_usage(self._home).free < LEAST_FREE_BYTES:
                if self._reserve.exists():
                    self._reserve.unlink()
                    log.error(DISK_FULL)
                self._controller.stop_for(f"{DISK_FULL} Then resume this search.")
                self._write_failed = False
            elif not self._reserve.exists() and self._has_searches():
                self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros might be compressed
            if time.monotonic() > self._swept_at_s + SWEEP_EVERY_S:
                sweep_unclaimed(self._controller.database, self._controller.blobs)
                self._swept_at_s = time.monotonic()
        except (OSError, *OUTAGES) as error:
            log.debug("The disk will be checked again: %s", error)

    def _has_searches(self) -> bool:
        unfinished = select(SearchRow.id).where(SearchRow.state.in_(UNFINISHED)).limit(1)
        with self._controller.database.reading() as session:
            return session.scalar(unfinished) is not None
