"""Does the jobs that need no board."""

import io
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stapes_core.baselines import published_genome
from stapes_core.dataset import Part
from stapes_core.encoder import VALIDATION_EPISODES, Encoding, Exam
from stapes_core.episodes import TEST_EPISODES
from stapes_core.fewshot import MetaOutcome, MetaTestJob, MetaTrainJob
from stapes_core.front_end import FrontEnd
from stapes_core.jobs import (
    BaselineJob,
    FoldJob,
    Probe,
    Quantized,
    Scored,
    ScoreJob,
    Tally,
    Tested,
    Trained,
    TrainJob,
    WorkerJob,
)
from stapes_core.layers import unfold
from stapes_core.message import Digest
from stapes_core.recipe import MOST_RERECORDED_CLIPS, PaperRecipe, Recipe
from stapes_core.scoring import accuracy
from stapes_core.settings import Settings
from stapes_core.spotting import Spotter, StreamReport
from stapes_firmware.compiler import HostNetwork
from stapes_firmware.front_end import features
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.graph import Graph
from stapes_firmware.tflite_file import read_tflite, write_tflite
from stapes_workers.encoder import scoring
from stapes_workers.encoder.scoring import Embeddings
from stapes_workers.encoder.training import train_encoder
from stapes_workers.features import AS_RECORDED, Examples, FeatureCache, Take
from stapes_workers.keywords import examples as keywords
from stapes_workers.keywords.streams import listen_to_streams
from stapes_workers.keywords.training import train_spotter
from stapes_workers.rerecording import Pcm
from stapes_workers.training import FloatModel, train

if TYPE_CHECKING:
    from stapes_workers.paper.training import PaperModel

MOST_REPEATED_SHARE = 4
TEST_GAINS_DB = (-20, 20)
BASELINE_PROBE_CLIPS = 8


