"""The tables that only the REST API reads: tokens, and what was found in each data set."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from stapes_services.store.tables import Document, Table, now


class TokenRow(Table):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    sha256: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class InspectionRow(Table):
    """Apart from the manifest, which every view of a search reads and whose hash is the id."""

    __tablename__ = "inspections"

    dataset_id: Mapped[str] = mapped_column(
        ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True
    )
    found: Mapped[Document]
