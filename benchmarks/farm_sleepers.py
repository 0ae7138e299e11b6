"""Workers and boards that only sleep, for `farm.py`. Run as a program, it is an agent with boards.

Each writes down when it slept, so nothing that it waited for can count as busy time.
"""

import os
import sys
import time
from math import log
from pathlib import Path
from random import Random

from stapes_core.chip import NRF52840
from stapes_core.farm import Bench
from stapes_core.jobs import CurvePoint, Measured, Probe, Scored, Tally, Trained
from stapes_core.settings import Settings

MODEL_BYTES = 40_000
CURVE = [CurvePoint(step=20 * n, loss=log(10) / n) for n in range(1, 33)]
SPREAD = {"worker": 0.4, "device": 0.2}  # job times are uniform within this share of their mean


def made_up_accuracy(rng: Random, size: float) -> float:
    """Larger networks tend to be more accurate, as in a real search, so the front is long."""
    return round(min(0.4 + 0.5 * size + rng.gauss(0, 0.02), 1), 3)


def made_up_training(rng: Random, model: str, clips: str) -> Trained:
    return Trained(
        model=model,
        val_accuracy=made_up_accuracy(rng, _size(model)),
        float_val_accuracy=0.5,
        probe=Probe(clips=clips, logits=[[0] * 10] * 2),
        curve=CURVE,
    )


def made_up_figures(rng: Random, size: float) -> dict[str, object]:
    cycles = round(2e5 * 50**size * rng.lognormvariate(0, 0.3))
    return {
        "cycles": cycles,
        "flash_bytes": round(8000 * 20**size * rng.lognormvariate(0, 0.2)),
        "ram_bytes": 20_000,
        "latency_ms": NRF52840.latency_ms(cycles),
        "energy_mj": NRF52840.modelled_energy_mj(cycles),
        "origin": {"latency": "modelled", "energy": "modelled"},
    }


def _size(model: str) -> float:
    return int(model[:8], 16) / 2**32


class Sleeper:
    def __init__(self, home: Path) -> None:
        self.blobs = Settings.load(home).blobs
        diary = Path(os.environ["SLEEP_DIARIES"], str(os.getpid()))
        self.diary = diary.open("a", buffering=1)

    def __call__(self, job):
        rng, started_s = Random(job.model_dump_json()), time.time()
        mean_s, spread = float(os.environ[f"SLEEP_{job.role.upper()}_S"]), SPREAD[job.role]
        length_s = mean_s * rng.uniform(1 - spread, 1 + spread)
        time.sleep(length_s)
        print(job.role, started_s, started_s + length_s, file=self.diary)
        if job.kind == "train":
            model, clips = self.blobs.add(rng.randbytes(MODEL_BYTES)), self.blobs.add(bytes(64_000))
            return made_up_training(rng, model, clips)
        if job.kind == "measure":
            return Measured(
                measurement=made_up_figures(rng, _size(job.model)) | {"build": job.build}
            )
        return Scored(tallies=[Tally(group="a", label=0, correct=1, clips=job.part.clips)])


if __name__ == "__main__":
    from stapes_core.runner import Runner, running, watch

    benches, handler = {"compiled": Bench(board="sleeper")}, "farm_sleepers:Sleeper"
    boards = [
        Runner(Settings.load(), "device", handler, number, benches=benches)
        for number in range(int(sys.argv[1]))
    ]
    with running(boards):
        while True:
            watch(boards, 1)
