"""Describes layers to the plain C kernels, and writes those descriptions out as C."""

from functools import cache
from importlib import resources
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.layers import WINDOWED, Layer, Network
from stapes_firmware.compiler.memory import MemoryPlan
from stapes_firmware.compiler.tables import lookup_table, softmax_exponentials
from stapes_firmware.compiler.walks import Walk, broadcast_walk, copy_walks
from stapes_firmware.graph import BINARY, MAX_RANK, UNARY, WEIGHTED, OpKind, Tensor

_KERNELS = {
    OpKind.CONV_2D: "run_convolution",
    OpKind.FULLY_CONNECTED: "run_convolution",
    OpKind.DEPTHWISE_CONV_2D: "run_depthwise",
    OpKind.AVERAGE_POOL_2D: "run_average_pool",
    OpKind.MAX_POOL_2D: "run_max_pool",
    OpKind.REDUCE_MAX: "run_max_pool",
    OpKind.MEAN: "run_mean",
    OpKind.ADD: "run_add",
    OpKind.SUB: "run_subtract",
    OpKind.MUL: "run_multiply",
    OpKind.PAD: "run_copy",
    OpKind.CONCATENATION: "run_copy",
    OpKind.SOFTMAX: "run_softmax",
} | dict.fromkeys(UNARY, "run_lookup")
_MOST_LOOPS = MAX_RANK + 1
_VALUES_PER_LINE = 24
_INT8_TEXT = np.array([f"{value}," for value in (*range(128), *range(-128, 0))], object)

Array = NDArray[np.int8] | NDArray[np.int32]
Numbers: TypeAlias = "int | tuple[Numbers, ...]"


class Call(NamedTuple):
    """A kernel of kernels.h, and the fields of the structure that it takes, in their order."""

    kernel: str
    structure: str
    numbers: tuple[Numbers, ...]  # nested as the structure is
    arrays: dict[str, Array | None]

    def flat_numbers(self) -> list[int]:
        return _flat(self.numbers)


