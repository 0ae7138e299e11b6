"""Where the sound is in a take, how long a window a set needs, and cutting it out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stapes_core.dataset import STORED_RATE_HZ
from stapes_core.errors import StapesError

Pcm = NDArray[np.int16]

SAMPLES_PER_MS = STORED_RATE_HZ // 1000
FRAME_MS = 10
_FRAME = FRAME_MS * SAMPLES_PER_MS

_SPAN = 55  # samples
_CLICK_FRAMES = 3  # a burst this short is smoothed away
_ABOVE_FLOOR = 3.0  # powers, as ratios
_BELOW_PEAK = 10**-3.5
_LEAST_CONTRAST = 5.0
_CLICK_CONTRAST = 100.0
_PAUSE_FRAMES = 25  # the longest silence within a word or phrase
_EDGE_FRAMES = 15  # a burst that ends this near the start, or the reverse, is the record button
_LEAST_FRAMES = 5  # for a burst to be preferred to one at the edge
_MINOR_SHARE = 0.15  # of the main burst's summed amplitude

_STEP_MS = 50
_MARGIN_MS = 150
_CHOSEN_MS = range(300, 10_001)
_ALLOWED_MS = range(100, 30_001, 10)
_KEPT_LENGTH_MS = 1_500
_SUSTAINED_MS = 2_000
_COVERED_SHARE = 0.98


@dataclass(frozen=True, slots=True)
class Extent:
    """A take's length and the part of it that is not background."""

    length_ms: float
    start_ms: int
    end_ms: int

    @property
    def sound_ms(self) -> int:
        return self.end_ms - self.start_ms

    @property
    def sustained(self) -> bool:
        return self.sound_ms >= max(_SUSTAINED_MS, 0.8 * self.length_ms)


def find_sound(pcm: Pcm) -> Extent:
    length_ms = len(pcm) / SAMPLES_PER_MS
    bursts = _bursts(power := _power_to_search(_frame_power(pcm)))
    if not bursts:
        return Extent(length_ms, 0, int(length_ms))
    weights = [np.sqrt(power[burst]).sum() for burst in bursts]
    least = _MINOR_SHARE * max(weights)
    kept = [burst for burst, weight in zip(bursts, weights, strict=True) if weight >= least]
    return Extent(length_ms, int(kept[0][0]) * FRAME_MS, (int(kept[-1][-1]) + 1) * FRAME_MS)


def cut_window(pcm: Pcm, window_ms: int) -> Pcm:
    """Placed by the take's own content alone, so that prediction sees what training saw."""
    size = window_ms * SAMPLES_PER_MS
    if len(pcm) <= size:
        before = (size - len(pcm)) // 2
        return np.pad(pcm, (before, size - len(pcm) - before))
    sound = find_sound(pcm)
    if sound.sound_ms <= window_ms:
        start_ms = (sound.start_ms + sound.end_ms - window_ms) // 2
    else:
        amplitude = np.sqrt(_frame_power(pcm))[
            sound.start_ms // FRAME_MS : sound.end_ms // FRAME_MS
        ]
        running = np.concatenate([[0], amplitude.cumsum()])
        frames = window_ms // FRAME_MS
        start_ms = sound.start_ms + int((running[frames:] - running[:-frames]).argmax()) * FRAME_MS
    start = min(max(start_ms * SAMPLES_PER_MS, 0), len(pcm) - size)
    return pcm[start : start + size]


def check_window(window_ms: int) -> None:
    if window_ms not in _ALLOWED_MS:
        raise StapesError(
            f"A window of {window_ms} ms is not possible: use a multiple of {_ALLOWED_MS.step} "
            f"from {_ALLOWED_MS[0]} to {_ALLOWED_MS[-1]}."
        )


