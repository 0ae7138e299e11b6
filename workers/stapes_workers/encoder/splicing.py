"""Makes up classes from pieces of the real ones, since a few words teach only those words."""

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from stapes_core.episodes import Rows
from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end import normalize
from stapes_workers.features import Examples

PIECES = 3
CLIPS_PER_CLASS = 32
REVERSED_SHARE = 0.2  # of the pieces

_CEPSTRA = 10
_ALIGNING_ROUNDS = 3
_WARP_PENALTY = 0.25  # as a share of a well-matched frame's distance
_QUIET_SHARE = 0.01  # of a class's loudness lies before it starts, and as much after it ends
_MARGIN_FRAMES = 2

Levels = NDArray[np.int8]
"""[clips, frames, bands]"""


def spliced(
    spec: FrontEnd, sources: Examples, classes: int, rng: np.random.Generator
) -> tuple[Levels, NDArray[np.int32]]:
    """Features and labels, from 0. `sources` are log-mel levels, not yet normalised.

    A class is the start of one real class, the middle of another and the end of a third. Each of
    its clips takes those pieces from other recordings, of one speaker where it can.
    """
    members = [np.flatnonzero(sources.labels == label) for label in np.unique(sources.labels)]
    paths, spans = np.zeros(sources.features.shape[:2], np.intp), np.empty(len(members), np.intp)
    by_peak = spec.model_copy(update={"normalization": "peak"})
    for number, rows in enumerate(members):
        path = aligned(normalize(by_peak, sources.features[rows]))
        paths[rows, : path.shape[1]], spans[number] = path, path.shape[1]

    shape = classes, PIECES
    origins, backwards = rng.integers(len(members), size=shape), rng.random(shape) < REVERSED_SHARE
    shares = rng.uniform(0.6, 1.4, shape) / PIECES
    places = rng.random(shape)
    places[:, 0], places[:, -1] = backwards[:, 0], ~backwards[:, -1]  # so silence lies outside
    bounds = places * (1 - shares) + np.stack([0 * shares, shares])
    steps = np.rint(bounds * (spans[origins] - 1)).astype(np.intp)

    labels = np.repeat(np.arange(classes, dtype=np.int32), CLIPS_PER_CLASS)
    rows = _recordings(sources, members, origins[labels], rng)
    starts, ends = paths[rows, steps[:, labels]]
    centres = paths[rows[:, :1], spans[origins[labels, :1]] // 2]  # where the first one's lay
    levels = _joined(
        _equally_loud(sources.features), rows, starts, ends, backwards[labels], centres
    )
    return normalize(spec, levels), labels


def aligned(clips: Levels) -> Rows:
    """[clips, steps]: the frame at which each clip of one class is at each step of its sound."""
    levels, frames = clips.astype(np.float32), clips.shape[1]
    cepstra = dct(levels - levels.mean(1, keepdims=True), axis=2, norm="ortho")[..., :_CEPSTRA]
    cepstra /= np.sqrt(cepstra.std((0, 1)) + 1e-3)
    slopes = np.gradient(cepstra, axis=1) if frames > 1 else cepstra
    traits, each = np.concatenate([cepstra, 1.5 * slopes], 2), np.arange(len(clips))[:, None]

    middles = (_loudness_so_far(levels) < 0.5).sum(1, keepdims=True)
    path = (np.arange(frames) + middles - frames // 2).clip(0, frames - 1)
    so_far = _loudness_so_far(levels[each, path].mean(0))
    start, end = (so_far < _QUIET_SHARE).sum(), (so_far < 1 - _QUIET_SHARE).sum()
    path = path[:, max(start - _MARGIN_FRAMES, 0) : end + _MARGIN_FRAMES + 1]
    for _ in range(_ALIGNING_ROUNDS):
        path = _warped_to(traits[each, path].mean(0), traits)
    return np.asarray(path)


def _equally_loud(levels: Levels) -> Levels:
    peaks = levels.max((1, 2), keepdims=True).astype(np.int16)
    return np.asarray((levels + (int(np.median(peaks)) - peaks)).clip(-128, 127), np.int8)


def _loudness_so_far(levels: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each frame, from 0 to 1. Only the louder half of the range counts."""
    loudness = levels.mean(-1)
    floor = (loudness.min(-1, keepdims=True) + loudness.max(-1, keepdims=True)) / 2
    sums = (np.maximum(loudness - floor, 0) + 1e-6).cumsum(-1)
    return np.asarray(sums / sums[..., -1:])


def _warped_to(template: NDArray[np.float32], traits: NDArray[np.float32]) -> Rows:
    """Dynamic time warping of all clips at once. A step moves on by 0, 1 or 2 frames."""
    squares = (traits**2).sum(2)[..., None] + (template**2).sum(1) - 2 * traits @ template.T
    distances = np.sqrt(squares.clip(0)).transpose(2, 0, 1)  # [steps, clips, frames]
    penalties = np.array([1, 0, 1])[:, None, None] * _WARP_PENALTY * np.median(distances.min(2))
    costs, moves = distances[0], []
    for step in distances[1:]:
        before = np.pad(costs, ((0, 0), (2, 0)), constant_values=np.inf)
        options = np.stack([before[:, 2:], before[:, 1:-1], before[:, :-2]]) + penalties
        moves.append(options.argmin(0))
        costs = options.min(0) + step
    path = [costs.argmin(1)]
    for move in reversed(moves):
        path.append(path[-1] - move[np.arange(len(traits)), path[-1]])
    return np.stack(path[::-1], 1)


def _recordings(
    sources: Examples, members: list[Rows], origins: Rows, rng: np.random.Generator
) -> Rows:
    """For each of `origins` a clip of that class, by the first piece's speaker if there is one."""
    names, speakers = np.unique(sources.groups.astype(str), return_inverse=True)
    rows = np.concatenate([each[np.argsort(speakers[each], kind="stable")] for each in members])
    keys = np.repeat(np.arange(len(members)), list(map(len, members))) * len(names) + speakers[rows]

    def between(low: Rows, high: Rows, otherwise: Rows | int) -> Rows:
        first, last = np.searchsorted(keys, (low, high))
        drawn = rows.take(
            first + (rng.random(low.shape) * (last - first)).astype(np.intp), mode="clip"
        )
        return np.where(last > first, drawn, otherwise)

    anyones = between(origins * len(names), (origins + 1) * len(names), 0)
    wanted = origins * len(names) + speakers[anyones[:, :1]]
    return between(wanted, wanted + 1, anyones)


def _joined(
    levels: Levels,
    rows: Rows,
    starts: Rows,
    ends: Rows,
    backwards: NDArray[np.bool_],
    centres: Rows,
) -> Levels:
    """Each clip has a centre, and a row, start and end for each piece.

    The outer pieces run on to the window's edges.
    """
    frames, lengths = levels.shape[1], np.maximum(ends - starts, 1)
    so_far = lengths.cumsum(1)
    time = np.arange(frames) - (centres - so_far[:, -1:] // 2)
    at = np.arange(len(rows))[:, None], (time[:, :, None] >= so_far[:, None, :-1]).sum(2)
    into = time - (so_far - lengths)[at]
    frame = np.where(backwards[at], ends[at] - into, starts[at] + into)
    return np.asarray(levels[rows[at], frame.clip(0, frames - 1)])
