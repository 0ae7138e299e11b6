"""The instructions of a sliding product; `sliding.py` explains it and lays out its weights."""

from collections import deque
from itertools import chain, islice
from typing import NamedTuple, Self

from stapes_firmware.compiler.layers import Axis
from stapes_firmware.compiler.m4.code import (
    ARENA_SLOT,
    FIRST_FREE_SLOT,
    REGISTERS,
    Code,
    Pointer,
    misalignment_cycles,
    slot,
)
from stapes_firmware.compiler.m4.padding import PaddedInput
from stapes_firmware.compiler.m4.requantize import Requantizer

_MOST_TAPS = 20  # more would not fit the instruction cache
_STEPS_PER_LAP = 12
FRAME_BYTES = FIRST_FREE_SLOT + 36
LINES, LINE_SOURCE, LINE_OUTPUT, _STRIPS, _TILES, _GROUPS, _SOURCE, _OUTPUT, _LAPS_END = range(
    FIRST_FREE_SLOT, FRAME_BYTES, 4
)
*_WORKING, _INPUTS, _WEIGHTS = REGISTERS


class Lines(NamedTuple):
    """A layer's outputs as lines of pixels."""

    along: Axis
    across: Axis
    row_pitch: int  # of the input, in bytes
    depth: int
    channels: int

    @classmethod
    def of(cls, source: PaddedInput) -> Self | None:
        """None where these kernels would be of no use."""
        rows, columns, depth, channels = window = source.window
        if window.taps > _MOST_TAPS or (depth % 4 and window.taps > 1):
            return None
        if columns == Axis(1, 1):
            return cls(rows, columns, 0, depth, channels)
        if all(axis == Axis(axis.length, axis.length) for axis in (rows, columns)):
            return cls(Axis(window.pixels, window.pixels), Axis(1, 1), 0, depth, channels)
        return cls(columns, rows, source.row_pitch, depth, channels)

    @property
    def group_channels(self) -> int:
        return 4 if self.along.outputs == self.across.outputs == 1 and self.channels > 2 else 2

    @property
    def taps(self) -> list[tuple[int, int]]:
        """Across and along. Those whose inputs other pixels of a tile share come together."""
        _, _, taps, stride, dilation, _ = self.along
        order = sorted(range(taps), key=lambda tap: tap * dilation % stride)
        return [(row, tap) for row in range(self.across.taps) for tap in order]


class Stretch(NamedTuple):
    """Consecutive pixels of each line, in strips of tiles."""

    tile_pixels: int
    tiles: int
    strips: int
    widened: bool
    first_pixel: int = 0

    def span_bytes(self, lines: Lines) -> int:
        """What a strip reads of one row of the input."""
        _, _, taps, stride, dilation, _ = lines.along
        pixels = (self.tile_pixels * self.tiles - 1) * stride + (taps - 1) * dilation + 1
        return pixels * lines.depth

    def loads_once(self, lines: Lines) -> bool:
        """Whether one load gives both halves of a quad, as in a dense layer with no scratch."""
        return not self.widened and self.tile_pixels == lines.along.taps == lines.across.taps == 1

    def scratch_bytes(self, lines: Lines) -> int:
        return 2 * lines.across.taps * self.span_bytes(lines) * self.widened


class Numbers(NamedTuple):
    """What the code takes from the weights, the scales and the memory plan."""

    requantizer: Requantizer = Requantizer()
    shares_halves: bool = True
    zero_point: int = 0
    table: str = "table"
    origin: int = 0
    target: int = 0
    scratch: int = 0


