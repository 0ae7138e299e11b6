"""Modelled Cortex-M4 cycles of the compiler's kernels, from the emulator, with flash waits.

python benchmarks/kernels.py [MODEL.tflite ...]

Prints a table of typical layers, and one of the models given.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from stapes_firmware.compiler import HostNetwork, estimate_network
from stapes_firmware.graph import Graph, OpKind
from stapes_firmware.tflite_file import read_tflite

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from compiler.engines import m4_cycles, m4_logits
from compiler.graphs import GraphBuilder, random_inputs


def typical_layers() -> dict[str, Graph]:
    on, halve = GraphBuilder, {"stride": (2, 1)}
    residual = on((25, 1, 48))
    scaled = on((25, 1, 48))
    scaled.combine(OpKind.MUL, scaled.constant((48,)))
    layers = {
        "Temporal convolution, 3 taps, 49 × 32 → 32": on((49, 1, 32)).conv(32, (3, 1)),
        "The same, 9 taps, stride 2, 25 × 32 → 48": on((25, 1, 32)).conv(48, (9, 1), **halve),
        "Pointwise, 49 × 16 → 24": on((49, 1, 16)).conv(24),
        "Pointwise, 25 × 48 → 64": on((25, 1, 48)).conv(64),
        "Pointwise, 25 × 5 × 64 → 64": on((25, 5, 64)).conv(64),
        "Pointwise, 7 × 64 → 64": on((7, 1, 64)).conv(64),
        "3 × 3 convolution, 16 × 16 × 16 → 16": on((16, 16, 16)).conv(16, (3, 3)),
        "The same, stride 2, 49 × 32 × 1 → 8": on((49, 32, 1)).conv(8, (3, 3), stride=(2, 2)),
        "Depthwise, 3 taps, 49 × 32": on((49, 1, 32)).depthwise((3, 1)),
        "Depthwise, 9 taps, 49 × 32": on((49, 1, 32)).depthwise((9, 1)),
        "Depthwise, 9 taps, stride 2, 25 × 48": on((25, 1, 48)).depthwise((9, 1), **halve),
        "Depthwise, 15 taps, 25 × 48": on((25, 1, 48)).depthwise((15, 1)),
        "Depthwise, 3 × 3, 25 × 16 × 8": on((25, 16, 8)).depthwise((3, 3)),
        "Depthwise, 5 × 5, 25 × 16 × 8": on((25, 16, 8)).depthwise((5, 5)),
        "Dense, 256 → 64": on((256,)).dense(64),
        "Add, 25 × 48": residual.add(residual.last),
        "Multiply by a constant for each channel, 25 × 48": scaled,
        "Max pool of 2, 48 × 32": on((48, 1, 32)).pool(OpKind.MAX_POOL_2D, (2, 1)),
        "Global average pool, 13 × 64": on((13, 1, 64)).global_pool(),
        "Mean, 13 × 64": on((13, 1, 64)).reduce(OpKind.MEAN, (1,)),
        "Logistic, 25 × 48": on((25, 1, 48)).unary(OpKind.LOGISTIC),
        "Softmax of 35": on((35,)).unary(OpKind.SOFTMAX),
    }
    return {name: builder.graph() for name, builder in layers.items()}


def print_table(title: str, graphs: dict[str, Graph]) -> None:
    print(f"| {title} | MACs | Cycles | For each MAC | Estimate | Flash, bytes | Arena, bytes |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, graph in graphs.items():
        inputs = random_inputs(graph)
        if not np.array_equal(m4_logits(graph, inputs), HostNetwork(graph).run(inputs)):
            sys.exit(f"{name}: the assembly and the plain C disagree")
        macs, cycles, cost = (
            sum(op.macs for op in graph.ops),
            m4_cycles(graph),
            estimate_network(graph),
        )
        cells = (
            name,
            f"{macs:,}" if macs else "",
            f"{cycles:,}",
            f"{cycles / macs:.2f}" if macs else "",
            f"{cost.cycles / cycles - 1:+.1%}",
            f"{cost.flash_bytes:,}",
            f"{cost.arena_bytes:,}",
        )
        print(f"| {' | '.join(cells)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    paths = parser.parse_args().models
    print_table("Layer", typical_layers())
    if paths:
        models = {path.name: read_tflite(path.read_bytes()) for path in paths}
        print_table("Model", models)


if __name__ == "__main__":
    main()
