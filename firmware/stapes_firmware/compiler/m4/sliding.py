"""Convolution along one axis, in code of the layer's own, with inputs that stay in registers.

A tile is up to 3 pixels in a row, and 2 channels (4 for a lone pixel). Going from one tap to the
next, most of its inputs are still at hand. They are widened a strip at a time or, where there is no
room for that, as they are loaded.

Each half of a weight word is v + 256 w, for two channels. One SMLAD takes the word as it is and
another takes the v alone; at the end the difference of the two sums, over 256, is the second
channel's. That needs its sum to stay under 2^23, which the weights must prove; else both are widened.
"""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.layers import Axis, Window
from stapes_firmware.compiler.m4.code import (
    CYCLES_PER_FLASH_BYTE,
    FIRST_FREE_SLOT,
    REGISTERS,
    Code,
    Pointer,
    misalignment_cycles,
    slot,
)
from stapes_firmware.compiler.m4.requantize import Requantizer

MOST_TILE_PIXELS = 3
_MOST_TAPS = 20  # more would not fit the instruction cache
_STEPS_PER_LAP = 12
_LEAST_CODE_BYTES = 400
_LARGEST_MAGNITUDE_SUM = 2**23 // 128 - 1
_STRIPS, _TILES, _GROUPS, _SOURCE, _OUTPUT, _LAPS_END, FRAME_BYTES = range(
    FIRST_FREE_SLOT, FIRST_FREE_SLOT + 28, 4
)
*_WORKING, _INPUTS, _WEIGHTS = REGISTERS


class Stretch(NamedTuple):
    """Consecutive pixels, in strips of tiles."""

    tile_pixels: int
    tiles: int
    strips: int
    widened: bool
    first_pixel: int = 0

    def span_bytes(self, window: Window) -> int:
        """Of the input that a strip reads."""
        _, _, taps, stride, dilation, _ = window.rows
        rows = (self.tile_pixels * self.tiles - 1) * stride + (taps - 1) * dilation + 1
        return rows * window.in_channels


class Numbers(NamedTuple):
    """What the code takes from the weights, the scales and the memory plan."""

    requantizer: Requantizer = Requantizer()
    shares_halves: bool = True
    zero_point: int = 0
    table: str = "table"
    origin: int = 0
    target: int = 0
    scratch: int = 0


class Sliding(NamedTuple):
    window: Window
    stretches: tuple[Stretch, ...]

    @property
    def channels(self) -> int:
        """In a group."""
        return 4 if self.window.pixels == 1 and self.window.out_channels > 2 else 2

    @property
    def scratch_bytes(self) -> int:
        return max(2 * part.span_bytes(self.window) * part.widened for part in self.stretches)

    def records(
        self, weights: NDArray[np.int8], bias: NDArray[np.uint32], words: NDArray[np.uint32]
    ) -> tuple[NDArray[np.uint32], bool]:
        """One for each group, last first, and whether the halves can be shared.

        `weights` is [channels, taps, 1, inputs], and all three fill their last group.
        """
        groups, pairs = len(weights) // self.channels, self.channels // 2
        taps, depth = self.window.rows.taps, self.window.in_channels
        filled = np.zeros((len(weights), taps, depth + -depth % 4), np.int16)
        filled[..., :depth] = weights[:, _tap_order(self.window), 0]
        borrowed = filled[1::2] - (filled[::2] < 0)
        largest_sum = np.abs(filled[1::2]).sum(axis=(1, 2)).max()
        shares_halves = bool(borrowed.min() >= -128 and largest_sum <= _LARGEST_MAGNITUDE_SUM)
        if shares_halves:
            filled[1::2] = borrowed
        # To [group, quad, half of the quad, tap, pair, half of the word, channel].
        split = filled.reshape(groups, pairs, 2, taps, -1, 2, 2).transpose(0, 4, 6, 3, 1, 5, 2)
        packed = np.ascontiguousarray(split, np.int8).reshape(groups, -1).view("<u4")
        second_bias = bias[1::2] if shares_halves else bias[1::2] - bias[::2]
        ends = np.hstack([second_bias[:, None], words.reshape(-1, 4)]).reshape(groups, -1)
        return np.hstack([bias[::2].reshape(groups, -1), packed, ends])[::-1], shares_halves

    def emit(self, code: Code, numbers: Numbers) -> None:
        for stretch in self.stretches:
            _Emitter(code, self.window, self.channels, stretch, numbers).strips()

    def cost(self, to_beat: float) -> float:
        """In cycles, with the code's size. Where a rough floor already loses, that will do."""
        rows, _, depth, channels = self.window
        floor = 0.0
        for pixels, tiles, strips, widened, _ in self.stretches:
            loads = min(pixels * rows.taps, rows.taps + (pixels - 1) * rows.stride) * (2 - widened)
            half_quad = rows.taps * (4 + 2 * pixels) + 2.6 * loads / self.channels
            floor += _LEAST_CODE_BYTES * CYCLES_PER_FLASH_BYTE
            floor += tiles * strips * channels / 2 * (depth / 2 * half_quad + 12 * pixels + 30)
        if floor >= to_beat:
            return floor
        return sum(_cost(self.window, self.channels, stretch) for stretch in self.stretches)


