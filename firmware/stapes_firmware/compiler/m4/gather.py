"""Widens or packs a strip's inputs, in the order that the product routines read them.

Where each window is one run of bytes and the windows are evenly spaced (temporal, pointwise and
dense layers), a shared routine does it, and a lane's overlapping windows are widened only once.
Other layers get a routine of their own, which copies each window's patch.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.m4.code import (
    REFILL_CYCLES,
    REGISTERS,
    Code,
    Pointer,
    misalignment_cycles,
    slot,
)
from stapes_firmware.compiler.m4.packed import FIELD_BITS, PACKED_LANES
from stapes_firmware.compiler.m4.padding import PaddedInput
from stapes_firmware.compiler.m4.passes import Fields, Slot

_UNROLLED_QUADS = 12
_VALUES_PER_LAP = 8
_COLUMNS_LEFT = Slot.RUN_SKIP  # a patch routine has no other use for that slot


class Gather(NamedTuple):
    """One way to gather strips of a given shape."""

    code: Code
    strip_cycles: float
    tile_quads: int  # from one tile's inputs to the next one's
    fields: Fields
    lanes_adjoin: bool = False  # a tile is then pixels in a row, not one from each run


class Patches(NamedTuple):
    """Where the bytes of each window lie: in runs, on a grid."""

    run_bytes: int
    runs: tuple[int, int]  # how many along rows, and along columns
    run_steps: tuple[int, int]
    columns: int  # windows in a row
    steps: tuple[int, int]  # to the window below, and to the next in the row

    @classmethod
    def of(cls, source: PaddedInput) -> Self:
        rows, columns, run_bytes, _ = source.window
        runs = [rows.taps, columns.taps]
        for axis in (1, 0):
            if runs[axis] > 1 and source.tap_steps[axis] != run_bytes:
                break
            run_bytes, runs[axis] = run_bytes * runs[axis], 1
        down, across = source.steps
        if columns.outputs == 1:
            across = down
        elif rows.outputs == 1:
            down = columns.outputs * across
        return cls(run_bytes, (runs[0], runs[1]), source.tap_steps, columns.outputs, (down, across))

    @property
    def _run_count(self) -> int:
        return self.runs[0] * self.runs[1]

    @property
    def tail_bytes(self) -> int:
        """Bytes at the end of each run that are packed one by one, where that saves quads."""
        tail = self.run_bytes % 4
        return tail if -(-tail * self._run_count // 4) < self._run_count else 0

    @property
    def run_quads(self) -> int:
        return -(-(self.run_bytes - self.tail_bytes) // 4)

    @property
    def quads(self) -> int:
        return self._run_count * self.run_quads + -(-self._run_count * self.tail_bytes // 4)

    def offset(self, pixel: int) -> int:
        row, column = divmod(pixel, self.columns)
        return row * self.steps[0] + column * self.steps[1]

    def arrange(self, weights: NDArray[np.int8], packed: bool) -> NDArray[np.int8]:
        """[channels, 4 · quads], in the gathered order. What fills up a quad gets the weight 0."""
        channels = len(weights)
        if packed or self._run_count == 1:
            arranged = np.zeros((channels, 4 * self.quads), np.int8)
            arranged[:, : weights[0].size] = weights.reshape(channels, -1)
            return arranged
        runs = weights.reshape(channels, self._run_count, self.run_bytes)
        head_bytes = self.run_bytes - self.tail_bytes
        heads = np.zeros((channels, self._run_count, 4 * self.run_quads), np.int8)
        heads[..., :head_bytes] = runs[..., :head_bytes]
        tails = runs[..., head_bytes:].reshape(channels, -1)
        filler = np.zeros((channels, -tails.shape[1] % 4), np.int8)
        return np.hstack([heads.reshape(channels, -1), tails, filler])

    def gather(self, lanes: int, packed: bool, tiles: int, first_pixel: int) -> Gather:
        down, pitch = self.steps
        fields: Fields
        if self._run_count > 1 or down != self.columns * pitch:
            routine = _packed_patch_routine(self) if packed else _patch_routine(self, lanes)
            code, per_strip, per_pixel = routine
            fields = {Slot.RUNS: tiles, _COLUMNS_LEFT: self.columns - first_pixel % self.columns}
            return Gather(code, per_strip + per_pixel * lanes * tiles, self.quads, fields, packed)
        if pitch % 4 == 0 and pitch <= 4 * self.quads:
            runs, tile_quads, run_quads = 1, pitch // 4, (tiles - 1) * pitch // 4 + self.quads
        else:
            runs, tile_quads, run_quads = tiles, self.quads, self.quads
        code, per_strip, per_run, per_quad = _line_routine(lanes, packed)
        if not packed:
            per_quad += lanes * misalignment_cycles(pitch if lanes * tiles > 1 else 0)
        fields = {
            Slot.RUNS: runs,
            Slot.RUN_QUADS: run_quads,
            Slot.RUN_SKIP: pitch - 4 * run_quads,
            Slot.LANE_PITCH: tiles * pitch,
        }
        return Gather(code, per_strip + runs * (per_run + run_quads * per_quad), tile_quads, fields)


@cache
def _line_routine(lanes: int, packed: bool) -> tuple[Code, float, float, float]:
    """With its cycles for each strip, run and quad."""
    code = Code(f"{'pack' if packed else 'gather'}_line{lanes}")
    *data, source, pitch, triple_pitch, target, quads, runs = REGISTERS
    even, odd = data[:lanes], data[lanes : 2 * lanes]
    code.load_slots(
        (source, Slot.SOURCE), (pitch, Slot.LANE_PITCH), (target, Slot.INPUTS), (runs, Slot.RUNS)
    )
    code.constant(quads, lanes)
    code.op(f"mla {quads}, {quads}, {pitch}, {source}")
    code.store(quads, slot(Slot.SOURCE))
    code.op(f"add.w {triple_pitch}, {pitch}, {pitch}, lsl #1")
    per_strip = code.take_cycles()
    next_run = code.place(code.new_label())
    code.load(quads, slot(Slot.RUN_QUADS))
    per_run = code.take_cycles()
    next_quad = code.place(code.new_label())
    for _ in range(4 if packed else 1):
        kind, indices = "ldrsb" if packed else "ldr", (pitch, f"{pitch}, lsl #1", triple_pitch)
        for register, index in zip(odd[1:], indices, strict=False):
            code.load(register, f"[{source}, {index}]", kind)
        code.load(odd[0], f"[{source}], #{1 if packed else 4}", kind)
        if packed:
            for register in _pack(code, odd):
                code.store(register, f"[{target}], #4")
        else:
            for low, high in zip(even, odd, strict=True):
                code.widen(low, high, high)
            code.store_next(target, even + odd)
    code.op(f"subs.w {quads}, {quads}, #1")
    code.branch("ne", next_quad)
    per_quad = code.take_cycles() + (lanes == 1)  # alone, the load was priced as overlapping
    code.load(quads, slot(Slot.RUN_SKIP))
    code.op(f"add.w {source}, {source}, {quads}")
    code.op(f"subs.w {runs}, {runs}, #1")
    code.branch("ne", next_run)
    per_run += code.take_cycles() - REFILL_CYCLES
    code.jump_through(Slot.PRODUCT)
    return code, per_strip + code.take_cycles() - REFILL_CYCLES, per_run, per_quad


def _pack(code: Code, lanes: Sequence[str]) -> Sequence[str]:
    for low, high in pairwise(lanes):
        code.op(f"add.w {low}, {low}, {high}, lsl #{FIELD_BITS}")
    return lanes[:2]


def _name(patches: Patches) -> str:
    run_bytes, runs, run_steps, columns, steps = patches
    return "_".join(map(str, (run_bytes, *runs, *run_steps, columns, *steps)))


def _next_window(code: Code, patches: Patches, read: Pointer, columns_left: str) -> None:
    (down, across), same_row = patches.steps, code.new_label()
    read.advance(across)
    read.settle()
    code.op(f"subs.w {columns_left}, {columns_left}, #1")
    code.branch("ne", same_row)
    cycles = code.cycles  # the turn takes as many as the branch over it
    code.add(read.register, down - patches.columns * across)
    code.constant(columns_left, patches.columns)
    code.cycles = cycles
    code.place(same_row)


@contextmanager
def _each_run(
    code: Code,
    patches: Patches,
    reads: Sequence[Pointer],
    write: Pointer,
    counters: Sequence[str],
    taken: int,
) -> Iterator[None]:
    """Loops over a patch's runs, for a body that steps over `taken` bytes. Rewinds `reads`."""
    (rows, runs), (row_step, run_step) = patches.runs, patches.run_steps

    def step(amount: int, settle: bool) -> None:
        for read in reads:
            read.advance(amount)
            if settle:
                read.settle()

    with code.loop(counters[0], rows):
        with code.loop(counters[1], runs):
            yield
            step(run_step - taken, settle=runs > 1)
            write.settle()
        step(row_step - runs * run_step, settle=True)
    step(-rows * row_step, settle=False)


