"""Every test in this folder that opens a controller runs on SQLite and on Postgres."""

import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def new_database(request):
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_schema
