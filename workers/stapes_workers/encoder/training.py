"""Trains an encoder: first to tell many classes apart, and then its last layer in closed form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from keras import ops
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from stapes_core.front_end import FrontEnd
from stapes_core.layers import Layer
from stapes_core.recipe import BATCH_CLIPS, Recipe
from stapes_firmware.assemble import Quantization
from stapes_firmware.front_end import normalize
from stapes_workers.encoder.splicing import spliced
from stapes_workers.features import Examples
from stapes_workers.network import Array, BatchNorm, Network
from stapes_workers.objective import Objective
from stapes_workers.training import FloatModel, train

COSINE_SCALE = 28
STEPS_PER_MADE_UP_CLASS = 2
MOST_MADE_UP_CLASSES = 2000
PROJECTED_CLASSES, PROJECTED_CLIPS_PER_CLASS = 250, 12
CENTRING_CLIPS = 1000
RIDGE = 0.1  # as a share of the mean variance within a class

# Sums split among threads round differently, and a search must not depend on the cores.
_THREADS = ThreadpoolController()


class CosineObjective(Objective):
    """The last layer's columns are the classes' prototypes, and the one before is the embedding."""

    def logits(self, weights: Array, x: Array, batch_norm: BatchNorm) -> Array:
        network = self.network
        embeddings = ops.reshape(network.run(weights, x, batch_norm)[-2], (BATCH_CLIPS, -1))
        prototypes = network.unpack(weights)[len(network.layers) - 1, "kernel"]
        return ops.matmul(_unit(embeddings, 1) * COSINE_SCALE, _unit(prototypes, 0))


def train_encoder(
    layers: Sequence[Layer],
    recipe: Recipe,
    spec: FrontEnd,
    takes: Sequence[Examples],
    rng: np.random.Generator,
) -> FloatModel:
    """`takes` are log-mel levels, not yet normalised: the clips, and any rerecordings of them."""
    sources = Examples.join(  # each take's speakers stand apart, so that no splice mixes takes
        replace(take, groups=f"{number} " + take.groups) for number, take in enumerate(takes)
    )
    real = normalize(spec, sources.features)
    names, labels = np.unique(sources.labels, return_inverse=True)
    made_up = min(recipe.steps // STEPS_PER_MADE_UP_CLASS + 1, MOST_MADE_UP_CLASSES)
    size, classes = layers[-1].shape[2], len(names) + made_up
    head = Layer("dense", (1, 1, classes), (len(layers) - 1,), weight_shape=(size, classes))
    with _THREADS.limit(limits=1):
        made, made_labels = spliced(spec, sources, made_up, rng)
        features = np.concatenate([real, made])
        every_label = np.concatenate([labels, made_labels + len(names)]).astype(np.int32)
        model = train([*layers, head], recipe, features, every_label, rng, CosineObjective)

        body = _first_layers(model, len(layers) - 1)
        by_class = np.arange(len(made)).reshape(made_up, -1)
        some = by_class[:PROJECTED_CLASSES, :PROJECTED_CLIPS_PER_CLASS].ravel()
        pooled = body.logits(made[some]).astype(np.float64)
        kernel = projection(pooled, made_labels[some], size)
        usual = body.logits(real[rng.permutation(len(real))[:CENTRING_CLIPS]]) @ kernel
        offset = -usual.mean(0)
        reach = float(np.abs(usual + offset).max())
    return replace(
        body,
        network=Network(layers),
        weights=np.concatenate([body.weights, kernel.ravel(), offset]).astype(np.float32),
        quantizations=[*body.quantizations, Quantization.covering(-reach, reach)],
    )


def projection(
    pooled: NDArray[np.float64], labels: NDArray[np.int32], size: int
) -> NDArray[np.float64]:
    """[pooled values, size]: evens out how one class's clips differ, then keeps what varies most.

    The trained layer keeps only what told the training classes apart; this serves new ones better.
    """
    deviations = pooled.copy()
    for label in np.unique(labels):
        deviations[labels == label] -= pooled[labels == label].mean(0)
    variances, axes = np.linalg.eigh(deviations.T @ deviations / len(pooled))
    whitening = axes / np.sqrt(variances.clip(0) + RIDGE * variances.mean() + 1e-9)
    evened = (pooled - pooled.mean(0)) @ whitening
    kept = np.linalg.eigh(evened.T @ evened)[1][:, ::-1][:, :size]
    return np.pad(whitening @ kept, ((0, 0), (0, size - kept.shape[1])))


def _first_layers(model: FloatModel, count: int) -> FloatModel:
    network = Network(model.network.layers[:count])
    return replace(
        model,
        network=network,
        weights=model.weights[: len(network.kernel_mask())],
        quantizations=model.quantizations[:count],
    )


def _unit(vectors: Array, axis: int) -> Array:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis, keepdims=True) + 1e-6)
