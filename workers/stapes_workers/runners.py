"""One runner for each training process. Importing this does not import TensorFlow."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice

from stapes_core.errors import StapesError
from stapes_core.extras import how_to_install
from stapes_core.runner import Runner, running
from stapes_core.settings import Settings
from stapes_workers.celery_worker import Bell, consuming
from stapes_workers.gpus import Gpu, find_gpus, job_environment, missing_extra
from stapes_workers.machine import free_memory_bytes, usable_cores

HANDLER = "stapes_workers.worker:Worker"
MEMORY_PER_WORKER_BYTES = 1_500_000_000
GPU_MEMORY_PER_WORKER_BYTES = 1_500_000_000

log = logging.getLogger(__name__)


def plan_slots(settings: Settings, count: int | None = None) -> list[Gpu | None]:
    """Each training process's GPU, if any. By default as many as cores and memory allow."""
    gpus = [] if count == 0 else _usable_gpus(settings.gpu)
    most = count or _most_processes()
    if not gpus:
        return [None] * (most if count is None else count)
    # In turns, so that all GPUs get work, and each for as long as it has memory.
    places = [gpu for turn in range(most) for gpu in gpus if _has_room(gpu, turn + 1)]
    if not places:
        raise StapesError("No GPU has 1.5 GB free. STAPES_GPU=0 trains on the CPU.")
    return list(islice(cycle(places), count) if count else places[:most])


def trainers(
    settings: Settings,
    slots: Sequence[Gpu | None],
    local: bool = False,
    handler: str = HANDLER,
    name: str | None = None,
    pause: Callable[[], None] = lambda: None,
) -> list[Runner]:
    return [
        Runner(
            settings,
            "worker",
            handler,
            number,
            local,
            name=name and f"{name}-{number}",
            environment=job_environment(gpu),
            pause=pause,
        )
        for number, gpu in enumerate(slots, 1)
    ]


@contextmanager
def working(
    settings: Settings, slots: Sequence[Gpu | None], handler: str = HANDLER, name: str | None = None
) -> Iterator[list[Runner]]:
    """A worker machine. Celery wakes its idle slots; with no broker they keep asking for jobs."""
    with ExitStack() as exits:
        if settings.broker_url:
            bell = Bell()
            runners = trainers(settings, slots, handler=handler, name=name, pause=bell.wait)
            exits.enter_context(running(runners))
            exits.callback(bell.close)
            exits.enter_context(consuming(settings.broker_url, bell, len(slots)))
            for runner in runners:  # first of all, or they would take jobs while Celery stops
                exits.callback(runner.stop)
        else:
            runners = trainers(settings, slots, handler=handler, name=name)
            exits.enter_context(running(runners))
        yield runners


def _usable_gpus(wanted: bool | None) -> list[Gpu]:
    gpus, extra = [] if wanted is False else find_gpus(), missing_extra()
    if wanted and not gpus:
        raise StapesError("STAPES_GPU is set, but nvidia-smi and CUDA_VISIBLE_DEVICES give no GPU.")
    if gpus and extra and not wanted:
        log.info("Training on the CPU. The GPU needs an extra. %s", how_to_install(extra))
        return []
    return gpus


def _has_room(gpu: Gpu, processes: int) -> bool:
    return gpu.free_bytes is None or gpu.free_bytes >= processes * GPU_MEMORY_PER_WORKER_BYTES


def _most_processes() -> int:
    """One for each core that this process may use, as far as the free memory goes."""
    return max(1, min(usable_cores(), free_memory_bytes() // MEMORY_PER_WORKER_BYTES))
