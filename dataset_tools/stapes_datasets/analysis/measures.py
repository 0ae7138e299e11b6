"""All that is measured of one clip, from one decoding."""

from dataclasses import dataclass
from typing import IO

import librosa
import numpy as np
import scipy.fft

from stapes_core.dataset import STORED_RATE_HZ
from stapes_datasets.analysis import pitch
from stapes_datasets.audio import FULL_SCALE, Samples, decode_channels, mix, resample, to_stored
from stapes_datasets.scan import fingerprint
from stapes_datasets.spectrogram import Features, decibels, mel_power, paper_spectrogram
from stapes_datasets.window import SAMPLES_PER_MS, Pcm, find_sound

MAX_F0_S = 30
_NEAR_FULL_SCALE = 0.99
_LEAST_CLIPPED_PEAK = 0.25  # below it, coarse steps make flat tops too

_OUTLINE_FFT, _OUTLINE_HOP, _OUTLINE_MELS = 512, 160, 32
_OUTLINE_STEPS, _OUTLINE_CEPSTRA = 10, 14
_OUTLINE_RANGE_DB = 45


@dataclass(frozen=True, slots=True)
class Measures:
    length_s: float
    f0_hz: float | None
    standard_f0_hz: float | None
    peak_db: float
    """Relative to full scale."""
    contrast_db: float
    """Between its loud and its quiet moments."""
    clipped_share: float
    fingerprint: bytes
    outline: Features
    """A short description of its sound, whatever its level and position."""


def measure(file: IO[bytes]) -> tuple[Measures, Features]:
    """And the paper's spectrogram, which is too large to keep for every clip."""
    channels, rate_hz = decode_channels(file)
    mono = mix(channels)
    pcm = to_stored(mono, rate_hz).pcm
    start = mono[: MAX_F0_S * rate_hz]
    slow = resample(start, rate_hz, pitch.RATE_HZ)
    slow = librosa.util.fix_length(slow, size=int(np.ceil(len(start) * (pitch.RATE_HZ / rate_hz))))
    outline, contrast_db = _outline(pcm)
    measures = Measures(
        length_s=len(mono) / rate_hz,
        f0_hz=pitch.PAPER.mean_hz(slow),
        standard_f0_hz=pitch.STANDARD.mean_hz(slow),
        peak_db=float(20 * np.log10(max(np.abs(pcm, dtype=np.float32).max(), 1) / FULL_SCALE)),
        contrast_db=contrast_db,
        clipped_share=max(map(_clipped_share, channels)),
        fingerprint=fingerprint(pcm),
        outline=outline,
    )
    return measures, paper_spectrogram(mono)


def _outline(pcm: Pcm) -> tuple[Features, float]:
    """Cepstra at even steps through the sound, how they vary, and its length."""
    extent = find_sound(pcm)
    power = mel_power(
        pcm.astype(np.float32), STORED_RATE_HZ, _OUTLINE_FFT, _OUTLINE_HOP, _OUTLINE_MELS
    )
    levels = 10 * np.log10(power.sum(axis=1) + 1)
    inner = levels[2:-2] if len(levels) > 8 else levels  # the ends are half padding
    first, last = (ms * SAMPLES_PER_MS // _OUTLINE_HOP for ms in (extent.start_ms, extent.end_ms))
    cepstra = scipy.fft.dct(decibels(power[first : last + 1], _OUTLINE_RANGE_DB), norm="ortho")
    cepstra = cepstra[:, :_OUTLINE_CEPSTRA]
    places = np.linspace(0, len(cepstra) - 1, _OUTLINE_STEPS)[:, None]
    width = max(1, len(cepstra) / _OUTLINE_STEPS) * 0.6
    weights = np.exp(-0.5 * np.square((np.arange(len(cepstra)) - places) / width))
    steps = weights @ cepstra / weights.sum(axis=1, keepdims=True)
    outline = np.concatenate([steps.ravel(), cepstra.std(axis=0), [10 * np.log(len(cepstra))]])
    return outline.astype(np.float32), float(inner.max() - np.quantile(inner, 0.1))


def _clipped_share(samples: Samples) -> float:
    """Flat tops at any level, as after a change of gain, or many samples at full scale."""
    level = np.abs(samples)
    if level.max() < _LEAST_CLIPPED_PEAK:
        return 0
    extreme = ((samples == samples.max()) | (samples == samples.min())) & (level > level.max() / 2)
    flat = extreme[2:] & (samples[2:] == samples[1:-1]) & (samples[2:] == samples[:-2])
    at_limit = np.count_nonzero(level >= _NEAR_FULL_SCALE)
    # A wave that only touches full scale is nearly as often just below it.
    touches = np.count_nonzero(level >= 0.9) > 3 * at_limit and level.max() <= 1
    counts = np.count_nonzero(extreme) * (flat.sum() > 1), at_limit * (at_limit > 5 and not touches)
    return float(max(counts) / len(samples))
