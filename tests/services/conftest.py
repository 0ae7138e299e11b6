from datetime import timedelta

import pytest

from servers import Postgres
from stapes_core.settings import Settings
from stapes_services import leases
from stapes_services.controller import Controller
from stapes_services.store.tables import now


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def new_database():
    """Gives the URL of an empty database. None is SQLite's, in the home."""
    return lambda: None


@pytest.fixture
def open_controller(tmp_path, new_database):
    """Controllers whose loop the test turns by hand, with `tick`. Each home has a database, unless
    it shares that of another home."""
    opened, urls = [], {}

    def open_one(home="home", database_of=None, **options):
        if database_of:
            urls[home] = urls[database_of] or f"sqlite:///{tmp_path / database_of / 'stapes.db'}"
        elif home not in urls:
            urls[home] = new_database()
        settings = Settings.load(tmp_path / home).model_copy(update={"database_url": urls[home]})
        opened.append(Controller(settings, **options))
        return opened[-1]

    yield open_one
    for controller in opened:
        controller.stop()


@pytest.fixture
def controller(open_controller):
    return open_controller()


@pytest.fixture
def wait(monkeypatch):
    """Moves the leases' clock on."""
    passed = []
    monkeypatch.setattr(leases, "now", lambda: now() + timedelta(seconds=sum(passed)))
    return passed.append
