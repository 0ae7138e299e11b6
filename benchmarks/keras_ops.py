"""What it costs on a CPU that the network is written on `keras.ops`, and not on TensorFlow's own.

The same candidates train both ways in turn, tracing included, and CPU time is compared.
"""

import argparse
import time
from contextlib import nullcontext
from random import Random
from unittest.mock import patch

import stapes_workers  # noqa: F401  (configures TensorFlow before it is imported)

# isort: split
import numpy as np
import tensorflow as tf
from keras import ops

from stapes_core.config import SearchConfig
from stapes_core.layers import unfold
from stapes_core.space import SearchSpace
from stapes_workers.training import train

CLIPS, LABELS = 3200, 40


def _split(x, ends):
    return tf.split(x, np.diff([0, *ends, x.shape[0]]).tolist())


def _swapaxes(x, first, second):
    order = list(range(len(x.shape)))
    order[first], order[second] = second, first
    return tf.transpose(x, order)


RAW = {
    "abs": tf.abs,
    "average_pool": lambda x, window, stride, **_: tf.nn.avg_pool2d(x, window, stride, "VALID"),
    "cast": tf.cast,
    "clip": lambda x, low, high: tf.maximum(tf.minimum(x, high), low),
    "conv": lambda x, kernel, stride, *_: tf.nn.conv2d(x, kernel, stride, "SAME"),
    "depthwise_conv": lambda x, k, stride, *_: tf.nn.depthwise_conv2d(
        x, k, (1, *stride, 1), "SAME"
    ),
    "expand_dims": tf.expand_dims,
    "flip": lambda x, axis: tf.reverse(x, [axis]),
    "log_softmax": tf.nn.log_softmax,
    "matmul": tf.matmul,
    "max": tf.reduce_max,
    "max_pool": lambda x, window, stride, **_: tf.nn.max_pool2d(x, window, stride, "VALID"),
    "mean": tf.reduce_mean,
    "min": tf.reduce_min,
    "relu": tf.nn.relu,
    "reshape": tf.reshape,
    "rsqrt": tf.math.rsqrt,
    "split": _split,
    "square": tf.square,
    "sum": tf.reduce_sum,
    "swapaxes": _swapaxes,
    "take": tf.gather,
    "unstack": tf.unstack,
}


def train_one(seed: int, raw: bool) -> tuple[float, np.ndarray]:
    genome, rng = SearchSpace(1000, 16000, LABELS).sample(Random(seed)), np.random.default_rng(seed)
    shape = (CLIPS, genome.front_end.frames, genome.front_end.mel_bands)
    examples = rng.integers(-100, 100, shape, np.int8), rng.integers(0, LABELS, CLIPS, np.int32)
    # Any other of Keras's operations would be `None`, so none is left in by mistake.
    public = {name: None for name in vars(ops) if not name.startswith("_")}
    with patch.multiple(ops, **public | RAW) if raw else nullcontext():
        start_s = time.process_time()
        model = train(unfold(genome, LABELS), SearchConfig().recipe(CLIPS, False), *examples, rng)
        return time.process_time() - start_s, model.weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=20)
    count = parser.parse_args().candidates
    for raw in (False, True):
        train_one(count, raw)
    total_s, same = {False: 0.0, True: 0.0}, 0
    for seed in range(count):
        weights = {}
        for raw in (seed % 2 == 0, seed % 2 == 1):
            seconds, weights[raw] = train_one(seed, raw)
            total_s[raw] += seconds
        same += np.array_equal(weights[False], weights[True])
    print(
        f"keras.ops {total_s[False]:.1f} s, TensorFlow's own {total_s[True]:.1f} s: "
        f"{total_s[False] / total_s[True] - 1:+.1%}. {same} of {count} ended in the same weights."
    )


if __name__ == "__main__":
    main()
