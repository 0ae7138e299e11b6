import pytest

from board.rig.usb import plugged_in
from stapes_agent.hardware import ppk2


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(ppk2, "_POWER_UP_S", 0)  # the rig's chip is up long before pyOCD
    with plugged_in() as rig:
        yield rig
