"""Does the few-shot paper's jobs."""

import time

import numpy as np

from stapes_core.episodes import draw_episodes, estimate
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.fewshot import (
    MetaJob,
    MetaOutcome,
    MetaTested,
    MetaTestJob,
    MetaTrainJob,
    PrecisionScore,
)
from stapes_workers.features import FeatureCache
from stapes_workers.fewshot import cost, precisions
from stapes_workers.fewshot.clips import Spectrograms
from stapes_workers.fewshot.methods import learner_for, score
from stapes_workers.fewshot.training import Stretch
from stapes_workers.fewshot.vectors import load_vector

CALIBRATION_CLIPS = 64


def do(job: MetaJob, cache: FeatureCache) -> MetaOutcome:
    try:
        return Stretch(job, cache).run() if isinstance(job, MetaTrainJob) else _test(job, cache)
    except JobError:
        raise
    except StapesError as error:  # the episodes ask for more than the part has
        raise JobError(FailureKind.TOO_LARGE, str(error)) from None


def _test(job: MetaTestJob, cache: FeatureCache) -> MetaTested:
    recipe, test, learner = job.recipe, job.test, learner_for(job.recipe)
    episodes = draw_episodes(
        *cache.index(job.part), test.ways, test.shots, test.queries, test.episodes, test.seed
    )
    weights = learner.for_ways(load_vector(cache.blobs, job.weights, learner.size), test.ways)
    head, pcm = weights[learner.encoder.size :], cache.windows(job.part)
    rows = np.unique(np.linspace(0, job.calibration.clips - 1, CALIBRATION_CLIPS).astype(np.intp))
    calibration = Spectrograms(recipe, cache.windows(job.calibration))[rows]
    files = [precisions.pack(learner, weights, each, calibration) for each in test.precisions]
    first = np.hstack([episodes.support[0], episodes.queries[0]])
    costs = cost.measure(recipe, files, head, pcm[first], test.shots)
    scores = []
    for precision, packed, its_cost in zip(test.precisions, files, costs, strict=True):
        started_at = time.perf_counter()
        classify = precisions.load(learner, packed, head, Spectrograms(recipe, pcm))
        loss, accuracies = score(classify, episodes)
        if not np.isfinite(loss):
            raise JobError(FailureKind.DIVERGED, f"In {precision} its scores are not finite.")
        scores.append(
            PrecisionScore(
                precision=precision,
                accuracy=estimate(accuracies),
                storage_bytes=len(packed) + head.nbytes,
                test_s=time.perf_counter() - started_at,
                **dict(its_cost),
            )
        )
    return MetaTested(queries=episodes.queries.shape[2], scores=scores)
