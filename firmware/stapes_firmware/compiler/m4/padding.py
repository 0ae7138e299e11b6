"""Surrounds a layer's input with real padding, so that no kernel has a case for edges.

Padding above and below goes into margins that the memory plan leaves around the tensor. Padding
at the sides needs the rows moved apart, and back again if a later layer reads them. One gap serves
as the right padding of a row and the left padding of the next.
"""

from stapes_firmware.compiler.layers import Axis, Window
from stapes_firmware.compiler.m4.code import Code, Pointer, misalignment_cycles
from stapes_firmware.compiler.m4.copying import READER, ROW_COUNTER, WRITER, copy, fill, set_filler
from stapes_firmware.compiler.m4.step import Places
from stapes_firmware.compiler.memory import Needs


class PaddedInput:
    def __init__(self, window: Window, source_is_spent: bool, bare_axis: int | None = None) -> None:
        """`bare_axis` gets no padding, for a kernel that leaves those taps out."""
        self.window, channels = window, window.in_channels
        rows, columns = (
            Axis(axis.length, axis.length) if index == bare_axis else axis
            for index, axis in enumerate((window.rows, window.columns))
        )
        self._row_bytes = columns.length * channels
        self._gap = max(columns.before, columns.after) * channels
        self.row_pitch = self._row_bytes + self._gap
        self._head = rows.before * self.row_pitch + columns.before * channels
        self._body = rows.length * self.row_pitch - self._gap
        self._tail = rows.after * self.row_pitch + self._gap
        self._moves = self._gap > 0 and rows.length > 1
        self._moves_back = self._moves and not source_is_spent
        self._misalignment = misalignment_cycles(channels)

    @property
    def steps(self) -> tuple[int, int]:
        """Bytes from one window to the next, along rows and along columns."""
        rows, columns, channels, _ = self.window
        return rows.stride * self.row_pitch, columns.stride * channels

    @property
    def tap_steps(self) -> tuple[int, int]:
        rows, columns, channels, _ = self.window
        return rows.dilation * self.row_pitch, columns.dilation * channels

    @property
    def lead(self) -> int:
        """How far before the source an output may start that is made pixel by pixel."""
        return self._head + self.window.lead(self.row_pitch)

    def needs(self, last_row: int, last_column: int, overrun: int) -> Needs:
        """For a kernel that reads up to that window, and `overrun` bytes on."""
        rows, columns, channels, _ = self.window
        read_end = last_row * self.steps[0] + last_column * self.steps[1] + channels + overrun
        read_end += (rows.taps - 1) * self.tap_steps[0] + (columns.taps - 1) * self.tap_steps[1]
        source_end = self._head + rows.length * self._row_bytes
        padded_end = self._head + self._body + self._tail
        return Needs(self._head, padded_end - source_end, read_past_source=read_end - source_end)

    def emit(self, code: Code, places: Places, value: int) -> int:
        """Pads with `value`, and returns the arena offset of the first window's first tap."""
        source = places.sources[0]
        if not self._head + self._tail:
            return source
        read, write = Pointer(code, READER), Pointer(code, WRITER)
        set_filler(code, value)
        code.arena_address(WRITER, source - self._head)
        fill(code, write, self._head, self._misalignment)
        write.advance(self._body)
        fill(code, write, self._tail, self._misalignment)
        if self._moves:  # last row first; the first stays where it is
            code.arena_address(READER, source + self.window.rows.length * self._row_bytes)
            write.advance(-self._tail)
            write.settle()
            with code.loop(ROW_COUNTER, self.window.rows.length - 1):
                copy(code, read, write, -self._row_bytes, self._misalignment)
                write.advance(-self._gap)
                fill(code, write, self._gap, self._misalignment)
                write.advance(-self._gap)
                read.settle()
                write.settle()
        return source - self._head

    def restore(self, code: Code, places: Places) -> None:
        if not self._moves_back:
            return
        read, write = Pointer(code, READER), Pointer(code, WRITER)
        code.arena_address(READER, places.sources[0] + self.row_pitch)
        code.arena_address(WRITER, places.sources[0] + self._row_bytes)
        with code.loop(ROW_COUNTER, self.window.rows.length - 1):
            copy(code, read, write, self._row_bytes, self._misalignment)
            read.advance(self._gap)
            read.settle()
            write.settle()