class Emitter:
    def __init__(self, code: Code, lines: Lines, stretch: Stretch, numbers: Numbers) -> None:
        self._code, self._lines, self._stretch, self._numbers = code, lines, stretch, numbers
        channels = lines.group_channels
        count = channels * stretch.tile_pixels
        self._sums = [_WORKING[channel:count:channels] for channel in range(channels)]
        self._spare = _WORKING[count:]
        self._value_bytes = 1 + stretch.widened
        self._read, self._weights = Pointer(code, _INPUTS), Pointer(code, _WEIGHTS, in_flash=True)
        self._write = Pointer(code, self._spare[0])  # in its slot, but for the end of each tile

    def strips(self, narrow_channels: int) -> None:
        code, lines, numbers = self._code, self._lines, self._numbers
        tile_pixels, tiles, strips, widened, first_pixel = self._stretch
        channels, counter = len(self._sums), self._spare[1]
        groups, pitch = -(-lines.channels // channels), lines.along.stride * lines.depth
        laps, lap_quads = self._laps()

        def step(input_bytes: int, output_bytes: int, settle: bool) -> None:
            self._read.advance(input_bytes)
            self._write.advance(output_bytes)
            if settle:
                self._read.settle()
                self._write.settle()
                code.store(self._write.register, slot(_OUTPUT))

        first_output = first_pixel * lines.channels + channels * (groups - 1)
        if lines.across.outputs > 1:
            code.load_slots((counter, LINE_OUTPUT), (_INPUTS, LINE_SOURCE))
            target, origin = 0, 0
        else:
            code.load_slots((counter, ARENA_SLOT), (_INPUTS, ARENA_SLOT))
            target, origin = numbers.target, numbers.origin
        code.add(counter, target + first_output)
        code.add(_INPUTS, origin + first_pixel * pitch)
        code.store(counter, slot(_OUTPUT))
        with code.loop(counter, strips, _STRIPS):
            if widened:
                self._widen_strip(tile_pixels * tiles * pitch)
            with code.loop(counter, tiles, _TILES):
                code.address(_WEIGHTS, numbers.table)
                if laps:
                    code.add(counter, laps * lap_quads * 4 * self._value_bytes, _INPUTS)
                    code.store(counter, slot(_LAPS_END))
                whole = self._sums, lines.channels // channels if narrow_channels else groups
                for sums, count in ((self._sums[:narrow_channels], 1), whole):
                    if sums and count:
                        with code.loop(counter, count, _GROUPS):
                            self._dot(sums, laps, lap_quads)
                            self._finish(sums)
                            self._weights.settle()
                            step(0, -channels, settle=True)
                next_tile = tile_pixels * lines.channels + channels * groups
                step(tile_pixels * pitch * self._value_bytes, next_tile, tiles * strips > 1)
            if strips > 1:
                code.load(_INPUTS, slot(_SOURCE))

    def _laps(self) -> tuple[int, int]:
        """How many the inner loop makes, or 0 for no loop, and the quads in each."""
        quads = -(-self._lines.depth // 4)
        lap_quads = max(_STEPS_PER_LAP // (2 * len(self._lines.taps)), 1)
        divisors = (n for n in range(lap_quads, lap_quads // 2, -1) if quads % n == 0)
        lap_quads = next(divisors, lap_quads)
        return quads // lap_quads if quads >= 2 * lap_quads else 0, lap_quads

    def _widen_strip(self, strip_bytes: int) -> None:
        code, scratch = self._code, self._numbers.scratch
        rows_left, counter, even, *words = _WORKING[:9]
        write = Pointer(code, _WEIGHTS)

        def body(count: int) -> None:
            for first in range(0, count, len(words)):
                batch = list(zip(range(first, count), words, strict=False))
                for quad, word in batch:
                    self._read.load(word, 4 * quad)
                for quad, word in batch:
                    code.widen(even, word, word)
                    code.store(even, write.at(8 * quad))
                    code.store(word, write.at(8 * quad + 4))

        if self._stretch.strips > 1:
            code.add(even, strip_bytes, _INPUTS)
            code.store(even, slot(_SOURCE))
        code.arena_address(_WEIGHTS, scratch)
        span, across = self._stretch.span_bytes(self._lines), self._lines.across
        with code.loop(rows_left, across.taps):
            code.sweep(counter, span // 4, 4, {self._read: 4, write: 8}, body)
            if across.taps > 1:
                self._read.advance(across.dilation * self._lines.row_pitch - span)
                self._read.settle()
                write.settle()
        code.arena_address(_INPUTS, scratch)
        self._read = Pointer(code, _INPUTS)

    def _dot(self, sums: list[list[str]], laps: int, lap_quads: int) -> None:
        """Leaves the input pointer where it was."""
        code, quads = self._code, -(-self._lines.depth // 4)
        starts = [list(chain(*sums[first : first + 2])) for first in range(0, len(sums), 2)]
        for pair, (first, *_) in enumerate(starts):
            self._weights.load(first, 4 * pair)
        self._weights.advance(4 * len(starts))
        for first, *others in starts:
            for register in others:
                code.op(f"mov.w {register}, {first}")
        if laps:
            self._weights.settle()
            with code.until_equal(laps):
                self._quads(sums, lap_quads)
                code.load(self._spare[0], slot(_LAPS_END))
                self._weights.settle()
                self._read.settle()
                code.op(f"cmp.w {_INPUTS}, {self._spare[0]}")
        self._quads(sums, quads - laps * lap_quads)
        self._read.advance(-quads * 4 * self._value_bytes)

    def _quads(self, sums: list[list[str]], count: int) -> None:
        """Moves both pointers past them. Loads run as far ahead as registers allow."""
        code, lines, stretch = self._code, self._lines, self._stretch
        _, _, _, stride, dilation, _ = lines.along
        (pairs, lone), shares_halves = divmod(len(sums), 2), self._numbers.shares_halves
        row_step = (
            stretch.span_bytes(lines)
            if stretch.widened
            else lines.across.dilation * lines.row_pitch
        )
        starts = [row * row_step + tap * dilation * lines.depth for row, tap in lines.taps]
        pixels = range(0, stretch.tile_pixels * stride * lines.depth, stride * lines.depth)
        windows = [[start + pixel for pixel in pixels] for start in starts]
        # Each step's inputs, as a byte offset and a rotation.
        steps = [
            [
                (2 * (at + quad) + 4 * half, 0) if stretch.widened else (at + quad, half)
                for at in window
            ]
            for quad in range(0, 4 * count, 4)
            for half in range(2)
            for window in windows
        ]
        pending = deque[tuple[int, int] | int]()  # inputs, and the offsets of weight words
        offsets = iter(range(0, 4 * count * len(lines.taps) * len(sums), 4))
        loads_once = stretch.loads_once(lines)
        for index, (previous, inputs) in enumerate(zip([[], *steps], steps, strict=False)):
            if not (loads_once and index % 2):
                pending.extend(each for each in inputs if each not in previous)
            pending.extend(islice(offsets, pairs + (lone and index % 2 == 0)))
        free, loaded = [*self._spare, *chain(*self._sums[len(sums) :])], deque[str]()
        wide = free.pop() if lone or not shares_halves else ""
        odd_half = free.pop() if loads_once else ""
        extra = misalignment_cycles(lines.depth)

        def take() -> str:
            if not loaded:
                while free and pending:
                    loaded.append(free.pop())
                    if isinstance(wanted := pending.popleft(), int):
                        self._weights.load(loaded[-1], wanted)
                    else:
                        self._read.load(loaded[-1], wanted[0], extra=extra)
            return loaded.popleft()

        def multiply(totals: list[str], values: list[str], weight: str) -> None:
            for total, value in zip(totals, values, strict=True):
                code.op(f"smlad {total}, {value}, {weight}, {total}")

        held: dict[tuple[int, int], str] = {}
        lone_word = ""
        for inputs, following in zip(steps, [*steps[1:], []], strict=False):
            for each in inputs:
                if each not in held:
                    held[each] = take()
                    if loads_once:
                        code.op(f"sxtb16 {odd_half}, {held[each]}, ror #8")
                        held[each[0], 1] = odd_half
                    if not stretch.widened:
                        code.op(f"sxtb16 {held[each]}, {held[each]}{', ror #8' * each[1]}")
            values = [held[each] for each in inputs]
            for pair in range(pairs):
                word = take()
                if not shares_halves:
                    code.op(f"sxtb16 {wide}, {word}, ror #8")
                multiply(sums[2 * pair + 1], values, word if shares_halves else wide)
                code.op(f"sxtb16 {word}, {word}")
                multiply(sums[2 * pair], values, word)
                free.append(word)
            if lone:
                if lone_word:
                    code.op(f"sxtb16 {wide}, {lone_word}, ror #8")
                    free.append(lone_word)
                    lone_word = ""
                else:
                    lone_word = take()
                    code.op(f"sxtb16 {wide}, {lone_word}")
                multiply(sums[-1], values, wide)
            spent = [held.pop(each) for each in inputs if each not in following]
            free += [register for register in spent if register != odd_half]
        self._weights.advance(2 * len(sums) * len(steps))
        self._read.advance(4 * count * self._value_bytes)

    def _finish(self, sums: list[list[str]]) -> None:
        code, requantizer = self._code, self._numbers.requantizer
        zero_point, bias, *words = self._spare[:6]
        code.constant(zero_point, self._numbers.zero_point)
        for even, odd in zip(sums[::2], sums[1::2], strict=False):
            for index, register in enumerate((bias, *words)):
                self._weights.load(register, 4 * index)
            self._weights.advance(20)
            for low, high in zip(even, odd, strict=True):
                if self._numbers.shares_halves:
                    code.op(f"sub.w {high}, {high}, {low}")
                code.op(f"add.w {high}, {bias}, {high}{', asr #8' * self._numbers.shares_halves}")
            for values, (first, second) in ((even, words[:2]), (odd, words[2:])):
                requantizer.scale(code, values, first, second)
                requantizer.finish(code, values, second, zero_point)
        if len(sums) % 2:
            first, second = words[:2]
            self._weights.load(first, 0)
            self._weights.load(second, 4)
            self._weights.advance(8)
            requantizer.scale(code, sums[-1], first, second)
            requantizer.finish(code, sums[-1], second, zero_point)
        code.load(self._write.register, slot(_OUTPUT))
        for pixel, results in enumerate(zip(*sums, strict=True)):
            for channel, value in enumerate(results, pixel * self._lines.channels):
                code.store(value, self._write.at(channel), "strb")
