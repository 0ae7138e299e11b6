"""Runs one pass of a convolution from a descriptor, so that layers can share their kernels.

A pass covers consecutive output pixels in *strips*. For each strip, a gather routine widens the
inputs to 16 bits, and a product routine makes all the channels from them. A strip is `lanes` runs
of `tiles` pixels each; a *tile* is one pixel from each lane. Inputs come in *quads*: 4 values of
each lane, as `lanes` words with values 0 and 2, and then `lanes` words with values 1 and 3.
Packed routines have quads of their own; see `packed.py`.
"""

from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

from stapes_firmware.compiler.m4.code import (
    ARENA_SLOT,
    FIRST_FREE_SLOT,
    REFILL_CYCLES,
    REGISTERS,
    Code,
    slot,
)

NEXT_STRIP = ".Lnext_strip"  # where a product routine goes when it is done


class Slot(IntEnum):
    """The stack frame. All up to RETURN are a copy of the descriptor."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return FIRST_FREE_SLOT + 4 * count

    # Offsets into the arena, which become addresses.
    SOURCE = auto()
    STRIP_OUTPUT = auto()  # of the group of channels that is made first, which is the last
    INPUTS = auto()
    STAGE = auto()
    DOT_END = auto()  # where the inputs end, or the staged weights
    # Addresses in flash.
    WEIGHTS = auto()
    GATHER = auto()
    PRODUCT = auto()
    DOT_ENTRY = auto()  # into the unrolled loop, so that its first lap takes the odd quads
    # Counts, and distances in bytes.
    STRIPS = auto()
    STRIP_STEP = auto()
    LANE_STEP = auto()
    TILE_STEP = auto()
    GROUPS = auto()
    QUADS = auto()
    CHUNKS = auto()
    ENTRY_SKEW = auto()  # how far the first lap's offsets are past its pointers
    TILES_STEP = auto()
    ZERO_POINT = auto()
    TILE_SKIP = auto()  # from the end of one tile's inputs, or if packed their start, to the next
    RUNS = auto()
    RUN_QUADS = auto()
    RUN_SKIP = auto()
    LANE_PITCH = auto()
    # Working state.
    RETURN = auto()
    OUTPUT = auto()
    OUTPUT_END = auto()
    GROUPS_LEFT = auto()
    NEXT_WEIGHTS = auto()


FRAME_BYTES = max(Slot) + 4
_DESCRIPTOR = [field for field in Slot if field < Slot.RETURN]
_RELOCATED = _DESCRIPTOR.index(Slot.WEIGHTS)
DESCRIPTOR_BYTES = 4 * len(_DESCRIPTOR)


Fields = dict[Slot, int | str]


class Strip(NamedTuple):
    """The work that a product routine is given at a time."""

    quads: int  # of each pixel
    channels: int
    tiles: int
    tile_quads: int  # from one tile's inputs to the next one's


@cache
def runner() -> tuple[Code, float, float]:
    """The routine, its cycles for each pass, and those for each strip."""
    code = Code("run_pass")
    *data, arena, frame, descriptor = REGISTERS
    code.load(arena, slot(ARENA_SLOT))
    code.add(descriptor, -1)  # the descriptor follows the call; drop the Thumb bit
    code.add(frame, FIRST_FREE_SLOT, "sp")
    for start in range(0, len(_DESCRIPTOR), len(data)):
        batch = data[: len(_DESCRIPTOR) - start]
        code.load_next(descriptor, batch, flash=True)
        for register in batch[: max(_RELOCATED - start, 0)]:
            code.op(f"add.w {register}, {register}, {arena}")
        code.store_next(frame, batch)
    code.add(descriptor, 1)
    code.store(descriptor, slot(Slot.RETURN))
    per_pass = code.take_cycles()
    strip = code.place(code.new_label())
    code.jump_through(Slot.GATHER)
    code.place(NEXT_STRIP)
    code.load_slots(("r0", Slot.STRIP_OUTPUT), ("r1", Slot.STRIP_STEP), ("r2", Slot.STRIPS))
    code.op("add.w r0, r0, r1")
    code.op("subs.w r2, r2, #1")
    code.store("r0", slot(Slot.STRIP_OUTPUT))
    code.store("r2", slot(Slot.STRIPS))
    code.branch("ne", strip)
    per_strip = code.take_cycles()
    code.jump_through(Slot.RETURN)
    return code, per_pass + code.take_cycles(), per_strip


def call_pass(code: Code, fields: Fields) -> None:
    code.op(f"bl {runner()[0].name}", 1 + REFILL_CYCLES)
    code.lines.append(f".word {', '.join(str(fields.get(field, 0)) for field in _DESCRIPTOR)}")
    code.size_bytes += DESCRIPTOR_BYTES
