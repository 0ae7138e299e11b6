import pytest

from farm.lab import Lab
from servers import Redis
from stapes_datasets.synth import synthesize_numbers


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def broker(tmp_path):
    with Redis(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def few_recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "numbers"
    synthesize_numbers(folder, range(4), voices=18, takes=2)
    return folder
