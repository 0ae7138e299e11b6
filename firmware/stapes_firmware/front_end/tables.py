"""The front end's constant tables, laid out as `stapes_front_end_portable.c` reads them.

Each is rounded from floats. A test goes through every table that a spec can ask for and shows
that no value lies near a tie, so no difference between maths libraries can change one.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes_core.front_end import FrontEnd

LOWEST_HZ = 40
EDGE_STEPS_PER_BIN = 1024

_MEL_BREAK_HZ = 700
_WEIGHT_ONE = 1 << 32
_WINDOW_ONE = 1 << 14
_TWIDDLE_ONE = (1 << 15) - 1
_LAST_TWIDDLE_ONE = 24576


@dataclass(frozen=True)
class FftTables:
    """In the order of `stapes_fft_tables_t`."""

    window: NDArray[np.uint32]
    twiddles: NDArray[np.uint32]
    last_slots: NDArray[np.uint32]


@cache
def fft_tables(fft_size: int) -> FftTables:
    rising = _WINDOW_ONE * np.sin(np.pi * np.arange(fft_size // 2) / fft_size) ** 2
    frequencies = _slot_frequencies(fft_size // 8)
    turns = np.exp(0.5j * np.pi * np.outer(frequencies, (1, 2, 3)))
    middle = _TWIDDLE_ONE * turns[: fft_size // 32 - 1].ravel()
    last = _LAST_TWIDDLE_ONE * turns
    last_bins = (frequencies * (fft_size // 4)).astype(np.uint32)
    return FftTables(
        window=_pairs(rising[: fft_size // 4], rising[fft_size // 4 :]),
        twiddles=_pairs(middle.real, middle.imag),
        last_slots=np.column_stack([_pairs(last.real, last.imag), last_bins]).ravel(),
    )


def mel_edges(spec: FrontEnd) -> NDArray[np.int64]:
    """The triangles' corners, in `EDGE_STEPS_PER_BIN`: even on HTK's mel scale, up to Nyquist.

    Where that would put them less than a bin apart, and leave bands empty, they are a bin apart.
    """
    bin_hz = spec.sample_rate_hz / spec.fft_size
    corners = spec.mel_bands + 2
    span_hz = np.array([LOWEST_HZ, spec.sample_rate_hz / 2]) + _MEL_BREAK_HZ
    mel = (np.geomspace(span_hz[0], span_hz[1], corners) - _MEL_BREAK_HZ) / bin_hz
    least_gap = min(1.0, (mel[-1] - mel[0]) / (corners - 1))
    edges = np.maximum(mel, mel[0] + least_gap * np.arange(corners))
    return nearest(edges * EDGE_STEPS_PER_BIN)


def mel_slopes(spec: FrontEnd) -> tuple[int, NDArray[np.uint32]]:
    """The bank's first bin, then a first weight and a step from each corner to the next.

    The weight overflows 32 bits just after the stretch's last bin. A step of 0 means no bins.
    """
    edges = mel_edges(spec)
    first_bins = -(-edges // EDGE_STEPS_PER_BIN)
    bin_counts, widths = np.diff(first_bins), np.diff(edges)
    steps = np.minimum(_WEIGHT_ONE * EDGE_STEPS_PER_BIN // widths, _WEIGHT_ONE - 1)
    weights = _WEIGHT_ONE * (first_bins * EDGE_STEPS_PER_BIN - edges)[:-1] // widths
    # Rounding down must not keep a weight from overflowing.
    weights = np.maximum(weights, _WEIGHT_ONE - bin_counts * steps)
    slopes = np.column_stack([weights, steps]) * (bin_counts > 0)[:, None]
    return int(first_bins[0]), slopes.ravel().astype(np.uint32)


def hop_samples(spec: FrontEnd) -> int:
    """A hop that gives the spec's frames and is sure to fit a C integer."""
    return min(spec.hop_samples, spec.clip_samples)


def _slot_frequencies(slots: int) -> NDArray[np.float64]:
    """Cycles a sample for slots 1 and up; all are exact in binary."""
    frequencies = [0, 1 / 4, 1 / 8, 5 / 8]
    for slot in range(4, slots):
        frequencies.append((frequencies[slot // 4] + slot % 4) / 4)
    return np.array(frequencies[1:])


def _pairs(low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.uint32]:
    return (nearest(low) & 0xFFFF | nearest(high) << 16).astype(np.uint32)


def nearest(values: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.rint(values).astype(np.int64)
