import hashlib

import numpy as np
import pytest

from front_end.signals import make_spec, voice
from stapes_core.errors import StapesError
from stapes_firmware.front_end import features, log_mel, normalize


def random_levels(spec):
    rng = np.random.default_rng(0)
    tops = np.array([127, 40, -30, -120])[:, None, None]
    return rng.integers(-128, tops + 1, (4, spec.frames, spec.mel_bands)).astype(np.int8)


def test_peak_spreads_64_db_over_int8():
    spec = make_spec(normalization="peak")
    levels = random_levels(spec)
    below_db = (levels.max(axis=(1, 2), keepdims=True) - levels.astype(int)) / 2
    assert np.array_equal(normalize(spec, levels), (128 - 4 * below_db).clip(-128, 127))


def test_band_mean_takes_away_each_bands_mean_and_never_saturates():
    spec = make_spec(normalization="band_mean")
    levels = random_levels(spec)
    levels[0], levels[0, 0, 0], levels[0, 1:, 1] = -128, 127, 127
    spread = normalize(make_spec(normalization="peak"), levels).astype(float)
    exact = (spread - spread.mean(axis=1, keepdims=True)) / 2
    assert abs(normalize(spec, levels) - exact).max() <= 0.75


def test_normalize_leaves_its_input_alone():
    levels = random_levels(make_spec())
    levels.flags.writeable = False
    assert np.array_equal(normalize(make_spec(normalization="none"), levels), levels)
    assert not np.array_equal(normalize(make_spec(normalization="peak"), levels), levels)
    assert np.array_equal(levels, random_levels(make_spec()))


def test_silence_does_not_become_loud():
    assert (features(make_spec(), np.zeros((1, 16000), np.int16)) == -128).all()


@pytest.mark.parametrize("normalization", ["peak", "band_mean"])
def test_level_does_not_matter(normalization):
    spec = make_spec(normalization=normalization)
    quiet = voice(np.random.default_rng(0), 16000, 500)[None]
    assert abs(features(spec, quiet * 50).astype(int) - features(spec, quiet)).mean() < 1.5


def test_clips_do_not_affect_each_other_in_any_memory_layout():
    spec = make_spec()
    pcm = np.stack([voice(np.random.default_rng(n), 16000, 10**n) for n in range(5)])
    alone = np.concatenate([features(spec, clip[None]) for clip in pcm])
    assert np.array_equal(features(spec, np.asfortranarray(pcm)), alone)
    assert features(spec, pcm[:0]).shape == (0, 49, 32)


def test_a_hop_past_32_bits_gives_one_frame():
    pcm = voice(np.random.default_rng(0), 16000, 9000)[None]
    first = log_mel(make_spec(), pcm)[:, :1]
    assert np.array_equal(log_mel(make_spec(hop_samples=2**32 + 1), pcm), first)


@pytest.mark.parametrize(
    "pcm", [np.zeros((1, 16000)), np.zeros(16000, np.int16), np.zeros((1, 8000), np.int16)]
)
def test_other_shapes_and_types_are_refused(pcm):
    with pytest.raises(StapesError, match=r"int16\[clips, 16000\]"):
        features(make_spec(), pcm)


def test_the_bytes_that_exported_models_rely_on_stay_the_same():
    """A change here makes stored searches and bundles wrong: raise their format versions."""
    digest = hashlib.sha256()
    for fft_size, normalization in zip(
        (128, 256, 512, 1024), ("none", "peak", "band_mean", "none"), strict=True
    ):
        time = np.arange(16000)
        pcm = ((time**2 * 7919 % 65536 - 32768) >> (time // 1000)).astype(np.int16)
        digest.update(
            features(make_spec(fft_size=fft_size, normalization=normalization), pcm[None])
        )
    assert digest.hexdigest()[:16] == "eb16b106157c6cfd"
