"""Works out at compile time the shapes that a model with an open batch size computes as it runs."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.graph import MAX_RANK, ModelError
from stapes_firmware.tflite_file.tables import MOST_INTEGERS, Operator, vector

Integers = NDArray[np.int64]

ARITHMETIC = ("SHAPE", "STRIDED_SLICE", "PACK", "GATHER", "REDUCE_PROD", "CONCATENATION")
"""Supported on shapes, which are tensors of integers."""

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")


def evaluate(operator: Operator, inputs: Sequence[Integers]) -> Integers:
    """Any of ARITHMETIC but SHAPE."""
    if max(each.ndim for each in inputs) > 1 or sum(each.size for each in inputs) > MOST_INTEGERS:
        raise ModelError("it is supported only for working out a shape")
    if operator.name == "GATHER":
        return np.asarray(inputs[0][inputs[1]])
    if operator.name == "REDUCE_PROD":
        keeps = operator.options("ReducerOptions").KeepDims()
        return np.asarray(inputs[0].prod(axis=tuple(inputs[1].ravel()), keepdims=keeps))
    if operator.name != "STRIDED_SLICE":
        return np.hstack(inputs)
    options = operator.options("StridedSliceOptions")
    if options.EllipsisMask() or options.NewAxisMask() or options.Offset():
        raise ModelError("it is supported only with a plain start, end and step")
    shape, (start,), (end,), (step,) = inputs
    if options.ShrinkAxisMask():
        return np.asarray(shape[start])
    return shape[None if options.BeginMask() else start : None if options.EndMask() else end : step]


def reshaped(
    operator: Operator, shape: tuple[int, ...], argument: Integers | None
) -> tuple[int, ...]:
    """What one of RESHAPES makes of `shape`. The argument is its second input; SQUEEZE has none."""
    lengths = list(shape)
    if argument is None:
        listed = vector(operator.options("SqueezeOptions"), "SqueezeDims")[:MAX_RANK].tolist()
        axes = {axis % len(shape) for axis in listed}
        return tuple(n for axis, n in enumerate(shape) if n != 1 or (axes and axis not in axes))
    if operator.name == "EXPAND_DIMS":
        lengths.insert(argument.item() % (len(shape) + 1), 1)
        return tuple(lengths)
    lengths = argument.ravel().tolist()
    if -1 in lengths:
        lengths[lengths.index(-1)] = math.prod(shape) // -math.prod(lengths)
    return tuple(lengths)
