"""From a 32-bit sum to an int8, with the reference's two roundings, in as few as 3 instructions.

The first rounding is (sum · significand + 2^30) >> 31. Twice the significand, read as a signed
word, is 2^32 too small, so one SMMLAR that adds the sum back gives exactly that, and can't
overflow. The second rounding is a right shift with ties away from zero; see `Rounding`.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.fixed_point import Multipliers
from stapes_firmware.compiler.layers import Layer
from stapes_firmware.compiler.m4.code import Code

# With 2^(32 − s) + 1 for a factor, a value v moves away from zero by |v| / 2^32. That decides every
# tie, and changes nothing else while it is under 2^−s. Unsaturated results have |v| < 2^(8 + s).
_LARGEST_NUDGED_SHIFT = 12
_LEAST_MULTIPLIED_SHIFT = 2  # 2^(32 − s) must fit a signed word


class Rounding(StrEnum):
    MULTIPLY = "multiply"  # a second SMMLAR, by 2^(32 − shift), which also adds the zero point
    LOWER_THEN_MULTIPLY = "lower"  # the same, after taking 1 from negative values
    SHIFT = "shift"  # any multiplier, even above 1


class Requantizer(NamedTuple):
    rounding: Rounding = Rounding.MULTIPLY
    lowest: int = -128
    highest: int = 127

    @property
    def name(self) -> str:
        return f"{self.rounding}_{self.lowest + 128}_{self.highest + 128}"

    def scale(
        self, code: Code, sums: Sequence[str], first: str, second: str, under_half: bool = False
    ) -> None:
        """The first rounding. The last two registers hold the channel's words; it frees `first`."""
        if self.rounding is Rounding.SHIFT:
            code.op(f"ror.w {second}, {second}, #8")
            for value in sums:
                code.op(f"lsl.w {value}, {value}, {second}")
            code.op(f"ror.w {second}, {second}, #24")
        for value in sums:
            if under_half:  # twice the significand fits a signed word
                code.op(f"smmulr {value}, {value}, {first}")
            else:
                code.op(f"smmlar {value}, {value}, {first}, {value}")

    def finish(self, code: Code, values: Sequence[str], second: str, zero_point: str) -> None:
        for value in values:
            if self.rounding is Rounding.SHIFT:
                shift_rounding(code, value, second, zero_point)
            else:
                if self.rounding is Rounding.LOWER_THEN_MULTIPLY:
                    code.op(f"add.w {value}, {value}, {value}, asr #31")
                code.op(f"smmlar {value}, {value}, {second}, {zero_point}")
            code.op(f"ssat {value}, #8, {value}")
            clamp(code, value, self.lowest, self.highest)


def shift_rounding(code: Code, value: str, amount: str, addend: str) -> None:
    """value = addend + (value >> amount), with ties away from zero.

    A shift by a register that holds 0 keeps the carry, which then gives back the 1 taken first.
    """
    code.op(f"adds.w {value}, {value}, {value}, asr #31")
    code.op(f"asrs.w {value}, {value}, {amount}")
    code.op(f"adc{'' if addend[0] == '#' else '.w'} {value}, {value}, {addend}")


def clamp(code: Code, value: str, lowest: int, highest: int) -> None:
    """Narrows an int8 by sliding each limit to an end of the range, and saturating there."""
    offset = 0
    for wanted in (-128 - lowest, 127 - highest):
        if wanted:
            code.add(value, wanted - offset)
            code.op(f"ssat {value}, #8, {value}")
            offset = wanted
    code.add(value, -offset)


def plan_requantization(
    layer: Layer, multipliers: Multipliers
) -> tuple[Requantizer, NDArray[np.uint32]]:
    """The cheapest exact way for all the channels, and uint32[channels, 2]: the words of each."""
    lowest, highest = layer.limits()
    live = multipliers.significands != 0
    right = -multipliers.shifts.astype(np.int64)
    if (right[live] < _LEAST_MULTIPLIED_SHIFT).any():
        rounding = Rounding.SHIFT
        second = np.where(live, np.where(right < 0, -right << 8, right), 32)
    else:
        rounding = Rounding.MULTIPLY
        second = live << (32 - right)
        if lowest < layer.target.zero_point:  # or else negative ties are clamped anyway
            if right.max() <= _LARGEST_NUDGED_SHIFT:
                second += live
            else:
                rounding = Rounding.LOWER_THEN_MULTIPLY
    words = np.stack([multipliers.significands.astype(np.int64) * 2, second], axis=1)
    return Requantizer(rounding, lowest, highest), words.astype(np.uint32)


def folded_bias(layer: Layer, weights: NDArray[np.int8]) -> NDArray[np.uint32]:
    """The bias with the input's zero point in it, so that kernels multiply raw bytes."""
    weight_sums = weights.sum(axis=(1, 2, 3), dtype=np.int64)
    bias: NDArray[np.int64] = layer.bias() - layer.op.inputs[0].zero_point * weight_sums
    return bias.astype(np.uint32)
