"""One stretch of a meta-training. Where the stretches end makes no difference to the result."""

import time
from dataclasses import dataclass
from functools import lru_cache
from math import isfinite

import numpy as np
import tensorflow as tf

from stapes_core.dataset import Part
from stapes_core.episodes import Episodes, draw_episodes, validation_episodes
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.fewshot import (
    Checkpoint,
    Epoch,
    MetaRecipe,
    MetaTrained,
    MetaTrainJob,
    Stop,
    best_epoch,
)
from stapes_workers.features import FeatureCache
from stapes_workers.fewshot.clips import Spectrograms
from stapes_workers.fewshot.encoder import Vector, training_type
from stapes_workers.fewshot.methods import learner_for, score
from stapes_workers.fewshot.vectors import load_vector, store_vector

LEAST_STRETCH_S = 20.0
# Every checkpoint is kept, so stretches grow with its size and with the time already spent.
STRETCH_S_PER_PARAMETER = 5e-5
STRETCH_SHARE = 0.1
ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8
STATISTICS_DECAY_PER_TASK = 0.9


@dataclass
class _State:
    weights: Vector
    moments: list[Vector]
    steps: int = 0
    loss_sum: float = 0


class Stretch:
    def __init__(self, job: MetaTrainJob, cache: FeatureCache) -> None:
        self._started_at = time.monotonic()
        self._cpu_zero_s = time.process_time() - (job.so_far.cpu_s if job.so_far else 0)
        self._recipe = recipe = job.recipe
        self._blobs = cache.blobs
        self._learner = learner_for(recipe)
        if not job.so_far:  # later on, this process may already hold that memory
            self._learner.encoder.require_memory(recipe.ways * (recipe.shots + recipe.queries))
        self._index = cache.index(job.train)
        self._clips = _spectrograms(recipe, job.train, cache)
        self._validation_clips = _spectrograms(recipe, job.validation, cache)
        self._validation = validation_episodes(
            *cache.index(job.validation), recipe.ways, recipe.shots, recipe.validation_episodes
        )
        before = job.so_far
        self._earlier_s = before.training_s if before else 0
        self._curve = list(before.curve) if before else []
        self._best_weights = None
        if before and before.weights:
            self._best_weights = load_vector(self._blobs, before.weights, self._learner.size)
        self._state = self._restore(before)

    def run(self) -> MetaTrained:
        recipe, state = self._recipe, self._state
        stopped: Stop | None = None
        ends_at_s = self._earlier_s + self._length_s()
        while not stopped:
            loss = self._step()
            state.loss_sum += loss
            if not isfinite(loss):
                stopped = "diverged"
            elif state.steps % recipe.steps == 0 or self._is_out_of_time():
                stopped = self._end_epoch()
            if self._spent_s() >= ends_at_s:
                break
        best = self._best_weights
        if stopped and best is None:
            message = f"The loss is not finite at step {state.steps}. Lower the learning rates."
            raise JobError(FailureKind.DIVERGED, message)
        return MetaTrained(
            parameters=self._learner.parameters,
            steps=state.steps,
            training_s=self._spent_s(),
            cpu_s=time.process_time() - self._cpu_zero_s,
            curve=self._curve,
            weights=None if best is None else store_vector(self._blobs, best),
            checkpoint=None if stopped else self._checkpoint(),
            stopped=stopped,
        )

    def _step(self) -> float:
        recipe, state = self._recipe, self._state
        rng = np.random.default_rng((recipe.seed, state.steps))
        tasks, weights = self._tasks(int(rng.integers(2**63))), tf.constant(state.weights)
        sums = [0, 0, 0]
        for support, queries in zip(tasks.support, tasks.queries, strict=True):
            known, asked = (tf.cast(self._clips[r], training_type()) for r in (support, queries))
            results = self._learner.task_gradient(weights, known, asked, int(rng.integers(2**31)))
            sums = [total + result for total, result in zip(sums, results, strict=True)]
        loss, gradient, statistics = (np.asarray(total) / recipe.meta_batch for total in sums)
        state.steps += 1
        state.weights = adam(
            state.weights, gradient, state.moments, state.steps, recipe.learning_rate
        )
        stored = state.weights[: len(statistics)]
        share = max(1 - STATISTICS_DECAY_PER_TASK**recipe.meta_batch, 1 / state.steps)
        stored += share * (statistics - stored)
        return float(loss) if np.isfinite(state.weights).all() else np.nan

    def _tasks(self, seed: int) -> Episodes:
        recipe, (labels, groups) = self._recipe, self._index
        sizes = recipe.ways, recipe.shots, recipe.queries, recipe.meta_batch
        try:
            return draw_episodes(labels, groups, *sizes, seed)
        except StapesError:  # no figure rests on training tasks, so they may share speakers
            return draw_episodes(labels, None, *sizes, seed)

    def _end_epoch(self) -> Stop | None:
        recipe, state, curve = self._recipe, self._state, self._curve
        weights = self._learner.for_ways(state.weights, self._validation.support.shape[1])
        classify = self._learner.classifier(weights, self._validation_clips)
        val_loss, accuracies = score(classify, self._validation)
        if not isfinite(val_loss):
            return "diverged"
        loss = state.loss_sum / (state.steps - (curve[-1].step if curve else 0))
        curve.append(
            Epoch(step=state.steps, loss=loss, val_loss=val_loss, val_accuracy=accuracies.mean())
        )
        state.loss_sum, best = 0, best_epoch(curve)
        if best is curve[-1]:
            self._best_weights = state.weights
        if state.steps == recipe.epochs * recipe.steps:
            return "epochs"
        if best not in curve[-recipe.patience :]:
            return "patience"
        return "time" if self._is_out_of_time() else None

    def _restore(self, before: MetaTrained | None) -> _State:
        if not (before and (saved := before.checkpoint)):
            weights = self._learner.initial_weights(np.random.default_rng(self._recipe.seed))
            return _State(weights, [np.zeros_like(weights), np.zeros_like(weights)])
        digests = saved.weights, *saved.moments
        weights, *moments = (load_vector(self._blobs, d, self._learner.size) for d in digests)
        return _State(weights, moments, before.steps, saved.loss_sum)

    def _checkpoint(self) -> Checkpoint:
        state = self._state
        weights, *moments = (store_vector(self._blobs, v) for v in (state.weights, *state.moments))
        return Checkpoint(weights=weights, moments=tuple(moments), loss_sum=state.loss_sum)

    def _length_s(self) -> float:
        for_size_s = STRETCH_S_PER_PARAMETER * self._learner.parameters
        return max(LEAST_STRETCH_S, for_size_s, STRETCH_SHARE * self._earlier_s)

    def _spent_s(self) -> float:
        return self._earlier_s + time.monotonic() - self._started_at

    def _is_out_of_time(self) -> bool:
        return self._spent_s() >= (self._recipe.time_budget_s or np.inf)


@lru_cache(maxsize=2)
def _spectrograms(recipe: MetaRecipe, part: Part, cache: FeatureCache) -> Spectrograms:
    """Kept for the next stretch."""
    return Spectrograms(recipe, cache.windows(part))


def adam(
    weights: Vector, gradient: Vector, moments: list[Vector], step: int, rate: float
) -> Vector:
    """The new weights. `moments` are changed in place, and `step` counts from 1."""
    for moment, beta, value in zip(moments, ADAM_BETAS, (gradient, gradient**2), strict=True):
        moment += (1 - beta) * (value - moment)
    mean, square = (m / (1 - beta**step) for m, beta in zip(moments, ADAM_BETAS, strict=True))
    return np.asarray(weights - rate * mean / (np.sqrt(square) + ADAM_EPSILON), np.float32)
