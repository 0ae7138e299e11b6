"""Mel spectrograms in float, with librosa's values."""

from functools import cache

import numpy as np
import scipy.fft
import scipy.signal
from librosa.filters import mel
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stapes_datasets.audio import Samples

Features = NDArray[np.float32]

# The paper's input to UMAP and to its baselines.
POINTS, FFT, HOP, MELS = 8_000, 1024, 256, 128
SPECTROGRAM_SIZE = MELS * (1 + POINTS // HOP)
_RANGE_DB = 80


def paper_spectrogram(mono: Samples) -> Features:
    """The whole clip as 8,000 points, taken as 8 kHz: [mels, frames] in dB below its maximum."""
    points = mono if len(mono) == POINTS else scipy.signal.resample(mono, POINTS)
    return decibels(mel_power(points.astype(np.float32), POINTS, FFT, HOP, MELS), _RANGE_DB).T


def mel_power(samples: Samples, rate_hz: int, size: int, hop: int, mels: int) -> Features:
    window, filters = _tables(rate_hz, size, mels)
    frames = sliding_window_view(np.pad(samples, size // 2), size)[::hop]
    power = np.square(np.abs(scipy.fft.rfft(frames * window)))
    return np.asarray(power @ filters, np.float32)


@cache
def _tables(rate_hz: int, size: int, mels: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    filters = mel(sr=rate_hz, n_fft=size, n_mels=mels)
    return scipy.signal.get_window("hann", size), filters.T.astype(np.float64)


def decibels(power: Features, range_db: float) -> Features:
    level = 10 * np.log10(np.maximum(power, 1e-10))
    return np.asarray(np.maximum(level - level.max(), -range_db), np.float32)
