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
_EDGE_FRAMES = 15
_UNTRIMMED_FRAMES = 120  # a take this long may have a thump at each end
_MINOR_SHARE = 0.15  # of the main burst's summed amplitude

_STEP_MS = 50
_MARGIN_MS = 150
_CHOSEN_MS = range(300, 10_001)
_ALLOWED_MS = range(100, 30_001, 10)
_KEPT_LENGTH_MS = 1_500
_SUSTAINED_MS = 2_000
_COVERED_SHARE = 0.98
_MANY_BURSTS = 4


@dataclass(frozen=True, slots=True)
class Extent:
    """A take's length and the part of it that is not background."""

    length_ms: float
    start_ms: int
    end_ms: int
    bursts: int = 1
    """Sounds with a pause between them."""

    @property
    def sound_ms(self) -> int:
        return self.end_ms - self.start_ms

    @property
    def sustained(self) -> bool:
        return self.sound_ms >= max(_SUSTAINED_MS, 0.8 * self.length_ms)

    @property
    def seems_uncut(self) -> bool:
        """Whether it holds many takes, or more sound than any chosen window."""
        return self.bursts >= _MANY_BURSTS or self.sound_ms > _CHOSEN_MS[-1]


def find_sound(pcm: Pcm) -> Extent:
    return _extent(_sound_power(pcm), len(pcm) / SAMPLES_PER_MS)


def cut_window(pcm: Pcm, window_ms: int) -> Pcm:
    """Placed by the take's own content alone, so that prediction sees what training saw."""
    size = window_ms * SAMPLES_PER_MS
    if len(pcm) <= size:
        before = (size - len(pcm)) // 2
        return np.pad(pcm, (before, size - len(pcm) - before))
    power = _sound_power(pcm)
    sound = _extent(power, len(pcm) / SAMPLES_PER_MS)
    if sound.sound_ms <= window_ms or not power.any():
        middle_ms = (sound.start_ms + sound.end_ms) // 2
    else:
        middle_ms = _loudest_frame(power, window_ms // FRAME_MS) * FRAME_MS
    start = min(max(middle_ms * SAMPLES_PER_MS - size // 2, 0), len(pcm) - size)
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
        return usual_ms, f"The clips are {usual_ms} ms long."
    needed_ms = _longest_sound_ms(extents, labels)
    window_ms = _STEP_MS * math.ceil((needed_ms + _MARGIN_MS) / _STEP_MS)
    reason = f"Nearly every sound lasts at most {needed_ms} ms, and a margin is added."
    if equal and window_ms >= usual_ms:
        window_ms, reason = usual_ms, f"The sound fills clips of {usual_ms} ms."
    if window_ms > _CHOSEN_MS[-1]:
        return _CHOSEN_MS[-1], "The sounds are longer, so the loudest part of each is used."
    if window_ms < _CHOSEN_MS[0]:
        return _CHOSEN_MS[0], "The sounds are shorter than this, the least that is chosen."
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


def _extent(power: NDArray[np.float64], length_ms: float) -> Extent:
    if not power.any():
        return Extent(length_ms, 0, int(length_ms))
    above_room = _ABOVE_FLOOR * _floor(power) if _stands_out(power) else 0
    active = np.flatnonzero(power > max(above_room, power.max() * _BELOW_PEAK))
    bursts = np.split(active, np.flatnonzero(np.diff(active) > _PAUSE_FRAMES) + 1)
    weights = [np.sqrt(power[burst]).sum() for burst in bursts]
    least = _MINOR_SHARE * max(weights)
    kept = [burst for burst, weight in zip(bursts, weights, strict=True) if weight >= least]
    return Extent(
        length_ms, int(kept[0][0]) * FRAME_MS, (int(kept[-1][-1]) + 1) * FRAME_MS, len(kept)
    )


def _loudest_frame(power: NDArray[np.float64], frames: int) -> int:
    """The median, by energy, of the stretch of that many frames that has the most."""
    running = np.concatenate([[0], power.cumsum()])
    first = (running[frames:] - running[:-frames]).argmax()
    return int(running.searchsorted((running[first] + running[first + frames]) / 2))


def _sound_power(pcm: Pcm) -> NDArray[np.float64]:
    """For each frame. Clicks count only where there is nothing else, as with a snap or a knock."""
    raw = _frame_power(pcm)
    if not raw.any():
        return raw
    if len(raw) >= _UNTRIMMED_FRAMES:
        # The record button's thump is over before the edge ends, and a word isn't.
        quiet_edges = raw.copy()
        for side in (quiet_edges, quiet_edges[::-1]):
            edge = side[:_EDGE_FRAMES]
            np.minimum(edge, side[_EDGE_FRAMES : _EDGE_FRAMES + _CLICK_FRAMES].max(), out=edge)
        if _stands_out(quiet_edges) or (quiet_edges.any() and not raw.all()):
            raw = quiet_edges
    smooth = _without_clicks(raw)
    only_clicks = not _stands_out(smooth) and raw.max() > _CLICK_CONTRAST * _floor(raw)
    return raw if only_clicks or not smooth.any() else smooth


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
    around = sliding_window_view(np.pad(power, _CLICK_FRAMES), 2 * _CLICK_FRAMES + 1)
    return np.sort(around, axis=1)[:, _CLICK_FRAMES]


def _floor(power: NDArray[np.float64]) -> float:
    audible = np.sort(power[power > 0])  # digital silence says nothing about the room
    return float(audible[len(audible) // 10])


def _stands_out(power: NDArray[np.float64]) -> bool:
    return bool(power.any() and power.max() >= _LEAST_CONTRAST * _floor(power))
