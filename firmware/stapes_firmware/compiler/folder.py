"""Writes a compiled network into a folder, with a test and a README."""

from pathlib import Path

from stapes_firmware.compiler.known_answers import noise_check
from stapes_firmware.compiler.sources import MAKER, STAMP, CompiledNetwork, compile_network
from stapes_firmware.files import place_files
from stapes_firmware.graph import Graph, ModelError
from stapes_firmware.render import render

_MOST_CYCLES = 1 << 32  # over a minute on the chip, and seconds here for each known answer
_TEST_CYCLES = 100_000_000
_MOST_TEST_RUNS = 256


def write_network(
    graph: Graph, folder: Path, prefix: str = "stapes", least_ram: bool = False
) -> CompiledNetwork:
    """Replaces what it wrote there before. If any other file is in the way, it writes nothing."""
    network = compile_network(graph, prefix, least_ram)
    network.check_fit()
    cycles = network.cost.cycles
    if cycles > _MOST_CYCLES:
        raise ModelError(f"the model would take {cycles:,} cycles; the limit is {_MOST_CYCLES:,}")
    making_noise = 64 * graph.input.size
    runs = min(max(_TEST_CYCLES // (cycles + making_noise), 2), _MOST_TEST_RUNS)
    names = {
        "stamp": STAMP,
        "graph": graph,
        "cost": network.cost,
        "cautions": network.cautions,
        "runs": runs,
        "noise_check": noise_check(graph, prefix, runs),
    }
    texts = {
        **network.portable_sources,
        **network.cortex_m4_sources,
        **{
            f: render(__package__, f, prefix, **names) for f in ("known_answer_test.c", "README.md")
        },
    }
    place_files(folder, {name: text.encode() for name, text in texts.items()}, _is_generated)
    return network


def _is_generated(path: Path) -> bool:
    with path.open("rb") as stream:
        return MAKER.encode() in stream.readline(200)
