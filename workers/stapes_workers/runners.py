"""One runner for each training process. Importing this does not import TensorFlow."""

import os

import psutil

from stapes_core.runner import Runner
from stapes_core.settings import Settings

MEMORY_PER_WORKER_BYTES = 1_500_000_000


def trainers(settings: Settings, count: int, local: bool = False) -> list[Runner]:
    handler = "stapes_workers.worker:Worker"
    return [Runner(settings, "worker", handler, number, local) for number in range(1, count + 1)]


def default_count() -> int:
    """One for each core that this process may use, as far as the free memory goes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, psutil.virtual_memory().available // MEMORY_PER_WORKER_BYTES))