def can_slide(window: Window) -> bool:
    rows, columns, depth, _ = window
    return columns == Axis(1, 1) and rows.taps <= _MOST_TAPS and (depth % 4 == 0 or rows.taps == 1)


def slidings(window: Window, room_bytes: int) -> Iterator[Sliding]:
    """The ways worth trying. Some run up to two pixels past the last."""
    pixels = window.pixels

    def stretch(tile_pixels: int, tiles: int, first_pixel: int = 0) -> Stretch:
        if (
            window.in_channels % 4 == 0
            and window.rows.taps * window.rows.dilation >= window.rows.stride
        ):
            for per_strip in range(min(tiles, room_bytes), 0, -1):
                found = Stretch(tile_pixels, per_strip, tiles // per_strip, True, first_pixel)
                if tiles % per_strip == 0 and 2 * found.span_bytes(window) <= room_bytes:
                    return found
        return Stretch(tile_pixels, tiles, 1, False, first_pixel)

    tile_pixels = 2 if pixels == 4 else min(pixels, MOST_TILE_PIXELS)
    tiles, rest = divmod(pixels, tile_pixels)
    yield Sliding(window, (stretch(tile_pixels, tiles + bool(rest)),))
    if rest:
        yield Sliding(window, (stretch(tile_pixels, tiles), stretch(rest, 1, pixels - rest)))


@lru_cache(maxsize=4096)
def _cost(window: Window, channels: int, stretch: Stretch) -> float:
    code = Code("trial")
    _Emitter(code, window, channels, stretch, Numbers()).strips()
    return code.cycles + CYCLES_PER_FLASH_BYTE * code.size_bytes


def _tap_order(window: Window) -> list[int]:
    """Taps whose inputs other pixels of a tile share come together."""
    _, _, taps, stride, dilation, _ = window.rows
    return sorted(range(taps), key=lambda tap: tap * dilation % stride)


class _Emitter:
    def __init__(
        self, code: Code, window: Window, channels: int, stretch: Stretch, numbers: Numbers
    ) -> None:
        self._code, self._window, self._stretch, self._numbers = code, window, stretch, numbers
        count = channels * stretch.tile_pixels
        self._sums = [_WORKING[channel:count:channels] for channel in range(channels)]
        self._spare = _WORKING[count:]
        self._value_bytes = 1 + stretch.widened
        self._read, self._weights = Pointer(code, _INPUTS), Pointer(code, _WEIGHTS, in_flash=True)
        self._write = Pointer(code, self._spare[0])  # in its slot, but for the end of each tile

    def strips(self) -> None:
        code, window, numbers = self._code, self._window, self._numbers
        tile_pixels, tiles, strips, widened, first_pixel = self._stretch
        channels, counter = len(self._sums), self._spare[1]
        groups, pitch = -(-window.out_channels // channels), window.rows.stride * window.in_channels
        laps, lap_quads = self._laps()

        def step(input_bytes: int, output_bytes: int, settle: bool) -> None:
            self._read.advance(input_bytes)
            self._write.advance(output_bytes)
            if settle:
                self._read.settle()
                self._write.settle()
                code.store(self._write.register, slot(_OUTPUT))

        first_output = first_pixel * window.out_channels + channels * (groups - 1)
        code.arena_address(counter, numbers.target + first_output)
        code.store(counter, slot(_OUTPUT))
        code.arena_address(_INPUTS, numbers.origin + first_pixel * pitch)
        with code.loop(counter, strips, _STRIPS):
            if widened:
                self._widen_strip(tile_pixels * tiles * pitch)
            with code.loop(counter, tiles, _TILES):
                code.address(_WEIGHTS, numbers.table)
                if laps:
                    code.add(counter, laps * lap_quads * 4 * self._value_bytes, _INPUTS)
                    code.store(counter, slot(_LAPS_END))
                with code.loop(counter, groups, _GROUPS):
                    self._dot(laps, lap_quads)
                    self._finish()
                    self._weights.settle()
                    step(0, -channels, settle=True)
                next_tile = tile_pixels * window.out_channels + channels * groups
                step(tile_pixels * pitch * self._value_bytes, next_tile, tiles * strips > 1)
            if strips > 1:
                code.load(_INPUTS, slot(_SOURCE))

    def _laps(self) -> tuple[int, int]:
        """How many the inner loop makes, or 0 for no loop, and the quads in each."""
        quads = -(-self._window.in_channels // 4)
        lap_quads = max(_STEPS_PER_LAP // (2 * self._window.rows.taps), 1)
        divisors = (n for n in range(lap_quads, lap_quads // 2, -1) if quads % n == 0)
        lap_quads = next(divisors, lap_quads)
        return quads // lap_quads if quads >= 2 * lap_quads else 0, lap_quads

    def _widen_strip(self, strip_bytes: int) -> None:
        code, scratch = self._code, self._numbers.scratch
        counter, even, *words = _WORKING[:8]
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
        quads = self._stretch.span_bytes(self._window) // 4
        code.sweep(counter, quads, 4, {self._read: 4, write: 8}, body)
        code.arena_address(_INPUTS, scratch)
        self._read = Pointer(code, _INPUTS)

    def _dot(self, laps: int, lap_quads: int) -> None:
        """Leaves the input pointer where it was."""
        code, quads = self._code, -(-self._window.in_channels // 4)
        starts = [
            [*even, *odd] for even, odd in zip(self._sums[::2], self._sums[1::2], strict=True)
        ]
        for pair, (first, *_) in enumerate(starts):
            self._weights.load(first, 4 * pair)
        self._weights.advance(4 * len(starts))
        for first, *others in starts:
            for register in others:
                code.op(f"mov.w {register}, {first}")
        if laps:
            self._weights.settle()
            with code.until_equal(laps):
                self._quads(lap_quads)
                code.load(self._spare[0], slot(_LAPS_END))
                self._weights.settle()
                self._read.settle()
                code.op(f"cmp.w {_INPUTS}, {self._spare[0]}")
        self._quads(quads - laps * lap_quads)
        self._read.advance(-quads * 4 * self._value_bytes)

    def _quads(self, count: int) -> None:
        """Moves both pointers past them. Loads run as far ahead as registers allow."""
        code, window, stretch = self._code, self._window, self._stretch
        _, _, _, stride, dilation, _ = window.rows
        pairs, shares_halves = len(self._sums) // 2, self._numbers.shares_halves
        # Each step's inputs, as a byte offset and a rotation.
        steps = [
            [
                (2 * at + 4 * half, 0) if stretch.widened else (at, half)
                for pixel in range(stretch.tile_pixels)
                for at in [(pixel * stride + tap * dilation) * window.in_channels + 4 * quad]
            ]
            for quad in range(count)
            for half in range(2)
            for tap in _tap_order(window)
        ]
        pending = deque[tuple[int, int] | int]()  # inputs, and the offsets of weight words
        for index, (previous, inputs) in enumerate(zip([[], *steps], steps, strict=False)):
            pending.extend(each for each in inputs if each not in previous)
            pending.extend(range(4 * pairs * index, 4 * pairs * (index + 1), 4))
        free, loaded = list(self._spare), deque[str]()
        wide = None if shares_halves else free.pop()
        extra = misalignment_cycles(window.in_channels)

        def take() -> str:
            if not loaded:
                while free and pending:
                    loaded.append(free.pop())
                    if isinstance(wanted := pending.popleft(), int):
                        self._weights.load(loaded[-1], wanted)
                    else:
                        self._read.load(loaded[-1], wanted[0], extra=extra)
            return loaded.popleft()

        def multiply(sums: list[str], values: list[str], weight: str) -> None:
            for total, value in zip(sums, values, strict=True):
                code.op(f"smlad {total}, {value}, {weight}, {total}")

        held: dict[tuple[int, int], str] = {}
        for inputs, following in zip(steps, [*steps[1:], []], strict=False):
            for each in inputs:
                if each not in held:
                    held[each] = take()
                    if not stretch.widened:
                        code.op(f"sxtb16 {held[each]}, {held[each]}{', ror #8' * each[1]}")
            values = [held[each] for each in inputs]
            for pair in range(pairs):
                word = take()
                if wide:
                    code.op(f"sxtb16 {wide}, {word}, ror #8")
                multiply(self._sums[2 * pair + 1], values, wide or word)
                code.op(f"sxtb16 {word}, {word}")
                multiply(self._sums[2 * pair], values, word)
                free.append(word)
            free += [held.pop(each) for each in inputs if each not in following]
        self._weights.advance(4 * pairs * len(steps))
        self._read.advance(4 * count * self._value_bytes)

    def _finish(self) -> None:
        code, requantizer = self._code, self._numbers.requantizer
        zero_point, bias, *words = self._spare[:6]
        code.constant(zero_point, self._numbers.zero_point)
        for even, odd in zip(self._sums[::2], self._sums[1::2], strict=True):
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
        code.load(self._write.register, slot(_OUTPUT))
        for pixel, values in enumerate(zip(*self._sums, strict=True)):
            for channel, value in enumerate(values, pixel * self._window.out_channels):
                code.store(value, self._write.at(channel), "strb")
