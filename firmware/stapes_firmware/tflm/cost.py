"""About the least that a network costs on the interpreter, with no library at hand.

The constants are fitted from below to the emulated chip, over random genomes, with upstream's
release builds. Cycles are CMSIS-NN's; reference kernels take several times as many.
"""

import math

from stapes_firmware.compiler import NetworkCost
from stapes_firmware.graph import POOLS, WEIGHTED, Graph, Op, OpKind
from stapes_firmware.tflite_file import write_tflite

# With CMSIS-NN, and with reference kernels. The first holds the dense kernel too.
_INTERPRETER_CODE_BYTES = (26_000, 18_400)
_KERNEL_CODE_BYTES = {
    OpKind.CONV_2D: (8_300, 7_200),
    OpKind.DEPTHWISE_CONV_2D: (7_300, 4_250),
    OpKind.ADD: (4_650, 8_750),
    OpKind.AVERAGE_POOL_2D: (2_000, 1_950),
    OpKind.MAX_POOL_2D: (2_150, 2_000),
    OpKind.RESHAPE: (800, 800),
}
_INTERPRETER_ARENA_BYTES = 570
_OPERATOR_ARENA_BYTES = 118
_WEIGHTS_ARENA_BYTES = 40
_SCALE_ARENA_BYTES = 8
_STACK_BYTES = 660
_CYCLE_MARGIN = 0.97  # a newer compiler may do a little better


def estimate_interpreter(graph: Graph) -> NetworkCost:
    kernels = [_KERNEL_CODE_BYTES.get(kind, (0, 0)) for kind in {op.kind for op in graph.ops}]
    code_bytes = min(map(sum, zip(_INTERPRETER_CODE_BYTES, *kernels, strict=True)))
    weights = [op.inputs[1] for op in graph.ops if op.kind in WEIGHTED]
    bookkeeping_bytes = (
        _INTERPRETER_ARENA_BYTES
        + len(graph.ops) * _OPERATOR_ARENA_BYTES
        + sum(_WEIGHTS_ARENA_BYTES + tensor.scales.size * _SCALE_ARENA_BYTES for tensor in weights)
    )
    return NetworkCost(
        cycles=round(_CYCLE_MARGIN * sum(map(_cycles, graph.ops))),
        flash_bytes=code_bytes + len(write_tflite(graph)),
        arena_bytes=bookkeeping_bytes + _most_alive_bytes(graph),
        stack_bytes=_STACK_BYTES,
    )


def _cycles(op: Op) -> float:
    """Each kernel's work, term by term: for each MAC, each output, each gathered tap, each call."""
    outputs, taps = op.output.size, math.prod(op.kernel_size)
    positions, depth = outputs // op.output.shape[-1], op.inputs[0].shape[-1]
    if op.kind is OpKind.CONV_2D and taps == 1:
        # With a stride, it sums the weights anew for each row.
        rows = 1 if op.stride == (1, 1) else op.output.shape[1]
        return 2.0 * op.macs + 46 * outputs + 7.4 * rows * op.inputs[1].size + 1500
    if op.kind is OpKind.CONV_2D:
        odd_position = positions % 2 * op.inputs[1].size
        gathering = positions * taps * (73 + 3.5 * depth)
        return 2.34 * op.macs + 62 * outputs + gathering + 2.3 * odd_position + 2000
    if op.kind is OpKind.DEPTHWISE_CONV_2D and op.kernel_size == (3, 3):
        return 4.5 * op.macs + 40 * outputs
    if op.kind is OpKind.DEPTHWISE_CONV_2D:
        return 8.1 * op.macs + 55 * outputs + 69 * positions * taps + 1750
    if op.kind is OpKind.FULLY_CONNECTED:
        return 2.9 * op.macs + 69 * outputs + 900
    if op.kind is OpKind.ADD:
        return 60 * outputs + 1550
    if op.kind in POOLS:
        tap_cycles, output_cycles = (8.3, 6) if op.kind is OpKind.MAX_POOL_2D else (11.6, 25)
        return outputs * (taps * tap_cycles + output_cycles) + 650
    return 0.8 * outputs + 350


def _most_alive_bytes(graph: Graph) -> int:
    """The interpreter never works in place, not even to reshape."""
    last_use = {source: step for step, op in enumerate(graph.ops) for source in op.sources}
    alive, most_bytes = {graph.input}, graph.input.size
    for step, op in enumerate(graph.ops):
        alive.add(op.output)
        most_bytes = max(most_bytes, sum(tensor.size for tensor in alive))
        alive = {tensor for tensor in alive if last_use.get(tensor, step) > step}
    return most_bytes
