"""Where images go in flash, and that it makes no difference to them."""

import itertools
import json
from contextlib import closing
from random import Random

import pytest

from board.candidates import sampled
from stapes_agent.boards import EmulatedBoard, Flashed
from stapes_agent.emulator import protocol_emulated
from stapes_agent.emulator.chip import Chip
from stapes_agent.faults import BoardError
from stapes_agent.hardware.wear import WearLedger, WornOutError
from stapes_core.build import DEFAULT_BUILD
from stapes_firmware.image.runtime import launcher
from tflm.setups import TFLM, needs_library


@pytest.fixture(autouse=True)
def _own_ledgers(tmp_path, monkeypatch):
    monkeypatch.setattr("stapes_agent.hardware.wear.state_folder", lambda: tmp_path)


class Moved(EmulatedBoard):
    def __init__(self, page):
        super().__init__()
        self.page = page

    def flash(self, image, clips=()):
        flash = launcher().ljust(self.page * 4096, b"\xff") + image.moved_to(self.page)
        assert len(flash) == self.page * 4096 + image.flash_bytes
        self._chip = protocol_emulated.chips[self._port] = Chip(flash, 1, gpregret=self.page)
        return Flashed(1, self._port, (None,) * len(clips))


@pytest.mark.parametrize(
    ("seed", "page", "build"),
    [
        *((seed, page, DEFAULT_BUILD) for seed, page in enumerate([1, 15, 127, 200])),
        pytest.param(0, 130, TFLM, marks=needs_library),
    ],
)
def test_figures_depend_on_neither_the_images_place_nor_the_clips(seed, page, build):
    with closing(EmulatedBoard()) as board, closing(Moved(page)) as moved:
        there, here = sampled(seed).measure(moved, build), sampled(seed).measure(board, build)
    # A clip that is sent takes another way through the runtime.
    assert there.peak_stack_bytes == pytest.approx(here.peak_stack_bytes, abs=32)
    assert there.model_copy(update={"peak_stack_bytes": here.peak_stack_bytes}) == here


@pytest.mark.parametrize("seed", range(3))
def test_nothing_overlaps_and_nearly_all_of_the_budget_gets_used(seed, monkeypatch):
    monkeypatch.setattr(WearLedger, "save", lambda _: None)
    rng, ledger, held = Random(seed), WearLedger(1, budget=30), {}
    with pytest.raises(WornOutError):
        for job in itertools.count():
            rate = rng.choice([4, 8])
            clips = {f"{job // 100} {rate} {n}": rate for n in range(8 if job % 100 > 96 else 2)}
            count = rng.choice([3, 4, 5, 7, 7, 9, 12])
            first, clip_firsts = ledger.place(f"image {job}", count, clips)
            spans = {f"image {job}": range(first, first + count)}
            spans |= {key: range(at, at + clips[key]) for key, at in clip_firsts.items()}
            wanted = {page: (key, n) for key, span in spans.items() for n, page in enumerate(span)}
            assert len(wanted) == sum(map(len, spans.values()))
            assert 0 < min(wanted) <= max(wanted) < 256
            ledger.count_erases([page for page in wanted if held.get(page) != wanted[page]])
            held |= wanted
    assert ledger.wear.most_erases == 30
    assert ledger.wear.used_share > 0.9
    assert job > 0.75 * 255 * 30 / 6.7  # so little went on clips


def test_a_large_image_pushes_clips_out_and_the_largest_the_launcher():
    ledger = WearLedger(1, budget=10)
    assert ledger.place("a", 4, {"x": 100, "y": 100}) == (1, {"x": 156, "y": 56})
    assert ledger.place("b", 100, {"x": 100, "y": 100}) == (1, {"x": 156})
    assert ledger.place("c", 255, {"x": 100}) == (1, {})
    assert ledger.place("d", 256, {"x": 100}) == (0, {})


def test_counts_are_kept_for_each_chip_and_stop_at_the_budget():
    for _ in range(2):
        WearLedger(1, budget=2).count_erases([0, 7])
    with pytest.raises(WornOutError, match="budget of 2 erases"):
        WearLedger(1, budget=2).count_erases([6, 7])
    assert WearLedger(1, budget=2).erases[[0, 6, 7]].tolist() == [2, 0, 2]
    assert not WearLedger(2, budget=2).erases.any()


@pytest.mark.parametrize("change", [{"format_version": 2}, {"erases": [1]}, None])
def test_counts_that_cannot_be_read_are_never_taken_for_zeros(change):
    ledger = WearLedger(1, budget=2)
    ledger.count_erases([3])
    text = ledger.path.read_text()
    ledger.path.write_text(json.dumps(json.loads(text) | change) if change else text[:50])
    with pytest.raises(BoardError, match=f"{ledger.path.name} are damaged, or from a newer"):
        WearLedger(1, budget=2)
