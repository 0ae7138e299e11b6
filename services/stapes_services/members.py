"""The workers and boards that have been heard from lately, and which of them may take jobs."""

import threading
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import delete, select

from stapes_core.errors import NotFoundError
from stapes_core.farm import Claim, HoldState, MemberState, MemberView, Task
from stapes_core.jobs import Role
from stapes_services.store.database import Database
from stapes_services.store.tables import HoldRow, now

GONE_AFTER = timedelta(seconds=40)
MOST_MEMBERS = 10_000
RATE_OVER_JOBS = 20


@dataclass
class Member:
    claim: Claim  # its last
    last_seen: datetime
    task: Task | None = None
    busy_since: datetime | None = None
    jobs_done: int = 0
    failures: int = 0
    lost_jobs: deque[int] = field(default_factory=lambda: deque(maxlen=10))  # since one ended well
    was_passed_over: bool = False
    ends: deque[datetime] = field(default_factory=lambda: deque([now()], RATE_OVER_JOBS + 1))

    @property
    def is_sound(self) -> bool:
        return self.jobs_done > 0 and not self.lost_jobs


class Members:
    """Each calls every few seconds, so a restart soon knows them again. Only holds are stored."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._guard = threading.Lock()
        self._changing_holds = threading.Lock()
        self._by_name: OrderedDict[str, Member] = OrderedDict()  # the longest silent first
        with database.reading() as session:
            rows = session.scalars(select(HoldRow).order_by(HoldRow.since))
            self._holds = {row.name: row for row in rows}

    def saw(self, claim: Claim) -> Member:
        """It asks for a job, so it has none."""
        with self._guard:
            member = self._by_name.pop(claim.name, None) or Member(claim, now())
            member.claim, member.last_seen, member.task = claim, now(), None
            self._by_name[claim.name] = member
            if len(self._by_name) > MOST_MEMBERS:
                self._by_name.popitem(last=False)
            return member

    def saw_holder(self, name: str, role: Role) -> Member:
        with self._guard:
            if member := self._by_name.get(name):
                member.last_seen = now()
                self._by_name.move_to_end(name)
        return member or self.saw(Claim(name=name, role=role))

    def find(self, name: str | None) -> Member | None:
        return self._by_name.get(name or "")

    def may_work(self, claim: Claim) -> bool:
        return claim.name not in self._holds and not claim.health.trouble

    def here(self) -> list[Member]:
        since = now() - GONE_AFTER
        with self._guard:
            return [member for member in self._by_name.values() if member.last_seen >= since]

    def present(self) -> list[MemberView]:
        return sorted(map(self._view, self.here()), key=lambda member: member.name)

    def view(self, name: str) -> MemberView:
        if member := self.find(name):
            return self._view(member)
        raise NotFoundError(f"No worker or board is called {name!r}.")

    def hold(self, name: str, state: HoldState, reason: str | None = None) -> None:
        row = HoldRow(name=name, state=state, reason=reason, since=now())
        with self._changing_holds:
            holds = {other: hold for other, hold in self._holds.items() if other != name}
            with self._database.writing() as session:
                forgotten = [name, *list(holds)[: max(len(holds) + 1 - MOST_MEMBERS, 0)]]
                session.execute(delete(HoldRow).where(HoldRow.name.in_(forgotten)))
                session.add(row)
            self._holds = {n: hold for n, hold in holds.items() if n not in forgotten} | {name: row}

    def restore(self, name: str) -> None:
        with self._changing_holds:
            with self._database.writing() as session:
                session.execute(delete(HoldRow).where(HoldRow.name == name))
            self._holds.pop(name, None)
        if member := self.find(name):
            member.lost_jobs.clear()

    def _view(self, member: Member) -> MemberView:
        claim, task, hold = member.claim, member.task, self._holds.get(member.claim.name)
        state: MemberState = "busy" if task else "idle"
        if hold or claim.health.trouble:
            state = hold.state if hold and not claim.health.trouble else "set_aside"
        hours = (now() - member.ends[0]) / timedelta(hours=1)
        return MemberView(
            name=claim.name,
            role=claim.role,
            benches=claim.benches,
            state=state,
            reason=claim.health.trouble or (hold.reason if hold else None),
            last_seen=member.last_seen,
            task=task,
            jobs_done=member.jobs_done,
            jobs_per_hour=(len(member.ends) - 1) / hours if hours > 0 else 0,
            failures=member.failures,
            wear=claim.health.wear,
        )
