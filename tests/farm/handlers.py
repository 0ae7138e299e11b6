"""What job processes run in these tests. `CONTROL` names a folder that the test writes to."""

import errno
import os
import signal
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from stapes_core.jobs import Probe, Trained
from stapes_core.settings import Settings


def _wait_for_a_permit():
    control = Path(os.environ["CONTROL"])
    (waiting := control / f"waiting-{os.getpid()}").touch()
    while not (control / "open").exists():
        with suppress(StopIteration, FileNotFoundError):
            next(control.glob("permit-*")).unlink()
            break
        time.sleep(0.02)
    waiting.unlink()


def quick(home):
    """Trains nothing, but reads its inputs and leaves a model, as a worker does."""
    blobs = Settings.load(home).blobs

    def do(job):
        _wait_for_a_permit()
        inputs = b"".join(blobs.path(digest).read_bytes() for digest in job.blobs())
        model = blobs.add(job.genome.model_dump_json().encode() + inputs)
        probe = Probe(clips=model, logits=[])
        return Trained(model=model, val_accuracy=0.5, float_val_accuracy=0.5, probe=probe)

    return do


def real(home):
    """The real worker, which the test can hold up. The job with the seed in `poison` kills it."""

    @cache
    def worker():
        from stapes_workers.worker import Worker

        return Worker(home)

    def do(job):
        poison = Path(os.environ["CONTROL"]) / "poison"
        if job.kind == "train" and poison.exists() and poison.read_text() == str(job.seed):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        _wait_for_a_permit()
        return worker()(job)

    return do


def full_disk(home):
    def do(job):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return do


def crashing_at_once(home):
    os.abort()
