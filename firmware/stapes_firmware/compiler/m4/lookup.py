"""Operators that rest on a table made at compile time."""

from collections.abc import Iterator
from contextlib import contextmanager

from stapes_firmware.compiler.fixed_point import (
    NEWTON_STEPS,
    RECIPROCAL_INTERCEPT,
    RECIPROCAL_SLOPE,
)
from stapes_firmware.compiler.layers import Layer
from stapes_firmware.compiler.m4.code import FLASH_WAIT_CYCLES, REGISTERS, Code
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs
from stapes_firmware.compiler.tables import SOFTMAX_SUM_BITS, lookup_table, softmax_exponentials

_SOURCE, _TARGET, _TABLE, _COUNTER, *_WORKING = REGISTERS
_VALUES_PER_LAP = 6


class Lookup:
    """Any function of one byte."""

    needs = Needs()

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def emit(self, output: Output, places: Places) -> None:
        code, layer = output.code, self._layer
        read = output.point_at(_SOURCE, layer.sources[0], places.sources[0])
        write = output.point_at(_TARGET, layer.target, places.target)
        code.address(_TABLE, output.byte_table(lookup_table(layer.op)))

        def body(count: int) -> None:
            for start in range(0, count, _VALUES_PER_LAP):
                batch = list(zip(range(start, count), _WORKING[:_VALUES_PER_LAP], strict=False))
                for index, register in batch:
                    read.load(register, index, "ldrb")
                for _, register in batch:
                    code.load(register, f"[{_TABLE}, {register}]", "ldrb", FLASH_WAIT_CYCLES)
                for index, register in batch:
                    code.store(register, write.at(index), "strb")

        code.sweep(_COUNTER, layer.target.size, _VALUES_PER_LAP, {read: 1, write: 1}, body)


class Softmax:
    """The steps of `run_softmax` in kernels.h."""

    needs = Needs()

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def emit(self, output: Output, places: Places) -> None:
        code, layer = output.code, self._layer
        table, length = softmax_exponentials(layer.op), layer.target.shape[-1]
        rows, largest, value, total, shift, estimate, low = _WORKING[:7]

        @contextmanager
        def each_input(rewinds: bool) -> Iterator[None]:
            with code.loop(_COUNTER, length):
                code.load(value, f"[{_SOURCE}], #1", "ldrsb")
                yield
            code.add(_SOURCE, -length * rewinds)

        def look_up() -> None:
            code.op(f"sub.w {value}, {largest}, {value}")
            code.op(f"usat {value}, #{len(table).bit_length() - 1}, {value}")
            code.load(value, f"[{_TABLE}, {value}, lsl #2]", extra=FLASH_WAIT_CYCLES + 1)

        code.arena_address(_SOURCE, places.sources[0])
        code.arena_address(_TARGET, places.target)
        code.address(_TABLE, output.table(table.view("<u4")))
        with code.loop(rows, layer.target.size // length):
            code.constant(largest, -128)
            with each_input(rewinds=True):
                code.op(f"ssub16 {low}, {value}, {largest}")
                code.op(f"sel {largest}, {value}, {largest}")
            code.constant(total, 0)
            with each_input(rewinds=True):
                look_up()
                code.op(f"lsrs.w {value}, {value}, #{SOFTMAX_SUM_BITS}")
                code.op(f"adc.w {total}, {total}, {value}")

            code.op(f"clz {shift}, {total}")
            code.op(f"lsl.w {total}, {total}, {shift}")
            code.op(f"lsr.w {total}, {total}, #1")
            code.op(f"rsb.w {shift}, {shift}, #{23 + SOFTMAX_SUM_BITS}")
            code.constant(value, RECIPROCAL_SLOPE)
            _multiply(code, value, total, value, low)
            code.constant(estimate, RECIPROCAL_INTERCEPT)
            code.op(f"add.w {estimate}, {estimate}, {value}")
            with code.loop(_COUNTER, NEWTON_STEPS):
                _multiply(code, value, total, estimate, low)
                code.op(f"rsb.w {value}, {value}, #{1 << 29}")
                _multiply(code, value, estimate, value, low)
                code.op(f"add.w {estimate}, {estimate}, {value}, lsl #2")
            code.op(f"qadd {estimate}, {estimate}, {estimate}")

            with each_input(rewinds=False):
                look_up()
                _multiply(code, value, estimate, value, low)
                code.op(f"lsrs.w {value}, {value}, {shift}")
                code.op(f"adc {value}, {value}, #0")
                code.op(f"usat {value}, #8, {value}")
                code.add(value, -128)
                code.store(value, f"[{_TARGET}], #1", "strb")


def _multiply(code: Code, result: str, first: str, second: str, spare: str) -> None:
    """result = (first · second + 2^30) >> 31"""
    code.op(f"smull {spare}, {result}, {first}, {second}")
    code.op(f"lsrs.w {spare}, {spare}, #31")
    code.op(f"adc.w {result}, {spare}, {result}, lsl #1")
