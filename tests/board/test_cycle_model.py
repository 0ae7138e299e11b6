"""The cycle model against sequences counted from the Cortex-M4's timing table."""

import struct
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from unicorn import arm_const

from stapes_agent.emulator.bare import run_function
from stapes_agent.emulator.cpu import Cpu
from stapes_agent.emulator.timings import NRF52840_TIMINGS
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
from stapes_firmware.image.linker import link
from stapes_firmware.toolchain import BuildError

NO_MISSES = replace(NRF52840_TIMINGS, cache_miss_wait=0)
FLASH_WORDS = (0x11111111, 0x22222222, 0x33333333, 0x44444444)


def function(body):
    """`body` starts on a word boundary, with r0 at RAM, r1 at FLASH_WORDS, r2 = 4 and Z clear."""
    lines = body.replace(";", "\n")
    return {
        "f.S": f"""
        .syntax unified
        .thumb
        .global f
        .thumb_func
        .balign 8
        f:  movw r1, :lower16:table
            movt r1, :upper16:table
            movs.w r2, #4
            nop.w
            {lines}
            bx lr
        .balign 4
        table: .word {", ".join(map(str, FLASH_WORDS))}
        """
    }


def run(body, timings=NO_MISSES, memory=bytes(64)):
    memory, cycles = run_function(function(body), "f", memory, timings)
    return memory, cycles - 7  # the refill into f, its first four instructions, and the bx


def cycles(body, timings=NO_MISSES):
    return run(body, timings)[1]


COUNTED = [
    ("", 0),
    # Arithmetic
    ("adds r3, r2, r2; lsls r3, #2; muls r3, r2; mla r3, r2, r2, r3", 4),
    ("smlad r3, r2, r2, r3; sxtb16 r3, r2; pkhbt r3, r2, r3; smlal r3, r4, r2, r2", 4),
    ("ssat r3, #8, r2; smmla r3, r2, r2, r3; bic r3, r3, #1; bfi r3, r2, #1, #2", 4),
    ("udiv r3, r2, r2; sdiv r3, r2, r2", 24),
    # Loads and stores, and which of them overlap
    ("ldr r3, [r0]", 2),
    ("ldr r3, [r0]; ldrh r4, [r0, #4]; ldrb r5, [r0, r2]", 4),
    ("ldr r3, [r0]; nop; ldr r4, [r0]", 5),
    ("str r0, [r0]; ldr r3, [r0]; ldr r4, [r3]", 5),
    ("ldr r3, [r0]; ldr r4, [r0, r3]", 4),
    ("ldr.w r3, [r0]; ldr.w r4, [r0]", 3),
    ("ldr.n r3, [r0]; ldr.w r4, [r0]", 4),
    ("ldr r3, [r0], #4; ldr r4, [r0, #4]!; ldr.w r5, [r0]", 6),
    ("ldr.w r3, [r0]; ldr r4, [r0], #4", 3),
    ("str r2, [r0]; strb r2, [r0, #1]; str r2, [r0], #4", 3),
    ("str r2, [r0, r2]", 2),
    ("ldr r3, [r0]; str r3, [r0, #4]", 3),
    ("ldr r3, [r0]; str r3, [r0, r2]", 3),
    ("str r2, [r0, r2]; ldr r3, [r0]", 4),
    ("adds r0, #4; ldr r3, [r0]", 4),
    ("adds r2, #4; str r3, [r0, r2]", 4),
    ("smull r3, r4, r3, r3; ldr r3, [r0, r4]", 4),
    ("cmp r0, #4; ldr r3, [r0]", 3),
    ("ldrd r3, r4, [r0]; strd r3, r4, [r0, #8]", 6),
    ("ldr.w r5, [r0]; ldrd r3, r4, [r0]; ldr.w r5, [r0]", 7),
    ("ldm r0, {r3-r9}; stm r0!, {r3-r5}; stmdb r0, {r3, r4}", 8 + 4 + 3),
    ("push {r4-r11}; pop {r4-r11}", 18),
    # Unaligned
    ("ldrh r3, [r0, #1]", 3),
    ("ldr r3, [r0, #2]", 3),
    ("ldr r3, [r0, #1]", 4),
    ("str r3, [r0, #3]", 3),
    ("ldrb r3, [r0, #1]; nop; ldrsh r3, [r0, #2]", 5),
    ("movs r2, #1; nop; ldr r3, [r0, r2, lsl #1]", 5),
    ("ldr r3, [r0], #1; nop; ldr r3, [r0, #-1]", 5),
    # Flash: two waits for each read
    ("ldr r3, [r1]", 4),
    ("ldrb r3, [r1]; ldrb r3, [r1, #1]", 7),
    ("ldr r3, [r2, r1]", 4),
    ("ldrd r3, r4, [r1]", 7),
    ("ldm r1, {r3-r6}", 13),
    ("ldr r3, [r1, #2]", 7),
    ("ldr r3, table", 5),
    ("str r1, [r0]; ldr r3, [r0]; ldr r3, [r3]", 7),
    # Branches
    ("beq 1f; nop; 1:", 2),
    ("cbz r2, 1f; nop; 1:", 2),
    ("bne 1f; nop; 1:", 3),
    ("b 1f; 1:", 3),
    ("b.n 1f; nop; nop; 1: nop.w", 5),
    ("b.n 1f; nop; 1: nop.w", 4),
    ("1: subs r2, #1; bne 1b", 4 * 2 + 3 * 2),
    ("push {lr}; bl 1f; pop {r3}; mov lr, r3; b 2f; 1: bx lr; 2:", 2 + 3 + 3 + 2 + 1 + 3),
    ("adr r3, 1f; adds r3, #1; push {r3, r4}; pop {r4}; push {r3}; pop {pc}; .balign 4; 1:", 13),
    ("adr r3, 1f; adds r3, #1; str r3, [r0]; ldr pc, [r0]; .balign 4; 1:", 3 + 5),
    ("tbb [pc, r2]; .byte 0, 0, 0, 0, 3, 0", 6 + 2),
    ("ldr r3, [r0]; 1: ldr r3, [r0]; subs r2, #1; bne 1b", 2 + 1 + 3 * 2 + 4 * 2 + 3 * 2),
    # IT: free after a 16-bit instruction. What it skips takes one cycle, and reads nothing.
    ("it ne; movne r3, #1", 2),
    ("nop; it ne; movne r3, #1", 2),
    ("it eq; moveq r3, #1", 2),
    ("it ne; ldrne r3, [r1]", 5),
    ("it eq; ldreq r3, [r1]", 2),
    ("itete eq; ldreq.w r3, [r1]; ldrne r3, [r1]; udiveq r3, r2, r2; addne r3, #1", 8),
    ("itttt eq; moveq r3, #1; moveq.w r3, #1; ldreq r3, [r1]; beq 1f; nop; 1:", 6),
    ("ite eq; moveq r3, #1; bne 1f; nop; 1:", 5),
    ("beq 1f; it eq; moveq r3, #1; 1:", 3),
    # FPU
    ("vmov s0, r2; vmov r3, s0; vmov r3, r4, d0; vmov s0, s1, r3, r4", 6),
    ("vadd.f32 s0, s1, s2; vmul.f32 s3, s1, s2", 2),
    ("vadd.f32 s0, s1, s2; vmul.f32 s3, s0, s2", 3),
    ("vfma.f32 s0, s1, s2; vdiv.f32 s3, s1, s2", 17),
    ("vldr s0, [r0]; vldr d1, [r0]; vldm r1, {s0-s3}; vpush {d8}; vpop {d8}", 2 + 3 + 13 + 6),
]


