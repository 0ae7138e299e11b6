"""Clips as another microphone, gain and room tone would have recorded them."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from stapes_datasets.keywords.noise import coloured_noise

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
        sound = filtered(clip, rng)
        if rng.random() < NOISY_SHARE:
            level = clip.std() * 10 ** (-rng.uniform(*SIGNAL_TO_NOISE_DB) / 20)
            sound += _at_level(background_noise(len(clip), background, rng), level)
        copy[:] = _saturated(sound * 10 ** (rng.uniform(-GAIN_DB, GAIN_DB) / 20))
    return result


def filtered(sound: NDArray[np.number], rng: np.random.Generator) -> NDArray[np.float64]:
    """In another colour, at the same level."""
    first, second, *poles = rng.uniform(-_FILTER_REACH, _FILTER_REACH, 4)
    return _at_level(lfilter([1, 2 * first, second], [1, *poles], sound), sound.std())


def background_noise(
    samples: int, background: Pcm | None, rng: np.random.Generator
) -> NDArray[np.float64]:
    recorded = background is not None and rng.random() < 0.5
    source = background if recorded else _coloured_noise(int(rng.integers(_NOISE_COLOURS)))
    assert source is not None
    start = rng.integers(max(len(source) - samples, 0) + 1)
    return np.resize(source[start : start + samples], samples).astype(np.float64)


@cache
def _coloured_noise(colour: int) -> NDArray[np.float32]:
    rng = np.random.default_rng(colour)
    return coloured_noise(colour / (_NOISE_COLOURS - 1), _NOISE_SAMPLES, rng)


def _at_level(sound: NDArray[np.float64], deviation: float) -> NDArray[np.float64]:
    return sound * float(deviation / max(sound.std(), 1e-9))


def _saturated(sound: NDArray[np.floating]) -> Pcm:
    return np.asarray(np.rint(sound).clip(-32768, 32767), np.int16)
