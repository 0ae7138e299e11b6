"""The matrix product at the heart of convolutions and dense layers: SMLAD on up to 4 × 2 sums.

Weights lie in flash as one record for each pair of output channels, last pair first: the biases,
the weights of each quad, and two requantisation words for each channel. A *direct* routine widens
the weights as it goes. A *staged* one widens a record into RAM once, and uses it for many tiles.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.m4.code import REFILL_CYCLES, REGISTERS, Code, slot
from stapes_firmware.compiler.m4.passes import NEXT_STRIP, Fields, Slot, Strip
from stapes_firmware.compiler.m4.requantize import Requantizer

MOST_LANES = 4
_BIAS_BYTES, _REQUANTIZATION_BYTES, _STAGED_QUAD_BYTES = 8, 16, 16
*_WORKING, _INPUTS, _WEIGHTS = REGISTERS


class Product(NamedTuple):
    lanes: int
    staged: bool = False
    unrolled_quads: int = 4  # after the first, which stands apart since it starts from the bias
    looped: bool = True  # if not, it takes exactly 1 + unrolled_quads quads
    requantizer: Requantizer = Requantizer()

    @property
    def channels(self) -> int:
        return 2

    @property
    def code(self) -> Code:
        return _routine(self).code

    @property
    def quad_bytes(self) -> int:
        return 8 * self.lanes

    @property
    def unrollings(self) -> tuple[int, ...]:
        return (1, 2, 3, 4, 6, 8) if self.looped else (self.unrolled_quads,)

    def fitted(self, weights: NDArray[np.int8], requantizer: Requantizer) -> Self:
        return self._replace(requantizer=requantizer)

    def stage_bytes(self, strip: Strip) -> int:
        return (_staged_weights_end(strip.quads) + _REQUANTIZATION_BYTES) * self.staged

    def cycles(self, strip: Strip) -> float:
        routine, quads = _routine(self), strip.quads
        tile = routine.per_tile + quads * routine.per_quad + self._laps(quads) * routine.per_lap
        group = routine.per_group + quads * routine.per_staged_quad + strip.tiles * tile
        return routine.per_strip + -(-strip.channels // self.channels) * group

    def fields(self, strip: Strip, inputs: int, stage: int) -> Fields:
        quads = strip.quads
        skipped = self.looped * (self._laps(quads) * self.unrolled_quads + 1 - quads)
        staged_end, inputs_end = (
            stage + _staged_weights_end(quads),
            inputs + quads * self.quad_bytes,
        )
        return {
            Slot.DOT_END: staged_end if self.staged else inputs_end,
            Slot.DOT_ENTRY: f"{_routine(self).entries[skipped]} + 1",
            Slot.QUADS: quads,
            Slot.TILE_SKIP: (strip.tile_quads - quads) * self.quad_bytes,
        }

    def records(
        self, weights: NDArray[np.int8], bias: NDArray[np.uint32], words: NDArray[np.uint32]
    ) -> NDArray[np.uint32]:
        """`weights` is [channels, 4 · quads], and all three fill their last group."""
        groups = len(weights) // self.channels
        # A word holds values h and h + 2 of two channels, so that each SXTB16 gives one channel's.
        split = weights.reshape(groups, 2, -1, 2, 2).transpose(0, 2, 4, 3, 1)
        packed = np.ascontiguousarray(split).reshape(groups, -1).view("<u4")
        return np.hstack([bias.reshape(groups, -1), packed, words.reshape(groups, -1)])[::-1]

    def _laps(self, quads: int) -> int:
        return max(-(-(quads - 1) // self.unrolled_quads), 1) if self.looped else 0


class _Routine(NamedTuple):
    code: Code
    entries: tuple[str, ...]  # by the number of quads that the first lap skips
    per_strip: float  # cycles, as are the rest
    per_group: float
    per_staged_quad: float
    per_tile: float
    per_quad: float
    per_lap: float


def _staged_weights_end(quads: int) -> int:
    return _BIAS_BYTES + _STAGED_QUAD_BYTES * quads


@cache
def _routine(product: Product) -> _Routine:
    lanes, staged, unrolled_quads, looped, requantizer = product
    kind = f"{'staged' if staged else 'direct'}{lanes}_{'by' if looped else 'of'}{unrolled_quads}"
    code = Code(f"{kind}_{requantizer.name}")
    sums = [_WORKING[2 * lane : 2 * lane + 2] for lane in range(lanes)]
    free = _WORKING[2 * lanes :]
    rewound, streamed = (_WEIGHTS, _INPUTS) if staged else (_INPUTS, _WEIGHTS)
    spare = [*free[:4], rewound]

    output, groups_left = spare[:2]
    code.load_slots(
        (_WEIGHTS, Slot.WEIGHTS), (output, Slot.STRIP_OUTPUT), (groups_left, Slot.GROUPS)
    )
    per_strip = code.take_cycles()

    next_group = code.place(code.new_label())
    code.store(output, slot(Slot.OUTPUT))
    code.store(groups_left, slot(Slot.GROUPS_LEFT))
    per_group, per_staged_quad = (
        _stage_record(code, output) if staged else (code.take_cycles(), 0.0)
    )

    next_tile = code.place(code.new_label())
    code.load(rewound, slot(Slot.STAGE if staged else Slot.INPUTS))
    code.load_next(_WEIGHTS, sums[0], flash=not staged)
    per_tile = code.take_cycles()
    _quad(code, staged, sums, free, first=True)
    per_quad = code.take_cycles()
    if looped:
        code.jump_through(Slot.DOT_ENTRY)
        per_tile += code.take_cycles() - REFILL_CYCLES  # the last lap does not branch
    entries = [code.place(code.new_label())]
    for _ in range(unrolled_quads):
        _quad(code, staged, sums, free, first=False)
        entries.append(code.place(code.new_label()))
    code.take_cycles()
    if looped:
        code.load(free[0], slot(Slot.DOT_END))
        code.op(f"cmp.w {rewound}, {free[0]}")
        code.branch("ne", entries[0])
    per_lap = code.take_cycles()

    code.load_next(_WEIGHTS, free[:4], flash=not staged)
    code.load(rewound, slot(Slot.ZERO_POINT))
    for channel, (first, second) in enumerate((free[:2], free[2:4])):
        values = [lane[channel] for lane in sums]
        requantizer.scale(code, values, first, second)
        requantizer.finish(code, values, second, rewound)

    code.load(output, slot(Slot.OUTPUT))
    if staged:
        _, end, lane_step, tile_step, skip = spare
        code.load_slots((end, Slot.OUTPUT_END), (tile_step, Slot.TILE_STEP), (skip, Slot.TILE_SKIP))
        code.load(lane_step, slot(Slot.LANE_STEP))
        code.op(f"add.w {streamed}, {streamed}, {skip}")
        _store_tile(code, sums, output, lane_step, skip)
        code.op(f"add.w {output}, {output}, {tile_step}")
        code.store(output, slot(Slot.OUTPUT))
        code.op(f"cmp.w {output}, {end}")
        code.branch("ne", next_tile)
        per_tile += code.take_cycles()
        code.load_slots((_WEIGHTS, Slot.NEXT_WEIGHTS), (groups_left, Slot.GROUPS_LEFT))
        code.op(f"sub.w {output}, {output}, {lane_step}")
        per_group -= REFILL_CYCLES
    else:
        code.load(groups_left, slot(Slot.GROUPS_LEFT))
        if lanes > 1:
            code.load(spare[2], slot(Slot.LANE_STEP))
        _store_tile(code, sums, output, spare[2], spare[3])
    code.add(output, -2)
    code.op(f"subs.w {groups_left}, {groups_left}, #1")
    code.branch("ne", next_group)
    per_group += code.take_cycles()
    code.branch("", NEXT_STRIP)
    per_strip += code.take_cycles() - REFILL_CYCLES
    cycles = per_strip, per_group, per_staged_quad, per_tile, per_quad, per_lap
    return _Routine(code, tuple(entries), *cycles)


def _store_tile(code: Code, sums: list[list[str]], output: str, step: str, spare: str) -> None:
    """In ascending order, so that an odd channel's partner is overwritten by the next pixel.

    Each address is made a few instructions before its use, which would otherwise stall.
    """
    pointers = [output, spare, *sums[0]]
    for lane, (first, second) in enumerate(sums):
        code.store(first, f"[{pointers[lane]}]", "strb")
        if lane + 1 < len(sums):
            code.op(f"add.w {pointers[lane + 1]}, {pointers[lane]}, {step}")
        code.store(second, f"[{pointers[lane]}, #1]", "strb")


def _stage_record(code: Code, output: str) -> tuple[float, float]:
    """Widens the next record into RAM. Returns the cycles for the record, and for each quad."""
    wide, (quads, lane_step), stage = _WORKING[:8], _WORKING[10:], _INPUTS

    def widen(count: int) -> None:
        packed = wide[2 * count : 4 * count]
        code.load_next(_WEIGHTS, packed, flash=True)
        for index, word in enumerate(packed):
            code.widen(wide[2 * index], wide[2 * index + 1], word)
        code.store_next(stage, wide[: 4 * count])

    code.load_slots((stage, Slot.STAGE), (quads, Slot.QUADS), (lane_step, Slot.LANE_STEP))
    code.op(f"add.w {output}, {output}, {lane_step}")
    code.store(output, slot(Slot.OUTPUT_END))
    code.load_next(_WEIGHTS, wide[:2], flash=True)
    code.store_next(stage, wide[:2])
    even, done = code.new_label(), code.new_label()
    code.op(f"lsrs.w {quads}, {quads}, #1")
    code.branch("cc", even)
    per_group = code.take_cycles()
    widen(1)
    code.branch("eq", done)
    code.take_cycles()
    code.place(even)
    widen(2)
    code.op(f"subs.w {quads}, {quads}, #1")
    code.branch("ne", even)
    per_quad = code.take_cycles() / 2
    code.place(done)
    code.load_next(_WEIGHTS, wide[:4], flash=True)
    code.store_next(stage, wide[:4])
    code.store(_WEIGHTS, slot(Slot.NEXT_WEIGHTS))
    code.load(_INPUTS, slot(Slot.INPUTS))
    return per_group + code.take_cycles() - REFILL_CYCLES, per_quad


def _quad(code: Code, staged: bool, sums: list[list[str]], free: list[str], first: bool) -> None:
    """Steps both pointers, so that a lap may start at any quad.

    In the first quad, lane 0's sums hold the biases and the others start from those, so it is last.
    """
    lanes = len(sums)

    def multiply(half: int, lane: int, value: str, weights: list[str]) -> None:
        start = sums[0] if first and not half else sums[lane]
        for channel, weight in enumerate(weights):
            code.op(f"smlad {sums[lane][channel]}, {value}, {weight}, {start[channel]}")

    if lanes == MOST_LANES:  # 8 sums and 2 pointers leave 4 registers
        values, weights = free[:2], free[2:]
        for half in range(2):
            code.load(values[0], f"[{_INPUTS}, #8]")
            code.load(values[1], f"[{_INPUTS}, #12]")
            if staged:
                code.load(weights[1], f"[{_WEIGHTS}, #4]")
                code.load(weights[0], f"[{_WEIGHTS}], #8")
            else:
                code.load_next(_WEIGHTS, weights[1:], flash=True)
                code.widen(weights[0], weights[1], weights[1])
            multiply(half, 2, values[0], weights)
            multiply(half, 3, values[1], weights)
            code.op(f"ldrd {values[0]}, {values[1]}, [{_INPUTS}], #16", 3)
            multiply(half, 1, values[1], weights)
            multiply(half, 0, values[0], weights)
        return
    even, packed, values = free[0], free[1:3], free[3:]
    both_halves_fit = len(values) >= 2 * lanes
    code.load_next(_WEIGHTS, packed, flash=True)
    for half, word in enumerate(packed):
        if not (half and both_halves_fit):
            code.load_next(_INPUTS, values[: lanes * (1 + both_halves_fit)])
        code.widen(even, word, word)
        for lane in reversed(range(lanes)):
            multiply(half, lane, values[half * both_halves_fit * lanes + lane], [even, word])
