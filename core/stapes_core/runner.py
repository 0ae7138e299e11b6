"""The loop of every worker and board: claim a job, keep its lease while it runs, report."""

import errno
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

from stapes_core.blob_cache import BlobCache
from stapes_core.build import Engine
from stapes_core.client import Client, UnreachableError
from stapes_core.errors import ConflictError, FailureKind, NotFoundError, StapesError
from stapes_core.farm import Bench, Claim, Lease
from stapes_core.job_process import JobProcess, MachineError
from stapes_core.jobs import Failure, Outcome, Role
from stapes_core.settings import Settings

RENEW_EVERY_S = 5.0
CLAIM_WAIT_S = 1.0
RETRY_AFTER_S = 1.0
STOP_CHECK_S = 0.1
STALLED_AFTER_S = 60.0
CONTACT_FILE = "last-contact"  # touched whenever the controller answers, for health checks

# TensorFlow keeps a little of every graph that it has run; a new process gives that back.
MOST_GROWTH_BYTES = 350_000_000

log = logging.getLogger(__name__)
T = TypeVar("T")


class _StoppedError(Exception):
    pass


class Runner(threading.Thread):
    """Outlasts the controller's absence and the death of its own `JobProcess`.

    That process gets `environment`. Before each claim, `amend` may bring the claim up to date.
    After a claim that found no job, `pause` returns when another is worth making. A `local` runner
    shares the controller's home; any other works on cached copies of its files.
    """

    def __init__(
        self,
        settings: Settings,
        role: Role,
        handler: str,
        number: int,
        local: bool = False,
        benches: dict[Engine, Bench] | None = None,
        name: str | None = None,
        environment: Mapping[str, str] | None = None,
        amend: Callable[[Claim], Claim] = lambda claim: claim,
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        name = name or f"{socket.gethostname()}-{os.getpid()}-{role}-{number}"
        super().__init__(name=name, daemon=True)
        if settings.url is None:
            raise StapesError("Give the controller's address with --url or STAPES_URL.")
        self.error: StapesError | None = None
        self._settings = settings
        self._handler = handler
        self._environment = dict(environment or {})
        self._amend = amend
        self._pause = pause
        self._blobs = settings.blobs
        self._cache = None
        token = settings.token
        if not local:
            self._cache = BlobCache(settings.home / "cache", settings.cache_limit_gb * 1e9)
            token = (settings.worker_token if role == "worker" else settings.agent_token) or token
        self._client = Client(settings.url, token)
        self._claim = Claim(
            name=self.name, role=role, benches=benches or {}, local=local, wait_s=CLAIM_WAIT_S
        )
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        try:
            with self._cache.slot() if self._cache else nullcontext(self._blobs) as self._blobs:
                environment = self._environment | {"STAPES_JOB_FOLDER": str(self._blobs.root)}
                while True:
                    process = JobProcess(self._handler, self._settings.home, environment)
                    try:
                        self._serve_with(process)
                    finally:
                        process.stop()
        except _StoppedError:
            pass
        except (StapesError, OSError) as error:
            self.error = StapesError(f"{self.name} can't go on. {self._explain(error)}")
        finally:
            self._client.close()

    def _explain(self, error: Exception) -> str:
        if getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            return str(error)
        limit = ", or lower STAPES_CACHE_LIMIT_GB" if self._cache else ""
        return f"A disk is full: {error}. Make room for {self._settings.home}{limit}."

    def _serve_with(self, process: JobProcess) -> None:
        """Returns when the process should be replaced."""
        first_size = None
        while first_size is None or process.own_memory_bytes < first_size + MOST_GROWTH_BYTES:
            lease = self._persist(lambda: self._client.claim(self._amend(self._claim)))
            self._note_contact()
            if lease is None:
                self._pause()
                if not process.alive:  # a broken machine shows now, and no job pays for the death
                    process.outcome(RETRY_AFTER_S)
                    return
                continue
            try:
                self._do(lease, process)
            except (ConflictError, NotFoundError):  # cancelled, deleted, or given to another
                return
            except (_StoppedError, MachineError, OSError):  # no fault of the job's
                with suppress(StapesError):
                    self._client.release(lease)
                raise
            except StapesError as error:  # a damaged file or a refused result stops only its job
                log.warning("%s lost job %d. %s", self.name, lease.job_id, error)
                with suppress(StapesError):
                    failure = Failure(type=FailureKind.WORKER_LOST, message=str(error))
                    self._client.complete(lease, failure)
            finally:
                if self._cache:
                    self._cache.clear(self._blobs)
            if not process.alive:
                return
            first_size = first_size or process.own_memory_bytes

    def _do(self, lease: Lease, process: JobProcess) -> None:
        finished, lost = threading.Event(), threading.Event()
        renewer = threading.Thread(target=self._renew, args=(lease, finished, lost), daemon=True)
        renewer.start()
        try:
            if cache := self._cache:
                needed, download = lease.job.blobs(), self._client.download
                self._persist(
                    lambda: cache.lend(needed, self._blobs, download, self._raise_if_stopping)
                )
            process.submit(lease.job)
            outcome = self._await(process, lost)
            if isinstance(outcome, Failure) and outcome.type == FailureKind.WORKER_LOST:
                log.warning("%s lost job %d. %s", self.name, lease.job_id, outcome.message)
            self._report(lease, outcome)
        finally:
            finished.set()

    def _await(self, process: JobProcess, lost: threading.Event) -> Outcome:
        """A job may take any time, but not without using the CPU."""
        last_cpu_s = None
        while (cpu_s := process.cpu_s) != last_cpu_s:
            last_cpu_s = cpu_s
            for _ in range(round(STALLED_AFTER_S / STOP_CHECK_S)):
                if outcome := process.outcome(STOP_CHECK_S):
                    return outcome
                self._raise_if_stopping()
                if lost.is_set():
                    raise ConflictError
        process.stop()
        message = f"The job's process did nothing for {STALLED_AFTER_S:g} s."
        return Failure(type=FailureKind.WORKER_LOST, message=message)

    def _report(self, lease: Lease, outcome: Outcome) -> None:
        def send() -> None:
            self._client.upload(outcome.blobs(), self._blobs)
            self._client.complete(lease, outcome)

        self._persist(send)

    def _renew(self, lease: Lease, finished: threading.Event, lost: threading.Event) -> None:
        while not finished.wait(RENEW_EVERY_S):
            try:
                self._client.renew(lease)
                self._note_contact()
            except UnreachableError:
                continue
            except StapesError:
                lost.set()
                return

    def _note_contact(self) -> None:
        if self._cache:
            with suppress(OSError):
                (self._settings.home / CONTACT_FILE).touch()

    def _persist(self, call: Callable[[], T]) -> T:
        """Calls until the controller answers."""
        warned = False
        while True:
            try:
                self._raise_if_stopping()
                return call()
            except UnreachableError as error:
                self._raise_if_stopping()
                if not warned:
                    log.warning("%s. Trying again until it answers.", str(error).rstrip("."))
                warned = True
                time.sleep(RETRY_AFTER_S)

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise _StoppedError


@contextmanager
def running(runners: Sequence[Runner]) -> Iterator[None]:
    try:
        for runner in runners:
            runner.start()
        yield
    finally:
        for runner in runners:
            runner.stop()
        for runner in filter(Runner.is_alive, runners):
            runner.join()


def watch(runners: Sequence[Runner], seconds: float) -> None:
    """Waits, and raises if a runner has given up, so that nobody waits for it for ever."""
    time.sleep(seconds)
    for runner in runners:
        if not runner.is_alive():
            raise runner.error or StapesError(f"{runner.name} has stopped.")
