"""The choice of boards, who uses which file, held members, and ids that a farm can't use up."""

from collections.abc import Iterator
from itertools import islice

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    document = sa.JSON(none_as_null=True)
    # There were only emulated boards before.
    op.add_column(
        "searches", sa.Column("boards", sa.String(), nullable=False, server_default="emulated")
    )
    for name in ("finalist_board", "energy_origin", "idempotency_sha256"):
        op.add_column("searches", sa.Column(name, sa.String()))
    for name in ("finalist_fitness", "summary"):
        op.add_column("searches", sa.Column(name, document))
    op.add_column("searches", sa.Column("served_at", sa.DateTime()))
    op.create_index(
        op.f("ix_searches_idempotency_sha256"), "searches", ["idempotency_sha256"], unique=True
    )
    op.add_column(
        "jobs", sa.Column("excused_attempts", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("jobs", sa.Column("lost_on", sa.JSON(), nullable=False, server_default="[]"))
    op.drop_index("ix_events_search_id", "events")
    op.create_index(op.f("ix_events_search_id_id"), "events", ["search_id", "id"])
    if op.get_bind().dialect.name == "postgresql":
        for table in ("jobs", "events"):
            op.alter_column(table, "id", type_=_ID)
            op.execute(f"ALTER SEQUENCE {table}_id_seq AS bigint")
    op.create_table(
        "holds",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("reason", sa.String()),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_holds")),
    )
    artifacts = op.create_table(
        "artifacts",
        sa.Column("id", _ID, nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_artifacts")),
    )
    uses = ({"owner": owner, "digest": digest} for owner, digest in _uses() if digest)
    while some := list(islice(uses, 10_000)):
        op.bulk_insert(artifacts, some)
    op.create_index(op.f("ix_artifacts_digest"), "artifacts", ["digest"])


def _uses() -> Iterator[tuple[str, str | None]]:
    datasets = sa.table("datasets", sa.column("id"), sa.column("manifest", sa.JSON))
    for owner, manifest in op.get_bind().execute(sa.select(datasets)):
        yield owner, manifest.get("noise")
        for part in filter(None, map(manifest.get, ("train", "validation", "test"))):
            yield from ((owner, part[file]) for file in ("audio", "index"))
    candidates = sa.table("candidates", sa.column("search_id"), sa.column("training", sa.JSON))
    for owner, training in op.get_bind().execute(sa.select(candidates)):
        if training:
            files = training["model"], training["probe"]["clips"], training.get("verdicts")
            yield from ((owner, digest) for digest in files)
