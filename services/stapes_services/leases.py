"""Who may run a job, and until when. The database alone decides."""

import secrets
from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from stapes_core.build import Engine
from stapes_core.errors import ConflictError, FailureKind, NotFoundError, StapesError
from stapes_core.farm import Bench, Claim, Lease
from stapes_core.jobs import JOB, Failure, Outcome, Role
from stapes_services.search import outcomes
from stapes_services.search.records import Records
from stapes_services.store.tables import UNFINISHED, JobRow, SearchRow, now

LEASE = timedelta(seconds=30)
MOST_ATTEMPTS = 3
_WORTH_ANOTHER_TRY = (FailureKind.WORKER_LOST, FailureKind.BOARD_FAULT)


def can_serve(role: Role, benches: Mapping[Engine, Bench], search: SearchRow) -> bool:
    """The first board to serve a search fixes its kind, so that one ranking never mixes kinds."""
    bench = benches.get(search.config["engine"])
    if bench is None:
        return role == "worker"
    return search.board in (None, bench.board) and search.library_sha256 == bench.library_sha256


def claim(session: Session, request: Claim, search_ids: Collection[str]) -> Lease | None:
    """A job of the search that has the fewest running."""
    running = select(func.count()).where(
        JobRow.state == "leased", JobRow.search_id == SearchRow.id, JobRow.role == request.role
    )
    searches = select(SearchRow).where(
        SearchRow.id.in_(search_ids), SearchRow.state.in_(UNFINISHED)
    )
    queued = select(JobRow).where(JobRow.state == "queued", JobRow.role == request.role)
    first = queued.order_by(JobRow.priority.desc(), JobRow.id).limit(1)
    for search in session.scalars(
        searches.order_by(running.scalar_subquery(), SearchRow.created_at)
    ):
        query = first.where(JobRow.search_id == search.id).with_for_update(skip_locked=True)
        if can_serve(request.role, request.benches, search) and (job := session.scalar(query)):
            search.state = "running"
            if request.role == "device":
                search.board = request.benches[search.config["engine"]].board
            job.state, job.holder, job.holder_is_local = "leased", request.name, request.local
            job.token, job.expires_at = secrets.token_hex(16), now() + LEASE
            return Lease(job_id=job.id, token=job.token, job=JOB.validate_python(job.spec))
    return None


def renew(session: Session, job_id: int, token: str) -> JobRow:
    job = _held(session, job_id, token)
    job.expires_at = now() + LEASE
    return job


def release(session: Session, job_id: int, token: str) -> None:
    """For a holder that is shutting down, which is no fault of the job's."""
    if (job := _held(session, job_id, token)).state == "leased":
        job.state, job.token = "queued", None


def complete(session: Session, job_id: int, token: str, outcome: Outcome) -> None:
    """A repeat of a completion changes nothing."""
    job = _held(session, job_id, token)
    if job.state != "leased":
        return
    if not isinstance(outcome, (Failure, JOB.validate_python(job.spec).result)):
        raise StapesError(f"A {job.kind} job can't end as {outcome.kind}.")
    _end(session, job, outcome)


def expire(session: Session, search_ids: Collection[str]) -> int:
    """Takes back the leases that were not renewed, and gives their number."""
    late = JobRow.state == "leased", JobRow.search_id.in_(search_ids), JobRow.expires_at < now()
    count = 0
    # One at a time, since a job's end may end its search and take back the others.
    while job := session.scalar(select(JobRow).where(*late).limit(1)):
        job.token = None
        message = f"{job.holder} stopped renewing its lease."
        _end(session, job, Failure(type=FailureKind.WORKER_LOST, message=message))
        count += 1
    return count


def forgive_downtime(search: Records, restarted: bool) -> None:
    """Nobody could renew while the controller was away. After a restart its own pool is gone."""
    for job in search.jobs(JobRow.state == "leased"):
        job.expires_at = now() + LEASE
        if restarted and job.holder_is_local:
            job.state, job.token = "queued", None


def _end(session: Session, job: JobRow, outcome: Outcome) -> None:
    search = Records(session, job.search_id)
    if isinstance(outcome, Failure) and outcome.type in _WORTH_ANOTHER_TRY:
        job.lost_attempts += 1
        if job.lost_attempts < MOST_ATTEMPTS:
            job.state, job.token = "queued", None
            search.log("job_retried", candidate=job.candidate_id, message=outcome.message)
            return
    outcomes.record(search, job, outcome)


def _held(session: Session, job_id: int, token: str) -> JobRow:
    job = session.get(JobRow, job_id, with_for_update=True)
    if job is None:
        raise NotFoundError(f"There is no job {job_id}.")
    if job.token != token:
        raise ConflictError(f"The lease on job {job_id} has ended.")
    return job
