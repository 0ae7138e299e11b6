"""Trains for a few keywords while also naming every other word, which is then forgotten.

A few keywords alone teach a network little of how voices differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from keras import ops
from numpy.typing import NDArray

from stapes_core.layers import Layer
from stapes_core.recipe import Recipe
from stapes_workers.network import Array, Network
from stapes_workers.objective import Objective, smoothed
from stapes_workers.training import FloatModel, train


@dataclass(frozen=True)
class TwoHeads(Objective):
    """The first outputs are the labels, and the rest the words. A clip has one of each."""

    label_count: int

    def targets(self, labels: Array) -> Array:
        counts = self.label_count, self.network.layers[-1].shape[2] - self.label_count
        heads = zip(ops.unstack(labels, axis=1), counts, strict=True)
        return ops.concatenate([smoothed(*head, self.recipe.label_smoothing) for head in heads], 1)

    def log_shares(self, logits: Array) -> Array:
        heads = ops.split(logits, [self.label_count], axis=1)
        return ops.concatenate([ops.log_softmax(head) for head in heads], 1)


def train_spotter(
    layers: Sequence[Layer],
    recipe: Recipe,
    features: NDArray[np.int8],
    labels_and_words: NDArray[np.int32],
    rng: np.random.Generator,
) -> FloatModel:
    last, count = layers[-1], layers[-1].shape[2]
    assert last.weight_shape
    outputs = count + int(labels_and_words[:, 1].max()) + 1
    wider = replace(last, shape=(1, 1, outputs), weight_shape=(last.weight_shape[0], outputs))
    objective = partial(TwoHeads, label_count=count)
    model = train([*layers[:-1], wider], recipe, features, labels_and_words, rng, objective)
    kept = [
        values[..., :count] if position == len(layers) - 1 else values
        for (position, _), values in model.network.unpack(model.weights, np).items()
    ]
    return replace(model, network=Network(layers), weights=np.concatenate(kept, axis=None))
