"""The real-board class on the rig, with each fault that a bench can have."""

import itertools
from contextlib import ExitStack, closing

import numpy as np
import pytest
from serial.tools import list_ports

from board.candidates import sampled
from board.fake_model import clips_and_logits, fake_image
from board.rig.kit import ERASED
from board.rig.meter import RUNNING_UA
from board.rig.usb import setup_of
from end_to_end.commands import wait_for
from stapes_agent.boards import EmulatedBoard
from stapes_agent.emulator.chip import Chip
from stapes_agent.faults import BoardError, CrashError
from stapes_agent.hardware import flasher
from stapes_agent.hardware.board import RealBoard
from stapes_agent.hardware.flasher import LockedError
from stapes_agent.hardware.ppk2 import Ppk2Meter
from stapes_agent.hardware.usb import present_port
from stapes_agent.hardware.wear import WearLedger, WornOutError
from stapes_agent.measure import check_board, measure_image
from stapes_firmware.image.self_test import self_test

CLIPS, LOGITS = clips_and_logits()


@pytest.fixture
def board_of(rig):
    with ExitStack() as exits:
        yield lambda kit, **options: exits.enter_context(
            closing(RealBoard(setup_of(kit, **options)))
        )


def run(board, image=None):
    return measure_image(board, image or fake_image(), CLIPS, LOGITS, expected_cycles=1)


def emulated(measure):
    with closing(EmulatedBoard()) as board:
        return measure(board)


def misread_clips(flash):
    starts = [clip[0] for clip in (*CLIPS, *self_test()[1])]
    flash[::4096][np.isin(flash.view(np.int16)[::2048], starts)] ^= 0x10
    return flash


def counted(kit):
    return WearLedger(kit.device_id, budget=1).erases


def test_erases_are_counted_first_and_no_page_is_written_twice(rig, board_of):
    kit, counted_first = rig.add_kit(ports=2), []
    kit.before_erase = lambda page: counted_first.append(counted(kit)[page] > kit.erases[page])
    board, images = board_of(kit), [fake_image(f"zero = {n}; zero = 0") for n in range(3)]
    for image in [*images, images[0]]:
        figures = run(board, image)
    assert figures.origin.model_dump() == {"latency": "measured", "energy": "modelled"}
    assert counted_first == [True] * 6  # the launcher, two clips and three images
    assert counted(kit).tolist() == kit.erases.tolist()
    assert kit.erases.max() == 1
    assert kit.tally["line bytes"] < CLIPS.nbytes
    assert kit.uicr_approtect == ERASED


def test_a_metered_candidate_has_the_emulators_cycles_and_its_currents_energy(rig, board_of):
    kit = rig.add_kit(metered=True)
    ledger = WearLedger(kit.device_id, budget=9)
    ledger.count_erases(range(200))  # so that its addresses need more than 16 bits
    found = sampled(2).measure(board_of(kit, supply_v=1.8))
    assert kit.gpregret == 200
    assert found.cycles == emulated(sampled(2).measure).cycles
    assert found.energy_mj == pytest.approx(1.8 * RUNNING_UA * found.latency_ms / 1e6, rel=0.01)
    assert kit.meter.highest_output_mv == 1800


def test_clips_with_no_room_in_flash_cross_a_noisy_line(rig, board_of):
    kit, rng, spoiled = rig.add_kit(metered=True), np.random.default_rng(0), []
    WearLedger(kit.device_id, budget=1).count_erases(range(2, 256))

    def spoil(data):
        spoiled.append(len(data))
        if len(spoiled) in (9, 30):
            return data[:3] + data[4:]
        return b"AT+GCAP\r" + rng.bytes(5) + data if rng.random() < 0.2 else data

    kit.spoil = spoil
    found = run(board_of(kit, erase_budget=1))
    assert found.cycles == emulated(run).cycles
    assert found.origin.energy == "measured"
    assert kit.tally["line bytes"] > CLIPS.nbytes
    assert np.median(spoiled) <= 64


def test_the_spread_of_repeated_runs_is_reported(rig, board_of):
    image = fake_image("for (volatile int i = 1000 * ++runs; i--;) {}", "int runs;")
    found = measure_image(board_of(rig.add_kit()), image, CLIPS[:1], LOGITS[:1], 1)
    first = emulated(lambda board: measure_image(board, image, CLIPS[:1], LOGITS[:1], 1))
    assert found.latency_spread_ms == pytest.approx(2 * (found.latency_ms - first.latency_ms), 0.01)


def test_it_survives_unplugging_and_a_port_that_changes_name(rig, board_of):
    kit = rig.add_kit(metered=True)
    board, old_ports = board_of(kit), kit.ports
    kit.spoil = lambda data: kit.unplug() or data
    with pytest.raises(BoardError, match="unplugged"):
        run(board)
    kit.spoil = bytes
    kit.plug_in()
    assert kit.ports != old_ports
    assert run(board).cycles == emulated(run).cycles
    kit.meter.unplug()
    kit.meter.plug_in()
    board.meter.power_on()
    wait_for(lambda: kit.powered)
    assert run(board).origin.energy == "measured"


