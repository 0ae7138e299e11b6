"""The paper's two-dimensional map of a set."""

import warnings

import numpy as np

from stapes_datasets.analysis.neighbours import nearest
from stapes_datasets.spectrogram import Features

MAX_MAPPED_CLIPS = 16_000  # their spectrograms take 262 MB
MIN_MAPPED_CLIPS = 5
NEIGHBOURS = 15  # UMAP's default, like its other settings


def embed(spectrograms: Features, seed: int) -> Features:
    """[clips, 2]. `spectrograms` is [clips, values], and is centred in place."""
    import umap  # takes seconds

    spectrograms -= spectrograms.mean(axis=0)  # or float32 loses the small distances
    count = min(NEIGHBOURS, len(spectrograms) - 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads, and about mapping further points
        mapper = umap.UMAP(
            n_neighbors=count,
            random_state=seed,
            precomputed_knn=nearest(spectrograms, count),
            force_approximation_algorithm=True,  # else it finds a small set's neighbours again
        )
        return np.asarray(mapper.fit_transform(spectrograms), np.float32)
