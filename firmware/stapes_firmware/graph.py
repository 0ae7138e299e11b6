"""An int8 network as plain data: what a `.tflite` file holds, and what the compiler reads."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stapes_core.errors import StapesError

MAX_OPS = 1024
MAX_OPERANDS = 4096  # of all operators together
MAX_RANK = 6
MAX_TENSOR_VALUES = 1 << 22
MAX_WEIGHTS = 1 << 24  # in all
MAX_SOFTMAX_CLASSES = 4095  # more could overflow the reference's sum
MAX_KERNEL_TAPS = 1024  # height × width of a convolution's kernel
MAX_WINDOW_SPAN = 1 << 15  # along one axis, dilation included; also the largest stride


class ModelError(StapesError):
    """A model that is damaged, or uses what the compiler does not support."""


class OpKind(StrEnum):
    """Named as in TensorFlow Lite's schema."""

    CONV_2D = "CONV_2D"
    DEPTHWISE_CONV_2D = "DEPTHWISE_CONV_2D"
    FULLY_CONNECTED = "FULLY_CONNECTED"
    ADD = "ADD"
    SUB = "SUB"
    MUL = "MUL"
    AVERAGE_POOL_2D = "AVERAGE_POOL_2D"
    MAX_POOL_2D = "MAX_POOL_2D"
    MEAN = "MEAN"
    REDUCE_MAX = "REDUCE_MAX"
    PAD = "PAD"
    CONCATENATION = "CONCATENATION"
    RESHAPE = "RESHAPE"
    SOFTMAX = "SOFTMAX"
    LOGISTIC = "LOGISTIC"
    RELU = "RELU"
    RELU6 = "RELU6"
    QUANTIZE = "QUANTIZE"  # from int8 to int8


CONVOLUTIONS = (OpKind.CONV_2D, OpKind.DEPTHWISE_CONV_2D)
WEIGHTED = (*CONVOLUTIONS, OpKind.FULLY_CONNECTED)
POOLS = (OpKind.AVERAGE_POOL_2D, OpKind.MAX_POOL_2D)
REDUCTIONS = (OpKind.MEAN, OpKind.REDUCE_MAX)
BINARY = (OpKind.ADD, OpKind.SUB, OpKind.MUL)
UNARY = (OpKind.LOGISTIC, OpKind.RELU, OpKind.RELU6, OpKind.QUANTIZE)


@dataclass(frozen=True, eq=False)
class Tensor:
    """real = scale · (q − zero point). Layouts are TensorFlow Lite's; activations are NHWC."""

    shape: tuple[int, ...]
    scales: NDArray[np.float32]  # one, or one for each output channel of a weight or bias
    zero_point: int = 0
    data: NDArray[np.int8] | NDArray[np.int32] | None = None  # None for an activation

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Op:
    kind: OpKind
    inputs: tuple[Tensor, ...]  # for a weighted operator: activation, weights, bias
    output: Tensor
    activation: Literal["none", "relu", "relu6"] = "none"
    padding: Literal["same", "valid"] = "valid"
    stride: tuple[int, int] = (1, 1)  # height, width
    dilation: tuple[int, int] = (1, 1)
    pool_size: tuple[int, int] = (1, 1)
    axes: tuple[int, ...] = ()  # those reduced, ascending, or the one to concatenate along
    margins: tuple[tuple[int, int], ...] = ()  # what PAD adds before and after, on each axis
    beta: float = 1.0  # SOFTMAX multiplies its inputs by this
    file_indices: tuple[int, ...] = ()  # of the operators that it stands for, if read from a file

    @property
    def sources(self) -> tuple[Tensor, ...]:
        """The inputs other than weights and bias. All but one may be constants."""
        return self.inputs[:1] if self.kind in WEIGHTED else self.inputs

    @property
    def kernel_size(self) -> tuple[int, int]:
        if self.kind in CONVOLUTIONS:
            return self.inputs[1].shape[1], self.inputs[1].shape[2]
        return self.pool_size

    @property
    def macs(self) -> int:
        """Multiply-accumulates, those on padding included."""
        if self.kind not in WEIGHTED:
            return 0
        return self.output.size // self.output.shape[-1] * self.inputs[1].size


