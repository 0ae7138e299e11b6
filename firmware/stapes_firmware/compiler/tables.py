"""What an operator makes of each of the 256 bytes, worked out at compile time."""

import math

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler import fixed_point
from stapes_firmware.compiler.layers import activation_limits
from stapes_firmware.graph import ModelError, Op, OpKind

SOFTMAX_SUM_BITS = 12  # the integer bits of a row's sum of exponentials
_EVERY_BYTE = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.int64)


def lookup_table(op: Op) -> NDArray[np.int8]:
    """For an operator of `UNARY`. The index is the input byte, read as unsigned."""
    source, output = op.inputs[0], op.output
    levels, scale = _EVERY_BYTE - source.zero_point, float(source.scales[0])
    if op.kind is OpKind.RELU6:  # the reference only clamps, whatever the output's scale
        return _EVERY_BYTE.clip(*activation_limits(source, "relu6")).astype(np.int8)
    if op.kind is OpKind.LOGISTIC:
        multiplier, radius = _to_fixed_point(scale, integer_bits=4)
        inner = fixed_point.logistic(fixed_point.rescale(levels, multiplier))
        results = fixed_point.shift_right(inner, 23)
        results = np.select([levels <= -radius, levels >= radius], [0, 255], results)
    else:
        multiplier = fixed_point.quantize_multipliers(scale / float(output.scales[0]))
        results = fixed_point.rescale(levels, multiplier)
    limits = activation_limits(output, "relu" if op.kind is OpKind.RELU else "none")
    return (results + output.zero_point).clip(*limits).astype(np.int8)


def softmax_exponentials(op: Op) -> NDArray[np.int32]:
    """In Q0, by the distance below the row's largest input. The last entry serves those past it.

    The length is a power of two. An entry too small to count in the sum can't reach an output.
    """
    multiplier, radius = _to_fixed_point(op.beta * float(op.inputs[0].scales[0]), integer_bits=5)
    distances = np.arange(min(radius + 1, 256))
    found = fixed_point.exponential(fixed_point.rescale(-distances, multiplier), integer_bits=5)
    count = np.flatnonzero(fixed_point.shift_right(found, SOFTMAX_SUM_BITS))[-1].item() + 1
    table = np.zeros(min(1 << count.bit_length(), 256), np.int32)
    table[:count] = found[:count]
    return table


def _to_fixed_point(scale: float, integer_bits: int) -> tuple[fixed_point.Multipliers, int]:
    """The multiplier that gives an input so many integer bits, and the largest input that fits."""
    real = min(scale * 2.0 ** (31 - integer_bits), 2.0**31 - 1)
    if real <= 1:
        raise ModelError("the input scale of a softmax or logistic function is too small")
    multiplier = fixed_point.quantize_multipliers(real, largest_shift=31)
    largest = (2**integer_bits - 1) * 2.0 ** (31 - integer_bits - multiplier.shifts.item())
    return multiplier, math.floor(largest)
