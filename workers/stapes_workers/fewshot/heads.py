"""From embeddings of support [ways, shots, dimensions] and queries [n, dimensions] to logits."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from stapes_workers.fewshot import svm
from stapes_workers.fewshot.encoder import Tensor


def nearest_prototype(support: Tensor, queries: Tensor) -> Tensor:
    """Minus the squared distance to each class's mean."""
    prototypes = tf.reduce_mean(support, 1)
    lengths = tf.reduce_sum(queries**2, 1, keepdims=True) + tf.reduce_sum(prototypes**2, 1)
    return 2 * tf.matmul(queries, prototypes, transpose_b=True) - lengths


def support_vector_machine(support: Tensor, queries: Tensor) -> Tensor:
    examples, labels = tf.cast(_rows(support), tf.float64), one_hot(*support.shape[:2])

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def coefficients(gram: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        alpha, curvature = tf.numpy_function(svm.solve, [gram, labels], [tf.float64] * 2)

        def backward(upstream: Tensor) -> Tensor:
            given = [gram, alpha, curvature, upstream]
            gradient = tf.numpy_function(svm.gram_gradient, given, tf.float64)
            return tf.reshape(gradient, gram.shape)

        return tf.reshape(alpha, labels.shape), backward

    alpha = coefficients(tf.matmul(examples, examples, transpose_b=True))
    return tf.matmul(queries, tf.cast(tf.matmul(examples, alpha, transpose_a=True), queries.dtype))


def linear(head: Tensor, embeddings: Tensor) -> Tensor:
    """`head` is flat, and holds each class's weights and then its bias."""
    rows = tf.reshape(head, (-1, embeddings.shape[1] + 1))
    return tf.matmul(_with_ones(embeddings), rows, transpose_b=True)


def adapt_linear(head: Tensor, support: Tensor, steps: int, rate: float) -> Tensor:
    """Gradient descent on the cross-entropy, written out so that it can be differentiated."""
    examples = _rows(support)
    labels = tf.cast(one_hot(*support.shape[:2]), support.dtype)
    for _ in range(steps):
        errors = (tf.nn.softmax(linear(head, examples)) - labels) / examples.shape[0]
        head -= rate * tf.reshape(tf.matmul(errors, _with_ones(examples), transpose_a=True), (-1,))
    return head


def cross_entropy(logits: Tensor) -> Tensor:
    """For rows that come class by class."""
    clips, ways = logits.shape
    labels = tf.cast(one_hot(ways, clips // ways), logits.dtype)
    return -tf.reduce_sum(labels * tf.nn.log_softmax(logits)) / clips


def one_hot(ways: int, each: int) -> svm.Matrix:
    return np.repeat(np.eye(ways), each, 0)


def _rows(support: Tensor) -> Tensor:
    return tf.reshape(support, (-1, support.shape[2]))


def _with_ones(x: Tensor) -> Tensor:
    return tf.concat([x, tf.ones_like(x[:, :1])], 1)
