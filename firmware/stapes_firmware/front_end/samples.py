"""From stored windows to the samples that a front end takes."""

import numpy as np
from numpy.typing import NDArray

from stapes_core.front_end import FrontEnd
from stapes_datasets.audio import at_rate


def front_end_samples(spec: FrontEnd, windows: NDArray[np.int16]) -> NDArray[np.int16]:
    """[clips, window samples] at 16 kHz, perhaps memory-mapped → [clips, `spec.clip_samples`]."""
    if spec.is_kapre:
        return stretched(windows, spec.clip_samples)
    return at_rate(np.asarray(windows), spec.sample_rate_hz)


def stretched(windows: NDArray[np.int16], points: int) -> NDArray[np.int16]:
    """Each clip without the zeros that padded it, Fourier-resampled whatever its length."""
    result = np.zeros((len(windows), points), np.int16)
    for row, window in zip(result, windows, strict=True):
        if (sounding := np.flatnonzero(window)).size:
            clip = window[sounding[0] : sounding[-1] + 1].astype(np.float64)
            resampled = np.fft.irfft(np.fft.rfft(clip), points) * (points / len(clip))
            row[:] = np.rint(resampled).clip(-32768, 32767)
    return result
