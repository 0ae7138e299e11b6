import pytest

from end_to_end.commands import SEARCH, document
from stapes_datasets.synth import synthesize_numbers


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "spoken numbers"
    synthesize_numbers(folder, range(4), voices=18, takes=3)
    return folder


@pytest.fixture(scope="session")
def config_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "small.toml"
    path.write_text("".join(f"{name} = {value}\n" for name, value in SEARCH.items()))
    return path


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def finished(recordings, config_file, home):
    """One real, unbroken search."""
    return document("search", recordings, "--config", config_file, "--home", home, "--workers", 2)
