"""Clips that sound like another label's, to a classifier that was fitted without them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stapes_datasets.analysis.neighbours import nearest
from stapes_datasets.spectrogram import Features

MIN_CLASS_CLIPS = 5
MIN_ACCURACY = 0.75
_FOLDS = 5
_SHRINKAGE = 0.05
_MIN_SPEAKER_CLIPS = 10
_LEAST_LOG_ODDS = 5
_LEAST_DISTANCE_RATIO = 1.5  # an odd take is far from every class
_NEIGHBOURS = 5


@dataclass
class LabelCheck:
    accuracy: float
    """Of the classifier. Below `MIN_ACCURACY` it accuses no clip."""
    suspects: list[tuple[int, int]]
    """A clip, and one that is typical of the class that it sounds like. The surest come first."""


def check_labels(
    outlines: Features, classes: Sequence[Hashable], speakers: Sequence[str | None], seed: int
) -> LabelCheck | None:
    """None if there are not two classes with enough clips."""
    sizes = Counter(classes)
    numbers = {name: n for n, name in enumerate(c for c in sizes if sizes[c] >= MIN_CLASS_CLIPS)}
    if len(numbers) < 2:
        return None
    rows = np.array([row for row, name in enumerate(classes) if name in numbers])
    given = np.array([numbers[classes[row]] for row in rows])
    points = _without_voices(outlines[rows], given, [speakers[row] for row in rows])
    order = np.random.default_rng(seed).permutation(len(rows))
    folds = np.empty(len(rows), int)
    folds[order[given[order].argsort(kind="stable")]] = np.arange(len(rows)) % _FOLDS
    likeliest, odds = given.copy(), np.zeros(len(rows))
    for fold in range(_FOLDS):
        held = np.flatnonzero(folds == fold)
        whiten, means = _fit(points[folds != fold], given[folds != fold])
        for part in np.array_split(held, 1 + len(held) * len(means) // 10**6):
            scores = points[part] @ whiten @ means.T - np.square(means).sum(axis=1) / 2
            likeliest[part] = scores.argmax(axis=1)
            odds[part] = scores.max(axis=1) - scores[np.arange(len(part)), given[part]]
    accuracy = float(np.mean(likeliest == given))
    if accuracy < MIN_ACCURACY:
        return LabelCheck(accuracy, [])
    # An unusual take misleads the classifier too, but its neighbours are then its own label's.
    whiten, means = _fit(points, given)
    axes = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][: len(means) - 1]
    count = min(_NEIGHBOURS, int(np.median(np.bincount(given))) - 1)
    spaces = (points @ whiten @ axes.T, points)
    centres = means @ axes.T
    to_own, to_other = (np.linalg.norm(spaces[0] - centres[c], axis=1) for c in (given, likeliest))
    fits = (odds > _LEAST_LOG_ODDS) & (to_own > _LEAST_DISTANCE_RATIO * to_other)
    around = [given[nearest(space.astype(np.float32), count + 1)[0][:, 1:]] for space in spaces]
    own = sum((labels == given[:, None]).mean(axis=1) for labels in around) / len(around)
    other = sum((labels == likeliest[:, None]).mean(axis=1) for labels in around) / len(around)
    accused = np.flatnonzero(fits & (own <= 0.1) & (other >= 0.6))
    examples = dict(zip(given, rows, strict=True))
    surest = accused[np.argsort(-odds[accused])]
    return LabelCheck(accuracy, [(int(rows[at]), int(examples[likeliest[at]])) for at in surest])


def _without_voices(
    outlines: Features, classes: NDArray[np.int64], speakers: list[str | None]
) -> NDArray[np.float64]:
    """Less what a speaker adds to every word, if they say enough different ones to tell."""
    points = outlines - outlines.mean(axis=0, dtype=np.float64)
    residues = points - _means(points, classes)[classes]
    rows_of: dict[str | None, list[int]] = {}
    for row, speaker in enumerate(speakers):
        rows_of.setdefault(speaker, []).append(row)
    for speaker, rows in rows_of.items():
        if speaker and len(rows) >= _MIN_SPEAKER_CLIPS and len(set(classes[rows])) > 1:
            points[rows] -= residues[rows].mean(axis=0)
    return np.asarray(points)


def _means(points: NDArray[np.float64], classes: NDArray[np.int64]) -> NDArray[np.float64]:
    sums = np.zeros((classes.max() + 1, points.shape[1]))
    np.add.at(sums, classes, points)
    return sums / np.bincount(classes)[:, None]


def _fit(
    points: NDArray[np.float64], classes: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Linear discriminant analysis: what makes the classes round, and their means after it."""
    means = _means(points, classes)
    variances, axes = np.linalg.eigh(np.cov(points - means[classes], rowvar=False))
    shrinkage = max(_SHRINKAGE, points.shape[1] / (points.shape[1] + len(points)))
    whiten = axes / np.sqrt(
        (1 - shrinkage) * variances.clip(0) + shrinkage * variances.mean() + 1e-9
    )
    return whiten, means @ whiten
