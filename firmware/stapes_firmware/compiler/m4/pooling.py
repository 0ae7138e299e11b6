"""Pools, means and maxima, on the four channels of a word at a time."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.layers import Axis, Layer
from stapes_firmware.compiler.m4.code import (
    DIVIDE_CYCLES,
    FLASH_WAIT_CYCLES,
    REGISTERS,
    Code,
    Pointer,
    misalignment_cycles,
)
from stapes_firmware.compiler.m4.padding import PaddedInput
from stapes_firmware.compiler.m4.requantize import clamp, plan_requantization
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs
from stapes_firmware.graph import OpKind

# Times 2^32 // n + 1, a sum of n bytes errs by at most 128 n / 2^32, away from zero. That decides
# ties as the reference does, and moves nothing else while it is under 1 / 2n.
_LARGEST_MULTIPLIED_COUNT = 4095
_UNROLLED_TAPS = 9
_TAPS_PER_LAP = 4

_ROWS, _COLUMNS, _WORDS, _TAP_ROWS, _TAP_COLUMNS, _SOURCE, _TARGET, _DIVISOR = REGISTERS[:8]
_SUMS, _LOADED = REGISTERS[8:12], REGISTERS[12:]


class Pool:
    """A pixel's last word may run into the next pixel, which is made later, or into margin."""

    def __init__(self, layer: Layer, source_is_spent: bool) -> None:
        self._layer = layer
        self._source = PaddedInput(layer.window, source_is_spent)
        self._averages = layer.op.kind in (OpKind.AVERAGE_POOL_2D, OpKind.MEAN)
        rows, columns, channels, _ = window = layer.window
        self._surplus = -channels % 4
        is_padded = any(axis.before or axis.after for axis in (rows, columns))
        self._counts_vary = self._averages and is_padded
        self._divides = self._counts_vary or window.taps > _LARGEST_MULTIPLIED_COUNT
        self._misalignment = misalignment_cycles(channels)

    @property
    def needs(self) -> Needs:
        rows, columns, _, _ = self._layer.window
        needs = self._source.needs(rows.outputs - 1, columns.outputs - 1, self._surplus)
        return needs._replace(after_target=self._surplus, lead=self._source.lead + self._surplus)

    def emit(self, output: Output, places: Places) -> None:
        code, window = output.code, self._layer.window
        rows, columns, channels, _ = window
        origin = self._source.emit(code, places, 0 if self._averages else -128)
        read, write = Pointer(code, _SOURCE), Pointer(code, _TARGET)
        words, (down, across) = -(-channels // 4), self._source.steps

        def step(source_bytes: int, target_bytes: int) -> None:
            for pointer, amount in ((read, source_bytes), (write, target_bytes)):
                pointer.advance(amount)
                pointer.settle()

        code.arena_address(_SOURCE, origin)
        code.arena_address(_TARGET, places.target)
        if self._layer.op.kind is OpKind.MEAN:
            code.constant(_DIVISOR, self._layer.target.zero_point)
        elif self._averages and not self._counts_vary:
            code.constant(_DIVISOR, window.taps if self._divides else 2**32 // window.taps + 1)
        with code.loop(_ROWS, rows.outputs):
            with code.loop(_COLUMNS, columns.outputs):
                if self._counts_vary:
                    self._count_taps(output)
                with code.loop(_WORDS, words):
                    if self._averages:
                        self._average(code, read, write)
                    else:
                        self._maximum(code, read, write)
                    step(4, 4)
                step(across - 4 * words, channels - 4 * words)
            step(down - columns.outputs * across, 0)
        self._source.restore(code, places)

    def _count_taps(self, output: Output) -> None:
        """Padding does not count towards an average."""
        code, (rows, columns, _, _) = output.code, self._layer.window
        for axis, left, count in ((rows, _ROWS, _LOADED[0]), (columns, _COLUMNS, _LOADED[1])):
            counts = _taps_inside(axis)
            if counts.min() == counts.max():
                code.constant(count, int(counts[0]))
            else:
                code.address(count, f"({output.table(counts[::-1])} - 4)")
                code.load(count, f"[{count}, {left}, lsl #2]", extra=FLASH_WAIT_CYCLES + 1)
        code.op(f"mul {_DIVISOR}, {_LOADED[0]}, {_LOADED[1]}")

    def _maximum(self, code: Code, read: Pointer, write: Pointer) -> None:
        best, difference, *loaded = (*_SUMS, *_LOADED)

        def take(word: str) -> None:
            code.op(f"ssub8 {difference}, {best}, {word}")
            code.op(f"sel {best}, {best}, {word}")

        code.load(best, read.at(0), extra=self._misalignment)
        self._each_further_tap(code, read, loaded, take)
        lowest, highest = self._layer.limits()
        if lowest > -128:
            code.op(f"mov.w {loaded[0]}, #{(lowest & 0xFF) * 0x01010101:#x}")
            take(loaded[0])
        if highest < 127:
            code.op(f"mov.w {loaded[0]}, #{(highest & 0xFF) * 0x01010101:#x}")
            code.op(f"ssub8 {difference}, {loaded[0]}, {best}")
            code.op(f"sel {best}, {best}, {loaded[0]}")
        code.store(best, write.at(0), extra=self._misalignment)

    def _average(self, code: Code, read: Pointer, write: Pointer) -> None:
        def take(word: str) -> None:
            for byte, total in enumerate(_SUMS):
                code.op(f"sxtab {total}, {total}, {word}, ror #{8 * byte}")

        code.load(_SUMS[-1], read.at(0), extra=self._misalignment)
        for byte, total in enumerate(_SUMS):
            code.op(f"sbfx {total}, {_SUMS[-1]}, #{8 * byte}, #8")
        self._each_further_tap(code, read, _LOADED, take)
        if self._layer.op.kind is OpKind.MEAN:
            self._requantize(code)
        else:
            self._divide(code)
        for byte, total in enumerate(_SUMS):
            code.store(total, write.at(byte), "strb")

    def _requantize(self, code: Code) -> None:
        layer, (first, second) = self._layer, _LOADED
        multipliers = layer.multipliers()
        requantizer, words = plan_requantization(layer, multipliers)
        code.constant(first, layer.window.taps * layer.op.inputs[0].zero_point)
        for total in _SUMS:
            code.op(f"sub.w {total}, {total}, {first}")
        code.constant(first, int(words[0, 0]))
        code.constant(second, int(words[0, 1]))
        requantizer.scale(code, _SUMS, first, second, multipliers.significands.item() < 2**30)
        requantizer.finish(code, _SUMS, second, zero_point=_DIVISOR)

    def _divide(self, code: Code) -> None:
        for total in _SUMS:
            if self._divides:  # adds half the count, with the sum's sign
                sign, half = _LOADED
                code.op(f"asr.w {sign}, {total}, #31")
                code.op(f"eor.w {half}, {sign}, {_DIVISOR}, lsr #1")
                code.op(f"sub.w {total}, {total}, {sign}")
                code.op(f"add.w {total}, {total}, {half}")
                code.op(f"sdiv {total}, {total}, {_DIVISOR}", DIVIDE_CYCLES)
            elif self._layer.window.taps > 2:
                code.op(f"smmulr {total}, {total}, {_DIVISOR}")
            else:  # as a signed word, the factor is 2^32 too small
                code.op(f"smmlar {total}, {total}, {_DIVISOR}, {total}")
            clamp(code, total, *self._layer.limits())

    def _each_further_tap(
        self, code: Code, read: Pointer, registers: Sequence[str], take: Callable[[str], None]
    ) -> None:
        """Hands `take` a register with each tap's word but the first. Leaves `read` as it was."""
        rows, columns, _, _ = window = self._layer.window
        row_step, column_step = self._source.tap_steps

        def visit(offsets: Sequence[int]) -> None:
            for first in range(0, len(offsets), len(registers)):
                batch = list(zip(registers, offsets[first:], strict=False))
                for register, offset in batch:
                    code.load(register, read.at(offset), extra=self._misalignment)
                for register, _ in batch:
                    take(register)

        def run(start: int, count: int, step: int) -> None:
            def body(taps: int) -> None:
                visit(range(0, taps * step, step))

            read.advance(start)
            code.sweep(_TAP_COLUMNS, count, _TAPS_PER_LAP, {read: step}, body)
            read.advance(-start - count * step)

        if window.taps <= _UNROLLED_TAPS:
            taps = itertools.product(range(rows.taps), range(columns.taps))
            visit([row * row_step + column * column_step for row, column in taps][1:])
        elif columns.taps == 1:
            run(row_step, rows.taps - 1, row_step)
        elif rows.taps == 1 or row_step == columns.taps * column_step:
            run(column_step, window.taps - 1, column_step)
        else:
            run(column_step, columns.taps - 1, column_step)
            read.advance(row_step)
            code.sweep(
                _TAP_ROWS,
                rows.taps - 1,
                1,
                {read: row_step},
                lambda _: run(0, columns.taps, column_step),
            )
            read.advance(-rows.taps * row_step)


def _taps_inside(axis: Axis) -> NDArray[np.uint32]:
    starts = np.arange(axis.outputs) * axis.stride - axis.before
    counts: NDArray[np.int64] = np.minimum(starts + axis.taps, axis.length) - np.maximum(starts, 0)
    return counts.astype(np.uint32)
