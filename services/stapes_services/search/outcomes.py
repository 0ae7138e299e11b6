"""What the end of a job means for its candidate and its search."""

from dataclasses import asdict

from stapes_core import paper
from stapes_core.build import Build
from stapes_core.errors import FailureKind
from stapes_core.figures import Measurement
from stapes_core.genome import Genome
from stapes_core.jobs import Failure, Measured, MeasureJob, Outcome, Trained
from stapes_core.ranking import Fitness
from stapes_core.views import CandidateState
from stapes_services.search import boards, encoders, trials
from stapes_services.search.records import SMALLEST_ID, Records
from stapes_services.store.tables import CandidateRow, Document, JobRow

_CANDIDATE_STATES: dict[str, CandidateState] = {"train": "training", "measure": "measuring"}

REFERENCE_JOB = "reference"
"""Measures the smallest network again, for the `Rmin` and `Emin` of finalists on other boards."""


def record(search: Records, job: JobRow, outcome: Outcome) -> None:
    if isinstance(outcome, Measured) and (excess := search.config.excess(outcome.measurement)):
        outcome = Failure(type=FailureKind.TOO_LARGE, message=f"Its {excess}.")
    job.state = "failed" if isinstance(outcome, Failure) else "done"
    job.outcome = outcome.model_dump(mode="json")
    if search.row.trial:
        trials.record(search, job, outcome)
        return
    candidate = search.candidate(job.candidate_id)
    match outcome:
        case Trained():
            candidate.state, candidate.training = "measuring", job.outcome
            build = encoders.calibrated(Build(**candidate.build), outcome)
            candidate.build = build.model_dump(mode="json")
            if not job.spec.get("also"):  # a refit has learnt the validation clips
                candidate.val_accuracy = outcome.val_accuracy
            search.add_job(candidate.id, measure_job(candidate))
            search.log("trained", candidate=candidate.id, val_accuracy=candidate.val_accuracy)
        case Measured(measurement=figures):
            if boards.wants_real(search.row):
                search.row.energy_origin = figures.origin.energy
            if job.kind == REFERENCE_JOB:
                search.row.finalist_fitness = _fitness(search, figures)
                search.log(REFERENCE_JOB, candidate=candidate.id, **job.outcome["measurement"])
            else:
                _record_measurement(search, candidate, figures)
        case Failure():
            _record_failure(search, candidate, job, outcome)


def measure_job(candidate: CandidateRow) -> MeasureJob:
    front_end, trained = (
        Genome(**candidate.genome).front_end,
        Trained.model_validate(candidate.training),
    )
    return MeasureJob(
        front_end=front_end, model=trained.model, build=candidate.build, probe=trained.probe
    )


def retry_failed(search: Records) -> None:
    """For a search that failed: the jobs of its present step get a fresh start."""
    for job in search.jobs(JobRow.state == "failed"):
        if job.kind in _CANDIDATE_STATES and not search.row.trial:
            candidate = search.candidate(job.candidate_id)
            if candidate.generation != search.generation_at_work:
                continue
            candidate.state, candidate.failure = _CANDIDATE_STATES[job.kind], None
        job.take_back()
        job.lost_attempts, job.excused_attempts, job.lost_on, job.outcome = 0, 0, [], None


def _record_measurement(search: Records, candidate: CandidateRow, figures: Measurement) -> None:
    candidate.state, candidate.measurement = "measured", figures.model_dump(mode="json")
    candidate.flash_bytes = figures.flash_bytes
    candidate.energy_mj = figures.energy_mj
    candidate.latency_ms = figures.latency_ms
    search.log("measured", candidate=candidate.id, **candidate.measurement)
    if candidate.id == SMALLEST_ID:
        search.row.fitness = _fitness(search, figures)


def _fitness(search: Records, smallest: Measurement) -> Document:
    config = search.config
    is_paper = config.preset == "paper"
    r_min_bytes = config.r_min_bytes or (paper.R_MIN_BYTES if is_paper else smallest.flash_bytes)
    e_min_mj = config.e_min_mj or (paper.E_MIN_MJ if is_paper else smallest.energy_mj)
    return asdict(Fitness(config.alpha, config.beta, config.gamma, r_min_bytes, e_min_mj))


def _record_failure(
    search: Records, candidate: CandidateRow, job: JobRow, failure: Failure
) -> None:
    search.log("job_failed", candidate=candidate.id, job=job.kind, failure=job.outcome)
    cause = f"({failure.type}). {failure.message}"
    if job.kind not in _CANDIDATE_STATES:
        what = f"Testing candidate {candidate.id}"
        if job.kind == REFERENCE_JOB:
            what = "Measuring the smallest network on a real board"
        search.end("failed", f"{what} failed {cause}")
        return
    candidate.state, candidate.failure = "failed", job.outcome
    if candidate.id == SMALLEST_ID:
        search.end("failed", f"Even the smallest network failed {cause}")
