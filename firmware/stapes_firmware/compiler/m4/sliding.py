"""Convolution in code of the layer's own, with inputs that stay in registers.

A tile is up to 3 pixels of a line, and 2 channels (4 for a lone pixel). Going from one tap to the
next, most of its inputs are still at hand. They are widened a strip at a time or, where there is no
room for that, as they are loaded.

Each half of a weight word is v + 256 w, for two channels. One SMLAD takes the word as it is and
another takes the v alone; at the end the difference of the two sums, over 256, is the second
channel's. That sum must stay under 2^23. Where the weights don't prove it, w is widened too.

The last group of channels is filled up or, where that costs more, has narrower code of its own. A
channel with no partner keeps the weights of two steps in each word.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.m4.code import (
    CYCLES_PER_FLASH_BYTE,
    Code,
    slot,
)
from stapes_firmware.compiler.m4.sliding_code import (
    LINE_OUTPUT,
    LINE_SOURCE,
    LINES,
    Emitter,
    Lines,
    Numbers,
    Stretch,
)

MOST_TILE_PIXELS = 3
_LEAST_CODE_BYTES = 400
_LARGEST_MAGNITUDE_SUM = 2**23 // 128 - 1


class Sliding(NamedTuple):
    lines: Lines
    stretches: tuple[Stretch, ...]
    narrow_channels: int = 0  # in a last group that is not filled up

    @property
    def channels(self) -> int:
        """The layer's are filled up to a multiple of this."""
        return 1 if self.narrow_channels else self.lines.group_channels

    @property
    def scratch_bytes(self) -> int:
        return max(stretch.scratch_bytes(self.lines) for stretch in self.stretches)

    def records(
        self, weights: NDArray[np.int8], bias: NDArray[np.uint32], words: NDArray[np.uint32]
    ) -> tuple[NDArray[np.uint32], bool]:
        """The groups' words, last group first, and whether the halves can be shared.

        `weights` is [channels, row tap, column tap, input].
        """
        lines, (rows, places) = self.lines, zip(*self.lines.taps, strict=True)
        count, depth = len(weights), lines.depth
        filled = np.zeros((count, len(rows), depth + -depth % 4), np.int16)
        filled[..., :depth] = weights.reshape(-1, lines.across.taps, lines.along.taps, depth)[
            :, rows, places
        ]
        borrowed = filled[1::2] - (filled[:-1:2] < 0)
        largest_sum = np.abs(filled[1::2]).sum(axis=(1, 2)).max(initial=0)
        shares_halves = bool(
            borrowed.min(initial=0) >= -128 and largest_sum <= _LARGEST_MAGNITUDE_SUM
        )
        bias = bias.copy()
        if shares_halves:
            filled[1::2] = borrowed
        else:
            bias[1::2] -= bias[:-1:2]
        edge = count - self.narrow_channels
        parts = (edge, count, self.narrow_channels), (0, edge, lines.group_channels)
        records = [
            _records(filled[start:end], bias[start:end], words[start:end], channels)[::-1].ravel()
            for start, end, channels in parts
            if start < end
        ]
        return np.concatenate(records), shares_halves

    def emit(self, code: Code, numbers: Numbers) -> None:
        along, across, row_pitch, _, channels = self.lines
        if across.outputs > 1:
            for offset, kept in ((numbers.origin, LINE_SOURCE), (numbers.target, LINE_OUTPUT)):
                code.arena_address("r0", offset)
                code.store("r0", slot(kept))
        with code.loop("r0", across.outputs, LINES):
            for stretch in self.stretches:
                Emitter(code, self.lines, stretch, numbers).strips(self.narrow_channels)
            if across.outputs > 1:
                code.load_slots(("r0", LINE_SOURCE), ("r1", LINE_OUTPUT))
                code.add("r0", across.stride * row_pitch)
                code.add("r1", along.outputs * channels)
                code.store("r0", slot(LINE_SOURCE))
                code.store("r1", slot(LINE_OUTPUT))

    def cost(self, to_beat: float) -> float:
        """In cycles, with the code's size. Where a rough floor already loses, that will do."""
        along, across, _, depth, channels = self.lines
        floor: float = _LEAST_CODE_BYTES * CYCLES_PER_FLASH_BYTE * len(self.stretches)
        for stretch in self.stretches:
            pixels, tiles, strips, widened, _ = stretch
            loads = min(pixels * along.taps, along.taps + (pixels - 1) * along.stride)
            each_load = 2.6 if widened or stretch.loads_once(self.lines) else 4.6
            load_cycles = loads * each_load / self.lines.group_channels
            half_quad = along.taps * (4 + 2 * pixels) + load_cycles
            pair = across.taps * depth / 2 * half_quad + 12 * pixels + 30
            floor += across.outputs * tiles * strips * channels / 2 * pair
        return floor if floor >= to_beat else _cost(self)