def choose_window(extents: Sequence[Extent], labels: Sequence[str]) -> tuple[int, str]:
    """The window's length in ms, and the reason for it."""
    lengths = np.array([extent.length_ms for extent in extents])
    usual_ms = _STEP_MS * round(float(np.median(lengths)) / _STEP_MS)
    equal = (
        np.mean(np.abs(lengths - usual_ms) <= 0.05 * usual_ms) >= 0.8
        and np.quantile(lengths, 0.9) <= 1.1 * usual_ms
    )
    if equal and _CHOSEN_MS[0] <= usual_ms <= _KEPT_LENGTH_MS:
        return usual_ms, f"the clips are {usual_ms} ms long"
    needed_ms = _longest_sound_ms(extents, labels)
    window_ms = _STEP_MS * math.ceil((needed_ms + _MARGIN_MS) / _STEP_MS)
    reason = f"nearly every sound lasts at most {needed_ms} ms, and a margin is added"
    if equal and window_ms >= usual_ms:
        window_ms, reason = usual_ms, f"the sound fills clips of {usual_ms} ms"
    if window_ms > _CHOSEN_MS[-1]:
        return _CHOSEN_MS[-1], "the sounds are longer, so the loudest part of each is used"
    if window_ms < _CHOSEN_MS[0]:
        return _CHOSEN_MS[0], "the sounds are shorter than this, the least that is chosen"
    return window_ms, reason


def _longest_sound_ms(extents: Sequence[Extent], labels: Sequence[str]) -> int:
    """Outliers aside. So are a few takes of background among words: any part of them will do."""
    mostly_brief = sum(extent.sustained for extent in extents) < 0.4 * len(extents)
    by_label = defaultdict(list)
    for extent, label in zip(extents, labels, strict=True):
        if not (mostly_brief and extent.sustained):
            by_label[label].append(extent.sound_ms)
    usual, medians = [], []
    for sounds in by_label.values():
        medians.append(float(np.median(sounds)))
        usual += [sound_ms for sound_ms in sounds if sound_ms <= 3 * medians[-1]]
    return int(max(np.quantile(usual, _COVERED_SHARE, method="higher"), *medians))


def _power_to_search(raw: NDArray[np.float64]) -> NDArray[np.float64]:
    """Clicks count only where there is nothing else, as with a snap or a knock."""
    smooth = _without_clicks(raw)
    if not smooth.any():
        return raw
    loudest = _interior(raw).max()
    only_clicks = not _stands_out(smooth) and loudest > _CLICK_CONTRAST * _floor(raw)
    return raw if only_clicks else smooth


def _bursts(power: NDArray[np.float64]) -> list[NDArray[np.intp]]:
    """The frames of each stretch of sound, but for those of the record button."""
    if not power.any():
        return []
    above_room = _ABOVE_FLOOR * _floor(power) if _stands_out(power) else 0
    active = np.flatnonzero(power > max(above_room, _interior(power).max() * _BELOW_PEAK))
    bursts = np.split(active, np.flatnonzero(np.diff(active) > _PAUSE_FRAMES) + 1)
    clear = [b for b in bursts if b[-1] >= _EDGE_FRAMES and b[0] < len(power) - _EDGE_FRAMES]
    is_sound = max(map(len, clear), default=0) >= min(_LEAST_FRAMES, max(map(len, bursts)))
    return clear if is_sound else bursts


def _interior(power: NDArray[np.float64]) -> NDArray[np.float64]:
    return power[_EDGE_FRAMES:-_EDGE_FRAMES] if len(power) > 2 * _EDGE_FRAMES else power


def _frame_power(pcm: Pcm) -> NDArray[np.float64]:
    """For each frame, without hum or offset. Integer sums are the same on any CPU."""
    frames = len(pcm) // _FRAME
    samples = pcm[: frames * _FRAME].astype(np.int64)
    if not frames:
        return np.zeros(0)
    # Less a moving average, which takes away what lies below about 200 Hz.
    running = np.pad(samples, (_SPAN // 2 + 1, _SPAN // 2), mode="edge").cumsum()
    high = _SPAN * samples - (running[_SPAN:] - running[:-_SPAN])
    return np.asarray(np.square(high).reshape(frames, _FRAME).sum(axis=1), np.float64)


def _without_clicks(power: NDArray[np.float64]) -> NDArray[np.float64]:
    """A running median."""
    if not power.size:
        return power
    around = sliding_window_view(np.pad(power, _CLICK_FRAMES), 2 * _CLICK_FRAMES + 1)
    return np.sort(around, axis=1)[:, _CLICK_FRAMES]


def _floor(power: NDArray[np.float64]) -> float:
    audible = np.sort(power[power > 0])  # digital silence says nothing about the room
    return float(audible[len(audible) // 10])


def _stands_out(power: NDArray[np.float64]) -> bool:
    return bool(power.any() and power.max() >= _LEAST_CONTRAST * _floor(power))
