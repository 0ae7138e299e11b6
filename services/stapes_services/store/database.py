"""Opens the database, brings it up to date, and hands out transactions."""

from contextlib import AbstractContextManager
from pathlib import Path
from sqlite3 import Connection as SqliteConnection

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlalchemy.orm import Session, sessionmaker

from stapes_core.errors import StapesError

BUSY_TIMEOUT_S = 60


class Database:
    def __init__(self, home: Path, url: str | None = None) -> None:
        home.mkdir(parents=True, exist_ok=True)
        default = URL.create("sqlite", database=str(home / "stapes.db"))
        try:
            self.engine = create_engine(url or default, max_overflow=-1)
        except (ArgumentError, ImportError) as error:
            raise StapesError(f"STAPES_DATABASE_URL can't be used: {error}") from None
        if self.engine.dialect.name == "sqlite":
            event.listen(self.engine, "connect", _set_up_sqlite)
            event.listen(self.engine, "begin", _begin_in_sqlite)
        self._readers = sessionmaker(self.engine, expire_on_commit=False)
        writing = self.engine.execution_options(writes=True)
        self._writers = sessionmaker(writing, expire_on_commit=False)
        with FileLock(home / "migration.lock"):
            self._migrate()

    def reading(self) -> AbstractContextManager[Session]:
        """One consistent view, which holds up no writer."""
        return self._readers.begin()

    def writing(self) -> AbstractContextManager[Session]:
        return self._writers.begin()

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        try:
            with self.writing() as session:
                config.attributes["connection"] = session.connection()
                command.upgrade(config, "head")
        except CommandError as error:
            raise StapesError(
                f"{self.engine.url.database} was written by a newer Stapes; upgrade. ({error})"
            ) from None
        except DatabaseError as error:
            raise StapesError(f"Can't open {self.engine.url.database}: {error.orig}") from None


def _set_up_sqlite(connection: SqliteConnection, _: object) -> None:
    connection.isolation_level = None  # so that `_begin_in_sqlite` decides how to begin
    for pragma in (f"busy_timeout={BUSY_TIMEOUT_S * 1000}", "journal_mode=WAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_in_sqlite(connection: Connection) -> None:
    # A transaction that reads first and writes later would fail at once if another had written.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
