"""Integer arithmetic that gives TensorFlow Lite Micro's very bits, for tables made at compile time.

Softmax and the logistic function follow gemmlowp's fixed-point method. Qn means n integer bits in
a signed 32-bit word.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stapes_firmware.graph import ModelError

Words = NDArray[np.int64]

_ONE = 2**31 - 1  # as near as Q0 comes
RECIPROCAL_INTERCEPT = round(48 / 17 * 2**29)  # in Q2: the line that Newton's method starts from
RECIPROCAL_SLOPE = round(-32 / 17 * 2**29)
NEWTON_STEPS = 3


class Multipliers(NamedTuple):
    """real = significand · 2^(shift − 31)"""

    significands: NDArray[np.int32]
    shifts: NDArray[np.int32]


def quantize_multipliers(real: ArrayLike, largest_shift: int = 30) -> Multipliers:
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


def rescale(values: Words, multiplier: Multipliers) -> Words:
    significand, shift = multiplier.significands.item(), multiplier.shifts.item()
    widened = (values << max(shift, 0)).astype(np.int32).astype(np.int64)
    return shift_right(_multiply(widened, significand), max(-shift, 0))


def shift_right(values: Words, bits: int) -> Words:
    """With ties away from zero."""
    shifted: Words = np.sign(values) * ((np.abs(values) + (1 << bits >> 1)) >> bits)
    return shifted


def exponential(values: Words, integer_bits: int) -> Words:
    """Of values up to 0, in Q0. A Taylor series covers a quarter, and each higher bit a factor."""
    quarter_bit = 29 - integer_bits
    within = (values & ((1 << quarter_bit) - 1)) - (1 << quarter_bit)
    x = (within << integer_bits) + (1 << 28)  # the distance from -1/8
    square = _multiply(x, x)
    higher = shift_right(_multiply(square, square), 2) + _multiply(square, x)
    series = x + shift_right(_multiply(higher, _q0(1 / 3)) + square, 1)
    result = _q0(math.exp(-1 / 8)) + _multiply(series, _q0(math.exp(-1 / 8)))
    quarters = (within - values) >> quarter_bit
    for bit in range(integer_bits + 2):
        factor = _q0(math.exp(-(2**bit) / 4))
        result = np.where(quarters >> bit & 1, _multiply(result, factor), result)
    return np.where(values == 0, _ONE, result)


def logistic(values: Words) -> Words:
    """From Q4 to Q0."""
    half_denominator = (exponential(-np.abs(values), 4) + 2**31) >> 1
    estimate = RECIPROCAL_INTERCEPT + _multiply(half_denominator, RECIPROCAL_SLOPE)
    for _ in range(NEWTON_STEPS):
        error = (1 << 29) - _multiply(half_denominator, estimate)
        estimate += _multiply(estimate, error) << 2
    upper = np.minimum(estimate << 1, _ONE)
    results: Words = np.select([values > 0, values < 0], [upper, _ONE - upper], 1 << 30)
    return results


def _multiply(first: Words, second: Words | int) -> Words:
    product: Words = (first * second + (1 << 30)) >> 31
    return product


def _q0(real: float) -> int:
    return round(real * 2**31)
