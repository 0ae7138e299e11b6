"""Candidates trained and quantised in an hour, on the backend that `STAPES_BACKEND` names.

The genomes are a seeded sample of the search space and the features are synthetic, so this needs
no recordings and no compiler. Starting the processes and importing the backend are not timed.
With `STAPES_GPU=1` the processes share the first GPU.
"""

import argparse
import multiprocessing
import os
import time
from random import Random
from statistics import mean

import numpy as np

from stapes_core.config import SearchConfig
from stapes_core.genome import Genome
from stapes_core.layers import unfold
from stapes_core.recipe import Recipe
from stapes_core.space import SearchSpace
from stapes_workers.gpus import find_gpus, job_environment

TRAIN_CLIPS = 3200
VALIDATION_CLIPS = 800
LABELS = 40
SPACE = SearchSpace(window_ms=1000, recorded_rate_hz=16000, label_count=LABELS)


def train_candidate(genome: Genome, recipe: Recipe) -> tuple[float, float, float]:
    """The seconds, the CPU seconds and the float accuracy of what a worker does for one job."""
    from stapes_workers.training import train

    rng = np.random.default_rng(0)
    shape = (genome.front_end.frames, genome.front_end.mel_bands)
    labels = rng.integers(LABELS, size=TRAIN_CLIPS + VALIDATION_CLIPS, dtype=np.int32)
    spectra = rng.integers(-16, 16, (LABELS, 1, shape[1]), np.int8)
    features = spectra[labels] + rng.integers(-100, 100, (len(labels), *shape), np.int8)

    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    model = train(unfold(genome, LABELS), recipe, features[:TRAIN_CLIPS], labels[:TRAIN_CLIPS], rng)
    model.quantize()
    right = model.logits(features[TRAIN_CLIPS:]).argmax(1) == labels[TRAIN_CLIPS:]
    return time.perf_counter() - start_s, time.process_time() - start_cpu_s, right.mean()


def warm_up(ready: "multiprocessing.synchronize.Semaphore") -> None:
    try:
        train_candidate(SPACE.smallest(), Recipe(steps=1))
    finally:
        ready.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--short", type=int, default=48, help="candidates, the search's recipe")
    parser.add_argument("--long", type=int, default=12, help="candidates, the finalists' recipe")
    arguments = parser.parse_args()

    if os.environ.get("STAPES_GPU") == "1":
        os.environ.update(job_environment(find_gpus()[0]))
    context = multiprocessing.get_context("spawn")
    ready = context.Semaphore(0)
    with context.Pool(arguments.processes, warm_up, (ready,)) as pool:
        for _ in range(arguments.processes):
            ready.acquire()
        for name, count in (("short", arguments.short), ("long", arguments.long)):
            if not count:
                continue
            recipe = SearchConfig().recipe(TRAIN_CLIPS, final=name == "long")
            jobs = [(SPACE.sample(Random(seed)), recipe) for seed in range(count)]
            start_s = time.perf_counter()
            results = pool.starmap(train_candidate, jobs, chunksize=1)
            per_hour = count * 3600 / (time.perf_counter() - start_s)
            seconds, cpu_seconds, accuracy = map(mean, zip(*results, strict=True))
            print(
                f"{name} ({recipe.steps} steps): {per_hour:.0f} candidates an hour; "
                f"each {seconds:.2f} s, {cpu_seconds:.2f} s of CPU, accuracy {accuracy:.1%}"
            )


if __name__ == "__main__":
    main()
