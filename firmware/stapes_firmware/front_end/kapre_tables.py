"""The constants of `stapes_kapre.h`, in the order of its config."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end.tables import hop_samples, nearest

HIGHEST_HZ = 8000  # twice Nyquist, as published, which leaves the top quarter of the bands empty
DB_STEP, DB_ZERO_POINT = 0.25, 72  # so -128 is kapre's floor of -50 dB
LINEAR_ZERO_POINT = -128

_COSINE_ONE = 1 << 30
_WEIGHT_ONE = 1 << 20
_BAND_BITS = 42
_MULTIPLIER_BITS = 16
# Slaney's mel scale is linear up to a knee, and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _MELS_PER_NEPER = 1000, 15, 27 / math.log(6.4)


@dataclass(frozen=True)
class KapreTables:
    cosines: NDArray[np.int32]
    stretches: NDArray[np.uint16]
    weights: NDArray[np.uint16]


@cache
def kapre_tables(fft_size: int, mel_bands: int) -> KapreTables:
    top_mel = _KNEE_MEL + _MELS_PER_NEPER * math.log(HIGHEST_HZ / _KNEE_HZ)
    mels = np.linspace(0, top_mel, mel_bands + 2)
    above_knee = np.exp((mels - _KNEE_MEL) / _MELS_PER_NEPER)
    corners_hz = _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, above_knee)
    bins_hz = np.arange(1, fft_size // 2 + 1) * (8000 / fft_size)
    stretch = np.searchsorted(corners_hz, bins_hz) - 1
    share = (bins_hz - corners_hz[stretch]) / np.diff(corners_hz)[stretch]
    heights = np.pad(2 / (corners_hz[2:] - corners_hz[:-2]), 1)  # each triangle has the area 1
    weights = np.column_stack([share * heights[stretch + 1], (1 - share) * heights[stretch]])
    cosines = np.cos(2 * np.pi * np.arange(fft_size * 5 // 4) / fft_size)
    return KapreTables(
        cosines=nearest(cosines * _COSINE_ONE).astype(np.int32),
        stretches=np.bincount(stretch, minlength=mel_bands + 1).astype(np.uint16),
        weights=nearest(weights.ravel() * _WEIGHT_ONE).astype(np.uint16),
    )


def kapre_numbers(spec: FrontEnd, input_scale: float | None) -> tuple[int, ...]:
    """What follows the tables. Linear values are written in steps of the network's input scale."""
    sizes = (spec.fft_size, hop_samples(spec), spec.mel_bands)
    if spec.mel == "kapre_db":
        return (*sizes, 0, 0)
    if input_scale is None or not 2**-40 <= input_scale <= 16:
        raise StapesError(
            f"linear mel needs the network's input scale, from 2^-40 to 16, not {input_scale}"
        )
    fraction, exponent = math.frexp(1 / float(np.float32(input_scale)))
    return (*sizes, round(fraction * 2**_MULTIPLIER_BITS), _BAND_BITS + _MULTIPLIER_BITS - exponent)
