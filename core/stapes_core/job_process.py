"""A child process that does jobs, one JSON line in and one out, and never outlives its parent.

The work is kept out of the process that holds the lease, so that neither a crash nor a long native
call can stop the renewals.
"""

import json
import os
import pkgutil
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

import psutil

from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.jobs import JOB, OUTCOME, Failure, Job, Outcome

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_LOG_TAIL_BYTES = 2000
_KILLED_FROM_OUTSIDE = (-9, -15)
_READY = b"ready\n"
_MACHINE_FAULT = b"!"  # starts a reply, since with a full disk the log would stay empty


class MachineError(StapesError):
    """No fault of the job's, such as a full disk or a broken install. Any job would fail here."""

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno


class JobProcess:
    """`handler` is `module:name` of something that takes the home folder and gives a job's doer."""

    def __init__(
        self, handler: str, home: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `stop`)
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, handler, home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | _ONE_THREAD | dict(environment or {}),
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._ready = False
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read_replies, daemon=True).start()

    def submit(self, job: Job) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):  # `outcome` reports the death
            self._child.stdin.write(job.model_dump_json().encode() + b"\n")
            self._child.stdin.flush()

    def outcome(self, timeout_s: float) -> Outcome | None:
        try:
            line = self._replies.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if line.startswith(_MACHINE_FAULT):
            raise MachineError(*json.loads(line.removeprefix(_MACHINE_FAULT)))
        if line.endswith(b"\n"):
            return OUTCOME.validate_json(line)
        status = self._child.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
        printed = self._log.read().decode(errors="replace").strip()
        if not self._ready and status not in _KILLED_FROM_OUTSIDE:
            raise MachineError(f"Its job process ends at once, with status {status}. {printed}")
        message = f"The job's process ended with status {status}. {printed}"
        return Failure(type=FailureKind.WORKER_LOST, message=message.strip())

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def own_memory_bytes(self) -> int:
        """Without mapped files, which the system can drop at any time."""
        try:
            memory = psutil.Process(self._child.pid).memory_info()
        except psutil.NoSuchProcess:
            return 0
        return int(memory.rss - getattr(memory, "shared", 0))

    @property
    def cpu_s(self) -> float:
        try:
            root = psutil.Process(self._child.pid)  # a flasher or a compiler may do its work
            return sum(sum(each.cpu_times()[:4]) for each in (root, *root.children(recursive=True)))
        except psutil.NoSuchProcess:
            return 0

    def stop(self) -> None:
        assert self._child.stdin
        if self.alive:
            _kill_tree(self._child.pid)
        self._child.wait()
        with suppress(BrokenPipeError):
            self._child.stdin.close()
        self._log.close()

    def _read_replies(self) -> None:
        assert self._child.stdout
        with self._child.stdout as replies:
            for line in replies:
                if line == _READY:
                    self._ready = True
                else:
                    self._replies.put(line)
        self._replies.put(b"")


def _kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _read_jobs(source: IO[bytes], jobs: queue.SimpleQueue[bytes]) -> None:
    for line in source:
        jobs.put(line)
    _kill_tree(os.getpid())  # the pipe closes however the parent ends, `kill -9` included


def _give_up(error: Exception, replies: IO[bytes]) -> NoReturn:
    message = str(error) if isinstance(error, StapesError) else f"{type(error).__name__}: {error}"
    fault = json.dumps([" ".join(message.split()), getattr(error, "errno", None)])
    replies.write(_MACHINE_FAULT + fault.encode() + b"\n")
    replies.flush()
    os._exit(1)


def _serve(handler: str, home: str) -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    source = os.fdopen(os.dup(0), "rb")
    threading.Thread(target=_read_jobs, args=(source, jobs), daemon=True).start()
    try:
        do = pkgutil.resolve_name(handler)(Path(home))
    except Exception as error:
        _give_up(error, replies)
    replies.write(_READY)
    replies.flush()
    while True:
        try:
            outcome = do(JOB.validate_json(jobs.get()))
        except JobError as error:
            outcome = Failure(type=error.kind, message=str(error))
        except (OSError, MachineError) as error:
            _give_up(error, replies)
        replies.write(outcome.model_dump_json().encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
