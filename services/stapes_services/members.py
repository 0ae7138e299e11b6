"""The workers and boards that have been heard from lately."""

from dataclasses import dataclass, field
from datetime import timedelta

from stapes_core.build import Engine
from stapes_core.farm import Bench, MemberView
from stapes_core.jobs import Role
from stapes_services.store.tables import now

GONE_AFTER = timedelta(seconds=40)


@dataclass
class Members:
    """Kept in memory: each of them calls every few seconds, so a restart soon knows them again."""

    _by_name: dict[str, MemberView] = field(default_factory=dict)

    def saw(self, name: str, role: Role, benches: dict[Engine, Bench], job_id: int | None) -> None:
        state = "idle" if job_id is None else "busy"
        self._by_name[name] = MemberView(
            name=name, role=role, benches=benches, state=state, last_seen=now()
        )

    def saw_at_work(self, name: str, role: Role, job_id: int) -> None:
        known = self._by_name.get(name)
        self.saw(name, role, known.benches if known else {}, job_id)

    def present(self) -> list[MemberView]:
        for member in self._by_name.copy().values():
            if member.last_seen < now() - GONE_AFTER:
                self._by_name.pop(member.name, None)
        return sorted(self._by_name.copy().values(), key=lambda member: member.name)
