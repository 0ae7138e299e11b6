"""Whatever goes wrong on a board has a type and a cause, and the board works afterwards."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from board.fake_model import clips_and_logits, fake_image
from stapes_agent.boards import EmulatedBoard
from stapes_agent.emulator.chip import Chip
from stapes_agent.measure import measure_image
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_firmware.image.linker import link
from stapes_firmware.image.registers import register_addresses

CLIPS, LOGITS = clips_and_logits()
HANG = 'for (;;) __asm__("")'


@pytest.fixture
def board():
    with closing(EmulatedBoard()) as board:
        yield board


def run(board, image=None, clips=CLIPS, logits=LOGITS, expected_cycles=1):
    return measure_image(board, image or fake_image(), clips, logits, expected_cycles)


def poke(name, value):
    return f"*(volatile uint32_t *){register_addresses()[name]:#x} = {value};"


STOP_TIMER = poke("TIMER0_TASKS_SHUTDOWN", 1)
STOP_UARTE = (
    poke("UARTE0_TASKS_STOPRX", 1) + poke("UARTE0_TASKS_STOPTX", 1) + poke("UARTE0_ENABLE", 0)
)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("*(volatile int *)0x30000000 = 1", r"at 0x0000\w+: a bad data address \(0x30000000\)"),
        ("*(volatile int *)0x100 = 1", r"a bad data address \(0x00000100\)"),
        ('__asm__("cmp r0, r0; ittt eq; ldreq r0, [%0]; nopeq; nopeq" :: "r"(0x30000000) : "r0")',
         r"at 0x0000\w+: a bad data address \(0x30000000\)"),
        ('__asm__("cmp r0, r0; itee eq; ldreq r0, [%0]; nopne; nopne" :: "r"(0x30000000) : "r0")',
         r"at 0x0000\w+: a bad data address \(0x30000000\)"),
        ("((void (*)(void))0x20001001)()", "at 0x20001000: a jump to a bad address"),
        ("((void (*)(void))0xffffffff)()", "faulted"),
        ("((void (*)(void))0x80001)()", "at 0x00080000: an undefined instruction"),
        ("__builtin_trap()", "an undefined instruction"),
        ('__asm__("ldrd r0, r1, [%0]" :: "r"(0x20001002) : "r0", "r1")', "an unaligned access"),
        (poke("SCB_CPACR", 0) + '__asm__ volatile("vmov s0, r0")', "the FPU while it is off"),
        ("volatile char a[2000]; for (int i = 2000; i--;) a[i] = 1", "a stack overflow"),
        ("*(volatile int *)0x20000000 = 1", "all of its 1024 bytes of stack"),
        (HANG, "no answer to 5 RUN requests"),
        ("return NULL", "refused the RUN request"),
        ("*(volatile int *)0x40002ffc = 1", "0x40002ffc: no known register"),
        (poke("UICR_APPROTECT", 0), "wrote to UICR_APPROTECT"),
        (poke("UARTE0_ENABLE", 0), "disabled the UARTE before stopping it"),
        (STOP_UARTE, "before enabling it"),
        (STOP_UARTE + poke("UARTE0_TASKS_STOPRX", 1), "stopped the UARTE while it was disabled"),
        (poke("TIMER0_PRESCALER", 1), "set the timer up while it was running"),
        (STOP_TIMER + poke("TIMER0_BITMODE", 0) + poke("TIMER0_TASKS_START", 1), "32 bits wide"),
        (STOP_TIMER + poke("P0_OUTSET", 8), "moved the marker while the UARTE"),
        (STOP_UARTE + poke("P0_OUTSET", 8), "moved the marker while the UARTE or the timer"),
        (poke("P0_PIN_CNF3", 0) + poke("P0_OUTSET", 8), "before making its pin an output"),
        (poke("DWT_CYCCNT", "1 << 30"), r"cycle counter gives [\d,]+ cycles, but the timer"),
        (STOP_UARTE + "__builtin_trap()", "an undefined instruction"),
        (poke("UARTE0_PSEL_TXD", 7), "pins while it was enabled"),
        (poke("UARTE0_TXD_PTR", 64) + poke("UARTE0_TASKS_STARTTX", 1), "DMA at 0x00000040"),
        (poke("UARTE0_RXD_PTR", 64) + poke("UARTE0_TASKS_STARTRX", 1), "DMA at 0x00000040"),
    ],
)  # fmt: skip
def test_a_fault_names_its_cause_and_spares_the_next_image(board, code, message):
    before = run(board)
    with pytest.raises(JobError, match=message) as caught:
        run(board, fake_image(code))
    assert caught.value.kind is FailureKind.MODEL_FAULT
    assert run(board) == before


def test_one_wrong_logit_of_the_last_clip_is_a_mismatch(board):
    logits = LOGITS.copy()
    logits[-1, -1] ^= 1
    with pytest.raises(JobError, match=r"clip 1: 1 of 5 logits differ.* logit 4 is") as caught:
        run(board, logits=logits)
    assert caught.value.kind is FailureKind.OUTPUT_MISMATCH


def test_cycles_are_the_most_over_the_clips(board):
    image = fake_image("for (volatile int i = model->logits[1] + 128; i--;) {}")
    clips, logits = clips_and_logits(4)
    each = [run(board, image, clips[[i]], logits[[i]]).cycles for i in range(4)]
    assert len(set(each)) == 4
    assert run(board, image, clips, logits).cycles == max(each)
    assert run(board, image, clips[::-1], logits[::-1]).cycles == max(each)


def test_the_cycle_counter_reads_the_model(board):
    def cycles(turns):
        loop = '__asm__ volatile(".balign 4; 1: subs %0, #1; bne 1b" : "+l"(turns) :: "cc")'
        image = fake_image(f"int turns = start; {loop}", f"volatile int start = {turns};")
        return run(board, image).cycles

    assert cycles(1001) - cycles(1) == 1000 * 4


def test_a_register_read_in_an_it_block_leaves_no_condition_behind(board):
    code = """int sum = 0, value;
        __asm__ volatile("cmp r0, r0; itee eq; ldreq %1, [%2]; nopne; nopne; b 1f;"
                         "1: adds %0, #1; adds %0, #1; adds %0, #1"
                         : "+l"(sum), "=&l"(value) : "l"(0xE0001004) : "cc");
        model->logits[1] += sum - 3"""
    assert run(board, fake_image(code)).cycles > 0


@pytest.mark.parametrize(
    ("clips", "logits"),
    [
        (CLIPS[:0], LOGITS[:0]),
        (CLIPS, LOGITS[:1]),
        (CLIPS[:, 1:], LOGITS),
        (CLIPS, LOGITS[:, 1:]),
        (CLIPS / 32768, LOGITS),
    ],
)
def test_bad_clips_are_not_blamed_on_the_board(board, clips, logits):
    with pytest.raises(StapesError) as caught:
        run(board, clips=clips, logits=logits)
    assert not isinstance(caught.value, JobError)


@pytest.mark.parametrize(
    ("definition", "memory"),
    [("volatile char big[256 << 10];", "RAM"), ("const char big[1 << 20] = {1};", "flash")],
)
def test_an_image_that_does_not_fit_is_too_large(definition, memory):
    with pytest.raises(JobError, match=f"bytes of {memory}") as caught:
        fake_image("model->logits[0] += big[model->taken]", definition)
    assert caught.value.kind is FailureKind.TOO_LARGE


def test_static_constructors_are_refused_since_nothing_would_run_them():
    with pytest.raises(StapesError, match="static constructors"):
        fake_image("", "__attribute__((constructor)) void early(void) { zero = 1; }")


@pytest.mark.parametrize(
    ("code", "cause"), [("udf #0", "undefined instruction"), ("vmov s0, r0; b .", "fpu off")]
)
def test_a_fault_at_reset_and_again_in_its_handler_is_a_lockup(code, cause):
    source = (
        f'.section .vectors, "ax"\n.word 0x20000400, f, f, f\n.global f\n.thumb_func\nf: {code}'
    )
    chip = Chip(link({"f.S": source}, ["f.S"], "f", 0).flash, device_id=1)
    with closing(chip), pytest.raises(JobError, match=f"locked up.*{cause}"):
        chip.run(1000)


@pytest.mark.parametrize("delay_s", [0.01, 0.02, 0.03, 0.05])
def test_ctrl_c_is_never_lost(board, delay_s):
    polling = fake_image("for (;;) *(volatile int *)0xE0001004")
    timer = threading.Timer(delay_s, os.kill, (os.getpid(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        run(board, polling)
    timer.join()
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert run(board).cycles > 0


def test_boards_in_threads_agree(board):
    def cycles(_):
        with closing(EmulatedBoard()) as own:
            return run(own).cycles

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(cycles, range(12))) == {run(board).cycles}


def test_nothing_piles_up(board):
    def usage():
        process = psutil.Process()
        return process.memory_info().rss, process.num_threads(), len(process.open_files())

    for _ in range(10):
        run(board)
    gc.collect()
    rss_before, *handles_before = usage()
    for _ in range(100):
        run(board)
    gc.collect()
    rss, *handles = usage()
    assert rss - rss_before < 2 << 20
    assert all(now <= before for now, before in zip(handles, handles_before, strict=True))
