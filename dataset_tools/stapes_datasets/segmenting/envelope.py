"""A recording's rolling standard deviation, less that of its background."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stapes_datasets.segmenting.recording import Recording

Curve = NDArray[np.float32]

_WINDOW_S = 0.032
_STEP_S = 0.01
_FRAMES_AT_ONCE = 1_000
# The variance is summed over bands, so that a hum in one does not hide a hiss in another.
_BAND_EDGES_HZ = (90, 300, 550, 850, 1250, 1800, 2600, 3600, 5500, 8000)
_BRIGHT_HZ = 1800
_VOICING_S = 0.064
_PITCHES_HZ = (60, 400)
_ROOM_STEP_FRAMES = 100
_ROOM_REACH_FRAMES = 300
_QUIET_SHARE = 0.15
_ROOM_MARGIN = 2  # of its variance, which wavers
_DEPTH = 1e-5  # of the strongest band's background; an empty band has no say
_ROUNDING = 1e-2  # the variance that 16 bits add to a band


@dataclass(frozen=True)
class Envelope:
    step_s: float
    """Frame `n` is centred on `n * step_s`."""
    deviation: Curve
    contrast: Curve
    """Variance over the background's, as the mean of the bands."""
    brightness: Curve
    """The share of the variance above 1.8 kHz, where vowels have little."""
    recording: Recording

    def voicing(self, frame: int) -> float:
        """How nearly the sound there repeats itself at a voice's pitch: 0 to about 1."""
        rate_hz = self.recording.rate_hz
        size = round(_VOICING_S * rate_hz)
        start = max(0, round(frame * self.step_s * rate_hz) - size // 2)
        samples = self.recording.read(start, start + size).astype(np.float64)
        window = np.hanning(len(samples))
        frequencies_hz = np.fft.rfftfreq(2 * size, 1 / rate_hz)
        voiced = (frequencies_hz > _BAND_EDGES_HZ[0]) & (frequencies_hz < _BRIGHT_HZ)
        # Magnitudes and not powers, so that it takes several harmonics and not one resonance.
        spectrum = np.abs(np.fft.rfft((samples - samples.mean()) * window, 2 * size)) * voiced
        correlation = np.fft.irfft(spectrum)
        lags = slice(rate_hz // _PITCHES_HZ[1], rate_hz // _PITCHES_HZ[0])
        return float(correlation[lags].max() / (correlation[0] + _ROUNDING))


def envelope_of(recording: Recording) -> Envelope:
    step = round(_STEP_S * recording.rate_hz)
    bands = _band_variances(recording, step)
    deviation, contrast, brightness = np.zeros((3, len(bands)), np.float32)
    for start in range(0, len(bands), _ROOM_STEP_FRAMES):
        here = slice(start, start + _ROOM_STEP_FRAMES)
        room = _background(
            bands[max(0, start - _ROOM_REACH_FRAMES) : here.stop + _ROOM_REACH_FRAMES]
        )
        own = (bands[here] - _ROOM_MARGIN * room).clip(0)
        total = own.sum(axis=1)
        deviation[here] = np.sqrt(total)
        contrast[here] = (bands[here] / room).mean(axis=1)
        brightness[here] = own[:, _BAND_EDGES_HZ.index(_BRIGHT_HZ) :].sum(axis=1) / (
            total + _ROUNDING
        )
    contrast = sliding_window_view(np.pad(contrast, 1, mode="edge"), 3).mean(axis=1)
    return Envelope(step / recording.rate_hz, deviation, contrast, brightness, recording)


def _band_variances(recording: Recording, step: int) -> Curve:
    """[frames, bands]"""
    size = round(_WINDOW_S * recording.rate_hz)
    window = np.hanning(size).astype(np.float32)
    frequencies_hz = np.fft.rfftfreq(size, 1 / recording.rate_hz)
    edges = np.unique(frequencies_hz.searchsorted(_BAND_EDGES_HZ))
    bands = np.empty((recording.samples // step + 1, len(edges) - 1), np.float32)
    for first in range(0, len(bands), _FRAMES_AT_ONCE):
        count = min(_FRAMES_AT_ONCE, len(bands) - first)
        start = first * step - size // 2
        end = start + (count - 1) * step + size
        samples = recording.read(max(start, 0), end).astype(np.float32)
        before = max(-start, 0)
        samples = np.pad(samples, (before, end - start - before - len(samples)), mode="reflect")
        frames = sliding_window_view(samples, size)[::step]
        spectrum = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * window)
        power = np.square(np.abs(spectrum[:, : edges[-1]])) * (2 / size / np.square(window).sum())
        bands[first : first + count] = np.add.reduceat(power, edges[:-1], axis=1)
    return bands


def _background(bands: Curve) -> Curve:
    """Each band's variance in the quietest moments."""
    loudness = np.log(bands + _ROUNDING).sum(axis=1)
    around = sliding_window_view(np.pad(loudness, 4, mode="edge"), 9).mean(axis=1)
    room = bands[around <= np.quantile(around, _QUIET_SHARE)].mean(axis=0)
    return np.asarray(np.maximum(room, max(_DEPTH * room.max(), _ROUNDING)))