@dataclass(frozen=True, eq=False)
class Graph:
    input: Tensor
    ops: tuple[Op, ...]  # in the order that they run
    output: Tensor

    @property
    def input_scale(self) -> float:
        return float(self.input.scales[0])


def output_length(length: int, taps: int, stride: int, dilation: int, padding: str) -> int:
    """How many windows fit along one axis."""
    span = 1 if padding == "same" else (taps - 1) * dilation + 1
    return (length - span) // stride + 1


def broadcast_shape(first: Tensor, second: Tensor) -> tuple[int, ...]:
    try:
        return tuple(np.broadcast_shapes(first.shape, second.shape))
    except ValueError:
        raise ModelError("its inputs' shapes can't be broadcast together") from None


def check_graph(graph: Graph) -> None:
    """Raises `ModelError` unless every kernel can trust the shapes and scales that it is given."""
    _require(len(graph.ops) <= MAX_OPS, f"the model has more than {MAX_OPS} operators")
    _require(
        sum(len(op.inputs) for op in graph.ops) <= MAX_OPERANDS,
        f"the model's operators have more than {MAX_OPERANDS} inputs in all",
    )
    _check_activation(graph.input)
    computed, weights = {graph.input}, 0
    for index, op in enumerate(graph.ops):
        try:
            _check_op(op, computed)
        except ModelError as error:
            place = op.file_indices[-1] if op.file_indices else index
            raise ModelError(f"operator {place} ({op.kind}): {error}") from None
        computed.add(op.output)
        weights += sum(tensor.size for tensor in op.inputs if tensor.data is not None)
        _require(weights <= MAX_WEIGHTS, f"the model has more than {MAX_WEIGHTS} weights")
    _require(graph.output in computed, "no operator computes the model's output")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ModelError(problem)


def _check_tensor(tensor: Tensor) -> None:
    _require(min(tensor.shape, default=1) > 0, "a tensor is empty or has no fixed shape")
    _require(len(tensor.shape) <= MAX_RANK, f"a tensor has more than {MAX_RANK} dimensions")
    _require(tensor.size <= MAX_TENSOR_VALUES, f"a tensor has over {MAX_TENSOR_VALUES} values")
    scales = tensor.scales
    _require(
        scales.size and scales.min() >= 0 and scales.max() < math.inf,
        "a scale is missing, negative or not a finite number",
    )


def _check_activation(tensor: Tensor) -> None:
    _check_operand(tensor)
    _require(tensor.data is None, "a constant stands where only a computed tensor is supported")


def _check_operand(tensor: Tensor) -> None:
    _check_tensor(tensor)
    _require(tensor.scales.size == 1 and tensor.scales[0], "an activation needs one scale above 0")
    _require(-128 <= tensor.zero_point <= 127, "a zero point is outside the int8 range")


def _check_op(op: Op, computed: set[Tensor]) -> None:
    count = 3 if op.kind in WEIGHTED else 2 if op.kind in BINARY else 1
    if op.kind is not OpKind.CONCATENATION:
        _require(len(op.inputs) == count, f"it has {len(op.inputs)} inputs, not {count}")
    for operand in op.sources:
        if operand.data is None:
            _require(operand in computed, "it reads a tensor that nothing has computed")
        else:
            _check_operand(operand)
            _require(
                operand.data.dtype == np.int8 and operand.data.size == operand.size,
                "a constant operand must be int8",
            )
    _require(not computed.isdisjoint(op.sources), "it has no input but constants")
    _require(op.output not in computed, "its output was computed before")
    _check_activation(op.output)
    _require(
        op.activation == "none" or op.kind in (*WEIGHTED, *POOLS, *BINARY),
        "it can't have a fused activation",
    )
    if op.kind in WEIGHTED:
        _check_weights(op)
    if op.kind in (OpKind.CONCATENATION, OpKind.REDUCE_MAX):
        quantizations = {(each.scales[0], each.zero_point) for each in (*op.inputs, op.output)}
        _require(len(quantizations) == 1, "its inputs and output must share a scale and zero point")
    if op.kind in (OpKind.SOFTMAX, OpKind.LOGISTIC):
        _require(
            op.output.zero_point == -128 and op.output.scales[0] == 1 / 256,
            "its output must have the scale 1/256 and the zero point -128",
        )
    if op.kind is OpKind.SOFTMAX:
        _require(0 < op.beta < math.inf, "its beta must be a number above 0")
        _require(
            op.output.shape and op.output.shape[-1] <= MAX_SOFTMAX_CLASSES,
            f"it must have 1 to {MAX_SOFTMAX_CLASSES} classes",
        )
    if op.kind in (*CONVOLUTIONS, *POOLS):
        _check_window(op)
    else:
        _require(_shapes_agree(op), "its output's shape does not follow from its inputs")