@pytest.mark.parametrize(("body", "expected"), COUNTED)
def test_counted_sequences(body, expected):
    assert cycles(body) == expected


def loop_misses(loop_bytes, turns):
    body = f"movs.w r2, #{turns}; nop.w; 1: .rept {loop_bytes // 4 - 2}; nop.w; .endr"
    body += "; subs.w r2, r2, #1; bne.w 1b"
    return (cycles(body, NRF52840_TIMINGS) - cycles(body)) / NRF52840_TIMINGS.cache_miss_wait


def test_a_loop_that_fits_the_cache_misses_once_for_each_line():
    assert loop_misses(2048, turns=1) == loop_misses(2048, turns=9) == 256 + 4


def test_a_longer_loop_misses_on_every_turn():
    assert loop_misses(4096, turns=9) - loop_misses(4096, turns=8) == 512
    assert loop_misses(2048 + 80, turns=9) - loop_misses(2048 + 80, turns=8) == 20


def test_loads_in_it_blocks_read_right_and_leave_no_condition_behind():
    memory, _ = run(
        "movs r4, #0; cmp r2, #4; itte eq; ldreq r3, [r1]; ldreq r5, [r1, #4]; ldrne r3, [r1, #8];"
        "b 1f; 1: adds r4, #1; adds r4, #1; adds r4, #1; stm r0, {r3-r5}"
    )
    assert struct.unpack_from("<3I", memory) == (FLASH_WORDS[0], 3, FLASH_WORDS[1])


