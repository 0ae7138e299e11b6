"""Does the jobs that need no board."""

import io
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stapes_core.jobs import FoldJob, Probe, Scored, ScoreJob, Tally, Trained, TrainJob
from stapes_core.layers import unfold
from stapes_core.message import Digest
from stapes_core.scoring import accuracy
from stapes_core.settings import Settings
from stapes_firmware.compiler import HostNetwork
from stapes_firmware.tflite_file import read_tflite, write_tflite
from stapes_workers.features import Examples, FeatureCache
from stapes_workers.training import FloatModel, train

MOST_REPEATED_SHARE = 4


class Worker:
    """Every score comes from the bytes of a `.tflite` file, read back as the board's build does."""

    def __init__(self, home: Path) -> None:
        self.blobs = Settings.load(home).blobs
        self.cache = FeatureCache(self.blobs, home / "features")

    def __call__(self, job: TrainJob | FoldJob | ScoreJob) -> Trained | Scored:
        match job:
            case TrainJob():
                return self._train(job)
            case FoldJob():
                return self._fold(job)
            case ScoreJob():
                tflite = self.blobs.path(job.model).read_bytes()
                return _score(tflite, self.cache.examples(job.part, job.front_end))

    def _train(self, job: TrainJob) -> Trained:
        spec = job.genome.front_end
        model = _fit(job, self.cache.examples(job.train, spec))
        tflite = write_tflite(model.quantize())
        validation = self.cache.examples(job.validation, spec)
        logits = _int8_logits(tflite, validation)
        rows = np.unique(np.linspace(0, job.validation.clips - 1, job.probe_clips).astype(np.intp))
        clips = self._store(self.cache.pcm(job.validation, spec, rows))
        return Trained(
            model=self.blobs.add(tflite),
            val_accuracy=_accuracy(logits, validation, job),
            float_val_accuracy=_accuracy(model.logits(validation.features), validation, job),
            probe=Probe(clips=clips, logits=logits[rows].tolist()),
            curve=model.curve,
            verdicts=self._store(logits.argmax(1).astype(np.int16)),
        )

    def _store(self, array: NDArray[np.generic]) -> Digest:
        file = io.BytesIO()
        np.save(file, array)
        return self.blobs.add(file.getvalue())

    def _fold(self, job: FoldJob) -> Scored:
        spec = job.genome.front_end
        everyone = self.cache.examples(job.train, spec) + self.cache.examples(job.validation, spec)
        held_out = everyone.groups == job.held_out
        model = _fit(job, everyone[~held_out])
        return _score(write_tflite(model.quantize()), everyone[held_out])


def _fit(job: TrainJob | FoldJob, examples: Examples) -> FloatModel:
    layers = unfold(job.genome, job.label_count)
    rng = np.random.default_rng(job.seed)
    if job.recipe.equal_labels:
        examples = examples[_equally_often(examples.labels, rng)]
    return train(layers, job.recipe, examples.features, examples.labels, rng)


def _equally_often(labels: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows that repeat each label's clips up to the commonest's count, within a bound on memory."""
    each = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    count = min(max(map(len, each)), MOST_REPEATED_SHARE * len(labels) // len(each))
    return np.concatenate([np.resize(rows, count) for rows in each])


def _int8_logits(tflite: bytes, examples: Examples) -> NDArray[np.int8]:
    inputs = examples.features.reshape(len(examples.features), -1)
    return HostNetwork(read_tflite(tflite)).run(inputs)


def _right(logits: NDArray[np.int8 | np.float32], examples: Examples) -> NDArray[np.bool_]:
    return np.asarray(logits.argmax(1) == examples.labels)


def _accuracy(logits: NDArray[np.int8 | np.float32], examples: Examples, job: TrainJob) -> float:
    right = _right(logits, examples)
    return accuracy(examples.labels, right, np.ones_like(right), job.recipe.equal_labels)


def _score(tflite: bytes, examples: Examples) -> Scored:
    cells = list(zip(examples.groups, examples.labels.tolist(), strict=True))
    correct = Counter(compress(cells, _right(_int8_logits(tflite, examples), examples)))
    return Scored(
        tallies=[
            Tally(group=group, label=label, correct=correct[group, label], clips=clips)
            for (group, label), clips in Counter(cells).items()
        ]
    )