@lru_cache(maxsize=256)
def _packed_patch_routine(patches: Patches) -> tuple[Code, float, float]:
    """With its cycles for each strip and pixel. The three lanes are neighbours."""
    code = Code(f"pack_patch_{_name(patches)}")
    *data, target, tiles_left = REGISTERS[6:]
    reads, counters = [Pointer(code, register) for register in REGISTERS[:3]], REGISTERS[3:6]
    (source, columns_left, _), write = counters, Pointer(code, target)

    def pack(count: int) -> None:
        for first in range(0, count, 2):
            batch = list(zip(range(first, count), (data[:3], data[3:]), strict=False))
            for index, lanes in batch:
                for read, register in zip(reads, lanes, strict=True):
                    read.load(register, index, "ldrsb")
            for index, lanes in batch:
                for half, register in enumerate(_pack(code, lanes)):
                    code.store(register, write.at(8 * index + 4 * half))

    code.load_slots((target, Slot.INPUTS), (tiles_left, Slot.RUNS))
    per_strip = code.take_cycles()
    with code.until_equal(2):
        code.load_slots((source, Slot.SOURCE), (columns_left, _COLUMNS_LEFT))
        for read in reads:
            code.add(read.register, 0, source)
            _next_window(code, patches, Pointer(code, source), columns_left)
        code.store(source, slot(Slot.SOURCE))
        code.store(columns_left, slot(_COLUMNS_LEFT))
        with _each_run(code, patches, reads, write, counters, patches.run_bytes):
            strides = dict.fromkeys(reads, 1) | {write: 8}
            code.sweep(counters[2], patches.run_bytes, _VALUES_PER_LAP, strides, pack)
        write.advance(8 * (4 * patches.quads - patches.run_bytes * math.prod(patches.runs)))
        write.settle()
        code.op(f"subs.w {tiles_left}, {tiles_left}, #1")
    per_pixel = (code.take_cycles() + REFILL_CYCLES) / 2 / PACKED_LANES
    code.jump_through(Slot.PRODUCT)
    return code, per_strip + code.take_cycles() - REFILL_CYCLES, per_pixel


