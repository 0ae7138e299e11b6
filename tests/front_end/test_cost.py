import numpy as np
import pytest

from front_end.on_board import measured_cost
from front_end.on_m4 import features_on_m4
from front_end.signals import make_spec, random_spec, voice
from stapes_firmware.front_end import estimate_front_end

SPECS = [
    *(random_spec(seed, frames=3 + 4 * seed) for seed in range(12)),
    make_spec(),
    make_spec(sample_rate_hz=8000, clip_samples=8000, fft_size=128, hop_samples=320, mel_bands=12),
    make_spec(clip_samples=80000, fft_size=256, hop_samples=1600, normalization="band_mean"),
]


@pytest.mark.parametrize("spec", SPECS)
def test_the_estimate_is_near_the_boards_figures(spec):
    estimate, measured = estimate_front_end(spec), measured_cost(spec)
    assert estimate.cycles == pytest.approx(measured.cycles, rel=0.02)
    assert estimate.flash_bytes == pytest.approx(measured.flash_bytes, rel=0.02)
    assert estimate.ram_bytes == measured.ram_bytes


def test_a_frame_at_fft_512_with_32_bands_takes_at_most_17000_cycles():
    spec = make_spec()
    pcm = voice(np.random.default_rng(0), spec.clip_samples, 9000)[None]
    assert features_on_m4(spec, pcm, [256])[1] <= 17_000 * spec.frames
