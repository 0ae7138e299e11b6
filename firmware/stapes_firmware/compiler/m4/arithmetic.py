"""ADD, SUB and MUL, with broadcasting, and with one operand in flash if it is a constant."""

from collections.abc import Callable

from stapes_firmware.compiler.fixed_point import Multipliers
from stapes_firmware.compiler.layers import ADD_HEADROOM_BITS, Layer
from stapes_firmware.compiler.m4.code import REGISTERS, Code
from stapes_firmware.compiler.m4.requantize import plan_requantization, shift_rounding
from stapes_firmware.compiler.m4.step import WALK_COUNTER, Output, Places
from stapes_firmware.compiler.memory import Needs
from stapes_firmware.compiler.walks import broadcast_walk
from stapes_firmware.graph import OpKind

_VALUES_PER_LAP = 4
_FACTOR, _OFFSET, _FIRST, _SECOND, _ZERO_POINT = REGISTERS[:5]
_POINTERS, _LEFTS, _RIGHTS = REGISTERS[5:8], REGISTERS[8:10], REGISTERS[10:12]

_Combine = Callable[[str, str], str]
"""Emits the code for two loaded bytes, and returns the register with what is to be requantised."""


class Arithmetic:
    """The output may be one of the inputs."""

    needs = Needs()

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def emit(self, output: Output, places: Places) -> None:
        code, layer = output.code, self._layer
        significands, shifts = multipliers = layer.multipliers()
        requantizer, words = plan_requantization(layer, Multipliers(significands[-1:], shifts[-1:]))
        offsets = (*places.sources, places.target)
        pointers = list(map(output.point_at, _POINTERS, (*layer.sources, layer.target), offsets))
        walk = broadcast_walk(layer.op)
        strides = {pointer: steps[-1] for pointer, steps in zip(pointers, walk.steps, strict=True)}
        combine = (
            self._product(code) if layer.op.kind is OpKind.MUL else self._sum(code, multipliers)
        )
        code.constant(_FIRST, int(words[0, 0]))
        code.constant(_SECOND, int(words[0, 1]))
        code.constant(_ZERO_POINT, layer.target.zero_point)

        def body(count: int) -> None:
            for start in range(0, count, len(_LEFTS)):
                batch = list(zip(range(start, count), _LEFTS, _RIGHTS, strict=False))
                for index, *registers in batch:
                    for read, register in zip(pointers, registers, strict=False):
                        read.load(register, index * strides[read], "ldrsb")
                for index, left, right in batch:
                    total = combine(left, right)
                    requantizer.scale(code, [total], _FIRST, _SECOND)
                    requantizer.finish(code, [total], _SECOND, _ZERO_POINT)
                    code.store(total, pointers[-1].at(index), "strb")

        output.walk(
            walk, pointers, lambda n: code.sweep(WALK_COUNTER, n, _VALUES_PER_LAP, strides, body)
        )

    def _product(self, code: Code) -> _Combine:
        def combine(left: str, right: str) -> str:
            for register, tensor in zip((left, right), self._layer.op.inputs, strict=True):
                code.add(register, -tensor.zero_point)
            code.op(f"mul {left}, {left}, {right}")
            return left

        return combine

    def _sum(self, code: Code, multipliers: Multipliers) -> _Combine:
        """The input with the larger scale has a multiplier of exactly a half: a shift."""
        op = self._layer.op
        major = int(op.inputs[1].scales[0] > op.inputs[0].scales[0])
        minor = 1 - major
        significand = int(multipliers.significands[minor])
        # A multiplier too small to hold gives 0, and so does the longest shift.
        shift = -int(multipliers.shifts[minor]) if significand else 32
        code.constant(_FACTOR, 2 * significand)
        code.constant(_OFFSET, -op.inputs[minor].zero_point << ADD_HEADROOM_BITS)

        def combine(*values: str) -> str:
            total, halved = values[minor], f"{values[major]}, lsl #{ADD_HEADROOM_BITS - 1}"
            code.add(values[major], -op.inputs[major].zero_point)
            code.op(f"add.w {total}, {_OFFSET}, {total}, lsl #{ADD_HEADROOM_BITS}")
            code.op(f"smmlar {total}, {total}, {_FACTOR}, {total}")
            if shift:
                shift_rounding(code, total, f"#{shift}", halved if op.kind is OpKind.ADD else "#0")
            if op.kind is OpKind.SUB:
                code.op(f"{'rsb' if minor else 'sub'}.w {total}, {total}, {halved}")
            elif not shift:
                code.op(f"add.w {total}, {total}, {halved}")
            return total

        return combine