CONDITIONAL_SUM = """
    movs r3, #0; movs r2, #64; mov r6, r0; cmp r2, #0
    1: it ne; addne r3, #1
    ldrb r4, [r0], #1; lsrs r4, #1; itte cs; ldrcs r5, [r1]; addcs r3, r5; subcc r3, #7
    subs r2, #1; it ne; bne 1b; str r3, [r6]
"""


@pytest.mark.parametrize("seed", range(3))
def test_flash_waits_follow_the_data_through_it_blocks(seed):
    data = np.random.default_rng(seed).integers(0, 256, 64, np.uint8)
    odd = int((data & 1).sum())
    memory, with_waits = run(CONDITIONAL_SUM, memory=data.tobytes())
    _, without = run(CONDITIONAL_SUM, replace(NO_MISSES, flash_read_wait=0), data.tobytes())
    assert with_waits - without == 2 * odd
    assert struct.unpack_from("<I", memory)[0] == (64 + odd * 0x11111111 - 7 * (64 - odd)) % 2**32


def test_pausing_changes_neither_the_result_nor_the_count():
    program = link(function(CONDITIONAL_SUM), ["f.S"], "f", stack_bytes=0)
    end = 0x8000

    def finish(slice_cycles):
        with closing(Cpu(program.flash)) as cpu:
            cpu.engine.mem_write(NRF52840.ram_start, bytes(range(64)))
            cpu.engine.reg_write(arm_const.UC_ARM_REG_R0, NRF52840.ram_start)
            cpu.engine.reg_write(arm_const.UC_ARM_REG_LR, end | 1)
            cpu.jump(program.entry_address)
            for slices in range(1, 1000):
                cpu.run(slice_cycles, until=end)
                if cpu.pc == end:
                    return slices, cpu.cycles, cpu.engine.mem_read(NRF52840.ram_start, 4)
        pytest.fail("it never returned")

    whole, sliced = finish(10**6), finish(1)
    assert whole[0] == 1 and sliced[0] >= 64
    assert whole[1:] == sliced[1:]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("adds r0, #2; ldrd r3, r4, [r0]", "unaligned"),
        ("adds r0, #2; strd r3, r4, [r0]", "unaligned"),
        ("adds r0, #3; ldm r0!, {r3, r4}", "unaligned"),
        ("adds r0, #10; stmdb r0, {r3, r4}", "unaligned"),
        ("adds r0, #1; vstm r0, {s0, s1}", "unaligned"),
        ("adds r0, #1; stm r0, {r3, r4}", "unaligned"),
        ("adds r0, #2; vldr s0, [r0]", "unaligned"),
        ("adds r0, #2; itt ne; ldmne r0, {r3, r4}; movne r3, #1", "unaligned"),
        ("ldr r3, [r0, #64]", "bad data address .0x20040000. at 0x00000010"),
        ("str r3, [r1]", "bad data address"),
        ("adds r0, #1; bx r0", "bad fetch"),
        ("udf #0", "undefined instruction at 0x00000010"),
        (".word 0xffffffff", "undefined instruction"),
        ("1: b 1b", "did not return"),
    ],
)
def test_what_a_chip_faults_on_is_a_fault(body, cause):
    with pytest.raises(JobError, match=cause) as caught:
        run_function(function(body), "f", bytes(64), max_cycles=100_000)
    assert caught.value.kind is FailureKind.MODEL_FAULT


def test_too_much_memory_is_refused():
    with pytest.raises(JobError) as caught:
        run_function(function(""), "f", bytes(NRF52840.ram_bytes))
    assert caught.value.kind is FailureKind.TOO_LARGE


def test_a_missing_entry_is_named():
    with pytest.raises(BuildError, match="absent"):
        run_function(function(""), "absent", b"")


def test_copying_and_filling_agree_with_python():
    source = """
        #include <stdint.h>
        #include <string.h>
        void f(uint8_t *memory) {
            uint8_t *data = memory + 4 * 300;
            for (uint8_t *job = memory; job < data; job += 4) {
                if (job[0] == 0) memmove(data + job[1], data + job[2], job[3]);
                if (job[0] == 1) memcpy(data + job[1], data + 100 + job[2], job[3]);
                if (job[0] == 2) memset(data + job[1], job[2], job[3] / 8);
            }
        }
    """
    rng = np.random.default_rng(0)
    jobs = rng.integers(0, (3, 40, 40, 40), (300, 4)).tolist()
    data = bytearray(rng.bytes(200))
    memory, _ = run_function({"f.c": source}, "f", np.uint8(jobs).tobytes() + data)
    for kind, to, other, count in jobs:
        new = [data[other:][:count], data[100 + other :][:count], [other] * (count // 8)][kind]
        data[to : to + len(new)] = new
    assert memory[1200:] == data
