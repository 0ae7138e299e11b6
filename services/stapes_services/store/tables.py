"""The tables. A change here needs a migration, and a test checks that the two agree."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from stapes_core.farm import HoldState
from stapes_core.figures import Source
from stapes_core.jobs import Role
from stapes_core.views import Boards, CandidateState, Phase, SearchState

Document = dict[str, Any]
"""A message from `stapes_core`, as JSON."""

UNFINISHED: tuple[SearchState, ...] = ("queued", "running")


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite drops time zones."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Text(TypeDecorator[str]):
    """Postgres refuses NUL, which a crashed job may print, so it is stored as U+FFFD everywhere."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


_LONG_ID = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only an INTEGER by itself


class Table(DeclarativeBase):
    # SQLite can only alter constraints that have names.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        Document: JSON(none_as_null=True),
        list[int]: JSON,
        list[str]: JSON,
        str: Text,
        Boards: String,
        HoldState: String,
        Source: String,
        datetime: UtcTime,
        SearchState: String,
        Phase: String,
        CandidateState: String,
        Role: String,
    }


class DatasetRow(Table):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    manifest: Mapped[Document]
    created_at: Mapped[datetime] = mapped_column(default=now)


class SearchRow(Table):
    __tablename__ = "searches"

    id: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    config: Mapped[Document]
    trial: Mapped[Document | None]  # the task, if this is a trial and not a search
    state: Mapped[SearchState] = mapped_column(default="queued")
    phase: Mapped[Phase] = mapped_column(default="evolving")
    generation: Mapped[int] = mapped_column(default=0)  # how many have been proposed
    boards: Mapped[Boards] = mapped_column(server_default="emulated")
    board: Mapped[str | None]  # the kind that measures it, once one has
    finalist_board: Mapped[str | None]  # the same for finalists that are ranked apart
    energy_origin: Mapped[Source | None]  # of the first figure from a real board
    library_sha256: Mapped[str | None]  # the controller's, which must export what was measured
    fitness: Mapped[Document | None]
    finalist_fitness: Mapped[Document | None]
    summary: Mapped[Document | None] = mapped_column(deferred=True)  # of the steps that are over
    idempotency_sha256: Mapped[str | None] = mapped_column(index=True, unique=True)
    served_at: Mapped[datetime | None]  # when a worker last took one of its jobs
    picks: Mapped[Document | None]  # name → candidate id
    error: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]

    dataset: Mapped[DatasetRow] = relationship()


class CandidateRow(Table):
    __tablename__ = "candidates"

    search_id: Mapped[str] = mapped_column(ForeignKey("searches.id"), primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    generation: Mapped[int]
    finalist: Mapped[bool] = mapped_column(default=False)
    state: Mapped[CandidateState]
    fingerprint: Mapped[str]
    duplicate_of: Mapped[int | None]
    # Copied out of `training` and `measurement`, so that ranking reads no JSON.
    val_accuracy: Mapped[float | None]
    flash_bytes: Mapped[int | None]
    energy_mj: Mapped[float | None]
    latency_ms: Mapped[float | None]
    parents: Mapped[list[int]]
    genome: Mapped[Document]
    build: Mapped[Document]
    training: Mapped[Document | None]
    measurement: Mapped[Document | None]
    test: Mapped[Document | None]
    failure: Mapped[Document | None]

    search: Mapped[SearchRow] = relationship(viewonly=True)


class JobRow(Table):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "search_id", "role", "priority"),)

    id: Mapped[int] = mapped_column(_LONG_ID, primary_key=True)
    search_id: Mapped[str] = mapped_column(ForeignKey("searches.id"), index=True)
    candidate_id: Mapped[int]
    kind: Mapped[str]
    role: Mapped[Role]
    priority: Mapped[float]
    state: Mapped[str] = mapped_column(default="queued")  # queued, leased, done or failed
    lost_attempts: Mapped[int] = mapped_column(default=0)
    excused_attempts: Mapped[int] = mapped_column(default=0, server_default="0")
    lost_on: Mapped[list[str]] = mapped_column(default=list, server_default="[]")  # members' names
    holder: Mapped[str | None]
    holder_is_local: Mapped[bool] = mapped_column(default=False)
    token: Mapped[str | None]
    expires_at: Mapped[datetime | None]
    spec: Mapped[Document]
    outcome: Mapped[Document | None]

    def take_back(self) -> None:
        """Its holder's token stops working."""
        self.state, self.token = "queued", None


class CrossvalRow(Table):
    __tablename__ = "crossvals"

    id: Mapped[str] = mapped_column(primary_key=True)
    request: Mapped[Document]
    runs: Mapped[Document]  # model and fold → the id of its search or trial
    created_at: Mapped[datetime] = mapped_column(default=now)


class EventRow(Table):
    """A search's events are written under its lock, so they appear in the order of their ids."""

    __tablename__ = "events"
    __table_args__ = (Index(None, "search_id", "id"),)

    id: Mapped[int] = mapped_column(_LONG_ID, primary_key=True)
    search_id: Mapped[str] = mapped_column(ForeignKey("searches.id"))
    at: Mapped[datetime] = mapped_column(default=now)
    kind: Mapped[str]
    detail: Mapped[Document]


class ArtifactRow(Table):
    """One use of a file. It outlives its owner until the file has been dealt with."""

    __tablename__ = "artifacts"

    id: Mapped[int] = mapped_column(_LONG_ID, primary_key=True)
    owner: Mapped[str]  # a search's or a data set's id
    digest: Mapped[str] = mapped_column(index=True)


class HoldRow(Table):
    """A member that gets no jobs until it is restored."""

    __tablename__ = "holds"

    name: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[HoldState]
    reason: Mapped[str | None]
    since: Mapped[datetime]
