"""Real candidates, from a genome to a measurement."""

from contextlib import closing

import platformdirs
import pytest

from board.candidates import Candidate, sampled
from stapes_agent.boards import EmulatedBoard
from stapes_core.build import Build
from stapes_core.errors import FailureKind, JobError
from stapes_core.front_end import FrontEnd
from stapes_core.genome import Block, Genome, Head
from stapes_firmware.image import build_image, estimate_image
from stapes_firmware.image.intel_hex import read_hex

SPEC = FrontEnd(
    sample_rate_hz=16000, clip_samples=16000, fft_size=512, hop_samples=320, mel_bands=32
)


@pytest.fixture
def board():
    with closing(EmulatedBoard()) as board:
        yield board


@pytest.mark.parametrize("seed", range(16))
def test_random_candidates_equal_the_host_and_cost_about_their_estimate(board, seed):
    candidate = sampled(seed, window_ms=(1000, 1000, 600, 5000)[seed % 4])
    measured = candidate.measure(board)
    estimated = estimate_image(candidate.spec, candidate.graph)
    assert estimated.ram_bytes == pytest.approx(measured.ram_bytes, abs=32)
    assert estimated.flash_bytes == pytest.approx(measured.flash_bytes, abs=256)
    assert estimated.cycles == pytest.approx(measured.cycles, rel=0.05)


def test_least_ram_reaches_the_image_and_its_estimate(board):
    blocks = (Block(kind="conv", channels=48, kernel=9),) * 2
    candidate, build = Candidate.of(Genome(front_end=SPEC, temporal=blocks)), Build(least_ram=True)
    fast, small = candidate.measure(board), candidate.measure(board, build)
    assert small.build == build != fast.build
    assert small.ram_bytes < fast.ram_bytes
    estimated = estimate_image(SPEC, candidate.graph, build)
    assert estimated.ram_bytes == pytest.approx(small.ram_bytes, abs=32)


def test_figures_follow_from_the_image_and_the_chip(board):
    candidate = sampled(0)
    measured = candidate.measure(board)
    assert measured.flash_bytes == len(read_hex(build_image(candidate.spec, candidate.graph).hex))
    assert measured.latency_ms == pytest.approx(measured.cycles / 64_000)
    assert measured.energy_mj == pytest.approx(measured.cycles * 0.155e-6, rel=0.01)
    assert measured.origin.model_dump() == {"latency": "modelled", "energy": "modelled"}


def test_figures_depend_on_neither_frame_size_nor_what_ran_before(board):
    first = sampled(0).measure(board)
    assert sampled(1).measure(board) != first
    assert sampled(0).measure(board) == first
    with closing(EmulatedBoard(frame_bytes=64)) as narrow:
        assert sampled(0).measure(narrow) == first


def test_a_long_clip_is_never_held_in_ram(board):
    spec = SPEC.model_copy(update={"clip_samples": 160_000, "hop_samples": 1600})
    measured = Candidate.of(Genome(front_end=spec)).measure(board)
    assert measured.ram_bytes < 16_000


def test_a_thousand_labels(board):
    candidate = Candidate.of(Genome(front_end=SPEC), labels=1000)
    assert candidate.measure(board).flash_bytes > 32 * 1000
    candidate.logits[1, 999] ^= 1
    with pytest.raises(JobError, match="logit 999") as caught:
        candidate.measure(board)
    assert caught.value.kind is FailureKind.OUTPUT_MISMATCH


@pytest.mark.parametrize(
    ("layers", "memory"),
    [
        ({"head": Head(summary="flatten", hidden_units=700)}, "flash"),
        ({"planar": (Block(kind="conv", channels=200, kernel=3),)}, "RAM"),
    ],
)
def test_a_model_that_does_not_fit_is_too_large(board, layers, memory):
    with pytest.raises(JobError, match=f"bytes of {memory}") as caught:
        Candidate.of(Genome(front_end=SPEC, **layers)).measure(board)
    assert caught.value.kind is FailureKind.TOO_LARGE


def test_a_cold_cache_gives_the_same_image_and_keeps_nothing_of_a_model(tmp_path, monkeypatch):
    first, second = sampled(0), sampled(1)
    warm = build_image(first.spec, first.graph)
    cache_folder = tmp_path / "a cache, with spaces"
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: cache_folder)
    assert build_image(first.spec, first.graph) == warm
    kept = set(cache_folder.rglob("*"))
    assert first.spec != second.spec
    assert build_image(second.spec, second.graph).id != warm.id
    assert kept and set(cache_folder.rglob("*")) == kept
