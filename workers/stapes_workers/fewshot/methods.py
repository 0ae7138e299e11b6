"""What each method learns from a task, and how it then labels queries."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import log

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_core.episodes import Episodes, Rows
from stapes_core.fewshot import MetaRecipe
from stapes_datasets.spectrogram import Features
from stapes_workers.fewshot import heads
from stapes_workers.fewshot.clips import Spectrograms
from stapes_workers.fewshot.encoder import Encoder, Statistics, Tensor, Vector

Classifier = Callable[[Rows, Rows], Tensor]
"""Support [ways, shots] and queries [ways, n] → logits [ways * n, ways]."""

# Squared distances differ by tens, and the SVM's scores by 1.
_FIRST_LOGIT_SCALES = {"protonet": 1 / 8, "metaoptnet": 4}
_KEPT_EMBEDDING_BYTES = 1_000_000_000


class Learner:
    """For the methods whose encoder stays as it is within a task: all but MAML.

    The weights are the encoder's and then the head's, which is a linear layer if it is adapted
    by gradient descent, and else the logarithm of the logits' scale.
    """

    def __init__(self, recipe: MetaRecipe) -> None:
        self.recipe = recipe
        self.encoder = Encoder(recipe)
        self._has_linear_head = recipe.method not in _FIRST_LOGIT_SCALES
        self.size = self.encoder.size + self._head_size(recipe.ways)
        self.parameters = self.size - self.encoder.statistics_size
        self._gradient = tf.function(self._task_gradient, autograph=False)
        self._embed = tf.function(self._embed_with_stored_statistics, autograph=False)
        self._head = tf.function(self._logits, autograph=False)

    def initial_weights(self, rng: np.random.Generator) -> Vector:
        value = log(_FIRST_LOGIT_SCALES.get(self.recipe.method, 1))
        head = np.full(self._head_size(self.recipe.ways), value, np.float32)
        return np.concatenate([self.encoder.initial_weights(rng), head])

    def for_ways(self, weights: Vector, ways: int) -> Vector:
        """A linear head loses its last classes, or gains some that start at zero."""
        size = self.encoder.size + self._head_size(ways)
        return np.pad(weights[:size], (0, max(size - len(weights), 0)))

    def task_gradient(
        self, weights: Tensor, support: Tensor, queries: Tensor, seed: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The queries' loss, its gradient, and the batch norms' statistics as a vector."""
        loss, gradient, statistics = self._gradient(weights, support, queries, tf.constant(seed))
        return loss, gradient, statistics

    def classifier(self, weights: Vector, clips: Spectrograms) -> Classifier:
        stored, head = tf.constant(weights), weights[self.encoder.size :]
        return self.classifiers_over(lambda x: self._embed(stored, x).numpy(), clips)(head)

    def classifiers_over(
        self, embed: Callable[[Features], Vector], clips: Spectrograms
    ) -> Callable[[Vector], Classifier]:
        """One for each head. They embed one clip at a time, and each only once."""

        @lru_cache(_KEPT_EMBEDDING_BYTES // (4 * self.encoder.dimensions))
        def embedding(row: int) -> Vector:
            return embed(clips.make(row)).ravel()

        def classify(head: Vector, support: Rows, queries: Rows) -> Tensor:
            known = np.array([[embedding(row) for row in rows] for rows in support.tolist()])
            asked = np.array([embedding(row) for row in queries.ravel().tolist()])
            return self._head(head, known, asked)

        return lambda head: partial(classify, head)

    def _head_size(self, ways: int) -> int:
        return ways * (self.encoder.dimensions + 1) if self._has_linear_head else 1

    def _logits(self, head: Tensor, support: Tensor, queries: Tensor) -> Tensor:
        recipe = self.recipe
        if self._has_linear_head:
            head = heads.adapt_linear(
                head, support, recipe.adaptation_steps, recipe.adaptation_rate
            )
            return heads.linear(head, queries)
        if recipe.method == "protonet":
            return tf.exp(head) * heads.nearest_prototype(support, queries)
        return tf.exp(head) * heads.support_vector_machine(support, queries)

    def _embed_with_stored_statistics(self, weights: Tensor, features: Tensor) -> Tensor:
        layers, statistics = self.encoder.unpack(weights)
        return self.encoder.run(layers, features, statistics)[0]

    def _task_gradient(
        self, weights: Tensor, support: Tensor, queries: Tensor, seed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits, statistics = self._task_logits(weights, support, queries, seed)
        loss = heads.cross_entropy(logits)
        return loss, tf.gradients(loss, weights)[0], tf.concat(tf.nest.flatten(statistics), 0)

    def _task_logits(
        self, weights: Tensor, support: Tensor, queries: Tensor, seed: Tensor
    ) -> tuple[Tensor, Statistics]:
        (ways, shots), size = support.shape[:2], self.encoder.dimensions
        layers, both = self.encoder.unpack(weights)[0], tf.concat([support, queries], 1)
        embeddings, statistics = self.encoder.run(layers, both, None, seed)
        known, asked = tf.split(tf.reshape(embeddings, (ways, -1, size)), [shots, -1], 1)
        head = weights[self.encoder.size :]
        return self._logits(head, known, tf.reshape(asked, (-1, size))), statistics


class Maml(Learner):
    """First-order. Batch norm takes its statistics from the support set alone, so that a query's
    label does not depend on the other queries."""

    def __init__(self, recipe: MetaRecipe) -> None:
        super().__init__(recipe)
        self._descend = tf.function(self._descend_once, autograph=False)
        self._label = tf.function(self._task_logits, autograph=False)

    def adapted(self, weights: Tensor, support: Tensor, seed: int | None = None) -> Tensor:
        for _ in range(self.recipe.adaptation_steps):
            weights = self._descend(weights, support, None if seed is None else tf.constant(seed))
        return weights

    def task_gradient(
        self, weights: Tensor, support: Tensor, queries: Tensor, seed: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        return super().task_gradient(self.adapted(weights, support, seed), support, queries, seed)

    def classifier(self, weights: Vector, clips: Spectrograms) -> Classifier:
        first = tf.constant(weights)

        def classify(support: Rows, queries: Rows) -> Tensor:
            known = tf.constant(clips[support])
            return self._label(self.adapted(first, known), known, clips[queries], None)[0]

        return classify

    def _descend_once(self, weights: Tensor, support: Tensor, seed: Tensor) -> Tensor:
        embeddings, _ = self.encoder.run(self.encoder.unpack(weights)[0], support, None, seed)
        loss = heads.cross_entropy(heads.linear(weights[self.encoder.size :], embeddings))
        return weights - self.recipe.adaptation_rate * tf.gradients(loss, weights)[0]

    def _task_logits(
        self, weights: Tensor, support: Tensor, queries: Tensor, seed: Tensor
    ) -> tuple[Tensor, Statistics]:
        layers = self.encoder.unpack(weights)[0]
        statistics = self.encoder.run(layers, support, None, seed, differentiable_statistics=True)[
            1
        ]
        embeddings = self.encoder.run(layers, queries, statistics, seed)[0]
        return heads.linear(weights[self.encoder.size :], embeddings), statistics


@lru_cache(maxsize=2)
def learner_for(recipe: MetaRecipe) -> Learner:
    """Kept, so that a training's later jobs trace nothing."""
    return Maml(recipe) if recipe.method == "maml" else Learner(recipe)


def score(classify: Classifier, episodes: Episodes) -> tuple[float, NDArray[np.float64]]:
    """The mean loss, and each episode's accuracy."""
    logits = np.array(list(map(classify, episodes.support, episodes.queries)))
    ways = logits.shape[2]
    by_class = logits.reshape(*episodes.queries.shape, ways).swapaxes(0, 1).reshape(-1, ways)
    return float(heads.cross_entropy(by_class)), episodes.accuracies(logits)
