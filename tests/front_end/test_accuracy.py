import numpy as np
import pytest

from front_end.reference import (
    decibels,
    errors_within,
    float_decibels,
    kapre_decibels,
    librosa_decibels,
)
from front_end.signals import (
    FFT_SIZES,
    hard_clips,
    largest_bin_frames,
    make_spec,
    random_spec,
    to_pcm,
    voice,
)
from stapes_datasets.audio import load_window

TIME = np.arange(16000)


@pytest.fixture(params=["librosa", "kapre"])
def peer_decibels(request):
    pytest.importorskip(request.param)
    return {"librosa": librosa_decibels, "kapre": kapre_decibels}[request.param]


def assert_within_tolerance(ours, exact):
    """The tolerance that docs/front-end.md states."""
    assert errors_within(40, ours, exact).max() <= 1
    assert np.quantile(errors_within(40, ours, exact), 0.99) <= 0.3
    assert np.quantile(errors_within(64, ours, exact), 0.99) <= 0.75


@pytest.mark.parametrize("peak", [32767, 16500, 3000, 100, 8, 1])
@pytest.mark.parametrize(("rate_hz", "fft_size"), [(16000, 512), (16000, 1024), (8000, 256)])
def test_agrees_with_its_peers_at_any_level(peer_decibels, rate_hz, fft_size, peak):
    rng = np.random.default_rng(peak)
    spec = make_spec(sample_rate_hz=rate_hz, fft_size=fft_size)
    pcm = np.stack([voice(rng, 16000, peak), to_pcm(rng.uniform(-peak, peak, 16000))])
    assert_within_tolerance(decibels(spec, pcm), peer_decibels(spec, pcm))


@pytest.mark.parametrize("name", ["arabic-commands", "fsdd", "esc-10"])
def test_agrees_with_its_peers_on_recordings(peer_decibels, shared_data, name):
    files = sorted(
        f for f in (shared_data / name).rglob("*") if f.suffix in (".wav", ".flac", ".ogg")
    )
    pcm = np.stack([load_window(file, 1000) for file in files[:: len(files) // 25]])
    assert_within_tolerance(decibels(make_spec(), pcm), peer_decibels(make_spec(), pcm))


@pytest.mark.parametrize("seed", range(24))
def test_any_spec_agrees_with_floating_point(seed):
    spec = random_spec(seed, frames=60)
    clips = hard_clips(np.random.default_rng(seed), spec.clip_samples)
    pcm = np.stack([clips[name] for name in ("square", "one_lsb", "extremes", "swell", "voice")])
    assert_within_tolerance(decibels(spec, pcm), float_decibels(spec, pcm))


@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_a_weak_tone_survives_beside_a_strong_one(fft_size):
    rng = np.random.default_rng(fft_size)
    spec = make_spec(fft_size=fft_size)
    strong, weak = rng.uniform(0.2, 0.8, (20, 1)), rng.uniform(2, 3, (20, 1))
    # Just over half of full scale, where block scaling wastes the most.
    pcm = to_pcm(16500 * (np.sin(strong * TIME) + 10 ** (-60 / 20) * np.sin(weak * TIME)))
    ours, exact = decibels(spec, pcm), float_decibels(spec, pcm)
    assert abs(ours[..., -6:].max(axis=2) - exact[..., -6:].max(axis=2)).max() <= 1


@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_the_largest_possible_bins_do_not_overflow(fft_size):
    spec = make_spec(fft_size=fft_size, clip_samples=fft_size, mel_bands=48)
    pcm = largest_bin_frames(fft_size)
    pcm = pcm[abs(np.diff(pcm.astype(int))).any(axis=1)]  # a constant frame has no bands
    ours, exact = decibels(spec, pcm), float_decibels(spec, pcm)
    assert errors_within(30, ours, exact).max() <= 0.5
    assert ours.max() < 6  # so the top of int8 is never reached


@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_a_dc_offset_does_not_reach_the_bands(fft_size):
    spec = make_spec(fft_size=fft_size, mel_bands=64)
    pcm = voice(np.random.default_rng(0), 16000, 1000)[None]
    assert errors_within(30, decibels(spec, pcm + 2000), decibels(spec, pcm)).max() <= 1
    assert decibels(spec, np.full((1, 16000), -32768, np.int16)).max() < -65


def test_silence_is_the_lowest_level():
    assert (decibels(make_spec(), np.zeros((1, 16000), np.int16)) == -121.5).all()
