"""Keras's `fit`, as the paper's authors use it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_core.errors import FailureKind, JobError
from stapes_core.jobs import CurvePoint
from stapes_core.recipe import PAPER_BATCH_CLIPS

Labels = NDArray[np.int32]


@dataclass(frozen=True)
class Inputs:
    """They stay int16 until their batch is drawn, which halves the memory."""

    values: NDArray[np.int16]
    scale: float


def start_afresh(rng: np.random.Generator) -> None:
    """Before a model is built."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(int(rng.integers(2**31)))


def fit(
    model: keras.Model,
    training: tuple[Inputs, Labels],
    validation: tuple[Inputs, Labels] | None,
    epochs: int,
    learning_rate: Callable[[int], float],
    rng: np.random.Generator,
) -> list[CurvePoint]:
    """With `validation`, the epoch that did best on it is kept; else the last."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], jit_compile=False)
    callbacks = [keras.callbacks.LearningRateScheduler(learning_rate)]
    if validation:
        best = keras.callbacks.EarlyStopping(
            "val_accuracy", mode="max", patience=epochs, restore_best_weights=True
        )
        callbacks.append(best)  # with that patience it never stops
    with _tensorflow_defaults():
        history = model.fit(
            _batches(*training, shuffle_seed=int(rng.integers(2**31))),
            validation_data=validation and _batches(*validation),
            epochs=epochs,
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )
    losses = history.history["loss"]
    if not all(np.isfinite(values).all() for values in (losses, *model.get_weights())):
        raise JobError(FailureKind.DIVERGED, "Training ended in values that are not finite.")
    steps = ceil(len(training[1]) / PAPER_BATCH_CLIPS)
    return [CurvePoint(step=n * steps, loss=round(loss, 4)) for n, loss in enumerate(losses, 1)]


def predict(model: keras.Model, inputs: Inputs) -> NDArray[np.float32]:
    with _tensorflow_defaults():
        return np.asarray(model.predict(_batches(inputs), verbose=0))


def _batches(
    inputs: Inputs, labels: Labels | None = None, shuffle_seed: int | None = None
) -> tf.data.Dataset:
    rows = tf.data.Dataset.range(len(inputs.values))
    if shuffle_seed is not None:
        rows = rows.shuffle(len(inputs.values), shuffle_seed)
    stored = tf.constant(inputs.values)

    def batch(chosen: tf.Tensor) -> object:
        real = tf.cast(tf.gather(stored, chosen), tf.float32) * inputs.scale
        return real if labels is None else (real, tf.gather(labels, chosen))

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
