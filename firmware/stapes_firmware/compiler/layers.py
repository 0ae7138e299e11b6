"""Lowers a graph to what kernels need: window geometry, and integer-only requantisation.

Multipliers are worked out in doubles from float scales, and limits in floats, as TensorFlow Lite
Micro does: one rounding done otherwise changes output bytes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.fixed_point import Multipliers, quantize_multipliers
from stapes_firmware.graph import (
    CONVOLUTIONS,
    POOLS,
    REDUCTIONS,
    WEIGHTED,
    Graph,
    ModelError,
    Op,
    OpKind,
    Tensor,
    check_graph,
)

ADD_HEADROOM_BITS = 20  # ADD and SUB scale their inputs up by this much before they align them
WINDOWED = (*WEIGHTED, *POOLS, *REDUCTIONS)


class Axis(NamedTuple):
    """A window that slides along one axis of the input."""

    length: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding

    @property
    def after(self) -> int:
        reach = (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return max(reach - self.length - self.before, 0)


class Window(NamedTuple):
    """The shape of a layer of `WINDOWED`. Dense layers are windows of one tap."""

    rows: Axis
    columns: Axis
    in_channels: int
    out_channels: int

    @property
    def pixels(self) -> int:
        return self.rows.outputs * self.columns.outputs

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    def lead(self, row_pitch: int) -> int:
        """How far before the first window the output must start, if it is made pixel by pixel
        and may not touch what the pixel at hand or a later one reads."""
        rows, columns, in_channels, out_channels = self
        gain_down = columns.outputs * out_channels - rows.stride * row_pitch
        gain_across = out_channels - columns.stride * in_channels
        return (
            out_channels
            + max(gain_down, 0) * (rows.outputs - 1)
            + max(gain_across, 0) * (columns.outputs - 1)
        )


@dataclass(frozen=True, eq=False)
class Layer:
    """An operator that moves data. Its `sources` own their storage: reshapes are seen through."""

    op: Op
    sources: tuple[Tensor, ...]
    operators: tuple[int, ...]  # indices in the `.tflite` file

    @property
    def target(self) -> Tensor:
        return self.op.output

    @cached_property
    def window(self) -> Window:
        op = self.op
        source, output = op.inputs[0], op.output
        if op.kind in REDUCTIONS:
            return _reduction_window(op)
        if op.kind is OpKind.FULLY_CONNECTED:
            units, depth = op.inputs[1].shape
            rows = source.size // depth
            return Window(Axis(rows, rows), Axis(1, 1), depth, units)
        down, across = _axis(op, 0), _axis(op, 1)
        if down == Axis(1, 1):  # as Conv1D has it; kernels need only know time along the rows
            down, across = across, down
        return Window(down, across, source.shape[3], output.shape[3])

    def limits(self) -> tuple[int, int]:
        return activation_limits(self.target, self.op.activation)

    def weights(self) -> NDArray[np.int8]:
        """[output channel, row tap, column tap, input channel]; depthwise has one input channel."""
        op, (rows, columns, _, channels) = self.op, self.window
        data = np.asarray(op.inputs[1].data, np.int8)
        if op.kind is OpKind.DEPTHWISE_CONV_2D:
            data = data.reshape(-1, channels).T
        if op.kind in CONVOLUTIONS:
            down, across = (_taps_in_use(op, axis) for axis in (0, 1))
            data = data.reshape(channels, *op.kernel_size, -1)[:, down, across]
        return data.reshape(channels, rows.taps, columns.taps, -1)

    def bias(self) -> NDArray[np.int32]:
        return np.asarray(self.op.inputs[2].data, np.int32).ravel()

    def multipliers(self) -> Multipliers:
        """One for each output channel, or for all; for ADD and SUB, each input's comes first."""
        kind = self.op.kind
        scales = [tensor.scales.astype(np.float32) for tensor in self.op.inputs[:2]]
        output_scale = float(np.float32(self.target.scales[0]))
        if kind in (OpKind.ADD, OpKind.SUB):
            first, second = float(scales[0][0]), float(scales[1][0])
            common = 2 * max(first, second)
            rescale = common / (output_scale * (1 << ADD_HEADROOM_BITS))
            return quantize_multipliers([first / common, second / common, rescale], largest_shift=0)
        if kind is OpKind.MEAN:
            significands, shifts = quantize_multipliers([float(scales[0][0]) / output_scale])
            count = self.window.taps
            gained = min(count.bit_length() - 1, 31 + shifts.item())
            divided = (significands.item() << gained) // count  # may be under 2^30
            return Multipliers(np.array([divided], np.int32), shifts - gained)
        channels = self.window.out_channels if kind in WEIGHTED else 1
        product = scales[0].astype(np.float64) * scales[1]
        return quantize_multipliers(np.broadcast_to(product / output_scale, channels))


