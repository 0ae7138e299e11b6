"""Who may run a job, and until when. The database alone decides.

Each function but `renew` works under its search's lock, which `Records` takes. A renewal locks its
job alone, so the order is always search, then job.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Collection
from datetime import timedelta

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from stapes_core.errors import ConflictError, FailureKind, NotFoundError
from stapes_core.farm import Claim, Queue, Task
from stapes_core.jobs import Failure, Role
from stapes_services.search import boards, outcomes
from stapes_services.search.budget import TAKEN_UP
from stapes_services.search.records import Records
from stapes_services.store.tables import UNFINISHED, JobRow, SearchRow, now

LEASE = timedelta(seconds=30)
MOST_ATTEMPTS = 3
"""For a job whose process crashed on a machine that is otherwise sound."""
MOST_EXCUSED_ATTEMPTS = 6
"""For a job whose machine died or fails other jobs too. The job may yet be the cause."""
SUSPECT_AFTER = 2
LOOK_AHEAD_JOBS = 32
FAVOURED_FROM_JOBS, FAVOURED_SHARES = 8, 3

_IS_SUSPECT = JobRow.lost_attempts + JobRow.excused_attempts >= SUSPECT_AFTER

Queues = dict[tuple[str, Role], Queue]


def queues(session: Session, search_ids: Collection[str]) -> Queues:
    """Those that have open jobs, by search and role."""
    columns = JobRow.search_id, JobRow.role, JobRow.state
    query = select(*columns, func.count()).group_by(*columns)
    query = query.where(JobRow.state.in_(("queued", "leased")), JobRow.search_id.in_(search_ids))
    counts = Counter({(s, role, state): n for s, role, state, n in session.execute(query)})
    return {
        (s, role): Queue(queued=counts[s, role, "queued"], leased=counts[s, role, "leased"])
        for s, role, _ in counts
    }


def in_turn(session: Session, request: Claim, search_ids: Collection[str]) -> list[str]:
    """The searches with a job for this claimant; first the one that has the fewest running.

    With equal shares, equal searches reach their barriers together and leave a large farm idle. So
    there the one nearest to its barrier gets a larger share, and the others fill its gap.
    """
    open_jobs, running, waiting = Counter[str](), Counter[str](), []
    for (search_id, role), queue in queues(session, search_ids).items():
        open_jobs[search_id] += queue.queued + queue.leased
        if role == request.role:
            running[search_id] = queue.leased
            waiting += [search_id] if queue.queued else []
    # Ties go to the one served longest ago, so that searches take turns even on one worker.
    query = select(SearchRow).order_by(SearchRow.served_at.nulls_first(), SearchRow.created_at)
    found = session.scalars(query.where(SearchRow.id.in_(waiting))) if waiting else ()
    rows = [row for row in found if _takes(request, row)]
    nearest = min(rows, key=lambda row: open_jobs[row.id] / row.config["population"], default=None)

    def load(row: SearchRow) -> float:
        is_favoured = row is nearest and running[row.id] >= FAVOURED_FROM_JOBS
        return running[row.id] / (FAVOURED_SHARES if is_favoured else 1)

    return [row.id for row in sorted(rows, key=load)]


def claim(
    search: Records, request: Claim, is_for_another: Callable[[JobRow], bool]
) -> JobRow | None:
    """Suspects run one at a time, so a job that kills its machine soon has no bystanders."""
    if not _takes(request, search.row):
        return None
    theirs = JobRow.search_id == search.row.id, JobRow.role == request.role
    query = select(JobRow).where(JobRow.state == "queued", *theirs)
    query = query.order_by(JobRow.priority.desc(), JobRow.id)
    job = search.session.scalar(query.limit(1))
    if job and (job.lost_on or job.excused_attempts):
        if search.jobs(JobRow.state == "leased", _IS_SUSPECT):
            query = query.where(~_IS_SUSPECT)
        first_few = search.session.scalars(query.limit(LOOK_AHEAD_JOBS)).all()
        job = next((job for job in first_few if not is_for_another(job)), None)
    if job:
        search.row.state = "running"
        if request.role == "device":
            boards.fix_kind(search.row, request.benches)
        else:
            search.row.served_at = now()
        job.state, job.holder, job.holder_is_local = "leased", request.name, request.local
        job.token, job.expires_at = secrets.token_hex(16), now() + LEASE
    return job


def renew(session: Session, job_id: int, token: str) -> tuple[str, Role, Task] | None:
    """Gives its holder, or None if the job has ended under this very lease."""
    change = update(JobRow).where(JobRow.id == job_id, JobRow.token == token)
    columns = JobRow.state, JobRow.holder, JobRow.role, JobRow.kind, JobRow.search_id
    change = change.values(expires_at=now() + LEASE).returning(*columns, JobRow.candidate_id)
    row = session.connection().execute(change).first()
    if row is None:
        _search_of(session, job_id)
        raise _ended(job_id)
    if row.state != "leased":
        return None
    task = Task(
        job_id=job_id, kind=row.kind, search_id=row.search_id, candidate_id=row.candidate_id
    )
    return row.holder, row.role, task


def held(session: Session, job_id: int, token: str) -> tuple[Records, JobRow]:
    """Raises unless `token` is that of the job's last lease, and that was not taken back."""
    search = Records(session, _search_of(session, job_id))
    job = session.get_one(JobRow, job_id)
    if job.token != token:
        raise _ended(job_id)
    return search, job


