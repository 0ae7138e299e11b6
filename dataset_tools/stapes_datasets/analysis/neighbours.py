"""Exact nearest neighbours by matrix products, in a fixed amount of working memory."""

import numpy as np
from numpy.typing import NDArray

from stapes_datasets.spectrogram import Features

_DISTANCES_AT_ONCE = 1 << 22


def nearest(rows: Features, count: int) -> tuple[NDArray[np.intp], Features]:
    """[rows, count] indices and distances, nearest first. Each row is its own first."""
    count = min(count, len(rows))
    squares = np.einsum("ij,ij->i", rows, rows)
    indices = np.empty((len(rows), count), np.intp)
    distances = np.empty((len(rows), count), np.float32)
    step = max(1, _DISTANCES_AT_ONCE // len(rows))
    for start in range(0, len(rows), step):
        here = slice(start, start + step)
        block = squares[here, None] - 2 * (rows[here] @ rows.T) + squares
        np.fill_diagonal(block[:, start:], -np.inf)
        chosen = np.argpartition(block, count - 1, axis=1)[:, :count]
        values = np.take_along_axis(block, chosen, axis=1)
        order = values.argsort(axis=1, kind="stable")
        indices[here] = np.take_along_axis(chosen, order, axis=1)
        distances[here] = np.sqrt(np.take_along_axis(values, order, axis=1).clip(0))
    return indices, distances
