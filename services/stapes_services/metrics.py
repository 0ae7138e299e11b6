"""The farm's figures, in Prometheus's text format."""

from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from sqlalchemy import func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from stapes_core.farm import FarmView, MemberState
from stapes_services.store.tables import CandidateRow, JobRow, SearchRow

_BUCKETS_S = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900, 3600)
_COUNTED_BY: dict[str, list[InstrumentedAttribute[Any]]] = {
    "searches": [SearchRow.state],
    "candidates": [CandidateRow.state],
    "jobs": [JobRow.kind, JobRow.state],
}


class JobMetrics:
    """Since this controller started."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._ends = Counter(
            "stapes_attempts", "Leases that ended, and how", ["kind", "outcome"], registry=registry
        )
        self._seconds = Histogram(
            "stapes_job_seconds",
            "From claim to result",
            ["kind"],
            buckets=_BUCKETS_S,
            registry=registry,
        )

    def count(self, kind: str, outcome: str, took_s: float | None = None) -> None:
        self._ends.labels(kind, outcome).inc()
        if took_s is not None:
            self._seconds.labels(kind).observe(took_s)

    def render(self, session: Session, farm: FarmView) -> bytes:
        """With the state of the farm and the store."""
        registry = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"stapes_{name}", meaning, labels, registry=registry)

        members = gauge("members", "Workers and boards", "role", "state")
        depth = gauge("queue_jobs", "Open jobs of running searches", "role", "state")
        wear = gauge("flash_wear_ratio", "Share of a board's erase budget that is used", "member")
        for role, queue in farm.queues.items():
            for state, count in queue:
                depth.labels(role, state).set(count)
            for state in get_args(MemberState):
                members.labels(role, state).set(0)  # an alert can't see a series that is absent
        for member in farm.members:
            members.labels(member.role, member.state).inc()
            if member.wear:
                wear.labels(member.name).set(member.wear.used_share)
        for name, columns in _COUNTED_BY.items():
            stored = gauge(name, f"Stored {name}", *(column.key for column in columns))
            query = select(func.count(), *columns).group_by(*columns)
            if name == "searches":
                query = query.where(SearchRow.trial.is_(None))
            for count, *values in session.execute(query):
                stored.labels(*values).set(count)
        return generate_latest(registry) + generate_latest(self._registry)
