"""How long a candidate would hold a real board, and how many searches the board would last.

    python benchmarks/real_board.py [CANDIDATES]

The agent's own code, pyOCD and ppk2lab measure candidates on the tests' rig, which counts what
they ask of the probe, the flash, the serial line and the meter. Each count is then priced, and
nothing is taken to overlap. No figure depends on this machine's speed.
"""

import itertools
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from statistics import mean
from unittest import mock

import numpy as np

from stapes_agent.hardware.board import RealBoard
from stapes_agent.hardware.setup import DEFAULT_ERASE_BUDGET
from stapes_agent.hardware.wear import WearLedger, WornOutError
from stapes_agent.measure import check_board, measure
from stapes_core.chip import NRF52840
from stapes_core.config import SearchConfig
from stapes_core.layers import unfold
from stapes_core.space import SearchSpace
from stapes_firmware import classifier
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.image.protocol import BAUD_RATE
from stapes_firmware.tflite_file import write_tflite
from stapes_services.search.training import FINALIST_PROBE_CLIPS, PROBE_CLIPS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from board.rig.usb import plugged_in, setup_of

LABELS = 40
SIMULATED_BUDGET = 300
SECONDS_EACH = {
    "pages erased": 85e-3,  # the datasheet's most
    "words programmed": 41e-6,  # the datasheet's most
    "pages checked": NRF52840.page_bytes * 25 / NRF52840.clock_hz,  # CRC with the cache off
    "probe words": 46 / 1e6,  # SWD at a quarter of the clock that is asked for
    "probe round trips": 2e-3,  # what pyOCD's users report of a J-Link
    "probe connections": 0.5,  # assumed
    "resets": 0.1,  # pyOCD's wait
    "line bytes": 10 / BAUD_RATE,
    "line round trips": 2e-3,  # assumed
    "cycles": 1 / NRF52840.clock_hz,  # start-up, three runs of each clip, the meter's windows
    "meter recordings": 0.2,  # ppk2lab's wait for the stream to end
    "builds": 0.3,  # assumed; see board_time.py
    "start-ups": 3.0,  # assumed: Python, pyOCD and the meter's power
}


def seconds(tally: Counter[str]) -> float:
    return sum(SECONDS_EACH[name] * count for name, count in tally.items())


def count_work(count: int) -> tuple[list[Counter[str]], list[tuple[int, int]]]:
    """The tallies of `count` candidates and then a finalist; and the pages of the candidates'
    images and clips."""
    space, rng, tallies, sizes = SearchSpace(1000, 16_000, LABELS), Random(2027), [], []
    with plugged_in() as rig:
        kit = rig.add_kit(metered=True)
        with closing(RealBoard(setup_of(kit))) as board:
            check_board(board)  # as an agent does before it takes a job
        with closing(RealBoard(setup_of(kit))) as board:
            for seed, clip_count in enumerate([PROBE_CLIPS] * count + [FINALIST_PROBE_CLIPS]):
                genome = space.mutate(space.sample(rng), rng)
                spec, graph = genome.front_end, untrained_graph(unfold(genome, LABELS), seed)
                shape = clip_count, spec.clip_samples
                clips = np.random.default_rng(clip_count).integers(-3000, 3000, shape, np.int16)
                logits = classifier.logits(spec, graph, clips)
                kit.tally.clear()
                recordings = kit.meter.recordings
                figures = measure(board, spec, write_tflite(graph), clips, logits)
                others = {"meter recordings": kit.meter.recordings - recordings, "builds": 1}
                tallies.append(kit.tally + Counter(others | {"start-ups": not seed}))
                sizes.append(tuple(map(NRF52840.pages_for, (figures.flash_bytes, clips[0].nbytes))))
    return tallies, sizes[:count]


def searches_in_a_life(sizes: list[tuple[int, int]]) -> float:
    """Wears a ledger out on a small budget, with new clips for each search, and scales that up."""
    config, rng, held = SearchConfig(), Random(0), {}
    jobs = config.population * config.generations + config.finalist_count
    with plugged_in(), mock.patch.object(WearLedger, "save"), suppress(WornOutError):
        ledger = WearLedger(0, SIMULATED_BUDGET)
        for job in itertools.count():
            search, number = divmod(job, jobs)
            clip_count = (
                PROBE_CLIPS if number < jobs - config.finalist_count else FINALIST_PROBE_CLIPS
            )
            image_pages, clip_pages = rng.choice(sizes)
            clips = {
                f"{search} {clip_count} {clip_pages} {n}": clip_pages for n in range(clip_count)
            }
            first, clip_firsts = ledger.place(str(job), image_pages, clips)
            wanted = {first + n: (job, n) for n in range(image_pages)}
            wanted |= {
                at + n: (key, n) for key, at in clip_firsts.items() for n in range(clip_pages)
            }
            ledger.count_erases(page for page in wanted if held.get(page) != wanted[page])
            held |= wanted
    return job / jobs * DEFAULT_ERASE_BUDGET / SIMULATED_BUDGET


def main(count: int = 41) -> None:
    tallies, sizes = count_work(count)
    first, *candidates = tallies[:count]
    typical = sorted(candidates, key=seconds)[len(candidates) // 2]
    print(f"The median candidate, of images with a mean of {mean(n for n, _ in sizes):.1f} pages:")
    for name, each_s in SECONDS_EACH.items():
        print(f"  {name:20}{typical[name]:>12,}{typical[name] * each_s:8.2f} s")
    times = sorted(map(seconds, candidates))
    print(f"Candidates: median {seconds(typical):.1f} s, mean {mean(times):.1f} s, "
          f"worst {times[-1]:.1f} s of {len(times)}")  # fmt: skip
    plain_s = seconds(typical) + typical["probe words"] * SECONDS_EACH["probe round trips"]
    print(f"{sum(time_s > 5 for time_s in times)} take over 5 s")
    print(f"The median in pyOCD's plain mode, with a call for each word: {plain_s:.0f} s or more")
    print(f"A search's first, which also starts pyOCD and stores the clips: {seconds(first):.1f} s")
    print(f"The first finalist, which stores more clips: {seconds(tallies[-1]):.1f} s")
    print(f"A board lasts {searches_in_a_life(sizes):.0f} default searches")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
