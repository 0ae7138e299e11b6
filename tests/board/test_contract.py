"""What every board must do: the emulated one, the real-board class on the rig, and hardware.

pytest tests/board/test_contract.py -k hardware --board-port /dev/ttyACM0 [--board-meter SERIAL]
"""

from contextlib import closing

import pytest

from board.candidates import sampled
from board.fake_model import clips_and_logits, fake_image
from board.rig.usb import plugged_in, setup_of
from stapes_agent.boards import EmulatedBoard
from stapes_agent.hardware import usb
from stapes_agent.hardware.board import RealBoard
from stapes_agent.hardware.setup import BoardSetup
from stapes_agent.measure import check_board, measure_image
from stapes_core.errors import FailureKind, JobError

CLIPS, LOGITS = clips_and_logits()
BUSY = "for (volatile int i = 10000; i--;) {}"  # long enough for a meter to see


@pytest.fixture(scope="module", params=["emulated", "rig", "hardware"])
def board(request):
    if request.param == "emulated":
        with closing(EmulatedBoard()) as board:
            yield board
    elif request.param == "rig":
        with plugged_in() as rig, closing(RealBoard(setup_of(rig.add_kit(metered=True)))) as board:
            yield board
    elif port := request.config.getoption("--board-port"):
        serial, number = usb.probe_at(port)
        meter = request.config.getoption("--board-meter")
        setup = BoardSetup(probe_serial=serial, port_number=number, meter_serial=meter)
        with usb.reserved(setup), closing(RealBoard(setup)) as board:
            yield board
    else:
        pytest.skip("no board was given with --board-port")


def run(board, image, clips=CLIPS, logits=LOGITS):
    return measure_image(board, image, clips, logits, expected_cycles=1)


def test_it_passes_the_self_test_and_names_the_origin_of_each_figure(board):
    figures = check_board(board)
    assert figures.origin.latency == ("measured" if board.real else "modelled")
    assert figures.origin.energy == ("measured" if board.meter else "modelled")
    assert (figures.latency_spread_ms is not None) == board.real


def test_a_candidate_gives_the_hosts_logits_and_about_the_emulators_figures(board):
    with closing(EmulatedBoard()) as emulator:
        modelled = sampled(0).measure(emulator)
    found = sampled(0).measure(board)
    for exact in ("flash_bytes", "ram_bytes", "peak_stack_bytes", "build"):
        assert getattr(found, exact) == getattr(modelled, exact)
    assert found.cycles == pytest.approx(modelled.cycles, rel=0.3)
    assert 0.5 < found.energy_mj / modelled.energy_mj < 2
    assert (found.latency_spread_ms or 0) < 0.01 * found.latency_ms


def test_the_stacks_peak_is_measured(board):
    deep = fake_image(f"volatile char a[600]; for (int i = 600; i--;) a[i] = 1; {BUSY}")
    assert 600 < run(board, deep).peak_stack_bytes < 800


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        (
            "*(volatile int *)0x30000000",
            FailureKind.MODEL_FAULT,
            r"faulted at 0x000\w{5}: a bad data address \(0x30000000\)",
        ),
        ('for (;;) __asm__("")', FailureKind.MODEL_FAULT, "a hang"),
        ("model->logits[4]++", FailureKind.OUTPUT_MISMATCH, "logit 4"),
    ],
)
def test_a_bad_model_is_not_blamed_on_the_board(board, code, kind, message):
    with pytest.raises(JobError, match=message) as caught:
        run(board, fake_image(code))
    assert caught.value.kind is kind


def test_it_gives_the_same_cycles_after_all_that_and_after_being_closed(board):
    before = run(board, fake_image(BUSY))
    board.close()
    assert run(board, fake_image(BUSY)).cycles == pytest.approx(before.cycles, rel=0.001)
