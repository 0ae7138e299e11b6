"""What the cycle model charges, as data. docs/firmware.md gives the sources and assumptions."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Timings:
    """Cycles, except where a name says bytes. Whatever is not listed takes one."""

    divide: int = 12  # 2 to 12, by the operands
    load: int = 2
    store_immediate_offset: int = 1
    store_register_offset: int = 2
    overlap_saving: int = 1  # for a load or store right after a load
    overlap_after_writeback: bool = False  # after `ldr r0, [r1], #4`; the sources disagree
    overlap_off_word_boundary: bool = False  # for a 32-bit opcode there
    literal_penalty: int = 1
    address_penalty: int = 1  # the instruction before computed the address
    refill: int = 2  # 1 to 3, after any taken branch
    split_target_penalty: int = 1  # the target is a 32-bit opcode off a word boundary
    load_pc: int = 3  # before the refill
    table_branch: int = 4  # before the refill
    special_register: int = 2
    barrier: int = 4
    float_multiply_add: int = 3
    float_divide: int = 14
    float_move_pair: int = 2
    float_result_penalty: int = 1  # the instruction before computed an operand
    half_aligned_penalty: int = 1  # an odd halfword, or a word at a halfword boundary
    odd_word_penalty: int = 2
    flash_read_wait: int = 2  # for each word of data
    cache_miss_wait: int = 3  # for each line
    uncached_fetch_wait: int = 2  # for each word of code, with the cache off
    cache_bytes: int = 2048  # direct-mapped; a power of two
    cache_line_bytes: int = 8  # a power of two


NRF52840_TIMINGS = Timings()

# Generated code is straight and loads in runs; CMSIS-NN's branches more and loads word by word.
_UNKIND_CORE = Timings(
    overlap_saving=0,
    refill=1,
    split_target_penalty=0,
    address_penalty=0,
    literal_penalty=0,
    divide=2,
    half_aligned_penalty=2,
    odd_word_penalty=3,
)
PESSIMISTIC_TIMINGS = (
    replace(_UNKIND_CORE, flash_read_wait=0, cache_miss_wait=0),
    replace(_UNKIND_CORE, flash_read_wait=3, cache_miss_wait=6),
)
"""Each assumption turned against the compiled engine. Which flash hurts it more depends on the
model, so there are both."""
