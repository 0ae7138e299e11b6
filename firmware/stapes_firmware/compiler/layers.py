"""Lowers a graph to what kernels need: window geometry, and integer-only requantisation.

Multipliers are worked out in doubles from float scales, and limits in floats, as TensorFlow Lite
Micro does: one rounding done otherwise changes output bytes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stapes_firmware.graph import Graph, ModelError, Op, OpKind, Tensor, check_graph

ADD_HEADROOM_BITS = 20  # ADD scales its inputs up by this much before it aligns them


class Axis(NamedTuple):
    """A window that slides along one axis of the input."""

    length: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1

    @property
    def reach(self) -> int:
        """From the first window's start to the last one's end, padding included."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def padding(self) -> int:
        return max(self.reach - self.length, 0)

    @property
    def before(self) -> int:
        return self.padding // 2

    @property
    def after(self) -> int:
        return self.padding - self.before


class Window(NamedTuple):
    """The shape of any layer. Dense layers and ADD are windows of one tap."""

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


class Multipliers(NamedTuple):
    """real = significand · 2^(shift − 31)"""

    significands: NDArray[np.int32]
    shifts: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Layer:
    """An operator that moves data. Its `sources` own their storage: reshapes are seen through."""

    op: Op
    window: Window
    sources: tuple[Tensor, ...]
    operators: tuple[int, ...]  # indices in the `.tflite` file

    @property
    def target(self) -> Tensor:
        return self.op.output

    def limits(self) -> tuple[int, int]:
        """The least and greatest output that the activation lets through."""
        zero_point = self.target.zero_point
        if self.op.activation == "none":
            return -128, 127
        if self.op.activation == "relu":
            return zero_point, 127
        six = np.float32(6) / np.float32(max(self.target.scales[0], 1e-3))  # capped far past 127
        return zero_point, min(zero_point + math.floor(float(six) + 0.5), 127)

    def weights(self) -> NDArray[np.int8]:
        """[output channel, row tap, column tap, input channel]; depthwise has one input channel."""
        window = self.window
        data = np.asarray(self.op.inputs[1].data, np.int8)
        if self.op.kind is OpKind.DEPTHWISE_CONV_2D:
            data = data.reshape(-1, window.out_channels).T
        return data.reshape(window.out_channels, window.rows.taps, window.columns.taps, -1)

    def bias(self) -> NDArray[np.int32]:
        return np.asarray(self.op.inputs[2].data, np.int32).ravel()

    def multipliers(self) -> Multipliers:
        """One for each output channel; for ADD, one for each input and then the output's."""
        scales = [tensor.scales.astype(np.float32) for tensor in self.op.inputs[:2]]
        output_scale = float(np.float32(self.target.scales[0]))
        if self.op.kind is OpKind.ADD:
            first, second = float(scales[0][0]), float(scales[1][0])
            common = 2 * max(first, second)
            rescale = common / (output_scale * (1 << ADD_HEADROOM_BITS))
            return _quantize([first / common, second / common, rescale], largest_shift=0)
        product = scales[0].astype(np.float64) * scales[1]
        real = np.broadcast_to(product / output_scale, self.window.out_channels)
        return _quantize(real, largest_shift=30)


class Network(NamedTuple):
    input: Tensor
    layers: tuple[Layer, ...]
    output: Tensor


def lower(graph: Graph) -> Network:
    check_graph(graph)
    storage = {graph.input: graph.input}
    layers = []
    for index, op in enumerate(graph.ops):
        sources = tuple(storage[source] for source in op.sources)
        if op.kind is OpKind.RESHAPE:
            storage[op.output] = sources[0]
        else:
            storage[op.output] = op.output
            layers.append(Layer(op, _window(op), sources, op.file_indices or (index,)))
    return Network(graph.input, tuple(layers), storage[graph.output])


def _window(op: Op) -> Window:
    source, output = op.inputs[0], op.output
    if op.kind is OpKind.ADD:
        return Window(Axis(1, 1), Axis(1, 1), source.size, source.size)
    if op.kind is OpKind.FULLY_CONNECTED:
        units, depth = op.inputs[1].shape
        return Window(Axis(source.size // depth, source.size // depth), Axis(1, 1), depth, units)
    rows, columns = map(
        _axis, source.shape[1:3], output.shape[1:3], op.kernel_size, op.stride, op.dilation
    )
    return Window(rows, columns, source.shape[3], output.shape[3])


def _axis(length: int, outputs: int, taps: int, stride: int, dilation: int) -> Axis:
    """A step that is never taken counts as 1, so that every distance lies within the input."""
    return Axis(length, outputs, taps, stride if outputs > 1 else 1, dilation if taps > 1 else 1)


def _quantize(real: ArrayLike, largest_shift: int) -> Multipliers:
    fractions, shifts = np.frexp(np.minimum(np.asarray(real, np.float64), 2.0**32))
    significands = np.floor(fractions * 2.0**31 + 0.5).astype(np.int64)
    carried = significands >> 31
    significands >>= carried
    shifts = shifts + carried
    if shifts.max() > largest_shift:
        raise ModelError("an operator's output scale is too small for the scales of its inputs")
    vanishes = shifts < -31
    return Multipliers(
        np.where(vanishes, 0, significands).astype(np.int32),
        np.where(vanishes, 0, shifts).astype(np.int32),
    )
