"""The one part that touches the database: takes requests, hands out jobs and drives searches."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from stapes_core.build import Engine
from stapes_core.config import SearchConfig
from stapes_core.dataset import Dataset
from stapes_core.errors import ConflictError, NotFoundError, StapesError
from stapes_core.farm import Claim, Completion, Lease
from stapes_core.jobs import Trained
from stapes_core.message import Digest
from stapes_core.settings import Settings
from stapes_core.views import NewSearch, SearchView
from stapes_firmware.tflm.installation import find_installation
from stapes_services import leases
from stapes_services.members import Members
from stapes_services.ownership import Ownership
from stapes_services.search import loop, outcomes, proposals, views
from stapes_services.search.records import Records
from stapes_services.store.database import Database
from stapes_services.store.tables import UNFINISHED, DatasetRow, SearchRow

TICK_S = 1.0
AWAY_AFTER_S = 10.0

log = logging.getLogger(__name__)


class Controller:
    """Safe to call from any thread.

    It drives the searches that were started or resumed through it and, with `adopt_all`, every
    unfinished one that no other controller of this home drives.
    """

    def __init__(self, settings: Settings, adopt_all: bool = False) -> None:
        self.database = Database(settings.home, settings.database_url)
        self.blobs = settings.blobs
        self.members = Members()
        self.queue_version = 0  # changes when a claim that found nothing is worth repeating
        self.stopping = False
        self._ownership = Ownership(settings.home / "locks")
        self._adopt_all = adopt_all
        self._wanted: set[str] = set()
        self._driven: list[str] = []
        self._wake = threading.Event()
        self._driver = threading.Thread(target=self._drive, name="search-loop", daemon=True)
        self._last_tick_s = time.time()

    def start(self) -> None:
        self._driver.start()

    def stop(self) -> None:
        self.stopping = True
        self._wake.set()
        if self._driver.is_alive():
            self._driver.join()
        for search_id in self._ownership.mine:
            self._ownership.give_up(search_id)
        self.database.close()

    def add_dataset(self, dataset: Dataset) -> None:
        self._require(dataset.blobs())
        with self.database.writing() as session:
            session.merge(DatasetRow(id=dataset.digest(), manifest=dataset.model_dump(mode="json")))

    def start_search(self, request: NewSearch) -> SearchView:
        config = SearchConfig(**request.model_dump(exclude={"dataset"}))
        with self.database.reading() as session:
            dataset = session.get(DatasetRow, request.dataset)
        if dataset is None:
            raise NotFoundError(f"There is no dataset {request.dataset}.")
        proposals.refuse_impossible_limits(config, Dataset(**dataset.manifest))
        search_id, library = secrets.token_hex(4), _library_for(config.engine)
        with self.database.writing() as session:
            session.add(
                SearchRow(
                    id=search_id,
                    dataset_id=dataset.id,
                    config=config.model_dump(),
                    library_sha256=library,
                )
            )
            Records(session, search_id).log("created")
            # Before the row can be seen, or another controller might adopt it.
            self._ownership.take(search_id)
        return self._want(search_id)

    def cancel(self, search_id: str) -> SearchView:
        with self.database.writing() as session:
            search = Records(session, search_id)
            if search.row.state in UNFINISHED:
                search.end("cancelled")
            elif search.row.state != "cancelled":
                raise ConflictError(f"Search {search_id} has already ended: {search.row.state}.")
        return self.view(search_id)

    def resume(self, search_id: str) -> SearchView:
        with self.database.writing() as session:
            search = Records(session, search_id)
            if search.row.state != "done":
                _library_for(search.config.engine, search.row.library_sha256)
            if search.row.state == "failed":
                outcomes.retry_failed(search)
            if search.row.state in ("failed", "cancelled"):
                search.row.state, search.row.error, search.row.finished_at = "queued", None, None
                search.log("resumed")
        return self._want(search_id)

    @contextmanager
    def read(self, search_id: str) -> Iterator[Records]:
        with self.database.reading() as session:
            yield Records(session, search_id)

    def view(self, search_id: str) -> SearchView:
        members = self.members.present() if search_id in self._driven else None
        with self.read(search_id) as search:
            unfinished = search.row.state in UNFINISHED
        # Asked before the real read: an owner lets go only after writing that the search ended.
        driven = not unfinished or self._wants(search_id) or self._ownership.is_taken(search_id)
        with self.read(search_id) as search:
            return views.search_view(search, driven, members)

    def claim(self, request: Claim) -> Lease | None:
        with self.database.writing() as session:
            lease = leases.claim(session, request, self._driven)
        self.members.saw(
            request.name, request.role, request.benches, lease.job_id if lease else None
        )
        return lease

    def renew(self, job_id: int, token: str) -> None:
        with self.database.writing() as session:
            job = leases.renew(session, job_id, token)
        self.members.saw_at_work(job.holder or "", job.role, job.id)

    def release(self, job_id: int, token: str) -> None:
        with self.database.writing() as session:
            leases.release(session, job_id, token)
        self.queue_version += 1

    def complete(self, job_id: int, completion: Completion) -> None:
        if isinstance(completion.outcome, Trained):
            self._require(completion.outcome.blobs())
        with self.database.writing() as session:
            leases.complete(session, job_id, completion.token, completion.outcome)
        self.queue_version += 1
        self._wake.set()

    def tick(self) -> None:
        """Everything that happens without a request."""
        self._adopt()
        was_away = time.time() - self._last_tick_s > AWAY_AFTER_S  # a laptop that slept, say
        self._last_tick_s = time.time()
        if not self._driven:
            return
        with self.database.writing() as session:
            for search_id in self._driven if was_away else ():
                leases.forgive_downtime(Records(session, search_id), restarted=False)
            expired = leases.expire(session, self._driven)
        self.queue_version += expired
        for search_id in self._driven:
            while not self.stopping and self._advance(search_id):
                self.queue_version += 1

    def _want(self, search_id: str) -> SearchView:
        self._wanted.add(search_id)
        self.queue_version += 1
        self._wake.set()
        return self.view(search_id)

    def _wants(self, search_id: str) -> bool:
        return self._adopt_all or search_id in self._wanted

    def _adopt(self) -> None:
        with self.database.reading() as session:
            query = select(SearchRow.id).where(SearchRow.state.in_(UNFINISHED))
            wanted = list(
                filter(self._wants, session.scalars(query.order_by(SearchRow.created_at)))
            )
        for search_id in set(self._driven) - set(wanted):
            self._ownership.give_up(search_id)
        driven = [search_id for search_id in self._driven if search_id in wanted]
        self._driven = driven
        for search_id in wanted:
            if search_id in driven:
                continue
            if search_id in self._ownership.mine or self._ownership.take(search_id):
                with self.database.writing() as session:
                    leases.forgive_downtime(Records(session, search_id), restarted=True)
                self._driven = [*self._driven, search_id]
                self.queue_version += 1

    def _advance(self, search_id: str) -> bool:
        try:
            return loop.advance(self.database, self.blobs, search_id)
        except OperationalError:
            raise
        except Exception as error:  # it would only happen again, and hold up the other searches
            log.exception("Search %s can't go on", search_id)
            with self.database.writing() as session:
                Records(session, search_id).end("failed", f"{type(error).__name__}: {error}")
            return False

    def _drive(self) -> None:
        while not self.stopping:
            self._wake.clear()
            try:
                self.tick()
            except (OperationalError, OSError) as error:
                log.error("The search loop will try again: %s", error)
            self._wake.wait(TICK_S)

    def _require(self, digests: list[Digest]) -> None:
        if missing := [digest for digest in digests if digest not in self.blobs]:
            raise StapesError(f"Upload these files first: {', '.join(missing)}")


def _library_for(engine: Engine, expected_sha256: str | None = None) -> str | None:
    """The controller builds the exports, so it refuses a search that it could not export."""
    return find_installation(expected_sha256).library_sha256 if engine == "tflm" else None
