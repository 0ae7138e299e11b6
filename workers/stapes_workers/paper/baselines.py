"""The five large networks of the paper's appendix A.1, with their inputs and learning rates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

from stapes_core.baselines import Baseline
from stapes_core.extras import require_extra
from stapes_core.front_end import KAPRE_POINTS
from stapes_core.jobs import BaselineJob, CurvePoint
from stapes_datasets.audio import FULL_SCALE
from stapes_firmware.front_end.samples import stretched
from stapes_workers.network import Array
from stapes_workers.paper.efficientnet import efficientnet_b0
from stapes_workers.paper.fitting import Inputs, Labels, fit, predict, start_afresh

Pcm = NDArray[np.int16]
MELS, FRAMES = 128, 32
_STEPS_PER_DB = 256  # 80 dB then fit an int16

# Each rate holds until that epoch. A shorter training is the start of the published one.
_USUAL_RATES = ((25, 1e-4), (50, 5e-5), (inf, 1e-5))
_RATES = {
    "efficientnet-b0": ((25, 1e-3), (50, 5e-4), (inf, 1e-4)),
    "transformer": ((30, 1e-4), (50, 1e-5), (70, 1e-6), (inf, 1e-7)),
}


@dataclass(frozen=True)
class LargeModel:
    name: Baseline
    model: keras.Model
    curve: list[CurvePoint]

    def float_logits(self, pcm: Pcm) -> NDArray[np.float32]:
        return predict(self.model, inputs_of(self.name, pcm))


def train(
    job: BaselineJob,
    training: tuple[Pcm, Labels],
    validation: tuple[Pcm, Labels],
    imagenet: Path | None,
) -> LargeModel:
    """On stored windows."""
    require_extra("paper", "librosa", "safetensors")
    rng = np.random.default_rng(job.seed)
    start_afresh(rng)
    model = build(job.model, job.label_count, imagenet)
    shown, held_out = (
        (inputs_of(job.model, pcm), labels) for pcm, labels in (training, validation)
    )
    curve = fit(
        model, shown, held_out, job.epochs, lambda epoch: learning_rate(job.model, epoch), rng
    )
    return LargeModel(job.model, model, curve)


def learning_rate(name: Baseline, epoch: int) -> float:
    return next(rate for until, rate in _RATES.get(name, _USUAL_RATES) if epoch < until)


def inputs_of(name: Baseline, windows: Pcm) -> Inputs:
    """8,000 points of each clip, or their [mels, frames] in dB below the loudest."""
    from stapes_datasets.spectrogram import paper_spectrogram

    points = stretched(windows, KAPRE_POINTS)
    if name == "cnn-1d":
        return Inputs(points, 1 / FULL_SCALE)
    levels = np.empty((len(points), MELS, FRAMES), np.int16)
    for row, clip in zip(levels, points, strict=True):
        row[:] = np.rint(paper_spectrogram(clip.astype(np.float32) / FULL_SCALE) * _STEPS_PER_DB)
    return Inputs(levels, 1 / _STEPS_PER_DB)


def build(name: Baseline, label_count: int, imagenet: Path | None = None) -> keras.Model:
    """From `inputs_of` to logits."""
    bodies: dict[Baseline, Callable[[Array], Array]] = {
        "cnn-2d": _cnn_2d,
        "cnn-1d": _cnn_1d,
        "rnn": _rnn,
        "efficientnet-b0": partial(_efficientnet, imagenet),
        "transformer": _transformer,
    }
    clip = keras.Input((KAPRE_POINTS,) if name == "cnn-1d" else (MELS, FRAMES))
    return keras.Model(clip, layers.Dense(label_count)(bodies[name](clip)))


def _cnn_2d(levels: Array) -> Array:
    return _dense(_convolutions(levels, layers.Conv2D, layers.MaxPooling2D, 16, 32, 64), 256, 128)


def _cnn_1d(points: Array) -> Array:
    x = _convolutions(points, layers.Conv1D, layers.MaxPooling1D, 8, 16, 32, 64)
    return _dense(x, 256, 128, 64)


def _rnn(levels: Array) -> Array:
    """As published, it steps through the 128 bands, not through time."""
    x = levels
    for units in (128, 256, 512):
        x = layers.Bidirectional(layers.LSTM(units, return_sequences=units < 512))(x)
    return _dense(layers.Dropout(0.5)(x), 256, 128)


def _efficientnet(imagenet: Path | None, levels: Array) -> Array:
    image = layers.Concatenate()([layers.Reshape((MELS, FRAMES, 1))(levels)] * 3)
    return _dense(efficientnet_b0((MELS, FRAMES, 3), imagenet)(image), 1024)


def _transformer(levels: Array, width: int = 128, heads: int = 16, dropout: float = 0.1) -> Array:
    angles = np.arange(FRAMES)[:, None] * 10_000 ** -np.linspace(0, 1, width // 2, endpoint=False)
    positions = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
    x = layers.Dense(width)(layers.Permute((2, 1))(levels)) * width**0.5 + positions[None]
    x = layers.Dropout(dropout)(x)

    def add_and_normalize(before: Array, change: Array) -> Array:
        return layers.LayerNormalization(epsilon=1e-6)(before + layers.Dropout(dropout)(change))

    for _ in range(4):
        x = add_and_normalize(x, layers.MultiHeadAttention(heads, width // heads)(x, x))
        x = add_and_normalize(x, layers.Dense(width)(_dense(x, 1024)))
    return layers.Flatten()(x)


def _convolutions(x: Array, convolution: type, pool: type, *filters: int) -> Array:
    x = layers.Reshape((*x.shape[1:], 1))(x)
    for place, count in enumerate(filters):
        x = convolution(count, 3, activation="relu")(pool(2)(x) if place else x)
    return layers.Flatten()(x)


def _dense(x: Array, *units: int) -> Array:
    for count in units:
        x = layers.Dense(count, "relu")(x)
    return x
