"""The paper's recipe: Keras's `fit` on waveforms, with the STFT computed in every step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.genome import Genome
from stapes_core.jobs import CurvePoint
from stapes_core.recipe import PAPER_BATCH_CLIPS
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.graph import Graph
from stapes_workers.paper.model import classifier, network
from stapes_workers.paper.quantization import quantize

LEARNING_RATES = ((0.4, 1e-2), (0.7, 1e-3), (1.0, 1e-4))  # until this share of the epochs
CALIBRATION_CLIPS = 256

Pcm = NDArray[np.int16]
Labels = NDArray[np.int32]


@dataclass(frozen=True)
class PaperModel:
    genome: Genome
    model: keras.Sequential  # from samples to logits
    calibration: Pcm  # some training clips, as the front end takes them
    curve: list[CurvePoint]

    def float_logits(self, pcm: Pcm) -> NDArray[np.float32]:
        """For stored windows, through kapre."""
        clips = _batches(front_end_samples(self.genome.front_end, pcm))
        with _tensorflow_defaults():
            return np.asarray(self.model.predict(clips, verbose=0))

    def quantize(self) -> Graph:
        """The layers after the front end. `stapes_firmware.classifier.logits` runs it."""
        return quantize(self.genome, self.model.layers[-1], self.calibration)


def train(
    genome: Genome,
    label_count: int,
    pcm: Pcm,
    labels: Labels,
    epochs: int,
    seed: int | Sequence[int],
    validation: tuple[Pcm, Labels] | None = None,
) -> PaperModel:
    """`pcm` is stored windows, [clips, samples at 16 kHz], and may be memory-mapped.

    With `validation`, the epoch that did best on it is kept, as the authors do; else the last.
    """
    if not genome.chain:
        raise StapesError("The paper's recipe trains only the genomes of the paper preset.")
    spec, rng = genome.front_end, np.random.default_rng(seed)
    keras.backend.clear_session()
    keras.utils.set_random_seed(int(rng.integers(2**31)))
    model = classifier(spec, network(spec, genome.chain, label_count))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], jit_compile=False)

    def learning_rate(epoch: int) -> float:
        return next(rate for share, rate in LEARNING_RATES if (epoch + 0.5) / epochs <= share)

    samples = front_end_samples(spec, pcm)
    callbacks, held_out = [keras.callbacks.LearningRateScheduler(learning_rate)], None
    if validation:
        held_out = _batches(front_end_samples(spec, validation[0]), validation[1])
        best = keras.callbacks.EarlyStopping(
            "val_accuracy", mode="max", patience=epochs, restore_best_weights=True
        )
        callbacks.append(best)  # with that patience it never stops
    with _tensorflow_defaults():
        history = model.fit(
            _batches(samples, labels, shuffle_seed=int(rng.integers(2**31))),
            validation_data=held_out,
            epochs=epochs,
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )
    losses = history.history["loss"]
    if not all(np.isfinite(values).all() for values in (losses, *model.get_weights())):
        raise JobError(FailureKind.DIVERGED, "Training ended in values that are not finite.")
    steps = ceil(len(samples) / PAPER_BATCH_CLIPS)
    curve = [CurvePoint(step=n * steps, loss=round(loss, 4)) for n, loss in enumerate(losses, 1)]
    return PaperModel(
        genome, model, samples[rng.permutation(len(samples))[:CALIBRATION_CLIPS]], curve
    )


def _batches(
    samples: Pcm, labels: Labels | None = None, shuffle_seed: int | None = None
) -> tf.data.Dataset:
    """Clips stay int16 until their batch is drawn, which halves the memory."""
    rows = tf.data.Dataset.range(len(samples))
    if shuffle_seed is not None:
        rows = rows.shuffle(len(samples), shuffle_seed)
    stored = tf.constant(samples)

    def batch(chosen: tf.Tensor) -> object:
        waveforms = tf.cast(tf.gather(stored, chosen), tf.float32)[..., None] / 32768
        return waveforms if labels is None else (waveforms, tf.gather(labels, chosen))

    return rows.batch(PAPER_BATCH_CLIPS).map(batch)


@contextmanager
def _tensorflow_defaults() -> Iterator[None]:
    """Our own trainer turns the graph optimiser off for its process."""
    was_off = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off})
