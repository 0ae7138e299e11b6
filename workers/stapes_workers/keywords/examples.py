"""The features that a model of keywords is trained and validated on."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from stapes_core.dataset import ClipIndex, Part
from stapes_core.front_end import FrontEnd
from stapes_core.jobs import FoldJob, TrainJob
from stapes_core.message import Digest
from stapes_core.recipe import BATCH_CLIPS, Recipe
from stapes_core.spotting import USUAL_DB, Spotter
from stapes_datasets.window import Pcm
from stapes_firmware.front_end import log_mel, normalize
from stapes_firmware.front_end.samples import front_end_samples
from stapes_workers.features import FeatureCache
from stapes_workers.keywords.scenes import Clips, Scenes, in_noise

_USES_OF_A_SCENE = 6
_USUAL_SCENES, _MOST_SCENES = 30_000, 100_000
_AT_ONCE = 64


def clips_of(
    cache: FeatureCache, parts: Sequence[Part], speaker: str | None = None, only: bool = False
) -> Clips:
    """Without that speaker's, or `only` those. The clips stay mapped."""
    indexes = [ClipIndex.model_validate_json(cache.blobs.path(p.index).read_bytes()) for p in parts]
    kept = np.array([(group == speaker) == only for index in indexes for group in index.groups])
    return Clips(
        list(compress(chain(*map(cache.windows, parts)), kept)),
        np.concatenate([index.labels for index in indexes])[kept],
        np.concatenate([index.words or [0] * len(index.labels) for index in indexes])[kept],
    )


def read_noise(cache: FeatureCache, noise: Digest) -> Pcm:
    return np.asarray(np.load(cache.blobs.path(noise), mmap_mode="r"))


def scenes(
    cache: FeatureCache, job: TrainJob | FoldJob, recipe: Recipe, without: str | None
) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
    """Features, and each one's label and word. Candidates with the same front end share them."""
    assert job.spotter and job.noise
    spec, clips = job.genome.front_end, clips_of(cache, job.parts, without)
    most = min(max(_USUAL_SCENES, 2 * len(clips.pcm)), _MOST_SCENES)
    count = min(max(recipe.steps * BATCH_CLIPS // _USES_OF_A_SCENE, BATCH_CLIPS), most)
    makings = clips, job.spotter.keyword_count, read_noise(cache, job.noise)

    def made(count: int) -> NDArray[np.void]:
        shape = spec.frames, spec.mel_bands
        rows = np.empty(count, [("levels", np.int8, shape), ("label", np.int32, 2)])
        batches = Scenes(*makings, np.random.default_rng(0)).batches(count, _AT_ONCE)
        for start, (pcm, own) in zip(range(0, count, _AT_ONCE), batches, strict=True):
            some = rows[start : start + _AT_ONCE]
            some["levels"], some["label"] = log_mel(spec, front_end_samples(spec, pcm)), own
        return rows

    rows = cache.kept((job.parts, job.noise, without, count), spec, made, count)
    return normalize(spec, np.ascontiguousarray(rows["levels"])), np.array(rows["label"])


def noisy(cache: FeatureCache, part: Part, spec: FrontEnd, spotter: Spotter) -> NDArray[np.int8]:
    """Each clip once, in its part's noise."""
    clips, noise = cache.windows(part), read_noise(cache, spotter.noise)

    def levels(count: int) -> Iterator[NDArray[np.int8]]:
        rng = np.random.default_rng(0)
        for start in range(0, count, _AT_ONCE):
            mixed = [
                in_noise(clip, noise, USUAL_DB, rng) for clip in clips[:count][start:][:_AT_ONCE]
            ]
            yield log_mel(spec, front_end_samples(spec, np.stack(mixed)))

    found = cache.kept(
        (part, spotter.noise), spec, lambda n: np.concatenate([*levels(n)]), len(clips)
    )
    return normalize(spec, found)


def found_share(logits: NDArray[np.floating], labels: NDArray[np.int32], spotter: Spotter) -> float:
    """Of the keywords, at the threshold that accepts the allowed share of the other clips."""
    count = spotter.keyword_count
    shares = np.exp(logits - logits.max(1, keepdims=True))
    shares = shares[:, :count] / shares.sum(1, keepdims=True)
    scores, is_keyword = shares.max(1), labels < count
    others = np.sort(scores[~is_keyword])[::-1]
    threshold = others[int(spotter.others_accepted * len(others))] if len(others) else 0
    found = (shares.argmax(1) == labels) & (scores > threshold)
    return float(found.sum() / max(is_keyword.sum(), 1))
