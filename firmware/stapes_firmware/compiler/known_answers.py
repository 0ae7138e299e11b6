"""Known answers for a network, from inputs that a C test can make for itself."""

import zlib

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.host import HostNetwork
from stapes_firmware.graph import Graph
from stapes_firmware.render import render


def noise_check(graph: Graph, prefix: str, runs: int) -> str:
    """C for `noise(run, index)`, `crc32`, `NOISE_RUNS`, and `NOISE_CRC` of all the outputs."""
    run = np.arange(runs)[:, None]
    fine_bits = 8 - run % 4
    coarse = _scramble(run) >> fine_bits << fine_bits
    fine = _scramble(run * graph.input.size + np.arange(graph.input.size)) >> (8 - fine_bits)
    outputs = HostNetwork(graph).run(np.asarray((coarse | fine) - 128, np.int8))
    return render(
        __package__, "noise_check.c", prefix, runs=runs, crc=zlib.crc32(outputs.tobytes())
    )


def _scramble(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    mixed = numbers.astype(np.uint32) * np.uint32(2654435761)
    return np.asarray((mixed ^ mixed >> 15) * np.uint32(2246822519) >> 24, np.int64)