def lose(search: Records, job: JobRow, failure: Failure, excused: bool) -> None:
    """Offers the job again, or fails it once its attempts are used up."""
    if excused:
        job.excused_attempts += 1
    else:
        job.lost_attempts += 1
    if job.lost_attempts < MOST_ATTEMPTS and job.excused_attempts < MOST_EXCUSED_ATTEMPTS:
        offer_again(search, job, failure)
    else:
        outcomes.record(search, job, failure)


def offer_again(search: Records, job: JobRow, failure: Failure) -> None:
    job.take_back()
    search.log(
        "job_retried", candidate=job.candidate_id, holder=job.holder, message=failure.message
    )


def overdue(session: Session, search_ids: Collection[str]) -> list[str]:
    """The searches that have a lease to `expire`."""
    late = JobRow.state == "leased", JobRow.search_id.in_(search_ids), JobRow.expires_at < now()
    return list(session.scalars(select(JobRow.search_id).where(*late).distinct()))


def expire(search: Records) -> list[JobRow]:
    """Takes back the leases that were not renewed."""
    late = JobRow.state == "leased", JobRow.search_id == search.row.id, JobRow.expires_at < now()
    expired = []
    # One at a time, since a job's end may end its search and take back the others.
    while job := search.session.scalar(select(JobRow).where(*late).limit(1).with_for_update()):
        job.token = None
        message = f"{job.holder} stopped renewing its lease."
        lose(search, job, Failure(type=FailureKind.WORKER_LOST, message=message), excused=True)
        expired.append(job)
    return expired


def forgive_downtime(search: Records, restarted: bool) -> None:
    """Nobody could renew while the controller was away. After a restart its own pool is gone."""
    if search.config.time_budget_s:
        search.log(TAKEN_UP)
    for job in search.jobs(JobRow.state == "leased"):
        job.expires_at = now() + LEASE
        if restarted and job.holder_is_local:
            job.take_back()


def _takes(request: Claim, search: SearchRow) -> bool:
    return search.state in UNFINISHED and boards.can_serve(request.role, request.benches, search)


def _search_of(session: Session, job_id: int) -> str:
    if search_id := session.scalar(select(JobRow.search_id).where(JobRow.id == job_id)):
        return search_id
    raise NotFoundError(f"There is no job {job_id}.")


def _ended(job_id: int) -> ConflictError:
    return ConflictError(f"The lease on job {job_id} has ended.")