class Network(NamedTuple):
    input: Tensor
    layers: tuple[Layer, ...]
    output: Tensor


def lower(graph: Graph) -> Network:
    check_graph(graph)
    storage: dict[Tensor, Tensor] = {}
    layers = []
    for index, op in enumerate(graph.ops):
        sources = tuple(storage.get(source, source) for source in op.sources)
        if op.kind is OpKind.RESHAPE:
            storage[op.output] = sources[0]
        else:
            layers.append(Layer(op, sources, op.file_indices or (index,)))
    return Network(graph.input, tuple(layers), storage.get(graph.output, graph.output))


def activation_limits(tensor: Tensor, activation: str) -> tuple[int, int]:
    """The least and greatest value that the activation lets through."""
    if activation == "none":
        return -128, 127
    if activation == "relu":
        return tensor.zero_point, 127
    six = np.float32(6) / np.float32(max(tensor.scales[0], 1e-3))  # capped far past 127
    return tensor.zero_point, min(tensor.zero_point + math.floor(float(six) + 0.5), 127)


def _axis(op: Op, axis: int) -> Axis:
    length, outputs = op.inputs[0].shape[1 + axis], op.output.shape[1 + axis]
    used, stride, dilation = _taps_in_use(op, axis), op.stride[axis], op.dilation[axis]
    taps, before = used.stop - used.start, _padding_before(op, axis) - used.start * dilation
    # A step that is never taken counts as 1, so that every distance lies within the input.
    stride, dilation = stride if outputs > 1 else 1, dilation if taps > 1 else 1
    return Axis(length, outputs, taps, stride, dilation, before)


def _padding_before(op: Op, axis: int) -> int:
    travel = (op.output.shape[1 + axis] - 1) * op.stride[axis]
    reach = travel + (op.kernel_size[axis] - 1) * op.dilation[axis] + 1
    return max(reach - op.inputs[0].shape[1 + axis], 0) // 2


def _taps_in_use(op: Op, axis: int) -> "slice[int, int, None]":
    """The others only ever see padding, which adds nothing to a sum or a pool."""
    before, dilation = _padding_before(op, axis), op.dilation[axis]
    travel = (op.output.shape[1 + axis] - 1) * op.stride[axis]
    first = min(max(-((travel - before) // dilation), 0), before // dilation)
    last = (op.inputs[0].shape[1 + axis] - 1 + before) // dilation
    return slice(first, min(last + 1, op.kernel_size[axis]))


def _reduction_window(op: Op) -> Window:
    """Each run of reduced axes, with the kept ones before it, becomes one axis of a pool."""
    lengths = [(axis in op.axes, n) for axis, n in enumerate(op.inputs[0].shape) if n > 1]
    axes, kept = [], 1
    for is_reduced, run in groupby(lengths, key=lambda pair: pair[0]):
        size = math.prod(length for _, length in run)
        if is_reduced:
            axes.append(Axis(kept * size, kept, size, size if kept > 1 else 1))
        kept = 1 if is_reduced else size
    if len(axes) > 2:
        raise ModelError(f"{op.kind} over more than two separate runs of axes is not supported")
    rows, columns, *_ = *axes, Axis(1, 1), Axis(1, 1)
    return Window(rows, columns, kept, kept)
