"""The current that a listener draws, and how long a coin cell lasts. Modelled, with no radio."""

from typing import Literal, Self

from pydantic import Field

from stapes_core.chip import NRF52840
from stapes_core.message import Message

# Assumed: docs/listening.md has the sources.
MICROPHONE_MA = 0.65
CAPTURE_MA = 1.2
CR2032_MAH = 225


class Battery(Message):
    origin: Literal["modelled"] = "modelled"
    cpu_ma: float
    capture_ma: float = Field(description="The PDM, its DMA and the crystal, which never stop")
    microphone_ma: float
    average_ma: float = Field(description="Their sum. The radio is left out")
    microphone_share: float = Field(description="Of `average_ma`")
    cr2032_days: float = Field(description="At its rated capacity, so at most")

    @classmethod
    def at(cls, awake_share: float) -> Self:
        cpu_ma = 1000 * NRF52840.active_current_a * min(awake_share, 1)
        average_ma = cpu_ma + CAPTURE_MA + MICROPHONE_MA
        return cls(
            cpu_ma=cpu_ma,
            capture_ma=CAPTURE_MA,
            microphone_ma=MICROPHONE_MA,
            average_ma=average_ma,
            microphone_share=MICROPHONE_MA / average_ma,
            cr2032_days=CR2032_MAH / average_ma / 24,
        )