class Worker:
    """Every score comes from the bytes of a `.tflite` file, read back as the board's build does."""

    def __init__(self, home: Path) -> None:
        self.blobs = Settings.load(home).blobs
        self.cache = FeatureCache(self.blobs, home / "features")
        self._exam = lru_cache(maxsize=4)(self._draw_exam)

    def __call__(self, job: WorkerJob) -> Trained | Scored | Tested | MetaOutcome:
        match job:
            case TrainJob(encoding=Encoding() as encoding):
                return self._train_encoder(job, encoding)
            case ScoreJob(encoding=Encoding() as encoding):
                return self._score_encoder(job, encoding)
            case TrainJob():
                return self._train(job)
            case FoldJob():
                tflite = write_tflite(self._fit(job, job.held_out).quantize())
                return self._score(
                    tflite, job.genome.front_end, job.spotter, job.parts, job.held_out
                )
            case ScoreJob():
                tflite = self.blobs.path(job.model).read_bytes()
                return self._score(tflite, job.front_end, job.spotter, [job.part])
            case BaselineJob():
                return self._baseline(job)
            case MetaTrainJob() | MetaTestJob():
                from stapes_workers.fewshot.jobs import do

                return do(job, self.cache)

    def _train(self, job: TrainJob) -> Trained:
        spec, model = job.genome.front_end, self._fit(job)
        tflite = write_tflite(model.quantize())
        graph = read_tflite(tflite)
        validation = self._inputs(graph, spec, job.validation)
        logits = _int8_logits(graph, validation)
        float_logits = (
            model.logits(validation.features)
            if isinstance(model, FloatModel)
            else model.float_logits(self.cache.windows(job.validation))
        )
        figures = [_accuracy(each, validation, job) for each in (logits, float_logits)]
        if job.spotter:
            assert isinstance(model, FloatModel)
            noisy = keywords.noisy(self.cache, job.validation, spec, job.spotter)
            in_int8 = HostNetwork(graph).run(noisy) * graph.output.scales[0]
            figures = [
                (figure + keywords.found_share(each, validation.labels, job.spotter)) / 2
                for figure, each in zip(figures, (in_int8, model.logits(noisy)), strict=True)
            ]
        return Trained(
            model=self.blobs.add(tflite),
            val_accuracy=figures[0],
            float_val_accuracy=figures[1],
            streams=self._streams(graph, spec, job.spotter, [job.validation]),
            probe=self._probe(job.validation, spec, logits, job.probe_clips),
            curve=model.curve,
            verdicts=None if job.also else self._store(logits.argmax(1).astype(np.int16)),
        )

    def _train_encoder(self, job: TrainJob, encoding: Encoding) -> Trained:
        spec, recipe = job.genome.front_end, job.recipe
        assert isinstance(recipe, Recipe)
        takes = self._examples(job, recipe, spec.model_copy(update={"normalization": "none"}))
        layers, rng = unfold(job.genome, job.label_count), np.random.default_rng(job.seed)
        model = train_encoder(layers, recipe, spec, takes, rng)
        tflite = write_tflite(model.quantize())
        validation = self.cache.examples(job.validation, spec)
        exam = self._exam(job.validation, encoding, VALIDATION_EPISODES)
        embeddings = Embeddings.of(read_tflite(tflite), validation.features)
        found, in_float = (
            scoring.report(each, exam, encoding.unknown_accepted)
            for each in (embeddings, Embeddings.rounded(model.logits(validation.features)))
        )
        return Trained(
            model=self.blobs.add(tflite),
            val_accuracy=found.merit,
            float_val_accuracy=in_float.merit,
            probe=self._probe(job.validation, spec, embeddings.values, job.probe_clips),
            curve=model.curve,
            verdicts=self._store(
                scoring.verdicts(embeddings, validation.labels, validation.groups)
            ),
            episodes=found,
        )

    def _score_encoder(self, job: ScoreJob, encoding: Encoding) -> Scored:
        graph = read_tflite(self.blobs.path(job.model).read_bytes())
        exam, index = self._exam(job.part, encoding, TEST_EPISODES), self.cache.index(job.part)

        def embed(gain_db: int) -> Embeddings:
            examples = self.cache.examples(job.part, job.front_end, Take(gain_db=gain_db))
            return Embeddings.of(graph, examples.features)

        embeddings = embed(0)
        return Scored(
            tallies=scoring.tallies(embeddings, exam.closed, *index),
            at_gains_db={
                gain: scoring.tallies(embed(gain), exam.closed, *index) for gain in TEST_GAINS_DB
            },
            episodes=scoring.report(embeddings, exam, encoding.unknown_accepted, job.calibration),
        )

    def _draw_exam(self, part: Part, encoding: Encoding, episodes: int) -> Exam:
        return Exam.draw(*self.cache.index(part), encoding, episodes)

    def _baseline(self, job: BaselineJob) -> Tested:
        from stapes_workers.paper import baselines, training

        train, validation, test = (
            (self.cache.windows(part), self.cache.index(part)[0])
            for part in (job.train, job.validation, job.test)
        )
        model: PaperModel | baselines.LargeModel
        int8 = None
        if genome := published_genome(job.model):
            model = training.train(
                genome, job.label_count, *train, job.epochs, job.seed, validation
            )
            tflite, spec = write_tflite(model.quantize()), genome.front_end
            graph = read_tflite(tflite)
            logits = _int8_logits(graph, self._inputs(graph, spec, job.test))
            int8 = Quantized(
                front_end=spec,
                model=self.blobs.add(tflite),
                probe=self._probe(job.test, spec, logits, BASELINE_PROBE_CLIPS),
                tallies=_tallies(logits, *self.cache.index(job.test)),
            )
        else:
            imagenet = self.blobs.path(job.imagenet) if job.imagenet else None
            model = baselines.train(job, train, validation, imagenet)
        tallies = _tallies(model.float_logits(test[0]), *self.cache.index(job.test))
        parameters = model.model.count_params()
        return Tested(parameters=parameters, tallies=tallies, curve=model.curve, int8=int8)

    def _probe(self, part: Part, spec: FrontEnd, logits: NDArray[np.int8], count: int) -> Probe:
        rows = np.unique(np.linspace(0, part.clips - 1, count).astype(np.intp))
        clips = self._store(self.cache.pcm(part, spec, rows))
        return Probe(clips=clips, logits=logits[rows].tolist())

    def _fit(
        self, job: TrainJob | FoldJob, without: str | None = None
    ) -> "FloatModel | PaperModel":
        recipe = job.recipe
        if isinstance(recipe, PaperRecipe):
            return self._fit_as_published(job, recipe, without)
        layers, rng = unfold(job.genome, job.label_count), np.random.default_rng(job.seed)
        if job.spotter:
            scenes = keywords.scenes(self.cache, job, recipe, without)
            return train_spotter(layers, recipe, *scenes, rng)
        examples = Examples.join(self._examples(job, recipe, job.genome.front_end))
        if without is not None:
            examples = examples[examples.groups != without]
        if recipe.equal_labels:
            examples = examples[_equally_often(examples.labels, rng)]
        return train(layers, recipe, examples.features, examples.labels, rng)

    def _examples(self, job: TrainJob | FoldJob, recipe: Recipe, spec: FrontEnd) -> list[Examples]:
        """Of each part, as recorded and as rerecorded."""
        takes = _takes(recipe, sum(part.clips for part in job.parts), job.noise)
        return [self.cache.examples(part, spec, take) for part in job.parts for take in takes]

    def _fit_as_published(
        self, job: TrainJob | FoldJob, recipe: PaperRecipe, without: str | None
    ) -> "PaperModel":
        from stapes_workers.paper import training

        def clips(parts: Sequence[Part]) -> tuple[Pcm, NDArray[np.int32]]:
            windows, labels = [], []
            for part in parts:
                own_labels, groups = self.cache.index(part)
                windows.append(self.cache.windows(part)[groups != without])
                labels.append(own_labels[groups != without])
            return np.concatenate(windows), np.concatenate(labels)

        validation = None if job.validation in job.parts else clips([job.validation])
        pcm, labels = clips(job.parts)
        return training.train(
            job.genome, job.label_count, pcm, labels, recipe.epochs, job.seed, validation
        )

    def _score(
        self,
        tflite: bytes,
        spec: FrontEnd,
        spotter: Spotter | None,
        parts: Sequence[Part],
        speaker: str | None = None,
    ) -> Scored:
        graph = read_tflite(tflite)

        def tally(gain_db: int) -> list[Tally]:
            take = Take(gain_db=gain_db)
            examples = Examples.join(self._inputs(graph, spec, part, take) for part in parts)
            chosen = examples if speaker is None else examples[examples.groups == speaker]
            return _tallies(_int8_logits(graph, chosen), chosen.labels, chosen.groups)

        return Scored(
            tallies=tally(0),
            at_gains_db={gain: tally(gain) for gain in TEST_GAINS_DB},
            streams=self._streams(graph, spec, spotter, parts, speaker),
        )

    def _streams(
        self,
        graph: Graph,
        spec: FrontEnd,
        spotter: Spotter | None,
        parts: Sequence[Part],
        speaker: str | None = None,
    ) -> StreamReport | None:
        if not (spotter and spotter.build):
            return None
        clips = keywords.clips_of(self.cache, parts, speaker, only=speaker is not None)
        noise = keywords.read_noise(self.cache, spotter.noise)
        return listen_to_streams(spec, graph, spotter, clips.pcm, clips.labels, noise)

    def _inputs(
        self, graph: Graph, spec: FrontEnd, part: Part, take: Take = AS_RECORDED
    ) -> Examples:
        if not spec.is_kapre:
            return self.cache.examples(part, spec, take)
        # Its int8 scale is each model's own, so there is nothing to cache.
        pcm = take.change(front_end_samples(spec, self.cache.windows(part)), None, take.generator())
        return Examples(features(spec, pcm, graph.input_scale), *self.cache.index(part))

    def _store(self, array: NDArray[np.generic]) -> Digest:
        file = io.BytesIO()
        np.save(file, array)
        return self.blobs.add(file.getvalue())


