import pytest

from board.rig.usb import plugged_in


@pytest.fixture
def rig():
    with plugged_in() as rig:
        yield rig
