import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stapes_core.errors import StapesError
from stapes_services.store.database import Database
from stapes_services.store.tables import Table


def test_the_migrations_make_the_tables_that_the_code_uses(controller):
    with controller.database.reading() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Table.metadata) == []


def test_a_newer_database_is_refused(tmp_path):
    Database(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "stapes.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StapesError, match="newer Stapes"):
        Database(tmp_path)


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "stapes.db").write_text("my notes" * 100)
    with pytest.raises(StapesError, match=r"stapes\.db: file is not a database"):
        Database(tmp_path)
    assert (tmp_path / "stapes.db").read_text() == "my notes" * 100
