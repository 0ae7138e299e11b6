"""Refuses a result that its job can't have had, before it is stored and built on."""

import numpy as np

from stapes_core.baselines import published_genome
from stapes_core.blobs import BlobStore
from stapes_core.errors import StapesError
from stapes_core.fewshot import MetaTested, MetaTestJob, MetaTrained, MetaTrainJob
from stapes_core.figures import Measurement, Origin
from stapes_core.jobs import (
    BaselineJob,
    Failure,
    FoldJob,
    Job,
    Measured,
    MeasureJob,
    Outcome,
    Scored,
    ScoreJob,
    Tally,
    Tested,
    Trained,
    TrainJob,
)
from stapes_services.search import boards, encoders, spotting
from stapes_services.search.fewshot_checks import flaw_in_meta_test, flaw_in_meta_training
from stapes_services.search.records import Records

# Far beyond any chip's figures, and well within what products and logarithms of floats can hold.
LEAST_FIGURE, MOST_FIGURE = 1e-9, 1e15


def check(search: Records, job: Job, outcome: Outcome, blobs: BlobStore) -> None:
    match job, outcome:
        case _, Failure():
            flaw = None
        case TrainJob() as job, Trained() as trained:
            flaw = encoders.flaw_in_episodes(job.encoding, trained.episodes)
            flaw = flaw or spotting.flaw_in_streams(job.spotter, trained.streams)
            flaw = flaw or _flaw_in_training(job, trained, len(search.dataset.labels), blobs)
        case MeasureJob() as job, Measured(measurement=figures):
            flaw = _flaw_in_figures(job, figures) or _flaw_in_origin(search, figures.origin)
        case ((ScoreJob() | FoldJob()) as job, Scored() as scored):
            flaw = _flaw_in_score(job, scored, len(search.dataset.labels))
            flaw = flaw or spotting.flaw_in_streams(job.spotter, scored.streams)
        case BaselineJob() as job, Tested() as tested:
            flaw = _flaw_in_test(job, tested)
        case MetaTrainJob() as job, MetaTrained() as stretch:
            flaw = flaw_in_meta_training(job, stretch)
        case MetaTestJob() as job, MetaTested() as scores:
            flaw = flaw_in_meta_test(job, scores)
        case _:
            raise StapesError(f"A {job.kind} job can't end as {outcome.kind}.")
    if flaw:
        raise StapesError(f"The result of this {job.kind} job is refused: {flaw}.")


def _flaw_in_training(
    job: TrainJob, trained: Trained, label_count: int, blobs: BlobStore
) -> str | None:
    logits = trained.probe.logits
    if len(logits) > job.probe_clips or any(len(row) != job.label_count for row in logits):
        return f"its probe must have {job.label_count} logits for up to {job.probe_clips} clips"
    if trained.verdicts is None or trained.verdicts not in blobs:
        return None
    try:
        labels = np.lib.format.open_memmap(blobs.path(trained.verdicts), "r")
    except Exception:  # NumPy parses the header as Python, which can fail in many ways
        return "its verdicts are not a .npy file"
    fits = labels.dtype == np.int16 and labels.shape == (job.validation.clips,)
    if not (fits and 0 <= labels.min() <= labels.max() < label_count):
        return f"its verdicts must be one int16 label for each of {job.validation.clips} clips"
    return None


def _flaw_in_score(job: ScoreJob | FoldJob, scored: Scored, label_count: int) -> str | None:
    if isinstance(job, ScoreJob) and (flaw := encoders.flaw_in_test(job, scored)):
        return flaw
    queries = scored.episodes.query_count if scored.episodes else None
    takes = scored.tallies, *scored.at_gains_db.values()
    return next(filter(None, (_flaw_in_tallies(job, t, label_count, queries) for t in takes)), None)


def _flaw_in_test(job: BaselineJob, tested: Tested) -> str | None:
    genome, int8 = published_genome(job.model), tested.int8
    if (genome and genome.front_end) != (int8 and int8.front_end):
        return "a published model, and no other, comes in int8 with its own front end"
    takes = [tested.tallies, *([int8.tallies] if int8 else [])]
    return next(filter(None, (_flaw_in_tallies(job, t, job.label_count) for t in takes)), None)


def _flaw_in_figures(job: MeasureJob, figures: Measurement) -> str | None:
    for name in ("cycles", "flash_bytes", "ram_bytes", "latency_ms", "energy_mj"):
        if not LEAST_FIGURE <= getattr(figures, name) <= MOST_FIGURE:
            return f"its {name} is beyond any chip's"
    asked = {"engine", "least_ram", "enrollment"}
    if figures.build.model_dump(include=asked) != job.build.model_dump(include=asked):
        return "it is of another build than the one asked for"
    return None


def _flaw_in_origin(search: Records, origin: Origin) -> str | None:
    if not boards.wants_real(search.row):
        return "an emulated board measures nothing" if "measured" in dict(origin).values() else None
    if origin.latency != "measured":
        return "a real board's latency is measured"
    if search.row.energy_origin not in (None, origin.energy):
        return f"its energy is {origin.energy}, and that of its ranking {search.row.energy_origin}"
    return None


def _flaw_in_tallies(
    job: ScoreJob | FoldJob | BaselineJob,
    tallies: list[Tally],
    label_count: int,
    queries: int | None = None,
) -> str | None:
    clips = sum(tally.clips for tally in tallies)
    if any(tally.label >= label_count for tally in tallies):
        return f"there are only {label_count} labels"
    if any(tally.correct > tally.clips for tally in tallies):
        return "more clips are right than were scored"
    if not isinstance(job, FoldJob):
        if queries:
            return None if clips == queries else f"its episodes have {queries} queries"
        part = job.part if isinstance(job, ScoreJob) else job.test
        return None if clips == part.clips else f"the test set has {part.clips} clips"
    if any(tally.group != job.held_out for tally in tallies):
        return "it scores a speaker who was not held out"
    return (
        "it scores more clips than there are"
        if clips > job.train.clips + job.validation.clips
        else None
    )
