"""The compiled engine beside TensorFlow Lite Micro, on the emulated chip: the network alone.

python benchmarks/engines.py [FOLDER_OF_TFLITE_MODELS] [--seed 2027] [--genomes 50] [--each]

Needs the `tflm` engine's settings (docs/engines.md). Both engines get the same input, and the run
stops if either's output differs from the host's by a byte.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import geometric_mean, median

from stapes_agent.emulator.timings import PESSIMISTIC_TIMINGS
from stapes_agent.interpreter import resolve
from stapes_agent.profile import Profile, profile
from stapes_core.build import Build
from stapes_core.errors import StapesError
from stapes_core.genome import Genome
from stapes_core.layers import unfold
from stapes_core.space import SearchSpace
from stapes_firmware import tflm
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.image import build_image
from stapes_firmware.tflite_file import read_tflite, write_tflite

LABEL_COUNTS = (4, 10, 12, 35)
MOST_MUTATIONS = 8
MODES = {"speed": Build(), "least RAM": Build(least_ram=True)}


@dataclass(frozen=True)
class Run:
    profile: Profile
    pessimistic_cycles: list[int]

    @classmethod
    def of(cls, tflite: bytes, build: Build) -> "Run":
        found = profile(tflite, build)
        return cls(found, [profile(tflite, found.build, t).cycles for t in PESSIMISTIC_TIMINGS])


@dataclass(frozen=True)
class Pair:
    ours: Run
    theirs: Run

    @property
    def ratios(self) -> tuple[float, float, float, float]:
        """How many times fewer cycles, the same at worst, and our share of flash and of RAM."""
        ours, theirs = self.ours.profile, self.theirs.profile
        unkind = zip(self.theirs.pessimistic_cycles, self.ours.pessimistic_cycles, strict=True)
        return (
            theirs.cycles / ours.cycles,
            min(their_cycles / our_cycles for their_cycles, our_cycles in unkind),
            ours.flash_bytes / theirs.flash_bytes,
            ours.ram_bytes / theirs.ram_bytes,
        )


def compare(tflite: bytes) -> dict[str, Pair]:
    theirs = Run.of(tflite, Build(engine="tflm"))
    return {mode: Pair(Run.of(tflite, build), theirs) for mode, build in MODES.items()}


def random_models(seed: int, count: int) -> list[tuple[Genome, bytes]]:
    rng, models = Random(seed), []
    for _ in range(count):
        space = SearchSpace(1000, 16000, rng.choice(LABEL_COUNTS))
        genome = space.sample(rng)
        for _ in range(rng.randint(0, MOST_MUTATIONS)):
            genome = space.mutate(genome, rng)
        graph = untrained_graph(unfold(genome, space.label_count), rng.getrandbits(32))
        models.append((genome, write_tflite(graph)))
    return models


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print(f"|---|{'---:|' * (len(cells) - 1)}")


def print_pairs(title: str, compared: dict[str, dict[str, Pair]]) -> None:
    print_header(title, "Cycles", "Fewer", "Pessimistic", "Flash", "Share", "RAM", "Share")
    for name, pairs in compared.items():
        theirs = pairs["speed"].theirs.profile
        sizes = f"{theirs.flash_bytes:,}", "", f"{theirs.ram_bytes:,}", ""
        print_row(f"{name}: `tflm`, {theirs.kernels}", f"{theirs.cycles:,}", "", "", *sizes)
        for mode, pair in pairs.items():
            ours, (fewer, unkind, flash, ram) = pair.ours.profile, pair.ratios
            print_row(
                *(f"`compiled`, {mode}", f"{ours.cycles:,}", f"{fewer:.2f}×", f"{unkind:.2f}×"),
                *(f"{ours.flash_bytes:,}", f"{flash:.2f}", f"{ours.ram_bytes:,}", f"{ram:.2f}"),
            )


def print_summary(title: str, compared: list[dict[str, Pair]]) -> None:
    print_header(title, "Fewer cycles", "Pessimistic", "Share of flash", "Share of RAM")
    for mode in MODES:
        columns = list(zip(*(pairs[mode].ratios for pairs in compared), strict=True))
        rows = {
            "geometric mean": [geometric_mean(column) for column in columns],
            "worst": [*map(min, columns[:2]), *map(max, columns[2:])],
        }
        for name, (fewer, unkind, flash, ram) in rows.items():
            cells = f"{fewer:.2f}×", f"{unkind:.2f}×", f"{flash:.2f}", f"{ram:.2f}"
            print_row(f"For {mode}, {name}", *cells)


def print_build_times(models: list[tuple[Genome, bytes]]) -> None:
    def seconds(work: Callable[[], object]) -> float:
        start_s = time.perf_counter()
        work()
        return time.perf_counter() - start_s

    def times(genome: Genome, tflite: bytes) -> dict[str, float]:
        def build_s(build: Build) -> float:
            return seconds(
                lambda: build_image(genome.front_end, read_tflite(tflite), build, tflite)
            )

        found = resolve(tflite, Build(engine="tflm"))
        return {
            **{f"`compiled`, {mode}": build_s(build) for mode, build in MODES.items()},
            "`tflm`": build_s(found),
            "`tflm`, finding the arena first": seconds(
                lambda: resolve(tflite, Build(engine="tflm"))
            ),
        }

    times(*models[0])  # fills the cache of what all images share
    measured = [times(*model) for model in models]
    print_header("Seconds to build an image", "Median", "Most")
    for name in measured[0]:
        column = [row[name] for row in measured]
        print_row(name, f"{median(column):.2f}", f"{max(column):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="?", type=Path, help="such as MLPerf Tiny's")
    parser.add_argument("--seed", type=int, default=2027, help="tune on other seeds only")
    parser.add_argument("--genomes", type=int, default=50)
    parser.add_argument("--each", action="store_true", help="also print every genome")
    options = parser.parse_args()
    tflm.check()
    if options.models:
        paths = sorted(options.models.glob("*.tflite"))
        if not paths:
            parser.error(f"{options.models} holds no .tflite file")
        print_pairs("Model", {path.stem: compare(path.read_bytes()) for path in paths})
    if options.genomes > 0:
        models = random_models(options.seed, options.genomes)
        compared = [compare(tflite) for _, tflite in models]
        if options.each:
            names = [f"{number}, {genome.describe()}" for number, (genome, _) in enumerate(models)]
            print_pairs("Genome", dict(zip(names, compared, strict=True)))
        print_summary(f"{len(models)} genomes, seed {options.seed}", compared)
        print_build_times(models)


if __name__ == "__main__":
    try:
        main()
    except StapesError as error:
        sys.exit(str(error))