def _records(
    weights: NDArray[np.int16], bias: NDArray[np.uint32], words: NDArray[np.uint32], channels: int
) -> NDArray[np.uint32]:
    """A row for each group of `channels`, in the order of reading."""
    groups, taps, paired = len(weights) // channels, weights.shape[1], channels // 2 * 2
    # To [group, quad, half of the quad, tap, channel, half of the word].
    split = weights.astype(np.int8).reshape(groups, channels, taps, -1, 2, 2)
    steps = split.transpose(0, 3, 5, 2, 1, 4).reshape(groups, -1, 2, channels, 2)
    twos = steps.shape[:2]  # each holds two steps
    pairs = steps[..., :paired, :].reshape(*twos, 2, paired // 2, 2, 2).swapaxes(-1, -2)
    lone = steps[..., paired:, :].swapaxes(2, 4)
    in_turn = [part.reshape(*twos, -1) for part in (pairs[:, :, 0], lone, pairs[:, :, 1])]
    packed = np.concatenate(in_turn, axis=2).reshape(groups, -1).view("<u4")
    bias, words = bias.reshape(groups, -1), words.reshape(groups, -1)
    ends = [
        part
        for first in range(0, channels, 2)
        for part in (bias[:, first + 1 : first + 2], words[:, 2 * first : 2 * first + 4])
    ]
    return np.hstack([bias[:, ::2], packed, *ends])


def slidings(lines: Lines, room_bytes: int) -> Iterator[Sliding]:
    """The ways worth trying. Some run up to two pixels past the end of each line."""
    _, pixels, taps, stride, dilation, _ = lines.along
    may_widen = lines.depth % 4 == 0 and taps * dilation >= stride

    def stretch(tile_pixels: int, tiles: int, first_pixel: int = 0) -> Stretch:
        for per_strip in range(min(tiles, room_bytes) * may_widen, 0, -1):
            found = Stretch(tile_pixels, per_strip, tiles // per_strip, True, first_pixel)
            if tiles % per_strip == 0 and found.scratch_bytes(lines) <= room_bytes:
                return found
        return Stretch(tile_pixels, tiles, 1, False, first_pixel)

    tile_pixels = 2 if pixels == 4 else min(pixels, MOST_TILE_PIXELS)
    tiles, rest = divmod(pixels, tile_pixels)
    ways: list[tuple[Stretch, ...]] = [(stretch(tile_pixels, tiles + bool(rest)),)]
    if rest:
        ways.append((stretch(tile_pixels, tiles), stretch(rest, 1, pixels - rest)))
    if pixels == 1 and ways[0][0].widened:  # a few groups don't repay the widening
        ways.append((Stretch(1, 1, 1, widened=False),))
    for narrow_channels in sorted({0, lines.channels % lines.group_channels}):
        for stretches in ways:
            yield Sliding(lines, stretches, narrow_channels)


@lru_cache(maxsize=4096)
def _cost(sliding: Sliding) -> float:
    code = Code("trial")
    sliding.emit(code, Numbers())
    return code.cycles + CYCLES_PER_FLASH_BYTE * code.size_bytes
