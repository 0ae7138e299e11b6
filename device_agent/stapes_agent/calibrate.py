"""Runs a fixed set of models on a board and on the emulator, to show how far off the model is."""

import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median

import numpy as np

from stapes_agent.boards import Board, EmulatedBoard
from stapes_agent.measure import measure
from stapes_core.figures import Measurement
from stapes_core.front_end import FrontEnd
from stapes_core.genome import Block, Genome, Head
from stapes_core.layers import unfold
from stapes_core.message import Message
from stapes_firmware import classifier
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.tflite_file import write_tflite

_LABELS = 12
_COARSE = FrontEnd(
    sample_rate_hz=8000, clip_samples=8000, fft_size=256, hop_samples=320, mel_bands=16
)
_FINE = FrontEnd(
    sample_rate_hz=16000, clip_samples=16000, fft_size=512, hop_samples=320, mel_bands=32
)
# Each spends most of its cycles on other code, so that a wrong assumption shows in its own row.
MODELS = {
    "small front end": Genome(front_end=_COARSE),
    "large front end": Genome(front_end=_FINE),
    "dense": Genome(front_end=_COARSE, head=Head(summary="flatten", hidden_units=128)),
    "1-D convolutions": Genome(
        front_end=_COARSE, temporal=(Block(kind="conv", channels=48, kernel=5),) * 2
    ),
    "1-D separable": Genome(
        front_end=_COARSE, temporal=(Block(kind="separable", channels=64, kernel=9),) * 4
    ),
    "2-D convolutions": Genome(
        front_end=_COARSE,
        planar=(
            Block(kind="conv", channels=16, kernel=3, pool="max"),
            Block(kind="separable", channels=32, kernel=3, residual=True),
        ),
    ),
}


class Comparison(Message):
    model: str
    emulator: Measurement
    board: Measurement
    cycles_error: float
    """The emulator's figure over the board's, less 1."""
    energy_error: float | None
    held_s: float
    """How long the model held the board, from its build on."""


def measure_model(board: Board, name: str) -> Measurement:
    genome = MODELS[name]
    spec, graph = genome.front_end, untrained_graph(unfold(genome, _LABELS))
    clips = np.random.default_rng(0).integers(-8000, 8000, (1, spec.clip_samples), np.int16)
    return measure(board, spec, write_tflite(graph), clips, classifier.logits(spec, graph, clips))


def calibrate(board: Board) -> Iterator[Comparison]:
    with closing(EmulatedBoard()) as emulator:
        for name in MODELS:
            modelled, started_s = measure_model(emulator, name), time.monotonic()
            measured = measure_model(board, name)
            yield Comparison(
                model=name,
                emulator=modelled,
                board=measured,
                cycles_error=modelled.cycles / measured.cycles - 1,
                energy_error=modelled.energy_mj / measured.energy_mj - 1 if board.meter else None,
                held_s=time.monotonic() - started_s,
            )


def table(comparisons: list[Comparison]) -> str:
    lines = [
        f"{'':18}{'Cycles':^44}{'Energy (µJ)':^30}",
        f"{'Model':18}{'modelled':>12}{'measured':>12}{'spread':>10}{'error':>10}"
        f"{'modelled':>10}{'measured':>10}{'error':>10}",
    ]
    for row in comparisons:
        spread = (row.board.latency_spread_ms or 0) / row.board.latency_ms
        metered = f"{'no meter':>10}"
        if row.energy_error is not None:
            metered = f"{row.board.energy_mj * 1e3:10.1f}{row.energy_error:+10.1%}"
        lines.append(
            f"{row.model:18}{row.emulator.cycles:12,}{row.board.cycles:12,}{spread:10.2%}"
            f"{row.cycles_error:+10.1%}{row.emulator.energy_mj * 1e3:10.1f}{metered}"
        )
    worst = max((row.cycles_error for row in comparisons), key=abs)
    held_s = median(row.held_s for row in comparisons)
    lines.append(f"The cycle model's worst error is {worst:+.1%}.")
    lines.append(f"The median model held the board for {held_s:.1f} s.")
    return "\n".join(map(str.rstrip, lines))
