"""Clips as another microphone, gain and room tone would have recorded them."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Pcm = NDArray[np.int16]

GAIN_DB = 20  # either way; loud copies clip, as a real converter does
KEPT_SHARE = 0.35  # with fewer clips as they were, small networks lose accuracy on clean ones
NOISY_SHARE = 0.7
SIGNAL_TO_NOISE_DB = (5, 35)
_FILTER_REACH = 0.375  # coefficients this small keep a second-order filter stable
_NOISE_COLOURS = 16
_NOISE_SAMPLES = 2**17


def amplified(clips: Pcm, gain_db: float) -> Pcm:
    return _saturated(clips * np.float32(10 ** (gain_db / 20)))


def rerecorded(clips: Pcm, background: Pcm | None, rng: np.random.Generator) -> Pcm:
    """Half of the noise is from `background`, if there is one."""
    result = clips.copy()
    for copy, clip in zip(result, clips, strict=True):
        if rng.random() < KEPT_SHARE:
            continue
        first, second, *poles = rng.uniform(-_FILTER_REACH, _FILTER_REACH, 4)
        sound = _at_level(lfilter([1, 2 * first, second], [1, *poles], clip), clip.std())
        if rng.random() < NOISY_SHARE:
            level = clip.std() * 10 ** (-rng.uniform(*SIGNAL_TO_NOISE_DB) / 20)
            sound += _at_level(_noise(len(clip), background, rng), level)
        copy[:] = _saturated(sound * 10 ** (rng.uniform(-GAIN_DB, GAIN_DB) / 20))
    return result


def _noise(samples: int, background: Pcm | None, rng: np.random.Generator) -> NDArray[np.float64]:
    recorded = background is not None and rng.random() < 0.5
    source = background if recorded else _coloured_noise(int(rng.integers(_NOISE_COLOURS)))
    assert source is not None
    start = rng.integers(max(len(source) - samples, 0) + 1)
    return np.resize(source[start : start + samples], samples).astype(np.float64)


@cache
def _coloured_noise(colour: int) -> NDArray[np.float32]:
    """From white to brown."""
    spectrum = np.fft.rfft(np.random.default_rng(colour).normal(size=_NOISE_SAMPLES))
    bins = np.maximum(np.arange(len(spectrum)), len(spectrum) / 160)  # flat below 50 Hz at 16 kHz
    return np.fft.irfft(spectrum * bins ** (-colour / (_NOISE_COLOURS - 1))).astype(np.float32)


def _at_level(sound: NDArray[np.float64], deviation: float) -> NDArray[np.float64]:
    return sound * float(deviation / max(sound.std(), 1e-9))


def _saturated(sound: NDArray[np.floating]) -> Pcm:
    return np.asarray(np.rint(sound).clip(-32768, 32767), np.int16)
