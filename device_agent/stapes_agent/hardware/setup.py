"""What the user has said of one board."""

from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field

from stapes_core.chip import NRF52840
from stapes_core.message import Message

FlasherName = Literal["pyocd", "nrfutil"]
DEFAULT_ERASE_BUDGET = NRF52840.rated_erases * 9 // 10  # the rest is left for other uses


class BoardSetup(Message):
    """It names no port, since a port's name can change whenever it is plugged in."""

    probe_serial: str = Field(pattern=r"^[1-9][0-9]*$")
    port_number: int = Field(0, ge=0, description="Among the probe's serial ports")
    meter_serial: str | None = None
    supply_v: float = Field(
        NRF52840.supply_v, ge=NRF52840.supply_range_v[0], le=NRF52840.supply_range_v[1]
    )
    flasher: FlasherName = "pyocd"
    erase_budget: int = Field(DEFAULT_ERASE_BUDGET, ge=1, le=NRF52840.rated_erases)

    @property
    def name(self) -> str:
        return f"{NRF52840.name}-{self.probe_serial}"

    @property
    def kind(self) -> str:
        """Boards of one kind give figures that can be compared."""
        return NRF52840.name + (f" with PPK2 at {self.supply_v:g} V" if self.meter_serial else "")


def state_folder() -> Path:
    """Outside the home folder, since a chip's wear is the same whichever home an agent uses."""
    return platformdirs.user_state_path("stapes") / "boards"
