"""Turns a genome's layers and their float weights into an int8 graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stapes_core.layers import Layer
from stapes_firmware.graph import Graph, Op, OpKind, Tensor

_KINDS = {
    "conv": OpKind.CONV_2D,
    "depthwise": OpKind.DEPTHWISE_CONV_2D,
    "dense": OpKind.FULLY_CONNECTED,
    "add": OpKind.ADD,
    "max_pool": OpKind.MAX_POOL_2D,
    "average_pool": OpKind.AVERAGE_POOL_2D,
    "mean": OpKind.MEAN,
    "reshape": OpKind.RESHAPE,
}
_KEEP_QUANTIZATION = {"max_pool", "average_pool", "reshape"}
_LARGEST_BIAS = 2**23  # leaves the 32-bit accumulator room for any sum of products


@dataclass(frozen=True)
class Quantization:
    scale: float
    zero_point: int

    @classmethod
    def covering(cls, low: float, high: float) -> Self:
        low, high = min(low, 0), max(high, 0)
        scale = max(high - low, 1e-3) / 255
        return cls(scale, round(-128 - low / scale))


@dataclass(frozen=True)
class FloatWeights:
    """A layer's weights with its batch norm folded in."""

    kernel: NDArray[np.float32]  # of `Layer.weight_shape`
    bias: NDArray[np.float32]


def assemble(
    layers: Sequence[Layer],
    weights: Mapping[int, FloatWeights],
    outputs: Sequence[Quantization],
) -> Graph:
    """`weights` and `outputs` go by layer position; `outputs[0]` is the network's input."""
    layers = _time_along_width(layers)
    tensors = [_activation(layers[0], outputs[0])]
    ops = []
    for position, layer in enumerate(layers[1:], 1):
        inputs = [tensors[source] for source in layer.inputs]
        quantization = outputs[position]
        if layer.kind in _KEEP_QUANTIZATION:
            quantization = Quantization(float(inputs[0].scales[0]), inputs[0].zero_point)
        if layer.weight_shape:
            inputs += _quantize(layer, weights[position], inputs[0].scales[0])
        tensors.append(_activation(layer, quantization))
        if layer.kind == "mean":
            ops.append(Op(OpKind.MEAN, tuple(inputs), tensors[-1], axes=(1, 2)))
            continue
        ops.append(
            Op(
                _KINDS[layer.kind],
                tuple(inputs),
                tensors[-1],
                activation="relu" if layer.relu else "none",
                padding="same" if _pads(layer, layers[layer.inputs[0]]) else "valid",
                stride=layer.stride,
                pool_size=(1, 1) if layer.weight_shape else layer.window,
            )
        )
    return Graph(tensors[0], tuple(ops), tensors[-1])


def untrained_graph(layers: Sequence[Layer], seed: int = 0) -> Graph:
    """Random weights of a trained network's size, to find what a genome costs before training."""
    rng = np.random.default_rng(seed)
    weights = {}
    for position, layer in enumerate(layers):
        if layer.weight_shape:
            spread = (layer.shape[2] / layer.weight_count) ** 0.5
            weights[position] = FloatWeights(
                rng.standard_normal(layer.weight_shape, np.float32) * np.float32(spread),
                rng.standard_normal(layer.shape[2], np.float32) / np.float32(4),
            )
    outputs = [Quantization.covering(0 if layer.relu else -4, 5) for layer in layers]
    return assemble(layers, weights, outputs)


def _pads(layer: Layer, source: Layer) -> bool:
    if layer.kind in ("max_pool", "average_pool"):
        return any(layer.shape[axis] * layer.stride[axis] > source.shape[axis] for axis in (0, 1))
    return layer.kind in ("conv", "depthwise")


def _time_along_width(layers: Sequence[Layer]) -> list[Layer]:
    """Lays temporal layers out as Keras's Conv1D does. No byte moves, since frequency has length 1.

    CMSIS-NN works a row at a time, and takes up to three times as long on rows of one value.
    """

    def swap(sizes: Any) -> Any:
        return (sizes[1], sizes[0], *sizes[2:])

    result, temporal = [], False
    for layer in layers:
        temporal |= layer.kind in ("input", "reshape") and layer.shape[1] == 1
        if temporal and layer.kind != "dense":
            names = ["shape", "window", "stride", *(["weight_shape"] if layer.weight_shape else [])]
            layer = replace(layer, **{name: swap(getattr(layer, name)) for name in names})
        result.append(layer)
    return result


def _activation(layer: Layer, quantization: Quantization) -> Tensor:
    shape = (1, layer.shape[2]) if layer.kind == "dense" else (1, *layer.shape)
    return Tensor(shape, np.array([quantization.scale], np.float32), quantization.zero_point)


def _quantize(layer: Layer, weights: FloatWeights, input_scale: np.float32) -> list[Tensor]:
    columns = weights.kernel.reshape(-1, layer.shape[2])
    # A channel whose weights died away keeps its bias only if its scale stays large enough.
    floor = np.maximum(np.abs(weights.bias) / (input_scale * _LARGEST_BIAS), 1e-9)
    scales = np.maximum(np.abs(columns).max(0) / 127, floor).astype(np.float32)
    levels = np.rint(columns / scales).astype(np.int8)
    if layer.kind == "depthwise":
        kernel = levels.reshape(1, *layer.window, -1)
    else:
        kernel = np.ascontiguousarray(levels.T).reshape(-1, *layer.weight_shape[:-1])
    bias = np.rint(weights.bias / (scales * input_scale)).astype(np.int32)
    return [
        Tensor(kernel.shape, scales, 0, kernel),
        Tensor(bias.shape, scales * input_scale, 0, bias),
    ]
