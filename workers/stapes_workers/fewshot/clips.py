"""A part's clips as the paper's log-mel spectrograms."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stapes_core.dataset import STORED_RATE_HZ
from stapes_core.episodes import Rows
from stapes_core.fewshot import MetaRecipe
from stapes_datasets.spectrogram import Features, decibels, mel_power

RANGE_DB = 80
_KEPT_BYTES = 200_000_000


class Spectrograms:
    """Made as they are needed, which takes a small share of what the network then does."""

    def __init__(self, recipe: MetaRecipe, pcm: NDArray[np.int16]) -> None:
        self._recipe = recipe
        self._pcm = pcm
        self._kept = lru_cache(_KEPT_BYTES // (4 * recipe.frames * recipe.mel_bands))(self.make)

    def make(self, row: int) -> Features:
        """[frames, bands], with the 80 dB below the clip's peak spread over −2 to 2."""
        recipe, samples = self._recipe, self._pcm[row].astype(np.float32)
        sizes = recipe.fft_samples, recipe.hop_samples, recipe.mel_bands
        return decibels(mel_power(samples, STORED_RATE_HZ, *sizes), RANGE_DB) * (4 / RANGE_DB) + 2

    def __getitem__(self, rows: Rows | Sequence[int]) -> Features:
        features = np.stack([self._kept(row) for row in np.ravel(rows).tolist()])
        return features.reshape(*np.shape(rows), *features.shape[1:])