def test_a_device_that_leaves_during_a_scan_of_the_ports_does_no_harm(rig, monkeypatch):
    kit, scans = rig.add_kit(metered=True), itertools.count()
    # As pyserial does, when a file in /sys has gone.
    monkeypatch.setattr(
        list_ports, "comports", lambda: rig.comports() if next(scans) % 2 else int(None)
    )
    assert present_port(setup_of(kit)) == kit.ports[0]
    with closing(Ppk2Meter(kit.meter.serial, 3.0)) as meter:
        meter.power_on()


def test_a_sick_board_is_not_blamed_on_the_model(rig, board_of, monkeypatch):
    kit = rig.add_kit()
    board = board_of(kit)
    kit.misread = misread_clips
    with pytest.raises(BoardError, match=r"self-test.*logits differ"):
        run(board)
    kit.misread, kit.spoil = np.asarray, lambda _: b""
    monkeypatch.setattr(board, "line_timeout_s", 0.01)
    with pytest.raises(BoardError, match=r"self-test.*a dead line"):
        run(board)


def test_a_fault_gives_its_address_and_the_images(rig, board_of):
    with pytest.raises(
        CrashError, match=r"faulted at 0x0000(\w)\w{3}: .* began at 0x0000(?:\1)000"
    ):
        run(board_of(rig.add_kit()), fake_image("__builtin_trap()"))


def test_a_fault_that_passes_is_nobodys(rig, board_of):
    kit = rig.add_kit()

    def misread_once(flash):
        if kit.gpregret:
            kit.misread = np.asarray
            return misread_clips(flash)
        return flash

    kit.misread = misread_once
    assert run(board_of(kit)).cycles == emulated(run).cycles
    assert kit.misread is np.asarray


def test_another_chip_or_image_on_the_port_is_noticed(rig, board_of, monkeypatch):
    kit = rig.add_kit()
    board = board_of(kit)
    with monkeypatch.context() as patch:
        patch.setattr("board.rig.kit.Chip", lambda flash, _, **rest: Chip(flash, 7, **rest))
        with pytest.raises(BoardError, match="0000000000000007 is on the port"):
            check_board(board)
    kit.misread = lambda _: np.frombuffer(fake_image().flash, np.uint8)
    with pytest.raises(BoardError, match=f"runs image {fake_image().id.hex()}"):
        check_board(board)


def test_pages_that_do_not_take_their_content_are_found_and_left(rig, board_of):
    kit = rig.add_kit()
    kit.dead_pages = {1, 255}  # the first choices for an image, and for a clip
    board = board_of(kit)
    assert run(board).cycles == emulated(run).cycles
    assert (kit.erases[1], kit.erases[255], kit.gpregret) == (1, 1, 2)


@pytest.mark.parametrize("tool", ["pyocd", "nrfutil"])
def test_a_locked_chip_is_left_alone_until_it_is_recovered(rig, board_of, tool):
    kit = rig.add_kit(locked=True)
    kit.flash[5000] = 42
    board = board_of(kit, flasher=tool)
    with pytest.raises(LockedError, match="device-agent recover"):
        board.flash(fake_image())
    assert (kit.flash[5000], kit.uicr_approtect, kit.erases.sum()) == (42, ERASED, 0)
    board.recover()
    assert run(board).cycles == emulated(run).cycles
    assert counted(kit).tolist() == kit.erases.tolist()
    kit.power(False)
    kit.power(True)
    assert not kit.locked


def test_a_chip_that_is_locked_between_images_is_left_alone_too(rig, board_of):
    kit = rig.add_kit()
    board = board_of(kit)
    board.flash(fake_image())
    kit.locked, erases = True, kit.erases.sum()
    with pytest.raises(LockedError):
        board.flash(fake_image())
    assert kit.erases.sum() == erases


def test_a_probe_that_hangs_meets_its_deadline(rig, board_of, monkeypatch):
    kit = rig.add_kit()
    board = board_of(kit)
    board.connect()
    kit.probe.hangs = True
    monkeypatch.setattr(flasher, "DEADLINE_S", 0.2)
    with pytest.raises(BoardError, match=r"took over 0\.2 s"):
        board.flash(fake_image())


def test_a_probe_without_block_transfers_still_works(rig, board_of, caplog, tmp_path, monkeypatch):
    (tmp_path / "pyocd_user.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    kit = rig.add_kit()
    kit.probe.refuses_blocks = True
    board = board_of(kit)
    for _ in range(3):
        board.flash(fake_image())
    assert kit.flash[4096:].tobytes().startswith(fake_image().moved_to(1))
    assert caplog.text.count("second try") == 2  # and then the first try is left out


def test_another_part_or_a_worn_chip_is_not_written(rig, board_of):
    kit = rig.add_kit()
    WearLedger(kit.device_id, budget=1).count_erases(range(1, 256))
    board = board_of(kit, erase_budget=1)
    with pytest.raises(WornOutError):
        board.flash(fake_image())
    kit.part = 0x52833
    with pytest.raises(BoardError, match="nRF52833, not an nRF52840"):
        board.connect()
    assert not kit.erases.any()
