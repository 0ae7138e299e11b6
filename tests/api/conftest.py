from contextlib import ExitStack

import pytest

from api.served import serve
from data.recordings import names, write_set


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in ("TOKEN", "WORKER_TOKEN", "AGENT_TOKEN", "URL", "DATABASE_URL"):
        monkeypatch.delenv(f"STAPES_{name}", raising=False)


@pytest.fixture
def open_api(tmp_path):
    with ExitStack() as exits:
        yield lambda **options: exits.enter_context(serve(tmp_path / "home", **options))


@pytest.fixture
def api(open_api):
    """On loopback, with no token."""
    return open_api()


@pytest.fixture
def guarded(open_api):
    """With a token for each role, as compose sets them."""
    return open_api(guarded=True)


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    speakers = ("alice", "bob", "carol", "dave", "erin", "frank")
    paths = names("{label}/{speaker}_{take}.wav", speakers=speakers)
    return write_set(tmp_path_factory.mktemp("clips"), paths)
