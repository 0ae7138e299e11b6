"""CNN-4 and ResNet-12, as functions of one flat weight vector."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_core.errors import StapesError
from stapes_core.fewshot import MetaRecipe
from stapes_core.settings import Settings
from stapes_workers.machine import free_memory_bytes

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
CPU_INFO = Path("/proc/cpuinfo")
_EPSILON = 1e-5
# MAML's statistics may come from two values, whose variance is often near 0 by chance. This, over
# the square of their number, is added to it.
_VARIANCE_FLOOR = 0.4
_CACHED_VALUES = 2**21
_LEAST_BYTES_PER_ACTIVATION = 3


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
        self._floor = _VARIANCE_FLOOR if recipe.method == "maml" else 0
        self.input_shape = recipe.frames, recipe.mel_bands
        self.kernel_shapes: list[tuple[int, ...]] = []
        self._activations, sides = 0, list(self.input_shape)
        for inputs, width in zip((1, *widths), widths, strict=False):
            self.kernel_shapes.append((3, 3, inputs, width))
            if self._residual:
                self.kernel_shapes += [*2 * [(3, 3, width, width)], (1, 1, inputs, width)]
            self._activations += prod(sides) * width * (4 if self._residual else 1)
            sides = [max(side // pool, 1) for side in sides]
        self.dimensions = prod(sides) * widths[-1]
        channels = sum(shape[-1] for shape in self.kernel_shapes)
        self.statistics_size = 2 * channels
        self.kernels_start = self.statistics_size + self._vectors * channels
        self.size = self.kernels_start + sum(map(prod, self.kernel_shapes))

    def require_memory(self, clips: int) -> None:
        """Raises `StapesError` if a gradient over so many clips can't fit."""
        needed, free = clips * self._activations * _LEAST_BYTES_PER_ACTIVATION, free_memory_bytes()
        if needed > free:
            raise StapesError(
                f"A task of {clips:,} clips needs at least {needed / 1e9:.1f} GB, and its worker "
                f"has {free / 1e9:.1f} GB free. Use fewer ways, shots, queries, bands or frames."
            )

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
        """Whatever follows the encoder's own weights is ignored."""
        kernels = self.kernel_shapes
        shapes = [
            shape[-1:] for count in (2, self._vectors) for shape in kernels for _ in range(count)
        ]
        shapes += kernels
        sizes = list(map(prod, shapes))
        # The gradient of each slice would be as long as the whole vector.
        pieces = library.split(weights, [*sizes, -1] if library is tf else np.cumsum(sizes))
        arrays = map(library.reshape, pieces, shapes)
        statistics = [(next(arrays), next(arrays)) for _ in kernels]
        vectors = [list(islice(arrays, self._vectors)) for _ in kernels]
        return [Convolution(next(arrays), *own) for own in vectors], statistics

    def run(
        self,
        layers: Sequence[Convolution],
        features: Tensor,
        statistics: Statistics | None = None,
        dropout_seed: Tensor = None,
        for_export: bool = False,
        differentiable_statistics: bool = False,
    ) -> tuple[Tensor, Statistics]:
        """Embeddings [clips, dimensions], and the statistics used: by default the clips' own.

        Activations have the features' type, and the embeddings have the weights'.
        """
        used: list[tuple[Tensor, Tensor]] = []
        exact = layers[0].kernel.dtype

        def normalize(x: Tensor, layer: Convolution) -> Tensor:
            floor = self._floor / prod(x.shape[:3]) ** 2
            if not (statistics or differentiable_statistics or exact == tf.float64):
                y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                    x, layer.gain, layer.offset, epsilon=_EPSILON + floor
                )
                used.append((mean, variance + floor))
                return y
            y = tf.cast(x, exact)
            if statistics:
                mean, variance = statistics[len(used)]
            else:
                mean, variance = tf.nn.moments(y, (0, 1, 2))
                variance += floor
            used.append((mean, variance))
            factor = layer.gain * (variance + _EPSILON) ** -0.5
            return tf.cast(y * factor + (layer.offset - mean * factor), x.dtype)

        x = tf.reshape(features, (-1, *self.input_shape, 1))
        if self._residual:
            for block, size in enumerate(DROP_SIZES):
                x = _residual_block(x, layers[4 * block : 4 * block + 4], normalize)
                if dropout_seed is not None:
                    x = drop_blocks(x, size, tf.stack([dropout_seed, block]))
        else:
            for layer in layers:
                bias = tf.cast(layer.bias, x.dtype)
                if for_export:  # the converter makes one operator of these three
                    x = _pool(tf.nn.relu(tf.nn.bias_add(_convolve(x, layer), bias)), CNN_POOL)
                else:  # the same values, with a ninth of the work
                    x = tf.nn.relu(tf.nn.bias_add(_convolve_and_pool(x, layer), bias))
                x = normalize(x, layer)
        # Its length, and with it the SVM's cost and the adaptation rate, suits any network.
        scale = (CNN_WIDTHS[-1] / self.dimensions) ** 0.5
        return tf.cast(tf.reshape(x, (-1, self.dimensions)), exact) * scale, used


@cache
def training_type() -> tf.DType:
    """Of activations. A CPU with bfloat16 instructions convolves them twice as fast."""
    has_it = CPU_INFO.exists() and "avx512_bf16" in CPU_INFO.read_text()
    is_native = has_it and os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
    return tf.bfloat16 if is_native and not Settings.load().gpu else tf.float32


def drop_blocks(x: Tensor, size: int, seed: Tensor) -> Tensor:
    """Zeroes squares of each channel (Ghiasi, Lin and Le, 2018), and scales up the rest."""
    clips, height, width, channels = x.shape
    size = min(size, height, width)
    corners = height - size + 1, width - size + 1
    chance = DROP_RATE * height * width / (size**2 * prod(corners))
    struck = tf.random.stateless_uniform((clips, *corners, channels), seed) < chance
    margins = [(0, 0), (size - 1, size - 1), (size - 1, size - 1), (0, 0)]
    covered = tf.nn.max_pool2d(tf.pad(tf.cast(struck, tf.float32), margins), size, 1, "VALID")
    kept = 1 - covered
    return x * tf.cast(kept / tf.reduce_mean(kept), x.dtype)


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
    return tf.nn.conv2d(x, tf.cast(layer.kernel, x.dtype), 1, "SAME")


def _convolve_and_pool(x: Tensor, layer: Convolution) -> Tensor:
    """A few clips at a time, so that the convolution's output stays in the CPU's cache."""
    clips, most = x.shape[0], max(_CACHED_VALUES // prod([*x.shape[1:3], *layer.gain.shape]), 1)
    batches = tf.split(x, [min(most, clips - start) for start in range(0, clips, most)])
    return tf.concat([_pool(_convolve(batch, layer), CNN_POOL) for batch in batches], 0)


def _pool(x: Tensor, size: int) -> Tensor:
    window = [min(size, side) for side in x.shape[1:3]]
    return tf.nn.max_pool2d(x, window, window, "VALID")
