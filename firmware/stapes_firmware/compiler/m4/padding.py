"""Surrounds a layer's input with real padding, so that no kernel has a case for edges.

Padding above and below goes into margins that the memory plan leaves around the tensor. Padding
at the sides needs the rows moved apart: in place if no later layer reads them, else into scratch.
One gap serves as the right padding of a row and the left padding of the next.
"""

from stapes_firmware.compiler.layers import Window
from stapes_firmware.compiler.m4.code import REGISTERS, Code, Pointer, misalignment_cycles
from stapes_firmware.compiler.m4.step import Places
from stapes_firmware.compiler.memory import Needs, round_up

_WORDS_PER_LAP = 8


class PaddedInput:
    def __init__(self, window: Window, source_is_spent: bool) -> None:
        rows, columns, channels, _ = self.window = window
        self._row_bytes = columns.length * channels
        self._gap = columns.after * channels
        self.row_pitch = self._row_bytes + self._gap
        self._head = rows.before * self.row_pitch + columns.before * channels
        self._body = rows.length * self.row_pitch - self._gap
        self._tail = rows.after * self.row_pitch + self._gap
        self._moves = self._gap > 0 and rows.length > 1
        self._in_scratch = self._moves and not source_is_spent
        self._lead = self._head + self._body - rows.length * self._row_bytes

    @property
    def steps(self) -> tuple[int, int]:
        """Bytes from one window to the next, along rows and along columns."""
        rows, columns, channels, _ = self.window
        return rows.stride * self.row_pitch, columns.stride * channels

    @property
    def tap_steps(self) -> tuple[int, int]:
        rows, columns, channels, _ = self.window
        return rows.dilation * self.row_pitch, columns.dilation * channels

    def needs(self, last_row: int, last_column: int, overrun: int, scratch: int = 0) -> Needs:
        """For a kernel that reads up to that window and `overrun` bytes on, and wants `scratch`."""
        rows, columns, channels, _ = self.window
        read_end = last_row * self.steps[0] + last_column * self.steps[1] + channels + overrun
        read_end += (rows.taps - 1) * self.tap_steps[0] + (columns.taps - 1) * self.tap_steps[1]
        end = max(self._head + self._body + self._tail, read_end)
        if self._in_scratch:
            return Needs(scratch=round_up(scratch, 4) + end)
        return Needs(self._lead, end - self._head - self._body, scratch=scratch)

    def emit(self, code: Code, places: Places, value: int, scratch: int = 0) -> int:
        """Pads with `value`, and returns the arena offset of the first window's first tap."""
        source = places.sources[0]
        origin = places.scratch + round_up(scratch, 4) if self._in_scratch else source - self._lead
        if not self._head + self._tail:
            return origin
        *data, word, counter, row_counter, reader, writer = REGISTERS
        read, write = Pointer(code, reader), Pointer(code, writer)
        extra = misalignment_cycles(self.window.in_channels)

        def fill(size: int) -> None:
            def stores(kind: str, width: int, count: int) -> None:
                for index in range(count):
                    code.store(word, write.at(index * width), kind, extra * (width > 1))

            code.sweep(
                counter, size // 4, _WORDS_PER_LAP, {write: 4}, lambda n: stores("str", 4, n)
            )
            stores("strb", 1, size % 4)
            write.advance(size % 4)

        def copy(suffix: str, width: int, count: int) -> None:
            for start in range(0, count, len(data)):
                batch = list(zip(data, range(start * width, count * width, width), strict=False))
                for register, offset in batch:
                    code.load(register, read.at(offset), f"ldr{suffix}", extra * (width > 1))
                for register, offset in batch:
                    code.store(register, write.at(offset), f"str{suffix}", extra * (width > 1))

        code.op(f"mov.w {word}, #{(value & 0xFF) * 0x01010101:#x}")
        code.arena_address(writer, origin)
        fill(self._head)
        if self._moves:
            code.arena_address(reader, source)
            write.settle()
            with code.loop(row_counter, self.window.rows.length):
                words, rest = divmod(self._row_bytes, 4)
                code.sweep(
                    counter, words, _WORDS_PER_LAP, {read: 4, write: 4}, lambda n: copy("", 4, n)
                )
                copy("b", 1, rest)
                read.advance(rest)
                write.advance(rest)
                fill(self._gap)
                read.settle()
                write.settle()
            fill(self._tail - self._gap)
        else:
            write.advance(self._body)
            fill(self._tail)
        return origin
