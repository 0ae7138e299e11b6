"""The time and memory of one episode. In a used process, freed memory would hide the peak."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import tensorflow as tf
from numpy.typing import NDArray

from stapes_core.fewshot import Cost, MetaRecipe
from stapes_workers.fewshot.clips import Spectrograms
from stapes_workers.fewshot.encoder import Vector
from stapes_workers.fewshot.methods import learner_for
from stapes_workers.fewshot.precisions import load
from stapes_workers.gpus import job_environment

_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_ENCODER_NAME = "encoder"


class Episode(NamedTuple):
    head: Vector
    pcm: NDArray[np.int16]  # [ways, shots + queries, samples]
    shots: int


def measure(recipe: MetaRecipe, files: Sequence[bytes], episodes: Sequence[Episode]) -> list[Cost]:
    """For each packed encoder, and within that for each episode."""
    with tempfile.TemporaryDirectory() as scratch:
        paths: list[Path] = []
        for number, packed in enumerate(files):
            (folder := Path(scratch, str(number))).mkdir()
            (folder / _ENCODER_NAME).write_bytes(packed)
            for episode in episodes:
                paths.append(folder / f"{len(paths)}.npz")
                np.savez(paths[-1], **episode._asdict())
        subprocess.run(
            [sys.executable, "-P", "-m", __name__, recipe.model_dump_json(), *paths],
            env=os.environ | job_environment(None),
            check=True,
        )
        return [Cost.model_validate_json(path.with_suffix(".json").read_bytes()) for path in paths]


def _measure_here(recipe: MetaRecipe, path: Path) -> None:
    with np.load(path) as episode:
        head, pcm, shots = episode["head"], episode["pcm"], int(episode["shots"])
    rows = np.arange(pcm[..., 0].size).reshape(pcm.shape[:2])
    clips = Spectrograms(recipe, pcm.reshape(rows.size, -1))
    tf.reduce_sum(clips.make(0))  # starts the libraries, which are no part of the model
    before_bytes, started_at = psutil.Process().memory_info().rss, time.process_time()
    with_head = load(learner_for(recipe), path.with_name(_ENCODER_NAME).read_bytes(), clips)
    with_head(head)(rows[:, :shots], rows[:, shots:])
    took_s = time.process_time() - started_at
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT_BYTES
    cost = Cost(episode_s=took_s, peak_memory_bytes=max(peak_bytes - before_bytes, 0))
    path.with_suffix(".json").write_text(cost.model_dump_json())


if __name__ == "__main__":
    # A fork for each episode imports TensorFlow only once, and is safe while nothing has run on it.
    for name in sys.argv[2:]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
            given = MetaRecipe.model_validate_json(sys.argv[1])
            fork.submit(_measure_here, given, Path(name)).result()
