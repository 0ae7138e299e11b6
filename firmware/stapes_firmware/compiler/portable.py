"""Describes layers to the plain C kernels, and writes those descriptions out as C."""

from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.layers import Layer, Network
from stapes_firmware.compiler.memory import MemoryPlan
from stapes_firmware.graph import WEIGHTED, OpKind

KERNELS = {
    OpKind.CONV_2D: "run_convolution",
    OpKind.FULLY_CONNECTED: "run_convolution",
    OpKind.DEPTHWISE_CONV_2D: "run_depthwise",
    OpKind.AVERAGE_POOL_2D: "run_average_pool",
    OpKind.MAX_POOL_2D: "run_max_pool",
    OpKind.ADD: "run_add",
}
ARRAY_FIELDS = ("weights", "bias", "significands", "shifts")
_VALUES_PER_LINE = 24
_INT8_TEXT = np.array([f"{value}," for value in (*range(128), *range(-128, 0))], object)

Array = NDArray[np.int8] | NDArray[np.int32]


class Description(NamedTuple):
    """The fields of `layer_t` in kernels.h, in its order."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    numbers: tuple[int, ...]
    arrays: dict[str, Array]  # by the names in ARRAY_FIELDS; those that a kernel ignores are absent


@cache
def c_source(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def describe(layer: Layer, plan: MemoryPlan) -> Description:
    op, window = layer.op, layer.window
    arrays: dict[str, Array] = {}
    if op.kind in WEIGHTED:
        arrays["weights"] = np.ascontiguousarray(np.moveaxis(layer.weights(), 0, -1))
        arrays["bias"] = np.ascontiguousarray(layer.bias())
    if op.kind in WEIGHTED or op.kind is OpKind.ADD:
        significands, shifts = layer.multipliers()
        arrays["significands"], arrays["shifts"] = significands, shifts.astype(np.int8)
    numbers = (
        window.in_channels,
        window.out_channels,
        *(plan.offsets[tensor] for tensor in (layer.sources[0], layer.sources[-1], layer.target)),
        *(tensor.zero_point for tensor in (op.sources[0], op.sources[-1], op.output)),
        *layer.limits(),
    )
    rows, columns = ((*axis, axis.before) for axis in (window.rows, window.columns))
    return Description(rows, columns, numbers, arrays)


def network_c(network: Network, plan: MemoryPlan, prefix: str) -> str:
    """The constants and `{prefix}_network_run`."""
    parts, calls = [f'#include "{prefix}_kernels.h"\n'], ["    (void)arena;\n"]
    for index, layer in enumerate(network.layers):
        rows, columns, numbers, arrays = describe(layer, plan)
        name = f"layer{index}"
        parts += [_c_array(f"{name}_{field}", array) for field, array in arrays.items()]
        pointers = (f"{name}_{field}" if field in arrays else "NULL" for field in ARRAY_FIELDS)
        parts.append(
            f"static const layer_t {name} = {{ /* {layer.op.kind} */\n"
            f"    {{{_listed(rows)}}}, {{{_listed(columns)}}},\n"
            f"    {_listed(numbers)},\n"
            f"    {', '.join(pointers)},\n}};\n"
        )
        calls.append(f"    {KERNELS[layer.op.kind]}(&{name}, arena);\n")
    body = "".join(calls[1:] or calls)
    return "\n".join([*parts, f"void {prefix}_network_run(int8_t *arena)\n{{\n{body}}}\n"])


def _listed(numbers: tuple[int, ...]) -> str:
    return ", ".join(map(str, numbers))


def _c_array(name: str, array: Array) -> str:
    values = array.ravel()
    if array.dtype == np.int8:
        words, per_line = _INT8_TEXT[values.view(np.uint8)].tolist(), _VALUES_PER_LINE
    else:
        words, per_line = [f"{value}," for value in values.tolist()], _VALUES_PER_LINE // 3
    lines = ("".join(words[at : at + per_line]) for at in range(0, len(words), per_line))
    body = "\n    ".join(lines)
    return f"static const {array.dtype}_t {name}[{array.size}] = {{\n    {body}\n}};"
