"""Rows, as users see them."""

from collections import Counter

from sqlalchemy import func, select

from stapes_core import ranking
from stapes_core.dataset import Dataset
from stapes_core.farm import MemberView
from stapes_core.genome import Genome
from stapes_core.ranking import Fitness, Point
from stapes_core.views import CandidateView, Counts, DatasetView, Progress, SearchView
from stapes_services.leases import can_serve
from stapes_services.search.accuracy import caveats
from stapes_services.search.loop import TEST_JOBS
from stapes_services.search.records import Records
from stapes_services.store.tables import UNFINISHED, CandidateRow, JobRow


def dataset_view(dataset: Dataset) -> DatasetView:
    parts = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
    return DatasetView(
        id=dataset.digest(),
        clips={name: part.clips for name, part in parts.items() if part},
        **dataset.model_dump(include={"name", "labels", "window_ms", "grouped_by", "caveats"}),
    )


def candidate_view(row: CandidateRow, fitness: Fitness | None) -> CandidateView:
    genome, training, figures = Genome(**row.genome), row.training or {}, row.measurement or {}
    score = None
    if fitness and figures:
        costs = (figures[name] for name in ("flash_bytes", "energy_mj", "latency_ms"))
        score = fitness(Point(row.id, training["val_accuracy"], *costs))
    return CandidateView(
        id=row.id,
        generation=row.generation,
        finalist=row.finalist,
        parents=row.parents,
        state=row.state,
        description=genome.describe(),
        genome=genome,
        duplicate_of=row.duplicate_of,
        failure=row.failure,
        model=training.get("model"),
        val_accuracy=row.val_accuracy,
        float_val_accuracy=training.get("float_val_accuracy"),
        test_accuracy=row.test and row.test["accuracy"],
        test=row.test,
        fitness=score,
        **{"build": row.build} | figures,
    )


def front_view(search: Records) -> list[CandidateView]:
    ids = [point.id for point in ranking.front(search.points())]
    rows = search.candidates(ids)
    return [candidate_view(rows[candidate_id], search.fitness) for candidate_id in ids]


def search_view(search: Records, driven: bool, members: list[MemberView] | None) -> SearchView:
    """`members` is None unless this controller is the one that they would work for."""
    row = search.row
    stranded = row.state in UNFINISHED and not driven
    waiting_for = f"a controller: run `stapes resume {row.id}`" if stranded else None
    if row.state in UNFINISHED and members is not None:
        waiting_for = _missing_member(search, members)
    picks = (row.picks or {}) if row.state == "done" else {}
    counts, done, total = _count(search)
    return SearchView(
        id=row.id,
        state="queued" if stranded else row.state,
        engine=search.config.engine,
        board=row.board,
        error=row.error,
        created_at=row.created_at,
        finished_at=row.finished_at,
        config=search.config,
        dataset=dataset_view(search.dataset),
        progress=Progress(
            phase=row.phase,
            generation=row.generation,
            done=done,
            total=total,
            waiting_for=waiting_for,
        ),
        counts=counts,
        fitness=search.fitness,
        front=front_view(search),
        picks={
            name: candidate_view(search.candidate(i), search.fitness) for name, i in picks.items()
        },
        caveats=caveats(search.dataset),
    )


def _missing_member(search: Records, members: list[MemberView]) -> str | None:
    row = search.row
    present = {member.role for member in members if can_serve(member.role, member.benches, row)}
    queued = select(JobRow.role).where(JobRow.state == "queued", JobRow.search_id == row.id)
    absent = search.session.scalar(queued.where(JobRow.role.not_in(present)).limit(1))
    if absent == "device":
        wanted = f"a board{f' ({row.board})' if row.board else ''}: start `device-agent`"
        if row.library_sha256:
            wanted += (
                " with STAPES_TFLM_INCLUDE set, and STAPES_TFLM_LIBRARY naming the controller's "
                f"library (SHA-256 {row.library_sha256[:12]}…)"
            )
        return wanted
    return absent and "a worker"


def _count(search: Records) -> tuple[Counts, int, int]:
    """The counts, and how many of how many are done in the present phase."""
    row = CandidateRow
    query = select(row.finalist, row.state, func.count(), func.count(row.val_accuracy))
    bred, finalists, trained = Counter[str](), Counter[str](), 0
    groups = search.session.execute(query.where(search.mine).group_by(row.finalist, row.state))
    for finalist, state, count, with_accuracy in groups:
        (finalists if finalist else bred)[state] = count
        trained += 0 if finalist else with_accuracy
    counts = Counts(
        proposed=bred.total(),
        trained=trained,
        finalists=finalists.total(),
        **{state: bred[state] for state in ("duplicate", "rejected", "measured", "failed")},
    )
    if search.row.phase == "evolving":
        done = counts.measured + counts.failed
        to_come = (search.config.generations - search.row.generation) * search.config.population
        return counts, done, done + bred["training"] + bred["measuring"] + to_come
    if search.row.phase == "finalists":
        return counts, finalists["measured"] + finalists["failed"], counts.finalists
    tests = select(JobRow.state).where(JobRow.search_id == search.row.id, TEST_JOBS)
    states = list(search.session.scalars(tests))
    return counts, states.count("done"), len(states)
