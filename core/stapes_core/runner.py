"""The loop of every worker and board: claim a job, keep its lease while it runs, report."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from stapes_core.build import Engine
from stapes_core.client import Client, UnreachableError
from stapes_core.errors import ConflictError, FailureKind, StapesError
from stapes_core.farm import Bench, Claim, Lease
from stapes_core.job_process import JobProcess, MachineError
from stapes_core.jobs import Failure, Outcome, Role, Trained
from stapes_core.settings import Settings

RENEW_EVERY_S = 2.0
CLAIM_WAIT_S = 1.0
RETRY_AFTER_S = 1.0
STOP_CHECK_S = 0.1
STALLED_AFTER_S = 60.0

# TensorFlow keeps a little of every graph that it has run; a new process gives that back.
MOST_GROWTH_BYTES = 350_000_000

log = logging.getLogger(__name__)
T = TypeVar("T")


class _StoppedError(Exception):
    pass


class Runner(threading.Thread):
    """Outlasts the controller's absence and the death of its own `JobProcess`.

    That process gets `environment`. Before each claim, `amend` may bring the claim up to date.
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
    ) -> None:
        name = name or f"{socket.gethostname()}-{os.getpid()}-{role}-{number}"
        super().__init__(name=name, daemon=True)
        if settings.url is None:
            raise StapesError("Give the controller's address with --url or STAPES_URL.")
        self.error: StapesError | None = None
        self._settings = settings
        self._handler = handler
        self._environment = environment
        self._amend = amend
        self._client = Client(settings.url, settings.token)
        self._claim = Claim(
            name=self.name, role=role, benches=benches or {}, local=local, wait_s=CLAIM_WAIT_S
        )
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        try:
            while True:
                process = JobProcess(self._handler, self._settings.home, self._environment)
                try:
                    self._serve_with(process)
                finally:
                    process.stop()
        except _StoppedError:
            pass
        except (StapesError, OSError) as error:
            self.error = StapesError(f"{self.name} can't go on. {error}")
        finally:
            self._client.close()

    def _serve_with(self, process: JobProcess) -> None:
        """Returns when the process should be replaced."""
        first_size = None
        while first_size is None or process.own_memory_bytes < first_size + MOST_GROWTH_BYTES:
            lease = self._persist(lambda: self._client.claim(self._amend(self._claim)))
            if lease is None:
                continue
            try:
                self._do(lease, process)
            except ConflictError:  # cancelled, or given to another
                return
            except (_StoppedError, MachineError, OSError):  # no fault of the job's
                with suppress(StapesError):
                    self._client.release(lease)
                raise
            if not process.alive:
                return
            first_size = first_size or process.own_memory_bytes

    def _do(self, lease: Lease, process: JobProcess) -> None:
        blobs, finished, lost = self._settings.blobs, threading.Event(), threading.Event()
        renewer = threading.Thread(target=self._renew, args=(lease, finished, lost), daemon=True)
        renewer.start()
        try:
            self._persist(lambda: self._client.download(lease.job.blobs(), blobs))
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
            if isinstance(outcome, Trained):
                self._client.upload(outcome.blobs(), self._settings.blobs)
            self._client.complete(lease, outcome)

        self._persist(send)

    def _renew(self, lease: Lease, finished: threading.Event, lost: threading.Event) -> None:
        while not finished.wait(RENEW_EVERY_S):
            try:
                self._client.renew(lease)
            except UnreachableError:
                continue
            except StapesError:
                lost.set()
                return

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
                    log.warning("%s Trying again until it answers.", error)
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
