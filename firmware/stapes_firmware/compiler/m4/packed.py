"""A matrix product that makes three products with each SMLAL, on 3 pixels × 4 channels.

A word holds two bytes, 21 bits apart. Pixels x, y and z go in as (x, y) and (y, z), and two
channels' weights as (v, w). The two 64-bit sums then have the fields

    xv | xw + yv | yw        and        yv | yw + zv | zw

and the outer fields of each take the unwanted part out of the other's middle. Every sum starts at
2^20, so it stays in its field if the weights' magnitudes add up to under 2^13. A longer sum is
split into *chunks* for which that holds, whatever the inputs.

A record in flash holds a bias and two requantisation words for each of four channels, and then a
word of weights for each input. They are unpacked into RAM a chunk at a time, for all of a strip.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.m4 import passes
from stapes_firmware.compiler.m4.code import REFILL_CYCLES, REGISTERS, Code, slot
from stapes_firmware.compiler.m4.passes import NEXT_STRIP, Fields, Slot, Strip
from stapes_firmware.compiler.m4.requantize import Requantizer

FIELD_BITS = 21
PACKED_LANES = 3
_FIELD_START = 1 << FIELD_BITS - 1
_START_ROOT = (1 << FIELD_BITS | 1) << FIELD_BITS // 2  # its square has that start for each product
_LARGEST_MAGNITUDE_SUM = _FIELD_START // 128 - 1
_MOST_CHUNK_QUADS = 40  # nearly all trained weights allow this many: a mean magnitude up to 51
_ALWAYS_SAFE_QUADS = _LARGEST_MAGNITUDE_SUM // 128 // 4
_CHANNELS, _QUAD_BYTES, _STEP_BYTES = 4, 32, 8
_BLOCK_QUADS = 4  # as far as a 16-bit load reaches
_PARTIAL_SUMS_BYTES = 4 * PACKED_LANES * _CHANNELS  # of one tile, kept from chunk to chunk

(
    _CHUNKS_LEFT,
    _CHUNK_INPUTS,
    _TILE_INPUTS,
    _DOT_START,
    _GROUP_OUTPUT,
    _PARTIAL_SUMS,
    _ROOT,
    _HEADER,
) = range(passes.FRAME_BYTES, passes.FRAME_BYTES + 32, 4)
FRAME_BYTES = _HEADER + 12 * _CHANNELS
_OPERANDS, (_INPUTS, _WEIGHTS), _SUMS = REGISTERS[:4], REGISTERS[4:6], REGISTERS[6:]


class Packed(NamedTuple):
    chunks: int
    unrolled_quads: int = 4
    requantizer: Requantizer = Requantizer()

    @classmethod
    def for_usual_weights(cls, quads: int) -> Self:
        return cls(-(-quads // _MOST_CHUNK_QUADS))

    @property
    def lanes(self) -> int:
        return PACKED_LANES

    @property
    def channels(self) -> int:
        return _CHANNELS

    @property
    def quad_bytes(self) -> int:
        return _QUAD_BYTES

    @property
    def unrollings(self) -> tuple[int, ...]:
        return 2, 4, 6, 8

    @property
    def code(self) -> Code:
        return self._routine.code

    def fitted(self, weights: NDArray[np.int8], requantizer: Requantizer) -> Self:
        """With as many chunks as it takes to prove that no field can overflow."""
        quads = weights.shape[1] // 4
        totals = np.zeros((len(weights), quads + 1), np.int64)
        totals[:, 1:] = np.abs(weights.astype(np.int16)).cumsum(axis=1)[:, 3::4]
        for longest in range(self._chunk_quads(quads), 0, -1):
            chunks = -(-quads // longest)
            ends = np.minimum(np.arange(chunks + 1) * -(-quads // chunks), quads)
            if np.diff(totals[:, ends]).max() <= _LARGEST_MAGNITUDE_SUM:
                break
        return self._replace(chunks=chunks, requantizer=requantizer)

    def stage_bytes(self, strip: Strip) -> int:
        """Enough for any weights, so that the arena does not depend on them."""
        longest = self.for_usual_weights(strip.quads)._chunk_quads(strip.quads)
        may_split = strip.quads > _ALWAYS_SAFE_QUADS
        return longest * _QUAD_BYTES + may_split * strip.tiles * _PARTIAL_SUMS_BYTES

    def cycles(self, strip: Strip) -> float:
        routine, quads = self._routine, self._chunk_quads(strip.quads)
        laps = -(-quads // self.unrolled_quads)
        dot = routine.per_dot + quads * routine.per_quad + laps * routine.per_lap
        chunk = routine.per_chunk + quads * routine.per_staged_quad + strip.tiles * dot
        group = routine.per_group + strip.tiles * routine.per_tile + self.chunks * chunk
        return routine.per_strip + -(-strip.channels // _CHANNELS) * group

    def fields(self, strip: Strip, inputs: int, stage: int) -> Fields:
        quads = self._chunk_quads(strip.quads)
        skipped = -quads % self.unrolled_quads
        return {
            Slot.DOT_END: stage + quads * _QUAD_BYTES,  # the partial sums follow
            Slot.DOT_ENTRY: f"{self._routine.entries[skipped]} + 1",
            Slot.ENTRY_SKEW: skipped % _BLOCK_QUADS * _QUAD_BYTES,
            Slot.QUADS: quads,
            Slot.CHUNKS: self.chunks,
            Slot.TILE_SKIP: strip.tile_quads * _QUAD_BYTES,
        }

    def records(
        self, weights: NDArray[np.int8], bias: NDArray[np.uint32], words: NDArray[np.uint32]
    ) -> NDArray[np.uint32]:
        """`weights` is [channels, 4 · quads], and all three fill their last group."""
        groups, depth = len(weights) // _CHANNELS, weights.shape[1]
        packed = np.zeros((groups, 4 * self.chunks * self._chunk_quads(depth // 4), 4), np.int8)
        packed[:, :depth, [0, 3, 2, 1]] = weights.reshape(groups, _CHANNELS, -1).transpose(0, 2, 1)
        start = np.uint32(self.chunks * _FIELD_START % 2**32)
        header = np.hstack([(bias - start)[:, None], words]).reshape(groups, -1)
        return np.hstack([header, packed.view("<u4")[..., 0] ^ np.uint32(0x0080_0080)])[::-1]

    @property
    def _routine(self) -> "_Routine":
        return _routine(self.chunks > 1, self.unrolled_quads, self.requantizer)

    def _chunk_quads(self, quads: int) -> int:
        return -(-quads // self.chunks)


class _Routine(NamedTuple):
    code: Code
    entries: tuple[str, ...]  # by the number of quads that the first lap skips
    per_strip: float  # cycles, as are the rest
    per_group: float
    per_tile: float
    per_chunk: float
    per_staged_quad: float
    per_dot: float  # one chunk of one tile
    per_quad: float
    per_lap: float


@cache
def _routine(chunked: bool, unrolled_quads: int, requantizer: Requantizer) -> _Routine:
    code = Code(f"packed{'_chunks' * chunked}_by{unrolled_quads}_{requantizer.name}")
    output, groups_left, first, second = _OPERANDS
    record = REGISTERS[-1]

    code.load_slots((record, Slot.WEIGHTS), (output, Slot.STRIP_OUTPUT), (groups_left, Slot.GROUPS))
    per_strip = code.take_cycles()
    next_group = code.place(code.new_label())
    code.store(output, slot(_GROUP_OUTPUT))
    code.store(groups_left, slot(Slot.GROUPS_LEFT))
    header = REGISTERS[: 3 * _CHANNELS]
    code.load_next(record, header, flash=True)
    for index, register in enumerate(header):
        code.store(register, slot(_HEADER + 4 * index))
    per_group, per_tile = code.take_cycles(), 0.0
    if chunked:
        per_group, per_tile = _start_partial_sums(code, header[::3], per_group)

    next_chunk = code.place(code.new_label())
    per_chunk, per_staged_quad = _stage_chunk(code, record, chunked)

    code.constant(first, _START_ROOT)
    code.store(first, slot(_ROOT))
    per_chunk += code.take_cycles()

    next_tile = code.place(code.new_label())
    for low, high in zip(_SUMS[::2], _SUMS[1::2], strict=True):
        code.op(f"umull {low}, {high}, {first}, {first}")
    code.jump_through(Slot.DOT_ENTRY)
    per_dot = code.take_cycles() - REFILL_CYCLES  # the last lap does not branch
    entries, per_quad, per_lap = _dot(code, unrolled_quads)
    for pair in range(2):
        dot_cycles, tile_cycles = _finish_pair(code, pair, chunked, requantizer)
        per_dot, per_tile = per_dot + dot_cycles, per_tile + tile_cycles

    pitch, step, end, partial_sums = _SUMS[:4]
    if chunked:
        code.load(partial_sums, slot(_PARTIAL_SUMS))
    code.load_slots((_INPUTS, _TILE_INPUTS), (pitch, Slot.TILE_SKIP), (_WEIGHTS, _DOT_START))
    code.load_slots((output, Slot.OUTPUT), (step, Slot.TILE_STEP), (end, Slot.OUTPUT_END))
    code.load(first, slot(_ROOT))
    if chunked:
        code.add(partial_sums, _PARTIAL_SUMS_BYTES)
        code.store(partial_sums, slot(_PARTIAL_SUMS))
    code.op(f"add.w {_INPUTS}, {_INPUTS}, {pitch}")
    code.op(f"add.w {output}, {output}, {step}")
    code.store(_INPUTS, slot(_TILE_INPUTS))
    code.store(output, slot(Slot.OUTPUT))
    code.op(f"cmp.w {output}, {end}")
    code.branch("ne", next_tile)
    per_dot += code.take_cycles()

    code.load(record, slot(Slot.NEXT_WEIGHTS))
    if chunked:
        code.load_slots((first, _CHUNK_INPUTS), (second, Slot.QUADS), (output, _CHUNKS_LEFT))
        code.op(f"add.w {first}, {first}, {second}, lsl #{_QUAD_BYTES.bit_length() - 1}")
        code.op(f"subs.w {output}, {output}, #1")
        code.store(first, slot(_CHUNK_INPUTS))
        code.store(output, slot(_CHUNKS_LEFT))
        code.branch("ne", next_chunk)
    per_chunk += code.take_cycles() - REFILL_CYCLES
    code.load_slots((output, _GROUP_OUTPUT), (groups_left, Slot.GROUPS_LEFT))
    code.add(output, -_CHANNELS)
    code.op(f"subs.w {groups_left}, {groups_left}, #1")
    code.branch("ne", next_group)
    per_group += code.take_cycles()
    code.branch("", NEXT_STRIP)
    per_strip += code.take_cycles() - REFILL_CYCLES
    outer = per_strip, per_group, per_tile, per_chunk, per_staged_quad
    return _Routine(code, entries, *outer, per_dot, per_quad, per_lap)


def _start_partial_sums(code: Code, biases: Sequence[str], per_group: float) -> tuple[float, float]:
    """Returns the cycles for each group, with those so far, and for each tile."""
    target, left, step, inputs, chunks = [r for r in REGISTERS if r not in biases][:5]
    code.load_slots((target, Slot.DOT_END), (left, Slot.TILES_STEP), (step, Slot.TILE_STEP))
    code.load_slots((inputs, Slot.INPUTS), (chunks, Slot.CHUNKS))
    code.store(inputs, slot(_CHUNK_INPUTS))
    code.store(chunks, slot(_CHUNKS_LEFT))
    per_group += code.take_cycles() - REFILL_CYCLES
    next_tile = code.place(code.new_label())
    for bias in biases:
        for _ in range(PACKED_LANES):
            code.store(bias, f"[{target}], #4")
    code.op(f"subs.w {left}, {left}, {step}")
    code.branch("ne", next_tile)
    return per_group, code.take_cycles()


def _stage_chunk(code: Code, record: str, chunked: bool) -> tuple[float, float]:
    """Unpacks the next weights and points at the first tile. Returns cycles: once, and by quad.

    Masked, a word has an unsigned weight in its low half and 256 times a signed one in its high.
    """
    *words, low, mask, factors, offset, target, end = REGISTERS[:10]
    code.load_slots((target, Slot.STAGE), (end, Slot.DOT_END))
    code.constant(mask, 0xFF00_00FF)
    code.constant(factors, 1 << 16 + FIELD_BITS - 8 | 1)
    code.constant(offset, -128)
    per_chunk = code.take_cycles() - REFILL_CYCLES
    next_quad = code.place(code.new_label())
    code.load_next(record, words, flash=True)
    for word in words:
        for rotation in ("", ", ror #16"):
            code.op(f"and.w {low}, {mask}, {word}{rotation}")
            code.op(f"smlad {low}, {low}, {factors}, {offset}")
            code.store(low, f"[{target}], #4")
    code.op(f"cmp.w {target}, {end}")
    code.branch("ne", next_quad)
    per_quad = code.take_cycles()

    output, span, skew, _ = words
    code.store(record, slot(Slot.NEXT_WEIGHTS))
    if chunked:
        code.store(end, slot(_PARTIAL_SUMS))
    code.load_slots((_INPUTS, _CHUNK_INPUTS if chunked else Slot.INPUTS), (_WEIGHTS, Slot.STAGE))
    code.load_slots((skew, Slot.ENTRY_SKEW), (output, _GROUP_OUTPUT), (span, Slot.TILES_STEP))
    for pointer, kept in ((_INPUTS, _TILE_INPUTS), (_WEIGHTS, _DOT_START)):
        code.op(f"sub.w {pointer}, {pointer}, {skew}")
        code.store(pointer, slot(kept))
    code.store(output, slot(Slot.OUTPUT))
    code.op(f"add.w {output}, {output}, {span}")
    code.store(output, slot(Slot.OUTPUT_END))
    return per_chunk + code.take_cycles(), per_quad


def _dot(code: Code, unrolled_quads: int) -> tuple[tuple[str, ...], float, float]:
    """The inner loop. Returns its entries, and its cycles for each quad and for each lap."""
    pixels, weights = _OPERANDS[:2], _OPERANDS[2:]
    entries, per_lap = [], 0.0
    for first in range(0, unrolled_quads, _BLOCK_QUADS):
        steps = 4 * min(unrolled_quads - first, _BLOCK_QUADS)
        for step in range(steps):
            if step % 4 == 0:
                entries.append(code.place(code.new_label()))
            for pointer, registers, cycles in ((_INPUTS, pixels, 3), (_WEIGHTS, weights, 2)):
                low, high = (
                    f"ldr.n {register}, [{pointer}, #{_STEP_BYTES * step + 4 * half}]"
                    for half, register in enumerate(registers)
                )
                code.narrow_pair(low, high, cycles)
            if step == steps - 1:  # here, so that no load waits for its address
                low, high = (f"adds.n {p}, #{_STEP_BYTES * steps}" for p in (_INPUTS, _WEIGHTS))
                code.narrow_pair(low, high, 0)
                per_lap += 2
            for index, (weight, pixel) in enumerate(product(weights, pixels)):
                code.op(f"smlal {_SUMS[2 * index]}, {_SUMS[2 * index + 1]}, {pixel}, {weight}")
    per_quad = code.take_cycles() / unrolled_quads
    code.load(pixels[0], slot(Slot.DOT_END))
    code.op(f"cmp.w {_WEIGHTS}, {pixels[0]}")
    code.branch("ne", entries[0])
    return tuple(entries), per_quad, per_lap + code.take_cycles()


def _finish_pair(
    code: Code, pair: int, chunked: bool, requantizer: Requantizer
) -> tuple[float, float]:
    """Two channels of a tile. Returns the cycles for each chunk, and those for the last alone.

    The first pair leaves the zero point and the three pixels' addresses for the second.
    """
    *pointers, zero_point = _OPERANDS
    spare = _SUMS[:4] if pair else _OPERANDS
    channels = _separate(code, _SUMS[4 * pair :][:4])
    done = code.new_label()
    if chunked:
        *earlier, partial_sums = spare
        code.load(partial_sums, slot(_PARTIAL_SUMS))
        code.cycles += code.runs  # the next load waits for it
        for channel, values in enumerate(channels, 2 * pair):
            places = [f"[{partial_sums}, #{4 * (3 * channel + lane)}]" for lane in range(3)]
            for register, place in zip(earlier, places, strict=True):
                code.load(register, place)
            for value, register, place in zip(values, earlier, places, strict=True):
                code.op(f"add.w {value}, {value}, {register}")
                code.store(value, place)
        code.load(partial_sums, slot(_CHUNKS_LEFT))
        code.op(f"cmp.w {partial_sums}, #1")
        code.branch("ne", done)
    each_chunk = code.take_cycles()

    bias, first, second = spare[:3]
    for channel, values in enumerate(channels, 2 * pair):
        header = _HEADER + 12 * channel
        if not channel:
            code.load(zero_point, slot(Slot.ZERO_POINT))
        code.load_slots((first, header + 4), (second, header + 8))
        if not chunked:
            code.load(bias, slot(header))
            for value in values:
                code.op(f"add.w {value}, {value}, {bias}")
        requantizer.scale(code, values, first, second)
        requantizer.finish(code, values, second, zero_point)
    if not pair:
        code.load_slots((pointers[0], Slot.OUTPUT), (pointers[2], Slot.LANE_STEP))
        code.op(f"add.w {pointers[1]}, {pointers[0]}, {pointers[2]}")
        code.op(f"add.w {pointers[2]}, {pointers[1]}, {pointers[2]}")
    for channel, values in enumerate(channels, 2 * pair):
        for value, pointer in zip(values, pointers, strict=True):
            code.store(value, f"[{pointer}, #{channel}]", "strb")
    code.place(done)
    return each_chunk, code.take_cycles() - REFILL_CYCLES * chunked


def _separate(code: Code, sums: Sequence[str]) -> list[list[str]]:
    """From two 64-bit sums to the registers of two channels' three pixels."""
    xw, yw, zv, zw = sums
    xv, yv = _INPUTS, _WEIGHTS
    low_bits = 32 - FIELD_BITS  # of the middle field, in the low word
    code.op(f"ubfx {xv}, {xw}, #0, #{FIELD_BITS}")
    code.op(f"ubfx {yv}, {zv}, #0, #{FIELD_BITS}")
    for low, high, unwanted in ((xw, yw, yv), (zv, zw, yw)):
        code.op(f"subs.w {low}, {low}, {unwanted}, lsl #{FIELD_BITS}")
        code.op(f"sbc.w {high}, {high}, {unwanted}, lsr #{low_bits}")
        code.op(f"lsr.w {low}, {low}, #{FIELD_BITS}")
        code.op(f"bfi {low}, {high}, #{low_bits}, #{FIELD_BITS - low_bits}")
        code.op(f"lsr.w {high}, {high}, #{FIELD_BITS - low_bits}")
    return [[xv, yv, zv], [xw, yw, zw]]