def _takes(recipe: Recipe, clips: int, noise: Digest | None) -> list[Take]:
    seeds = range(recipe.rerecordings(clips))
    return [
        Take(recipe.most_clips),
        *(Take(MOST_RERECORDED_CLIPS, 0, seed, noise) for seed in seeds),
    ]


def _equally_often(labels: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows that repeat each label's clips up to the commonest's count, within a bound on memory."""
    each = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    count = min(max(map(len, each)), MOST_REPEATED_SHARE * len(labels) // len(each))
    return np.concatenate([np.resize(rows, count) for rows in each])


def _int8_logits(graph: Graph, examples: Examples) -> NDArray[np.int8]:
    inputs = examples.features.reshape(len(examples.features), -1)
    return HostNetwork(graph).run(inputs)


def _accuracy(logits: NDArray[np.int8 | np.float32], examples: Examples, job: TrainJob) -> float:
    right = logits.argmax(1) == examples.labels
    return accuracy(examples.labels, right, np.ones_like(right), job.recipe.equal_labels)


def _tallies(
    logits: NDArray[np.int8 | np.float32], labels: NDArray[np.int32], groups: NDArray[np.object_]
) -> list[Tally]:
    cells = list(zip(groups, labels.tolist(), strict=True))
    correct = Counter(compress(cells, logits.argmax(1) == labels))
    return [
        Tally(group=group, label=label, correct=correct[group, label], clips=clips)
        for (group, label), clips in Counter(cells).items()
    ]
