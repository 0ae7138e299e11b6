"""Hands jobs to members, takes their results, and tells a bad machine from a bad job."""

import logging
from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy import select

from stapes_core.blobs import BlobStore
from stapes_core.errors import ConflictError, FailureKind
from stapes_core.farm import Claim, Completion, Lease, MemberView, Task
from stapes_core.jobs import JOB, Failure, Outcome, Trained
from stapes_services import leases
from stapes_services.members import Member, Members
from stapes_services.metrics import JobMetrics
from stapes_services.search import boards, outcomes
from stapes_services.search.checks import check
from stapes_services.search.records import Records
from stapes_services.store import artifacts
from stapes_services.store.database import Database
from stapes_services.store.tables import JobRow, now
from stapes_services.waiting import Line, Waiting

MOST_FAULTS_IN_A_ROW = 3
MOST_CRASHED_JOBS_IN_A_ROW = 5
MOST_MESSAGE_CHARACTERS = 4000
_LOSSES = (FailureKind.WORKER_LOST, FailureKind.BOARD_FAULT)

log = logging.getLogger(__name__)


class Dispatcher:
    """Safe to call from any thread. `at_barrier` is told when a search may have no open job."""

    def __init__(
        self, database: Database, blobs: BlobStore, at_barrier: Callable[[], None]
    ) -> None:
        self.members = Members(database)
        self.waiting = Waiting()
        self.metrics = JobMetrics()
        self._database = database
        self._blobs = blobs
        self._at_barrier = at_barrier

    def line_of(self, request: Claim) -> Line:
        member = self.members.find(request.name)
        alone = request.name if member and member.was_passed_over else None
        return self.waiting.line(request.role, (alone, *request.benches.items()))

    def claim(self, request: Claim, search_ids: Collection[str]) -> Lease | None:
        member = self.members.saw(request)
        line, version = self.line_of(request), self.waiting.versions[request.role]
        left = set(search_ids)
        while left and self.members.may_work(request):
            # One search to a transaction, so that two claims can't wait for each other's locks.
            with self._database.writing() as session:
                if not (turns := leases.in_turn(session, request, left)):
                    break
                search, left = Records(session, turns[0]), set(turns[1:])
                job = leases.claim(search, request, partial(self._is_for_another, member, search))
            if job and job.token:
                line.is_flowing = True
                member.task, member.busy_since = (
                    Task(
                        job_id=job.id,
                        kind=job.kind,
                        search_id=job.search_id,
                        candidate_id=job.candidate_id,
                    ),
                    now(),
                )
                return Lease(job_id=job.id, token=job.token, job=JOB.validate_python(job.spec))
        if self.members.may_work(request) and line is self.line_of(request):
            line.empty_at_version, line.is_flowing = version, False
        return None

    def renew(self, job_id: int, token: str) -> None:
        with self._database.writing() as session:
            holder = leases.renew(session, job_id, token)
        if holder:
            name, role, task = holder
            self.members.saw_holder(name, role).task = task

    def release(self, job_id: int, token: str) -> None:
        """For a holder that is shutting down, which is no fault of the job's."""
        with self._database.writing() as session:
            _, job = leases.held(session, job_id, token)
            if job.state == "leased":
                job.take_back()
        self._free(job)

    def complete(self, job_id: int, completion: Completion) -> None:
        """A repeat of a completion changes nothing."""
        outcome, missing = completion.outcome, []
        with self._database.writing() as session:
            search, job = leases.held(session, job_id, completion.token)
            if job.state != "leased":
                return
            member = self.members.saw_holder(job.holder or "", job.role)
            check(search, JOB.validate_python(job.spec), outcome, self._blobs)
            if made := outcome.blobs():
                missing = artifacts.keep(session, self._blobs, job.search_id, made)
            if missing:  # or they went with another search, just as the holder found them here
                message = f"Upload a result's files first. Missing: {', '.join(missing)}"
                outcome = Failure(type=FailureKind.WORKER_LOST, message=message)
            if isinstance(outcome, Failure):
                outcome = Failure(type=outcome.type, message=_shortened(outcome.message))
            if isinstance(outcome, Failure) and outcome.type in _LOSSES:
                self._lose(search, job, member, outcome)
            else:
                outcomes.record(search, job, outcome)
            is_last = not isinstance(outcome, Trained) and not search.has_open_jobs()
        self._note(member, job, outcome)
        if is_last:
            self._at_barrier()
        if missing:
            raise ConflictError(message)

    def expire(self, search_ids: Collection[str]) -> None:
        with self._database.reading() as session:
            overdue = leases.overdue(session, search_ids)
        for search_id in overdue:
            with self._database.writing() as session:
                expired = leases.expire(Records(session, search_id))
            for job in expired:
                log.warning("%s stopped renewing its lease on job %d.", job.holder, job.id)
                self.metrics.count(job.kind, "expired")
                self._free(job)
                if member := self.members.find(job.holder):
                    member.failures += 1

    def drain(self, name: str) -> MemberView:
        """It ends the job that it has, and gets no other."""
        self.members.view(name)
        self.members.hold(name, "draining")
        return self.members.view(name)

    def set_aside(self, name: str, reason: str = "A user set it aside.") -> MemberView:
        """Its job goes to another at once, at no cost to the job."""
        self.members.view(name)
        self.members.hold(name, "set_aside", reason)
        its = JobRow.state == "leased", JobRow.holder == name
        with self._database.reading() as session:
            search_ids = set(session.scalars(select(JobRow.search_id).where(*its)))
        for search_id in search_ids:
            with self._database.writing() as session:
                for job in (jobs := Records(session, search_id).jobs(*its)):
                    job.take_back()
            for job in jobs:
                self._free(job)
        return self.members.view(name)

    def restore(self, name: str) -> MemberView:
        self.members.view(name)
        self.members.restore(name)
        self.waiting.announce()
        return self.members.view(name)

    def _is_for_another(self, member: Member, search: Records, job: JobRow) -> bool:
        """A job that was lost here waits for a member that has not tried it, if there is one."""
        if member.claim.name not in job.lost_on:
            return False
        member.was_passed_over = True
        return any(
            other.claim.name not in job.lost_on
            and boards.can_serve(job.role, other.claim.benches, search.row)
            for other in self._peers(member)
        )

    def _lose(self, search: Records, job: JobRow, member: Member, failure: Failure) -> None:
        earlier = [self.members.find(name) for name in job.lost_on if name != job.holder]
        job.lost_on = sorted({*job.lost_on, member.claim.name})
        # The controller's own boards are emulated, so their faults would only repeat.
        if failure.type == FailureKind.BOARD_FAULT and not job.holder_is_local:
            # Two boards that faulted on it and work otherwise: it must not take down the shelf.
            if sum(bool(board and board.is_sound) for board in earlier) >= 2:
                outcomes.record(search, job, failure)
            else:
                leases.offer_again(search, job, failure)
        else:
            leases.lose(search, job, failure, excused=bool(set(member.lost_jobs) - {job.id}))

    def _note(self, member: Member, job: JobRow, outcome: Outcome) -> None:
        took_s = (now() - member.busy_since).total_seconds() if member.busy_since else None
        member.busy_since = None
        self.metrics.count(
            job.kind, outcome.type if isinstance(outcome, Failure) else "done", took_s
        )
        if isinstance(outcome, Failure) and outcome.type in _LOSSES:
            member.failures += 1
            member.lost_jobs.append(job.id)
            if reason := self._case_against(member, outcome):
                log.warning("%s is set aside. %s", member.claim.name, reason)
                self.members.hold(member.claim.name, "set_aside", reason)
        else:
            member.jobs_done += 1
            member.ends.append(now())
            member.lost_jobs.clear()
        self._free(job)
        if isinstance(outcome, Trained):
            self.waiting.announce("device")

    def _case_against(self, member: Member, last: Failure) -> str | None:
        if member.claim.local:
            return None
        if last.type == FailureKind.BOARD_FAULT and len(member.lost_jobs) >= MOST_FAULTS_IN_A_ROW:
            return f"It had {MOST_FAULTS_IN_A_ROW} faults in a row. The last: {last.message}"
        crashed = len(set(member.lost_jobs))
        if crashed >= MOST_CRASHED_JOBS_IN_A_ROW and any(p.is_sound for p in self._peers(member)):
            return f"{crashed} different jobs crashed on it in a row. The last: {last.message}"
        return None

    def _peers(self, member: Member) -> list[Member]:
        return [
            other
            for other in self.members.here()
            if other.claim.role == member.claim.role and self.members.may_work(other.claim)
        ]

    def _free(self, job: JobRow) -> None:
        member = self.members.find(job.holder)
        if member and member.task and member.task.job_id == job.id:
            member.task = None
        if job.state == "queued" or job.lost_attempts or job.excused_attempts:
            self.waiting.announce(job.role)


def _shortened(message: str) -> str:
    half = MOST_MESSAGE_CHARACTERS // 2
    return f"{message[:half]} … {message[-half:]}" if len(message) > 2 * half else message
