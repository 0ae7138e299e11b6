"""Takes a search from one barrier to the next: generations, finalists, picks, test.

Each step reads only the database and is written in one transaction, so the process may die at any
moment. Steps are taken only when no job is open, so the order in which jobs ended can't matter.
"""

from stapes_core.blobs import BlobStore
from stapes_core.dataset import ClipIndex
from stapes_core.genome import Genome
from stapes_core.jobs import FoldJob, Scored, ScoreJob, Trained, TrainJob
from stapes_core.layers import unfold
from stapes_core.ranking import choose_finalists, choose_picks
from stapes_core.strategies import make_strategy
from stapes_services.search.accuracy import summarize
from stapes_services.search.history import History
from stapes_services.search.outcomes import REFERENCE_JOB, measure_job
from stapes_services.search.proposals import Generation
from stapes_services.search.records import SMALLEST_ID, Records
from stapes_services.search.summary import close_step
from stapes_services.store.database import Database
from stapes_services.store.tables import UNFINISHED, CandidateRow, JobRow

PROBE_CLIPS = 2
FINALIST_PROBE_CLIPS = 8
TEST_JOBS = JobRow.kind.in_(("score", "fold"))


def advance(database: Database, blobs: BlobStore, search_id: str) -> bool:
    """Takes one step if the search is at a barrier, and says whether it did."""
    with database.reading() as session:
        search = Records(session, search_id)
        if search.row.state not in UNFINISHED or search.has_open_jobs():
            return False
        step = search.row.phase, search.row.generation
        breeding = search.row.generation < search.config.generations
        generation = _next_generation(search) if breeding else None
    proposed = generation.propose() if generation else []  # slow, so no transaction is open
    with database.writing() as session:
        search = Records(session, search_id)
        if search.row.state not in UNFINISHED or search.has_open_jobs():
            return False
        if step != (search.row.phase, search.row.generation):  # another controller took it
            return False
        if generation:
            search.row.generation = generation.number
            search.log("generation", generation=generation.number, proposed=len(proposed))
            _admit(search, proposed)
        elif search.row.phase == "evolving":
            _start_finalists(search)
        elif search.row.phase == "finalists":
            _start_tests(search, blobs)
        else:
            _finish(search)
    return True


def _next_generation(search: Records) -> Generation:
    history = History.read(search)
    strategy = make_strategy(search.config, history.space)
    if fitness := search.fitness:
        strategy.tell(history.points, history.genomes, fitness)
    number, first_id = search.row.generation + 1, search.next_candidate_id()
    return Generation(search.config, history.space, strategy, number, first_id, history.seen)


def _admit(search: Records, candidates: list[CandidateRow]) -> None:
    close_step(search)
    for candidate in candidates:
        candidate.search_id = search.row.id
        search.session.add(candidate)
        if candidate.state == "training":
            probe_clips = FINALIST_PROBE_CLIPS if candidate.finalist else PROBE_CLIPS
            job = TrainJob(**_training(search, candidate), probe_clips=probe_clips)
            search.add_job(candidate.id, job, _priority(candidate.id, job))


def _training(search: Records, candidate: CandidateRow, *fold: int) -> dict[str, object]:
    dataset = search.dataset
    return {
        "genome": candidate.genome,
        "recipe": search.config.recipe(
            dataset.train.clips, bool(candidate.finalist), dataset.unequal_labels
        ),
        "seed": (search.config.seed, candidate.id, *fold),
        "label_count": len(dataset.labels),
        "train": dataset.train,
        "validation": dataset.validation,
    }


def _priority(candidate_id: int, job: TrainJob | FoldJob) -> float:
    """The longest jobs go first, so that the last to end leaves other cores idle the least."""
    if candidate_id == SMALLEST_ID:
        return 1e18
    layers = unfold(job.genome, job.label_count)
    return sum(layer.macs + 50 * layer.activation_count for layer in layers)


def _start_finalists(search: Records) -> None:
    assert search.fitness
    trusted = History.read(search).points
    chosen = choose_finalists(
        search.points(), trusted, search.fitness, search.config.finalist_count
    )
    finalists = [
        CandidateRow(
            id=candidate_id,
            generation=search.row.generation + 1,
            finalist=True,
            state="training",
            fingerprint=original.fingerprint,
            parents=[original.id],
            genome=original.genome,
            build=original.build,
        )
        for candidate_id, original in enumerate(
            [search.candidate(point.id) for point in chosen], search.next_candidate_id()
        )
    ]
    search.row.phase = "finalists"
    search.log("finalists", candidates=[point.id for point in chosen])
    _admit(search, finalists)
    if search.row.boards == "finalists":
        reference = measure_job(search.candidate(SMALLEST_ID))
        search.add_job(SMALLEST_ID, reference, kind=REFERENCE_JOB)


def _start_tests(search: Records, blobs: BlobStore) -> None:
    fitness = search.finalist_fitness
    assert fitness
    finalists = search.points(CandidateRow.finalist.is_(True))
    if not finalists:
        last = search.candidate(search.next_candidate_id() - 1).failure or {}
        search.end("failed", f"Every finalist failed. The last: {last['message']}")
        return
    close_step(search)
    picks = {name: point.id for name, point in choose_picks(finalists, fitness).items()}
    search.row.phase, search.row.picks = "testing", dict(picks.items())
    search.log("picks", **picks)
    picked = [search.candidate(pick_id) for pick_id in sorted(set(picks.values()))]
    if test := search.dataset.test:
        for pick in picked:
            front_end = Genome(**pick.genome).front_end
            model = Trained.model_validate(pick.training).model
            search.add_job(pick.id, ScoreJob(front_end=front_end, model=model, part=test))
    else:
        _hold_out_each_speaker(search, picked, blobs)


def _hold_out_each_speaker(search: Records, picked: list[CandidateRow], blobs: BlobStore) -> None:
    speakers = {
        speaker
        for part in (search.dataset.train, search.dataset.validation)
        for speaker in ClipIndex.model_validate_json(blobs.path(part.index).read_bytes()).groups
    }
    for pick in picked:
        for fold, speaker in enumerate(sorted(speakers), 1):
            job = FoldJob(**_training(search, pick, fold), held_out=speaker)
            search.add_job(pick.id, job, _priority(pick.id, job))


def _finish(search: Records) -> None:
    for pick_id in set((search.row.picks or {}).values()):
        jobs = search.jobs(TEST_JOBS, JobRow.candidate_id == pick_id)
        tallies = [tally for job in jobs for tally in Scored.model_validate(job.outcome).tallies]
        search.candidate(pick_id).test = summarize(tallies, search.dataset).model_dump(mode="json")
    search.row.phase = "finished"
    search.end("done")
