"""Accuracy from counts, for validation and test alike."""

import numpy as np
from numpy.typing import ArrayLike


def accuracy(labels: ArrayLike, correct: ArrayLike, clips: ArrayLike, equal_labels: bool) -> float:
    """Each row counts clips of one label.

    With `equal_labels` it is the mean over labels, so that ignoring a rare one scores badly.
    """
    right, total = (np.bincount(labels, np.asarray(counts, float)) for counts in (correct, clips))
    if equal_labels:
        return float(np.mean(right[total > 0] / total[total > 0]))
    return float(right.sum() / total.sum())
