"""From a genome and features to a trained int8 graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from stapes_core.errors import FailureKind, JobError
from stapes_core.layers import Layer
from stapes_core.recipe import Recipe
from stapes_firmware.assemble import FloatWeights, Quantization, assemble
from stapes_firmware.graph import Graph
from stapes_workers.network import BatchStatistics, Network
from stapes_workers.objective import Objective, real_input, stretches

CALIBRATION_CLIPS = 512

_descend = import_module(f"stapes_workers.descent_{keras.backend.backend()}").descend


@dataclass(frozen=True)
class FloatModel:
    network: Network
    weights: NDArray[np.float32]
    statistics: BatchStatistics
    quantizations: list[Quantization]

    def logits(self, features: NDArray[np.int8]) -> NDArray[np.float32]:
        batches = np.split(features, range(CALIBRATION_CLIPS, len(features), CALIBRATION_CLIPS))
        inputs = (real_input(batch, self.quantizations[0]) for batch in batches)
        return np.concatenate([self.network.run(self.weights, x, self.statistics)[-1] for x in inputs])

    def quantize(self) -> Graph:
        values = {key: np.asarray(v) for key, v in self.network.unpack(self.weights).items()}
        folded = {}
        for position, layer in enumerate(self.network.layers):
            if layer.weight_shape:
                kernel = values[position, "kernel"]
                bias = values.get((position, "offset"), np.zeros(layer.shape[2], np.float32))
                if layer.batch_norm:
                    factor, bias = map(np.asarray, self.statistics.affine[position])
                    kernel = kernel * factor
                folded[position] = FloatWeights(kernel, bias)
        return assemble(self.network.layers, folded, self.quantizations)


def train(
    layers: Sequence[Layer],
    recipe: Recipe,
    features: NDArray[np.int8],
    labels: NDArray[np.int32],
    rng: np.random.Generator,
) -> FloatModel:
    sample = features[rng.permutation(len(features))[:CALIBRATION_CLIPS]]
    # With this quantisation the network sees mean 0 and deviation 1, at no cost on the chip.
    scaling = Quantization(float(np.float32(1 / max(sample.std(), 1))), round(sample.mean()))
    network = Network(layers)
    weights = _descend(
        Objective(network, recipe, scaling),
        network.initial_weights(rng),
        features,
        labels,
        stretches(recipe, len(features), rng),
    )
    # One pass over unchanged clips gives both the batch norms' statistics and the int8 ranges.
    statistics = BatchStatistics()
    outputs = network.run(weights, real_input(sample, scaling), statistics)
    ranges = [(float(ops.min(x)), float(ops.max(x))) for x in outputs[1:]]
    if not (np.isfinite(weights).all() and np.isfinite(ranges).all()):
        raise JobError(FailureKind.DIVERGED, "Training ended in values that are not finite.")
    quantizations = [scaling, *(Quantization.covering(*extremes) for extremes in ranges)]
    return FloatModel(network, weights, statistics, quantizations)