def _shapes_agree(op: Op) -> bool:
    source, output = op.inputs[0], op.output
    rank = len(source.shape)
    if op.kind is OpKind.RESHAPE:
        return source.size == output.size
    if op.kind is OpKind.FULLY_CONNECTED:
        units, depth = op.inputs[1].shape
        return source.size * units == output.size * depth
    if op.kind in BINARY:
        return output.shape == broadcast_shape(*op.inputs)
    if op.kind is OpKind.PAD:
        if len(op.margins) != rank or any(min(margin) < 0 for margin in op.margins):
            return False
        return output.shape == tuple(map(sum, zip(source.shape, map(sum, op.margins), strict=True)))
    if op.kind not in (*REDUCTIONS, OpKind.CONCATENATION):
        return source.shape == output.shape

    def others(shape: tuple[int, ...], stand_in: tuple[int, ...]) -> tuple[int, ...]:
        return sum((stand_in if axis in op.axes else (n,) for axis, n in enumerate(shape)), ())

    if not set(op.axes) <= set(range(rank)):
        return False
    if op.kind in REDUCTIONS:
        return output.shape in (others(source.shape, ()), others(source.shape, (1,)))
    return (
        len(op.axes) == 1
        and len({others(each.shape, (0,)) for each in (*op.inputs, output)}) == 1
        and sum(each.size for each in op.inputs) == output.size
    )


def _check_weights(op: Op) -> None:
    _, weights, bias = op.inputs
    _check_tensor(weights)
    for tensor, dtype in ((weights, np.int8), (bias, np.int32)):
        data = tensor.data
        _require(
            data is not None and data.dtype == dtype and data.size == tensor.size,
            "its weights must be int8 constants and its bias int32 constants",
        )
    rank = 2 if op.kind is OpKind.FULLY_CONNECTED else 4
    _require(len(weights.shape) == rank, f"its weights must have {rank} dimensions")
    _require(weights.zero_point == 0, "its weights have a zero point other than 0")
    channels = weights.shape[3 if op.kind is OpKind.DEPTHWISE_CONV_2D else 0]
    _require(
        (channels,) == op.output.shape[-1:] == (bias.size,)
        and weights.scales.size in (1, channels),
        "its weights, scales, bias and output differ in their number of channels",
    )


def _check_window(op: Op) -> None:
    source, output = op.inputs[0].shape, op.output.shape
    _require(len(source) == len(output) == 4, "its input and output must have 4 dimensions")
    _require(source[0] == output[0] == 1, "only a batch of 1 is supported")
    for axis, (taps, stride, dilation) in enumerate(
        zip(op.kernel_size, op.stride, op.dilation, strict=True), start=1
    ):
        _require(
            min(taps, stride, dilation) > 0 and max(taps * dilation, stride) <= MAX_WINDOW_SPAN,
            f"its window and stride must be 1 to {MAX_WINDOW_SPAN} long",
        )
        _require(
            output[axis] == output_length(source[axis], taps, stride, dilation, op.padding),
            "its output's shape does not follow from its input, window and stride",
        )
    if op.kind in WEIGHTED:
        taps = math.prod(op.kernel_size)
        _require(taps <= MAX_KERNEL_TAPS, f"its kernel has more than {MAX_KERNEL_TAPS} taps")
    if op.kind is OpKind.CONV_2D:
        _require(op.inputs[1].shape[3] == source[3], "grouped convolution is not supported")
    elif op.kind is OpKind.DEPTHWISE_CONV_2D:
        _require(
            op.inputs[1].shape[0] == 1 and output[3] % source[3] == 0,
            "its weights don't fit its input",
        )
    else:
        _require(source[3] == output[3], "it changes the number of channels")
        _require(op.dilation == (1, 1), "a pool can't be dilated")
