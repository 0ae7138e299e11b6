"""Moves and fills bytes: for PAD and CONCATENATION, and to pad a window's input."""

from functools import partial

from stapes_firmware.compiler.layers import Layer
from stapes_firmware.compiler.m4.code import REGISTERS, Code, Pointer, misalignment_cycles
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs
from stapes_firmware.compiler.walks import copy_walks
from stapes_firmware.graph import OpKind

*_DATA, _FILLER, _COUNTER, READER, WRITER, ROW_COUNTER = REGISTERS
_WORDS_PER_LAP = 8


def set_filler(code: Code, value: int) -> None:
    code.op(f"mov.w {_FILLER}, #{(value & 0xFF) * 0x01010101:#x}")


def fill(code: Code, write: Pointer, size: int, misalignment: float) -> None:
    """Moves `write` past the bytes."""

    def stores(kind: str, width: int, count: int) -> None:
        for index in range(count):
            code.store(_FILLER, write.at(index * width), kind, misalignment * (width > 1))

    code.sweep(_COUNTER, size // 4, _WORDS_PER_LAP, {write: 4}, lambda n: stores("str", 4, n))
    stores("strb", 1, size % 4)
    write.advance(size % 4)


def copy(code: Code, read: Pointer, write: Pointer, size: int, misalignment: float) -> None:
    """Moves the pointers past the bytes. A size below 0 takes those before them, last first."""
    direction = -1 if size < 0 else 1

    def transfer(suffix: str, width: int, count: int) -> None:
        offsets = [(index if size > 0 else -1 - index) * width for index in range(count)]
        extra = misalignment * (width > 1)
        for start in range(0, count, len(_DATA)):
            batch = list(zip(_DATA, offsets[start:], strict=False))
            for register, offset in batch:
                read.load(register, offset, f"ldr{suffix}", extra)
            for register, offset in batch:
                code.store(register, write.at(offset), f"str{suffix}", extra)

    words, rest = divmod(abs(size), 4)
    strides = dict.fromkeys((read, write), 4 * direction)
    code.sweep(_COUNTER, words, _WORDS_PER_LAP, strides, lambda count: transfer("", 4, count))
    transfer("b", 1, rest)
    read.advance(rest * direction)
    write.advance(rest * direction)


class Copies:
    """PAD and CONCATENATION."""

    needs = Needs()

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def emit(self, output: Output, places: Places) -> None:
        code, layer = output.code, self._layer
        if layer.op.kind is OpKind.PAD:
            set_filler(code, layer.target.zero_point)
            fill(code, output.point_at(WRITER, layer.target, places.target), layer.target.size, 0)
        for source, offset, walk in zip(
            layer.sources, places.sources, copy_walks(layer.op), strict=True
        ):
            read = output.point_at(READER, source, offset)
            write = output.point_at(WRITER, layer.target, places.target + walk.output_start)
            outer_steps = (step for steps in walk.steps for step in steps[:-1])
            misalignment = misalignment_cycles(walk.output_start, *outer_steps)
            output.walk(
                walk, (read, write), partial(copy, code, read, write, misalignment=misalignment)
            )
