"""CNN-4 and ResNet-12, as functions of one flat weight vector."""

from collections.abc import Callable, Sequence
from math import prod
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_core.fewshot import MetaRecipe

# As for a search's jobs, which may run in the same process.
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})

Tensor = Any
Vector = NDArray[np.float32]
Statistics = Sequence[tuple[Tensor, Tensor]]
"""Each batch norm's means and variances."""

CNN_WIDTHS, CNN_POOL = (64, 64, 64, 64), 3
RESNET_WIDTHS, RESNET_POOL = (64, 160, 320, 640), 2
DROP_RATE = 0.1
DROP_SIZES = (1, 1, 5, 5)  # dropout, and then DropBlock
LEAK = 0.1
_EPSILON = 1e-5


class Convolution(NamedTuple):
    """With its batch norm."""

    kernel: Tensor
    gain: Tensor
    offset: Tensor
    bias: Tensor = None  # only of use where a ReLU comes before the batch norm


class Encoder:
    """The vector holds the statistics, then each layer's other vectors, and then the kernels."""

    def __init__(self, recipe: MetaRecipe) -> None:
        self._residual = recipe.architecture == "resnet-12"
        widths, pool = (RESNET_WIDTHS, RESNET_POOL) if self._residual else (CNN_WIDTHS, CNN_POOL)
        self._vectors = 2 if self._residual else 3
        self.input_shape = recipe.frames, recipe.mel_bands
        self.kernel_shapes: list[tuple[int, ...]] = []
        for inputs, width in zip((1, *widths), widths, strict=False):
            self.kernel_shapes.append((3, 3, inputs, width))
            if self._residual:
                self.kernel_shapes += [*2 * [(3, 3, width, width)], (1, 1, inputs, width)]
        sides = (max(side // pool ** len(widths), 1) for side in self.input_shape)
        self.dimensions = prod(sides) * widths[-1]
        channels = sum(shape[-1] for shape in self.kernel_shapes)
        self.statistics_size = 2 * channels
        self.kernels_start = self.statistics_size + self._vectors * channels
        self.size = self.kernels_start + sum(map(prod, self.kernel_shapes))

    def initial_weights(self, rng: np.random.Generator) -> Vector:
        weights = np.zeros(self.size, np.float32)
        for layer, (_, variance) in zip(*self.unpack(weights, np), strict=True):  # views
            bound = prod(layer.kernel.shape[:-1]) ** -0.5
            layer.kernel[:] = rng.uniform(-bound, bound, layer.kernel.shape)
            layer.gain[:] = variance[:] = 1
        return weights

    def unpack(
        self, weights: Tensor, library: ModuleType = tf
    ) -> tuple[list[Convolution], Statistics]:
        end = 0

        def take(*shape: int) -> Tensor:
            nonlocal end
            end += prod(shape)
            return library.reshape(weights[end - prod(shape) : end], shape)

        shapes = self.kernel_shapes
        statistics = [(take(shape[-1]), take(shape[-1])) for shape in shapes]
        vectors = [[take(shape[-1]) for _ in range(self._vectors)] for shape in shapes]
        pairs = zip(shapes, vectors, strict=True)
        return [Convolution(take(*shape), *own) for shape, own in pairs], statistics

    def run(
        self,
        layers: Sequence[Convolution],
        features: Tensor,
        statistics: Statistics | None = None,
        dropout_seed: Tensor = None,
        for_export: bool = False,
    ) -> tuple[Tensor, Statistics]:
        """Embeddings [clips, dimensions], and the statistics used: by default the clips' own."""
        used: list[tuple[Tensor, Tensor]] = []

        def normalize(x: Tensor, layer: Convolution) -> Tensor:
            used.append(statistics[len(used)] if statistics else tf.nn.moments(x, (0, 1, 2)))
            mean, variance = used[-1]
            factor = layer.gain * (variance + _EPSILON) ** -0.5
            return x * factor + (layer.offset - mean * factor)

        x = tf.reshape(features, (-1, *self.input_shape, 1))
        if self._residual:
            for block, size in enumerate(DROP_SIZES):
                x = _residual_block(x, layers[4 * block : 4 * block + 4], normalize)
                if dropout_seed is not None:
                    x = drop_blocks(x, size, tf.stack([dropout_seed, block]))
        else:
            for layer in layers:
                x = _convolve(x, layer)
                if for_export:  # the converter makes one operator of these three
                    x = _pool(tf.nn.relu(tf.nn.bias_add(x, layer.bias)), CNN_POOL)
                else:  # the same values, with a ninth of the work
                    x = tf.nn.relu(_pool(x, CNN_POOL) + layer.bias)
                x = normalize(x, layer)
        # Its length, and with it the SVM's cost and the adaptation rate, suits any network.
        return tf.reshape(x, (-1, self.dimensions)) * (
            CNN_WIDTHS[-1] / self.dimensions
        ) ** 0.5, used


def drop_blocks(x: Tensor, size: int, seed: Tensor) -> Tensor:
    """Zeroes squares of each channel (Ghiasi, Lin and Le, 2018), and scales up the rest."""
    clips, height, width, channels = x.shape
    size = min(size, height, width)
    corners = height - size + 1, width - size + 1
    chance = DROP_RATE * height * width / (size**2 * prod(corners))
    struck = tf.random.stateless_uniform((clips, *corners, channels), seed) < chance
    margins = [(0, 0), (size - 1, size - 1), (size - 1, size - 1), (0, 0)]
    covered = tf.nn.max_pool2d(tf.pad(tf.cast(struck, tf.float32), margins), size, 1, "VALID")
    kept = tf.cast(1 - covered, x.dtype)
    return x * (kept / tf.reduce_mean(kept))


def _residual_block(
    x: Tensor, layers: Sequence[Convolution], normalize: Callable[[Tensor, Convolution], Tensor]
) -> Tensor:
    *inner, last, shortcut = layers
    y = x
    for layer in inner:
        y = tf.nn.leaky_relu(normalize(_convolve(y, layer), layer), LEAK)
    y = normalize(_convolve(y, last), last) + normalize(_convolve(x, shortcut), shortcut)
    return tf.nn.leaky_relu(_pool(y, RESNET_POOL), LEAK)


def _convolve(x: Tensor, layer: Convolution) -> Tensor:
    return tf.nn.conv2d(x, layer.kernel, 1, "SAME")


def _pool(x: Tensor, size: int) -> Tensor:
    window = [min(size, side) for side in x.shape[1:3]]
    return tf.nn.max_pool2d(x, window, window, "VALID")
