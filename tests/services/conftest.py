import pytest

from stapes_core.settings import Settings
from stapes_services.controller import Controller


@pytest.fixture
def open_controller(tmp_path):
    """Controllers whose loop the test turns by hand, with `tick`."""
    opened = []

    def open_one(home="home", **options):
        opened.append(Controller(Settings.load(tmp_path / home), **options))
        return opened[-1]

    yield open_one
    for controller in opened:
        controller.stop()


@pytest.fixture
def controller(open_controller):
    return open_controller()