@cache
def c_source(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def describe(layer: Layer, plan: MemoryPlan) -> list[Call]:
    op, target = layer.op, layer.target
    if op.kind in WINDOWED:
        return [_window_call(layer, plan)]
    if op.kind in BINARY:
        return [_walk_call(layer, plan, broadcast_walk(op), (0, 1))]
    if op.kind in (OpKind.PAD, OpKind.CONCATENATION):
        calls = [
            _walk_call(layer, plan, walk._replace(steps=(walk.steps[0], *walk.steps)), (index,) * 2)
            for index, walk in enumerate(copy_walks(op))
        ]
        if op.kind is OpKind.PAD:  # first a copy of the zero point to every place
            zero = Tensor((), target.scales, data=np.array(target.zero_point, np.int8))
            everywhere = Walk((target.size,), ((0,), (0,), (1,)))
            calls.insert(0, _walk_call(Layer(op, (zero,), ()), plan, everywhere, (0, 0)))
        return calls
    outputs = lookup_table(op) if op.kind in UNARY else None
    exponentials = None if op.kind in UNARY else softmax_exponentials(op)
    length = target.size if op.kind in UNARY else target.shape[-1]
    offsets = plan.offsets[layer.sources[0]], plan.offsets[target]
    numbers = (
        *offsets,
        target.size // length,
        length,
        256 if exponentials is None else len(exponentials),
    )
    arrays: dict[str, Array | None] = {"outputs": outputs, "exponentials": exponentials}
    return [Call(_KERNELS[op.kind], "lookup_t", numbers, arrays)]


def _window_call(layer: Layer, plan: MemoryPlan) -> Call:
    op, (rows, columns, *channels) = layer.op, layer.window
    arrays: dict[str, Array | None] = {"weights": None, "bias": None}
    if op.kind in WEIGHTED:
        arrays["weights"] = np.ascontiguousarray(np.moveaxis(layer.weights(), 0, -1))
        arrays["bias"] = np.array(layer.bias())
    offsets = plan.offsets[layer.sources[0]], plan.offsets[layer.target]
    numbers: tuple[Numbers, ...] = (*channels, *offsets, op.inputs[0].zero_point, _range(layer))
    return Call(
        _KERNELS[op.kind], "layer_t", (rows, columns, *numbers), arrays | _multipliers(layer)
    )


def _walk_call(layer: Layer, plan: MemoryPlan, walk: Walk, inputs: tuple[int, int]) -> Call:
    """A copy names its one input twice."""

    def inner_first(loops: tuple[int, ...], filler: int) -> tuple[int, ...]:
        return (*loops[::-1], *[filler] * (_MOST_LOOPS - len(loops)))

    first, second = (layer.sources[index] for index in inputs)
    offsets = [plan.offsets.get(first, 0), plan.offsets.get(second, 0)]
    offsets.append(plan.offsets[layer.target] + walk.output_start)
    zeros = [*(layer.op.inputs[index].zero_point for index in inputs), layer.target.zero_point]
    steps = [inner_first(each, 0) for each in walk.steps]
    operands = zip(offsets, zeros, steps, strict=True)
    arrays: dict[str, Array | None] = {
        name: None if tensor.data is None else np.asarray(tensor.data, np.int8).ravel()
        for name, tensor in (("first", first), ("second", second))
    }
    numbers = (inner_first(walk.counts, 1), *operands, _range(layer))
    return Call(_KERNELS[layer.op.kind], "walk_t", numbers, arrays | _multipliers(layer))


def _range(layer: Layer) -> tuple[int, ...]:
    return layer.target.zero_point, *layer.limits()


def _multipliers(layer: Layer) -> dict[str, Array | None]:
    if layer.op.kind not in (*WEIGHTED, *BINARY, OpKind.MEAN):
        return {"significands": None, "shifts": None}
    significands, shifts = layer.multipliers()
    return {"significands": significands, "shifts": shifts.astype(np.int8)}


def network_c(network: Network, plan: MemoryPlan, prefix: str) -> str:
    """The constants and `{prefix}_network_run`."""
    parts, lines = [f'#include "{prefix}_kernels.h"\n'], []
    calls = [(layer.op.kind, call) for layer in network.layers for call in describe(layer, plan)]
    for index, (kind, (kernel, structure, numbers, arrays)) in enumerate(calls):
        name, pointers = f"layer{index}", []
        for field, array in arrays.items():
            pointers.append("NULL" if array is None else f"{name}_{field}")
            if array is not None:
                parts.append(_c_array(pointers[-1], array))
        parts.append(
            f"static const {structure} {name} = {{ /* {kind} */\n"
            f"    {', '.join(map(_braced, numbers))},\n"
            f"    {', '.join(pointers)},\n}};\n"
        )
        lines.append(f"    {kernel}(&{name}, arena);\n")
    body = "".join(lines) or "    (void)arena;\n"
    return "\n".join([*parts, f"void {prefix}_network_run(int8_t *arena)\n{{\n{body}}}\n"])


def _braced(numbers: Numbers) -> str:
    return f"{{{', '.join(map(_braced, numbers))}}}" if isinstance(numbers, tuple) else str(numbers)


def _flat(numbers: Numbers) -> list[int]:
    return [n for part in numbers for n in _flat(part)] if isinstance(numbers, tuple) else [numbers]


def _c_array(name: str, array: Array) -> str:
    values = array.ravel()
    if array.dtype == np.int8:
        words, per_line = _INT8_TEXT[values.view(np.uint8)].tolist(), _VALUES_PER_LINE
    else:
        words, per_line = [f"{value}," for value in values.tolist()], _VALUES_PER_LINE // 3
    lines = ("".join(words[at : at + per_line]) for at in range(0, len(words), per_line))
    body = "\n    ".join(lines)
    return f"static const {array.dtype}_t {name}[{array.size}] = {{\n    {body}\n}};"
