"""How long a candidate for one-second clips holds the emulated board, build included.

python benchmarks/board_time.py [CANDIDATES]
"""

import os
import sys
import tempfile
import time
from random import Random

import numpy as np

from stapes_agent.boards import EmulatedBoard
from stapes_agent.measure import measure
from stapes_core.layers import unfold
from stapes_core.space import SearchSpace
from stapes_firmware import classifier
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.tflite_file import write_tflite
from stapes_services.search.loop import FINALIST_PROBE_CLIPS, PROBE_CLIPS

LABELS = 40


def held_s(count: int, clip_count: int) -> list[float]:
    space, rng, board = SearchSpace(1000, 16_000, LABELS), Random(2027), EmulatedBoard()
    times = []
    for seed in range(count):
        genome = space.mutate(space.sample(rng), rng)
        spec, graph = genome.front_end, untrained_graph(unfold(genome, LABELS), seed)
        shape = clip_count, spec.clip_samples
        clips = np.random.default_rng(seed).integers(-3000, 3000, shape, np.int16)
        tflite, logits = write_tflite(graph), classifier.logits(spec, graph, clips)
        started = time.perf_counter()
        measure(board, spec, tflite, clips, logits)
        times.append(time.perf_counter() - started)
    board.close()
    return times


def main(count: int = 200) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        first, *others = held_s(count + 1, PROBE_CLIPS)
        print(
            f"The very first, which also builds the runtime and the emulator's hook: {first:.2f} s"
        )
        for name, times in (
            ("Candidates", others),
            ("Finalists", held_s(count, FINALIST_PROBE_CLIPS)),
        ):
            print(f"{name}: median {np.median(times):.2f} s, worst {max(times):.2f} s of {count}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
