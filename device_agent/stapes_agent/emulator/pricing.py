"""Prices each instruction once, as far as its price does not depend on registers or the cache."""

import struct

from stapes_agent.emulator.decode import PC, Instruction, Kind, decode, opcode_bytes
from stapes_agent.emulator.timings import Timings

PRICE = struct.Struct("<9Bxh4x")
"""`price_t` in cycle_hook.c, as are the flags below."""

BRANCHES, _MAY_FALL_THROUGH, _READS, _WRITES, _NEEDS_ALIGNMENT, _USES_FPU, _UNDEFINED = (
    1 << bit for bit in range(7)
)
_NO_REGISTER = 0xFF
_FLOAT_RESULTS = (Kind.FLOAT_ARITHMETIC, Kind.FLOAT_MULTIPLY_ADD, Kind.FLOAT_DIVIDE)
_READING = (Kind.LOAD, Kind.LOAD_MANY, Kind.TABLE_BRANCH)


def price_run(flash: bytes, address: int, prices: memoryview, timings: Timings) -> None:
    """Fills `prices` (one for each halfword of flash) from `address` to the next branch.

    An instruction has two prices: one when it is branched to, and one when it follows its
    neighbour in memory. So the run also prices anew the start of an earlier run that it meets.
    """
    previous = None
    while True:
        size_bytes = opcode_bytes(int.from_bytes(flash[address : address + 2], "little"))
        slot = address // 2 * PRICE.size
        was_priced = prices[slot] != 0
        instruction = decode(flash[address : address + size_bytes])
        if instruction is None:
            PRICE.pack_into(prices, slot, size_bytes, _UNDEFINED, *[0] * 8)
            return
        alone = _cycles(instruction, timings)
        in_sequence = alone
        if previous:
            in_sequence += _neighbour_effect(previous, instruction, address, timings)
        PRICE.pack_into(prices, slot, *_price(instruction, alone, in_sequence))
        if was_priced or instruction.branches:
            return
        previous = instruction
        address += size_bytes


def _price(instruction: Instruction, alone: int, in_sequence: int) -> tuple[int, ...]:
    kind, access = instruction.kind, instruction.access
    flags = (
        BRANCHES * instruction.branches
        | _MAY_FALL_THROUGH * instruction.may_fall_through
        | _USES_FPU * instruction.uses_fpu
        | _NEEDS_ALIGNMENT * (kind in (Kind.LOAD_MANY, Kind.STORE_MANY))
    )
    if access is None:
        return instruction.size_bytes, flags, alone, in_sequence, 0, 0, 0, 0, 0, 0
    flags |= _READS if kind in _READING else _WRITES
    index = _NO_REGISTER if access.index is None else access.index
    where = access.base, index, access.shift, access.item_bytes, access.count, access.offset
    return instruction.size_bytes, flags, alone, in_sequence, *where


def _cycles(instruction: Instruction, timings: Timings) -> int:
    """With no neighbour, no wait states, and no refill after a branch."""
    kind, access = instruction.kind, instruction.access
    if access is None:
        return {
            Kind.DIVIDE: timings.divide,
            Kind.SPECIAL_REGISTER: timings.special_register,
            Kind.BARRIER: timings.barrier,
            Kind.FLOAT_MOVE_PAIR: timings.float_move_pair,
            Kind.FLOAT_MULTIPLY_ADD: timings.float_multiply_add,
            Kind.FLOAT_DIVIDE: timings.float_divide,
        }.get(kind, 1)
    if kind is Kind.TABLE_BRANCH:
        return timings.table_branch
    if kind is Kind.STORE:
        indexed = access.index is not None
        return timings.store_register_offset if indexed else timings.store_immediate_offset
    literal = timings.literal_penalty if access.base == PC else 0
    if kind is Kind.LOAD:
        return (timings.load_pc if instruction.branches else timings.load) + literal
    return 1 + access.count + literal


def _neighbour_effect(
    previous: Instruction, instruction: Instruction, address: int, timings: Timings
) -> int:
    if instruction.kind is Kind.IF_THEN:
        return -1 if previous.size_bytes == 2 and previous.access is None else 0
    if previous.kind in _FLOAT_RESULTS and previous.results & instruction.operands:
        return timings.float_result_penalty
    access = instruction.access
    if access is None:
        return 0
    if access.base in previous.results or access.index in previous.results:
        return timings.address_penalty if previous.access is None else 0
    return -timings.overlap_saving if _overlaps(previous, instruction, address, timings) else 0


def _overlaps(
    previous: Instruction, instruction: Instruction, address: int, timings: Timings
) -> bool:
    if previous.kind is not Kind.LOAD or not previous.access or not instruction.access:
        return False
    if previous.access.writes_back and not timings.overlap_after_writeback:
        return False
    if instruction.size_bytes == 4 and address % 4 and not timings.overlap_off_word_boundary:
        return False
    if instruction.kind is Kind.STORE:
        return instruction.access.index is not None  # the other store takes one cycle anyway
    return instruction.kind is Kind.LOAD and not instruction.branches