@lru_cache(maxsize=256)
def _patch_routine(patches: Patches, lanes: int) -> tuple[Code, float, float]:
    """With its cycles for each strip and pixel."""
    code = Code(f"gather_patch{lanes}_{_name(patches)}")
    source, target, columns_left, tiles_left, lane_offset, *free = REGISTERS
    read, write = Pointer(code, source), Pointer(code, target)

    code.load_slots((source, Slot.SOURCE), (columns_left, _COLUMNS_LEFT))
    code.constant(lane_offset, 0)
    per_strip = code.take_cycles()
    with code.until_equal(lanes):
        code.load_slots((target, Slot.INPUTS), (tiles_left, Slot.RUNS))
        code.op(f"add.w {target}, {target}, {lane_offset}")
        per_strip += code.take_cycles() - REFILL_CYCLES * lanes

        next_pixel = code.place(code.new_label())
        _copy_patch(code, patches, lanes, read, write, free)
        write.settle()
        _next_window(code, patches, read, columns_left)
        code.op(f"subs.w {tiles_left}, {tiles_left}, #1")
        code.branch("ne", next_pixel)
        per_pixel = code.take_cycles() / lanes

        code.add(lane_offset, 4)
        code.op(f"cmp.w {lane_offset}, #{4 * lanes}")
    code.store(source, slot(Slot.SOURCE))
    code.store(columns_left, slot(_COLUMNS_LEFT))
    code.jump_through(Slot.PRODUCT)
    return code, per_strip + code.take_cycles(), per_pixel


def _copy_patch(
    code: Code, patches: Patches, lanes: int, read: Pointer, write: Pointer, free: list[str]
) -> None:
    """Moves `write` past the patch, and leaves `read` where it was."""
    row_counter, run_counter, quad_counter, even, *data = free
    half_bytes, quad_bytes = 4 * lanes, 8 * lanes
    (rows, runs), (row_step, run_step) = patches.runs, patches.run_steps
    starts = [row * row_step + run * run_step for row in range(rows) for run in range(runs)]
    run_quads = patches.run_quads
    extra = misalignment_cycles(*patches.steps, *patches.run_steps)

    def copy_words(offsets: list[int]) -> None:
        for first in range(0, len(offsets), len(data)):
            batch = list(zip(data, offsets[first:], strict=False))
            for register, offset in batch:
                code.load(register, read.at(offset), extra=extra)
            for quad, (register, _) in enumerate(batch, first):
                code.widen(even, register, register)
                code.store(even, write.at(quad * quad_bytes))
                code.store(register, write.at(quad * quad_bytes + half_bytes))

    if len(starts) * run_quads <= _UNROLLED_QUADS:
        copy_words([start + 4 * quad for start in starts for quad in range(run_quads)])
        write.advance(len(starts) * run_quads * quad_bytes)
    else:
        with _each_run(code, patches, [read], write, (row_counter, run_counter), 4 * run_quads):
            code.sweep(
                quad_counter,
                run_quads,
                len(data),
                {read: 4, write: quad_bytes},
                lambda count: copy_words(list(range(0, 4 * count, 4))),
            )

    tails = [start + 4 * run_quads + at for start in starts for at in range(patches.tail_bytes)]
    for first in range(0, len(tails), len(free)):
        batch = list(zip(free, tails[first : first + len(free)], strict=False))
        for register, offset in batch:
            code.load(register, read.at(offset), "ldrsb")
        for index, (register, _) in enumerate(batch, first):
            place = index // 4 * quad_bytes + index % 2 * half_bytes + (index & 2)
            code.store(register, write.at(place), "strh")
    write.advance(-(-len(tails) // 4) * quad_bytes)
